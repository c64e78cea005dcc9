#include "common.cl"
#include "layout.cl"

// Copy a view of x that begins at `start`. A work-item takes four neighbours of one row of y.
kernel void strided_copy(int items, global const T *x, global T *y, int start, int width,
                         int stride, global const int2 *rows, int rank) {
    int item = get_global_id(0);
    if (item >= items) return;
    int quads = (width + 3) / 4;
    int row = item / quads, column = item % quads * 4, count = width - column;
    int from = start + strided_offset(row, rows, rank) + column * stride;
    int to = row * width + column;
    if (stride == 1) {
        store_up_to4(load_up_to4(x, from, count), y, to, count);
    } else {
        for (int i = 0; i < min(count, 4); i++) y[to + i] = x[from + i * stride];
    }
}
