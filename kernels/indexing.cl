// Indices first become places: the numbers of slices of the data, or -1 for a bad index. So a
// kernel that moves data needs no build for each type of index.
#include "common.cl"
#include "layout.cl"

// A tuple has `count` indices, and `axes` gives the length and the stride of the axis of each.
// `bases` lays out where the tuples count from.
kernel void locate(int items, global const T *indices, global int *places, global int *alarm,
                   global const int2 *axes, int count, global const int2 *bases, int rank) {
    int item = get_global_id(0);
    if (item >= items) return;
    int place = strided_offset(item, bases, rank);
    for (int i = 0; i < count; i++) {
        int2 axis = axes[i];
        int index = convert_int_sat(indices[item * count + i]);
        if (index < 0) index += axis.x;
        place = place < 0 || index < 0 || index >= axis.x ? -1 : place + index * axis.y;
    }
    places[item] = place;
    if (place < 0) atomic_or(alarm, 1);
}

// One work-item for each sequence and time. `steps` holds the strides of those two axes.
kernel void locate_reversed(int items, global const T *lengths, global int *places,
                            global int *alarm, int longest, int2 steps) {
    int item = get_global_id(0);
    if (item >= items) return;
    int times = max(longest, 1), sequence = item / times, time = item % times;
    int length = convert_int_sat(lengths[sequence]);
    if (length < 0 || length > longest) {
        atomic_or(alarm, 1);
        length = 0;
    }
    int first = sequence * steps.x, source = time < length ? length - 1 - time : time;
    if (time < longest) places[first + time * steps.y] = first + source * steps.y;
}

// x is blocks of `slices` slices of `width` elements. From each block, y takes `count` of them.
kernel void gather(int items, global const T *x, global const int *places, global T *y, int slices,
                   int count, int width) {
    int item = get_global_id(0);
    if (item >= items) return;
    int quads = (width + 3) / 4;
    int row = item / quads, column = item % quads * 4, place = places[row % count];
    Vector values = (Vector)(0);
    if (place >= 0) {
        values = load_up_to4(x, (row / count * slices + place) * width + column, width - column);
    }
    store_up_to4(values, y, row * width + column, width - column);
}
