#include "common.cl"

uint2 mixed(uint2 words, uint turn) {
    uint sum = words.x + words.y;
    return (uint2)(sum, rotate(words.y, turn) ^ sum);
}

// Two numbers between 0 and 1 for each counter, by Threefry-2x32 with 20 rounds.
float2 fractions(global const uint *key, int counter) {
    uint first = key[0], second = key[1], third = first ^ second ^ 0x1BD11BDAu;
    uint2 words = (uint2)(counter + first, second);
    for (uint step = 1; step <= 5; step++) {
        uint4 turns = step % 2 ? (uint4)(13, 15, 26, 6) : (uint4)(17, 29, 16, 24);
        words = mixed(mixed(mixed(mixed(words, turns.x), turns.y), turns.z), turns.w);
        uint oldest = first;
        first = second;
        second = third;
        third = oldest;
        words += (uint2)(first, second + step);
    }
    return convert_float2(words >> 8 | 1u) * 0x1p-24f;
}

kernel void uniform_numbers(int items, global const uint *key, global T *y, float low, float span) {
    int item = get_global_id(0);
    if (item < items) store(fractions(key, item).x * span + low, y, item);
}

kernel void normal_numbers(int items, global const uint *key, global T *y, float mean,
                           float scale) {
    int item = get_global_id(0);
    if (item >= items) return;
    float2 u = fractions(key, item);
    store(sqrt(-2.0f * log(u.x)) * cos(2.0f * M_PI_F * u.y) * scale + mean, y, item);
}

kernel void bernoulli(int items, global const uint *key, global const T *p, global uchar *y) {
    int item = get_global_id(0);
    if (item < items) y[item] = fractions(key, item).x < load(p, item);
}

kernel void multinomial(int items, global const uint *key, global const T *x, global int *y,
                        int classes, int samples) {
    int item = get_global_id(0);
    if (item >= items) return;
    int first = item / samples * classes, passed = 0;
    float peak = -INFINITY, whole = 0.0f, total = 0.0f;
    for (int i = 0; i < classes; i++) peak = fmax(peak, load(x, first + i));
    for (int i = 0; i < classes; i++) whole += exp(load(x, first + i) - peak);
    float share = fractions(key, item).x * whole;
    for (int i = 0; i < classes - 1; i++) {
        total += exp(load(x, first + i) - peak);
        passed += total <= share;
    }
    y[item] = passed;
}
