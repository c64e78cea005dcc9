#include "common.cl"
#include "group.cl"
#include "quantization.cl"

// Where the scales and zero points of elements `at` lie. `blocks` holds the scaled axis's length,
// the elements in one step along it, and the steps that share a scale. `steps` holds the scales'
// strides before that axis, along it and after it.
int4 scale_places(int4 at, int4 blocks, int4 steps) {
    if (steps.y == 0) return (int4)(0);
    int4 row = at / blocks.y;
    return row / blocks.x * steps.x + row % blocks.x / blocks.z * steps.y + at % blocks.y * steps.z;
}

// Four elements from `first` on; past the end, the last one again.
int4 quad_of(int first, int size) { return min(first + (int4)(0, 1, 2, 3), (int4)(size - 1)); }

kernel void quantize(int items, global const T *x, global const float *scale,
                     global const uchar *zero, global uchar *y, int size, int4 blocks, int4 steps,
                     int kind) {
    int item = get_global_id(0), first = 4 * item;
    if (item >= items) return;
    int4 places = scale_places(quad_of(first, size), blocks, steps);
    float4 values = convert_float4(load_up_to4(x, first, size - first));
    values = divided(values, floats_at(scale, places));
    store_wholes(quantized(values, wholes_at(zero, places, kind), kind), y, first, size - first, kind);
}

#ifndef INTEGER_STORAGE
kernel void dequantize(int items, global const uchar *x, global const float *scale,
                       global const uchar *zero, global T *y, int size, int4 blocks, int4 steps,
                       int kind) {
    int item = get_global_id(0), first = 4 * item;
    if (item >= items) return;
    int4 at = quad_of(first, size), places = scale_places(at, blocks, steps);
    uint4 values = as_uint4(wholes_at(x, at, kind)) - as_uint4(wholes_at(zero, places, kind));
    store_up_to4(convert_float4(as_int4(values)) * floats_at(scale, places), y, first, size - first);
}

// Each work-group finds how far its share of x reaches below zero and above it.
GROUPED void find_reach(global const T *x, global float *reaches, int size) {
    local float shared[LANES];
    int step = get_global_size(0);
    float below = 0.0f, above = 0.0f;
    for (int i = get_global_id(0); i < size; i += step) {
        float value = load(x, i);
        below = larger_or_nan(below, -value);
        above = larger_or_nan(above, value);
    }
    below = group_max_or_nan(below, shared);
    above = group_max_or_nan(above, shared);
    if (get_local_id(0) == 0) vstore2((float2)(below, above), get_group_id(0), reaches);
}

GROUPED void choose_scale(global const float *reaches, global float *scale, global uchar *zero,
                          int count) {
    local float shared[LANES];
    float below = 0.0f, above = 0.0f;
    for (int i = get_local_id(0); i < count; i += LANES) {
        below = larger_or_nan(below, reaches[2 * i]);
        above = larger_or_nan(above, reaches[2 * i + 1]);
    }
    below = group_max_or_nan(below, shared);
    float width = group_max_or_nan(above, shared) + below;
    float step = width <= 0.0f ? 1.0f : divided((float4)(width), (float4)(255.0f)).x;
    if (get_local_id(0) == 0) {
        *scale = step;
        *zero = quantized(divided((float4)(below), (float4)(step)), (int4)(0), 1).x;
    }
}
#endif
