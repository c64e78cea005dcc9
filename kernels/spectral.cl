#include "common.cl"

// A work-item sums one bin of one frame. x is signals of `signal.x` samples of `signal.y` lines of
// `signal.z` parts, and `frames` holds the frames in each signal and their step. `turns` has the
// cosine and sine of each multiple of 2 pi / `length`, with the transform's sign and factor.
kernel void transform(int items, global const T *x, global const T *window,
                      global const float2 *turns, global T *y, int4 signal, int2 frames, int length,
                      int terms, int bins, int windowed, int to_real) {
    int item = get_global_id(0);
    if (item >= items) return;
    int bin = item / signal.y % bins, frame = item / signal.y / bins, turn = 0;
    int first = frame / frames.x * signal.x + frame % frames.x * frames.y;
    float re = 0.0f, im = 0.0f;
    for (int i = 0; i < terms; i++) {
        int at = ((first + i) * signal.y + item % signal.y) * signal.z;
        float2 value = (float2)(load(x, at), signal.z > 1 ? load(x, at + 1) : 0.0f);
        if (windowed) value *= load(window, i);
        float2 w = turns[turn];
        // Such a term stands for its mirror image too.
        if (to_real && i > 0 && 2 * i < length) w *= 2.0f;
        re += value.x * w.x - value.y * w.y;
        im += value.x * w.y + value.y * w.x;
        turn += turn + bin < length ? bin : bin - length;
    }
    store(re, y, to_real ? item : 2 * item);
    if (!to_real) store(im, y, 2 * item + 1);
}
