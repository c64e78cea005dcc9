#include "common.cl"

// The output is a box of `size`: all leading axes as one, then the last two. For each place on
// each of the three, `offsets` holds `taps` offsets into x, and `weights` their weights; `tables`
// says where each axis's entries begin. A first offset of -1 asks for `filler` instead.

// A work-item takes a `run` of neighbours in one row.
kernel void resize_nearest(int items, global const T *x, global T *y, global const int *offsets,
                           global const T *filler, int4 size, int4 tables, int run) {
    int item = get_global_id(0);
    if (item >= items) return;
    int3 at = unravel(item, (int4)(size.xy, (size.z + run - 1) / run, 0));
    int a = offsets[tables.x + at.x], b = offsets[tables.y + at.y];
    int start = (at.x * size.y + at.y) * size.z, end = min((at.z + 1) * run, size.z);
    for (int column = at.z * run; column < end; column++) {
        int c = offsets[tables.z + column];
        store(a < 0 || b < 0 || c < 0 ? load(filler, 0) : load(x, a + b + c), y, start + column);
    }
}

#ifndef INTEGER_STORAGE
kernel void resize_filtered(int items, global const T *x, global T *y, global const int *offsets,
                            global const T *filler, int4 size, int4 tables,
                            global const float *weights, int4 taps) {
    int item = get_global_id(0);
    if (item >= items) return;
    int3 first = tables.xyz + unravel(item, size) * taps.xyz, end = first + taps.xyz;
    if (offsets[first.x] < 0 || offsets[first.y] < 0 || offsets[first.z] < 0) {
        store(load(filler, 0), y, item);
        return;
    }
    // A tap of no weight is not read, so an infinity stays out of its neighbours.
    float sum = 0.0f;
    for (int a = first.x; a < end.x; a++) {
        if (weights[a] == 0.0f) continue;
        float plane = 0.0f;
        for (int b = first.y; b < end.y; b++) {
            if (weights[b] == 0.0f) continue;
            float row = 0.0f;
            for (int c = first.z; c < end.z; c++) {
                if (weights[c] == 0.0f) continue;
                row += weights[c] * load(x, offsets[a] + offsets[b] + offsets[c]);
            }
            plane += weights[b] * row;
        }
        sum += weights[a] * plane;
    }
    store(sum, y, item);
}
#endif
