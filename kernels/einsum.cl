#include "common.cl"
#include "layout.cl"

// An operand, with the layouts by which the results and the terms of their sums run over it.
#define OPERAND(x)                                                                             \
    global const T *x, global const int2 *x##_results, int x##_result_rank,                    \
        global const int2 *x##_terms, int x##_term_rank

kernel void contract(int items, global T *y, int terms, OPERAND(a), OPERAND(b)) {
    int item = get_global_id(0);
    if (item >= items) return;
    int a_start = strided_offset(item, a_results, a_result_rank);
    int b_start = strided_offset(item, b_results, b_result_rank);
    float sum = 0.0f;
    for (int term = 0; term < terms; term++) {
        float left = load(a, a_start + strided_offset(term, a_terms, a_term_rank));
        float right = load(b, b_start + strided_offset(term, b_terms, b_term_rank));
        sum += left * right;
    }
    store(sum, y, item);
}
