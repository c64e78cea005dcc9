#include "common.cl"
#include "epilogue.cl"
#include "image.cl"

// `window` holds its height and width, then the dilations; `steps` the strides, then the padding
// before. Weights come in the order in which a kernel reads them, four output channels together.
#define CONVOLUTION                                                                            \
    int items, read_only image2d_t x, global const T *w, global const T *bias,                 \
        write_only image2d_t y, int4 x_shape, int4 shape, int4 window, int4 steps,             \
        int transposed, int groups EPILOGUE_PARAMETERS

// The row or column of x that an output's tap reads, or -1 for padding.
int source(int output, int reach, int stride, int before, int length, int transposed) {
    int at = output * stride - before + reach;
    if (transposed) {
        at = output + before - reach;
        at = at >= 0 && at % stride == 0 ? at / stride : -1;
    }
    return at >= 0 && at < length ? at : -1;
}

#define ROW(output, i) source(output, (i) * window.z, steps.x, steps.z, x_shape.z, transposed)
#define COLUMN(output, j) source(output, (j) * window.w, steps.y, steps.w, x_shape.w, transposed)

// Padding is read from the sampler's border, as engines for phones do.
float4 padded(read_only image2d_t x, int4 place, int4 shape) {
    return read_at(x, place.z < 0 || place.w < 0 ? (int2)(-1) : pixel(place, shape));
}

// A work-item computes four channels of four neighbouring outputs.
kernel void image_conv(CONVOLUTION) {
    int item = get_global_id(0);
    if (item >= items) return;
    int4 at = place_of(item, (int4)(shape.xyz, (shape.w + 3) / 4)) * (int4)(1, 1, 1, 4);
    int blocks = blocks_of(x_shape);
    float4 sums[4];
    for (int k = 0; k < 4; k++) sums[k] = load_up_to4(bias, 4 * at.y, shape.y - 4 * at.y);

    for (int tap = 0; tap < window.x * window.y; tap++) {
        int row = ROW(at.z, tap / window.y), j = tap % window.y;
        if (row < 0) continue;
        int columns[4];
        for (int k = 0; k < 4; k++) columns[k] = COLUMN(at.w + k, j);
        int next = (at.y * window.x * window.y + tap) * blocks * 16;
        for (int block = 0; block < blocks; block++, next += 16) {
            int4 real = (int4)(0, 1, 2, 3) < x_shape.y - 4 * block;
            float4 w0 = load4(w, next), w1 = load4(w, next + 4);
            float4 w2 = load4(w, next + 8), w3 = load4(w, next + 12);
#pragma unroll
            for (int k = 0; k < 4; k++) {
                float4 v = select(ZERO, padded(x, (int4)(at.x, block, row, columns[k]), x_shape), real);
                sums[k] += v.x * w0 + v.y * w1 + v.z * w2 + v.w * w3;
            }
        }
    }
    for (int k = 0; k < min(shape.w - at.w, 4); k++) {
        write_at(y, pixel(at + (int4)(0, 0, 0, k), shape), finished(sums[k], 4 * at.y, 1, 0, 0));
    }
}

kernel void image_conv_depthwise(CONVOLUTION) {
    int item = get_global_id(0);
    if (item >= items) return;
    int4 at = place_of(item, shape);
    float4 sum = load_up_to4(bias, 4 * at.y, shape.y - 4 * at.y);
    for (int i = 0; i < window.x; i++) {
        for (int j = 0; j < window.y; j++) {
            float4 values = padded(x, (int4)(at.xy, ROW(at.z, i), COLUMN(at.w, j)), x_shape);
            sum += values * load4(w, ((at.y * window.x + i) * window.y + j) * 4);
        }
    }
    write_at(y, pixel(at, shape), finished(sum, 4 * at.y, 1, 0, 0));
}

// Any other grouping. The four channels of a pixel may each belong to another group.
kernel void image_conv_grouped(CONVOLUTION) {
    int item = get_global_id(0);
    if (item >= items) return;
    int4 at = place_of(item, shape);
    int inputs = x_shape.y / groups;
    int4 first = min(4 * at.y + (int4)(0, 1, 2, 3), (int4)(shape.y - 1)) / (shape.y / groups) * inputs;
    float4 sum = load_up_to4(bias, 4 * at.y, shape.y - 4 * at.y);
    for (int tap = 0; tap < window.x * window.y; tap++) {
        int2 from = (int2)(ROW(at.z, tap / window.y), COLUMN(at.w, tap % window.y));
        for (int input = 0; input < inputs; input++) {
            int4 channel = first + input;
#define FETCH(c) lane_of(padded(x, (int4)(at.x, (c) / 4, from), x_shape), (c) % 4)
            float4 values = (float4)(FETCH(channel.x), FETCH(channel.y), FETCH(channel.z), FETCH(channel.w));
            sum += values * load4(w, ((at.y * window.x * window.y + tap) * inputs + input) * 4);
        }
    }
    write_at(y, pixel(at, shape), finished(sum, 4 * at.y, 1, 0, 0));
}

// For weights that are not constant. An index of -1 gives zero.
kernel void pack_weights(int items, global const T *w, global const int *order, global T *packed) {
    int item = get_global_id(0);
    if (item >= items) return;
    float weight = 0.0f;
    if (order[item] >= 0) weight = load(w, order[item]);
    store(weight, packed, item);
}
