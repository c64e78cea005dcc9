#include "common.cl"

#ifdef INTEGER_STORAGE
kernel void fill(int items, global const T *value, global T *y) {
    int item = get_global_id(0);
    if (item < items) y[item] = value[0];
}

// Along lines of `depth` elements that lie `stride` apart, y is values[1] at the line's class, and
// values[0] elsewhere.
kernel void one_hot(int items, global const int *classes, global const T *values, global T *y,
                    int depth, int stride) {
    int item = get_global_id(0);
    if (item >= items) return;
    int row = item / stride;
    y[item] = values[classes[row / depth * stride + item % stride] == row % depth];
}

// `steps` holds the start and the delta. The product alone may overflow, so it is unsigned.
kernel void range(int items, global const T *steps, global T *y) {
    int item = get_global_id(0);
    if (item < items) y[item] = (T)((UNSIGNED_T)steps[0] + (uint)item * (UNSIGNED_T)steps[1]);
}
#else
kernel void range(int items, global const float *steps, global T *y) {
    int item = get_global_id(0);
    if (item < items) store(steps[0] + item * steps[1], y, item);
}
#endif

#ifndef HALF_STORAGE
// OneHot's indices as classes. One that is out of range stays so.
kernel void classify(int items, global const T *indices, global int *classes, int depth) {
    int item = get_global_id(0);
    if (item >= items) return;
    T index = indices[item];
    int whole = is_nan(index) ? depth : convert_int_sat(index);
    classes[item] = whole < 0 ? whole + depth : whole;
}
#endif
