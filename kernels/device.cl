// The least that a usable device can do. It runs once before any test.
kernel void count_up(global int *y) {
    y[get_global_id(0)] = get_global_id(0) + 1;
}
