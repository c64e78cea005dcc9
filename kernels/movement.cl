#include "common.cl"

// Copy rows of `width` elements into the wider rows of y, from column `offset` on.
kernel void concat(int items, global const T *x, global T *y, int width, int y_width, int offset) {
    int item = get_global_id(0);
    if (item >= items) return;
    int quads = (width + 3) / 4;
    int row = item / quads, column = item % quads * 4;
    Vector values = load_up_to4(x, row * width + column, width - column);
    store_up_to4(values, y, row * y_width + offset + column, width - column);
}
