#include "common.cl"

// A work-item eliminates in its own copy of one matrix.
kernel void det(int items, global const T *x, global float *copies, global T *y, int side) {
    int item = get_global_id(0);
    if (item >= items) return;
    global float *a = copies + item * side * side;
    for (int i = 0; i < side * side; i++) a[i] = load(x, item * side * side + i);
    float product = 1.0f;
    for (int k = 0; k < side; k++) {
        int best = k;
        for (int row = k + 1; row < side; row++) {
            if (fabs(a[row * side + k]) > fabs(a[best * side + k])) best = row;
        }
        for (int column = k; column < side; column++) {
            float moved = a[best * side + column];
            a[best * side + column] = a[k * side + column];
            a[k * side + column] = moved;
        }
        float pivot = a[k * side + k];
        product *= best == k ? pivot : -pivot;
        for (int row = k + 1; row < side; row++) {
            float factor = pivot == 0.0f ? 0.0f : a[row * side + k] / pivot;
            for (int column = k + 1; column < side; column++) {
                a[row * side + column] -= factor * a[k * side + column];
            }
        }
    }
    store(product, y, item);
}
