// Arithmetic on large tensors for a CPU, where pointwise.cl spends more on finding each quad than on
// the quad. A work-item takes `length` neighbours of one row, and `operation` is one of epilogue.cl's.

#include "pointwise.cl"

INLINE Wide wide_operand(global const T *p, int start, int stride, int column, int count) {
    return stride ? load_up_to(p, start + column, count) : (Wide)(load(p, start));
}

WIDE_KERNEL void bulk_arithmetic(int items, global const T *pa, global const T *pb, global T *y,
                                 global const int4 *layout, int rank, int length,
                                 int operation EPILOGUE_PARAMETERS) {
    int item = get_global_id(0);
    if (item >= items) return;
    int4 inner = layout[0];
    int parts = (inner.w - 1) / length + 1, row = item / parts, begin = item % parts * length;
    int4 at = locate(row, layout, rank);
    for (int first = begin; first < begin + min(inner.w - begin, length); first += RUN) {
        Wide results[VECTORS];
        int count = inner.w - first;
#pragma unroll 1
        for (int j = 0; j < VECTORS; j++) {
            Wide a = wide_operand(pa, at.x, inner.x, first + j * WIDTH, count - j * WIDTH);
            Wide b = wide_operand(pb, at.y, inner.y, first + j * WIDTH, count - j * WIDTH);
            results[j] = operation == ADD ? a + b : operation == SUBTRACT ? a - b : operation == MULTIPLY ? a * b : a / b;
        }
        finish(results, 0, 0, row * inner.w + first, count);
        store_run(results, y, row * inner.w + first, count);
    }
}
