// How many elements are chosen is known only here. So a result has room for all: the chosen lie
// packed at its start, zeros follow, and the host cuts it to `count`.
#include "common.cl"

// How many flags are set in each run.
kernel void count_runs(int items, global const uchar *flags, global int *counts, int length,
                       int run) {
    int item = get_global_id(0);
    if (item >= items) return;
    int count = 0, end = min((item + 1) * run, length);
    for (int i = item * run; i < end; i++) count += flags[i] != 0;
    counts[item] = count;
}

// The positions of the flags that are set, in order, and then those of the others.
kernel void partition(int items, global const uchar *flags, global const int *counts,
                      global int *places, global int *count, int length, int run) {
    int item = get_global_id(0);
    if (item >= items) return;
    int before = 0, total = 0, end = min((item + 1) * run, length);
    for (int i = 0; i < items; i++) {
        before += i < item ? counts[i] : 0;
        total += counts[i];
    }
    for (int i = item * run; i < end; i++) {
        int set = flags[i] != 0;
        places[set ? before : total + i - before] = i;
        before += set;
    }
    if (item == 0) count[0] = total;
}

kernel void none_set(int items, global const uchar *flags, global int *alarm, int first) {
    int item = get_global_id(0);
    if (item < items && flags[first + item]) atomic_or(alarm, 1);
}

// x is `blocks` blocks of `length` slices of `width` elements. From each, y takes the chosen.
kernel void take(int items, global const T *x, global const int *places, global const int *count,
                 global T *y, int blocks, int length, int width) {
    int item = get_global_id(0);
    if (item >= items) return;
    int chosen = count[0], row = item / width;
    T value = 0;
    if (row < blocks * chosen) {
        value = x[(row / chosen * length + places[row % chosen]) * width + item % width];
    }
    y[item] = value;
}

// Below, at or above 0 as slice a ranks before, with or after slice b. `size` holds the blocks,
// the slices in each and their width. NaN comes last.
int compare_slices(global const T *x, int a, int b, int4 size) {
    int order = 0;
    for (int i = 0; i < size.x * size.z && !order; i++) {
        int at = i / size.z * size.y * size.z + i % size.z;
        Scalar p = load(x, at + a * size.z), q = load(x, at + b * size.z);
        order = is_nan(p) || is_nan(q) ? is_nan(p) - is_nan(q) : (p > q) - (p < q);
    }
    return order;
}

// One round of a stable merge sort. Runs of one slice need no list.
kernel void merge_slices(int items, global const T *x, global const int *order, global int *merged,
                         int4 size, int run) {
    int item = get_global_id(0);
    if (item >= items) return;
    int own = run > 1 ? order[item] : item, other = min((item / run ^ 1) * run, items);
    int low = 0, high = min(run, items - other);
    while (low < high) {
        int middle = (low + high) / 2, rival = run > 1 ? order[other + middle] : other;
        int rank = compare_slices(x, rival, own, size);
        if (rank < 0 || (rank == 0 && rival < own)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    merged[item / run / 2 * 2 * run + item % run + low] = own;
}

// Flags the first of each group of equal slices: by its rank, and by its own position.
kernel void mark_firsts(int items, global const T *x, global const int *order,
                        global uchar *by_rank, global uchar *by_position, int4 size) {
    int item = get_global_id(0);
    if (item >= items) return;
    uchar first = item == 0 || compare_slices(x, order[item - 1], order[item], size) != 0;
    by_rank[item] = first;
    by_position[order[item]] = first;
}

// The last of `count` rising numbers that is not past `number`.
int search(global const int *numbers, int count, int number) {
    int low = 0, high = count - 1;
    while (low < high) {
        int middle = (low + high + 1) / 2;
        if (numbers[middle] <= number) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    return low;
}

// A device without 64-bit integers is never asked for positions.
#ifndef NO_INT64
// `axes` gives each axis's length and stride.
kernel void coordinates(int items, global const int *places, global const int *count,
                        global long *y, global const int2 *axes, int rank) {
    int item = get_global_id(0);
    if (item >= items) return;
    int chosen = count[0], coordinate = 0;
    if (item < rank * chosen) {
        int2 axis = axes[item / chosen];
        coordinate = places[item % chosen] / axis.y % axis.x;
    }
    y[item] = coordinate;
}

// A work-item for each rank. `starts` holds the rank at which each group begins. Unless the groups
// are `sorted`, they go by their first slices, which `firsts` lists.
kernel void describe_groups(int items, global const int *order, global const int *starts,
                            global const int *firsts, global const int *count, global int *chosen,
                            global long *indices, global long *inverse, global long *sizes,
                            int sorted) {
    int item = get_global_id(0);
    if (item >= items) return;
    int groups = count[0], group = search(starts, groups, item), first = order[starts[group]];
    int number = sorted ? group : search(firsts, groups, first);
    inverse[order[item]] = number;
    if (item == starts[group]) {
        chosen[number] = first;
        indices[number] = first;
        sizes[number] = (group + 1 < groups ? starts[group + 1] : items) - item;
    }
    if (item >= groups) {
        chosen[item] = 0;
        indices[item] = 0;
        sizes[item] = 0;
    }
}
#endif
