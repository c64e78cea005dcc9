#include "common.cl"

#ifndef NO_INT64
// One work-item for each row and column. Column c counts grams[firsts[c]] up to the next column's,
// each of which is a start in `pool` and a length.
kernel void count_grams(int items, global const T *x, global const long *pool,
                        global const int2 *grams, global const int *firsts,
                        global const float *factors, global float *y, int tokens, int columns,
                        int longest_step, int once) {
    int item = get_global_id(0);
    if (item >= items) return;
    int column = item % columns, row = item / columns * tokens, count = 0;
    for (int each = firsts[column]; each < firsts[column + 1]; each++) {
        int2 gram = grams[each];
        int steps = gram.y > 1 ? min(longest_step, (tokens - 1) / (gram.y - 1)) : 1;
        for (int step = 1; step <= steps; step++) {
            for (int at = 0; at < tokens - (gram.y - 1) * step; at++) {
                int matched = 0;
                for (int i = 0; i < gram.y; i++) {
                    matched += x[row + at + i * step] == pool[gram.x + i];
                }
                count += matched == gram.y;
            }
        }
    }
    y[item] = (once ? min(count, 1) : count) * factors[column];
}
#endif
