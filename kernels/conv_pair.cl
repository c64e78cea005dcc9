// A pointwise convolution and the depthwise one that follows it, each with its epilogue. What lies
// between them stays in local memory, as floats.
//
// A work-group takes `part.x` quads of channels, and `part.y` rows of the output. A vector holds four
// channels at one position. `size` holds the image's height and width, and then the output's;
// `window` the kernel's size and the padding before it; `steps` the strides and the dilations.

#include "common.cl"
#include "epilogue.cl"

// So many loads are under way at once, since a small layer does little but wait for them.
#define TERMS_AT_ONCE 16

// Channels past the last one repeat it.
INLINE float4 of_four_channels(global const T *p, int channel, int channels, int pitch, int at) {
    int4 places = min(channel + LANE_NUMBERS, (int4)(channels - 1)) * pitch + at;
    return (float4)(load(p, places.x), load(p, places.y), load(p, places.z), load(p, places.w));
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void conv_pair(
    global const T *x, global const T *first_w, global const T *first_bias, global const T *second_w,
    global const T *second_bias, global T *y, int inputs, int channels, int2 part, int4 size, int4 window,
    int4 steps, int length_of_first EPILOGUE_PARAMETERS) {
    local float4 memory[LOCAL_QUADS];
    int item = get_local_id(0), volume = window.x * window.y, area = size.x * size.y;
    int3 origin = origin_of(get_group_id(0), 4 * part.x, part.y, channels, size.z);
    int rows = min(size.z - origin.y, part.y), corner = origin.y * steps.x - window.z;
    int top = clamp(corner, 0, size.x);
    int bottom = clamp(corner + (rows - 1) * steps.x + (window.x - 1) * steps.z + 1, 0, size.x);
    int between = (bottom - top) * size.y, outputs = rows * size.w;

    // For each quad of channels: the two biases, the taps' weights and the inputs' weights.
    int pitch = 2 + volume + inputs;
    local float4 *values = memory + part.x * pitch;
    for (int n = item; n < part.x * pitch; n += ITEMS) {
        int channel = origin.x + n / pitch * 4, k = n % pitch - 2;
        global const T *p = k == -2 ? first_bias : k == -1 ? second_bias : k < volume ? second_w : first_w;
        int length = k < 0 ? 1 : k < volume ? volume : inputs;
        memory[n] = of_four_channels(p, channel, channels, length, k < 0 ? 0 : k < volume ? k : k - volume);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int n = item; n < part.x * between; n += ITEMS) {
        int nth = n / between, at = origin.z * inputs * area + top * size.y + n % between;
        local const float4 *weights = memory + nth * pitch + 2 + volume;
        float4 sum = memory[nth * pitch];
        for (int first = 0; first < inputs; first += TERMS_AT_ONCE) {
            float terms[TERMS_AT_ONCE];
#pragma unroll
            for (int k = 0; k < TERMS_AT_ONCE; k++) terms[k] = load(x, at + min(first + k, inputs - 1) * area);
#pragma unroll
            for (int k = 0; k < TERMS_AT_ONCE; k++) {
                if (first + k < inputs) sum += weights[first + k] * terms[k];
            }
        }
        int channel = min(origin.x + 4 * nth, channels);
        values[n] = epilogue_of_one(sum, channel, 1, 0, 0, program, numbers, tensor, length_of_first);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    program += length_of_first;
    length_of_program -= length_of_first;
    for (int n = item; n < part.x * outputs; n += ITEMS) {
        int nth = n / outputs, position = n % outputs, channel = min(origin.x + 4 * nth, channels);
        int row = corner + position / size.w * steps.x, column = position % size.w * steps.y - window.w;
        local const float4 *weights = memory + nth * pitch + 2;
        float4 sum = weights[-1];
        for (int i = 0; i < window.x; i++) {
            for (int j = 0; j < window.y; j++) {
                int2 at = (int2)(row + i * steps.z, column + j * steps.w);
                if (at.x >= top && at.x < bottom && at.y >= 0 && at.y < size.y) {
                    sum += weights[i * window.y + j] * values[nth * between + (at.x - top) * size.y + at.y];
                }
            }
        }
        sum = finished(sum, channel, 1, 0, 0);
        int plane = size.z * size.w, count = channels - channel;
        int start = origin.z * channels * plane + origin.y * size.w + position;
        if (count > 0) store(sum.x, y, start + channel * plane);
        if (count > 1) store(sum.y, y, start + (channel + 1) * plane);
        if (count > 2) store(sum.z, y, start + (channel + 2) * plane);
        if (count > 3) store(sum.w, y, start + (channel + 3) * plane);
    }
}
