#include "common.cl"

// Copy the rows of a and of b, one behind the other, into the wider rows of y. `sizes` holds the
// widths of the three, and the column of y at which a's begin. A work-item copies a `run` of elements.
kernel void concat(int items, global const T *a, global const T *b, global T *y, int4 sizes, int run) {
    int item = get_global_id(0);
    if (item >= items) return;
    int runs_of_a = (sizes.x + run - 1) / run, runs = runs_of_a + (sizes.y + run - 1) / run;
    int row = item / runs, second = item % runs >= runs_of_a, offset = sizes.w + second * sizes.x;
    int width = second ? sizes.y : sizes.x, column = run * (item % runs - second * runs_of_a);
    global const T *x = second ? b : a;
    int from = row * width + column, to = row * sizes.z + offset + column;
    int count = min(width - column, run), i = 0;
    for (; i + 16 <= count; i += 16) vstore16(vload16(0, x + from + i), 0, y + to + i);
    for (; i < count; i += 4) store_up_to4(load_up_to4(x, from + i, count - i), y, to + i, count - i);
}
