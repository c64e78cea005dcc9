#include "common.cl"
#include "group.cl"
#include "wide.cl"

// Softmax runs along lines of `length` elements that lie `stride` apart. A NaN that fmax drops
// still reaches every output of its line, through the sum.
int line_start(int line, int length, int stride) {
    return line / stride * length * stride + line % stride;
}

// One work-item for each line.
kernel void softmax_serial(int lines, global const T *x, global T *y, int length, int stride) {
    int line = get_global_id(0);
    if (line >= lines) return;
    int start = line_start(line, length, stride);
    float peak = -INFINITY, sum = 0.0f;
    for (int i = 0; i < length; i++) peak = fmax(peak, load(x, start + i * stride));
    for (int i = 0; i < length; i++) sum += exp(load(x, start + i * stride) - peak);
    for (int i = 0; i < length; i++) {
        store(exp(load(x, start + i * stride) - peak) / sum, y, start + i * stride);
    }
}

// One work-group for each line.
GROUPED void softmax_grouped(global const T *x, global T *y, int length, int stride) {
    local float shared[LANES];
    int start = line_start(get_group_id(0), length, stride), lane = get_local_id(0);
    float peak = -INFINITY, sum = 0.0f;
    for (int i = lane; i < length; i += LANES) peak = fmax(peak, load(x, start + i * stride));
    peak = group_max(peak, shared);
    for (int i = lane; i < length; i += LANES) sum += exp(load(x, start + i * stride) - peak);
    sum = group_sum(sum, shared);
    for (int i = lane; i < length; i += LANES) {
        store(exp(load(x, start + i * stride) - peak) / sum, y, start + i * stride);
    }
}

// The elements of a line from `i` on. Those past its end count for nothing.
INLINE Wide line_part(global const T *x, int start, int i, int length) {
    return select((Wide)(-INFINITY), load_up_to(x, start + i, length - i), i + LANE_NUMBERS < length);
}

// One work-item for each line, of which the elements are neighbours.
WIDE_KERNEL void softmax_wide(int lines, global const T *x, global T *y, int length) {
    int line = get_global_id(0), start = line * length;
    if (line >= lines) return;
    Wide peaks = (Wide)(-INFINITY), sums = (Wide)(0.0f);
    float peak = -INFINITY, sum = 0.0f, lanes[WIDTH];
    for (int i = 0; i < length; i += WIDTH) peaks = fmax(peaks, line_part(x, start, i, length));
    to_lanes(peaks, lanes);
    for (int i = 0; i < WIDTH; i++) peak = fmax(peak, lanes[i]);
    for (int i = 0; i < length; i += WIDTH) sums += exp(line_part(x, start, i, length) - peak);
    to_lanes(sums, lanes);
    for (int i = 0; i < WIDTH; i++) sum += lanes[i];
    for (int i = 0; i < length; i += WIDTH) {
        store_up_to(exp(line_part(x, start, i, length) - peak) / sum, y, start + i, length - i);
    }
}

// LogSoftmax counts a line's peaks apart from its other terms, which adding to 1 would round away.
float2 peak_or_term(float shifted) {
    return shifted == 0.0f ? (float2)(1.0f, 0.0f) : (float2)(0.0f, exp(shifted));
}

kernel void log_softmax_serial(int lines, global const T *x, global T *y, int length, int stride) {
    int line = get_global_id(0);
    if (line >= lines) return;
    int start = line_start(line, length, stride);
    float top = -INFINITY;
    float2 sums = (float2)(0.0f);
    for (int i = 0; i < length; i++) top = fmax(top, (float)load(x, start + i * stride));
    for (int i = 0; i < length; i++) sums += peak_or_term(load(x, start + i * stride) - top);
    float logarithm = log1p(sums.x - 1.0f + sums.y);
    for (int i = 0; i < length; i++) {
        store(load(x, start + i * stride) - top - logarithm, y, start + i * stride);
    }
}

GROUPED void log_softmax_grouped(global const T *x, global T *y, int length, int stride) {
    local float shared[LANES];
    int start = line_start(get_group_id(0), length, stride), lane = get_local_id(0);
    float top = -INFINITY;
    float2 sums = (float2)(0.0f);
    for (int i = lane; i < length; i += LANES) top = fmax(top, (float)load(x, start + i * stride));
    top = group_max(top, shared);
    for (int i = lane; i < length; i += LANES) sums += peak_or_term(load(x, start + i * stride) - top);
    float peaks = group_sum(sums.x, shared);
    float logarithm = log1p(peaks - 1.0f + group_sum(sums.y, shared));
    for (int i = lane; i < length; i += LANES) {
        store(load(x, start + i * stride) - top - logarithm, y, start + i * stride);
    }
}

// `reach` holds how many channels before and after its own an element meets.
kernel void lrn(int items, global const T *x, global T *y, int channels, int area, int2 reach,
                float factor, float beta, float bias) {
    int item = get_global_id(0);
    if (item >= items) return;
    int channel = item / area % channels, last = min(reach.y, channels - 1 - channel);
    float squares = 0.0f;
    for (int step = -min(reach.x, channel); step <= last; step++) {
        float value = load(x, item + step * area);
        squares += value * value;
    }
    store(load(x, item) / pow(bias + factor * squares, beta), y, item);
}

kernel void batch_normalization(int items, global const T *x, global const float *scale,
                                global const float *bias, global const float *mean,
                                global const float *variance, global T *y, int channels, int area,
                                float epsilon) {
    int item = get_global_id(0);
    if (item >= items) return;
    int quads = (area + 3) / 4;
    int plane = item / quads, column = item % quads * 4, channel = plane % channels;
    float factor = scale[channel] / sqrt(variance[channel] + epsilon);
    float4 values = load_up_to4(x, plane * area + column, area - column);
    values = (values - mean[channel]) * factor + bias[channel];
    store_up_to4(values, y, plane * area + column, area - column);
}

// One work-group for each channel. It takes two passes, since the mean of squares less the square
// of the mean cancels on data with a large offset.
GROUPED void batch_statistics(global const T *x, global const float *old_mean,
                              global const float *old_variance, global float *mean,
                              global float *variance, global float *new_mean,
                              global float *new_variance, int channels, int area, int count,
                              float momentum, float remainder) {
    local float shared[LANES];
    int channel = get_group_id(0), lane = get_local_id(0);
    float sum = 0.0f, squares = 0.0f;
    for (int i = lane; i < count; i += LANES) {
        sum += load(x, (i / area * channels + channel) * area + i % area);
    }
    float centre = group_sum(sum, shared) / count;
    for (int i = lane; i < count; i += LANES) {
        float deviation = load(x, (i / area * channels + channel) * area + i % area) - centre;
        squares += deviation * deviation;
    }
    float spread = group_sum(squares, shared) / count;
    if (lane == 0) {
        mean[channel] = centre;
        variance[channel] = spread;
        new_mean[channel] = old_mean[channel] * momentum + centre * remainder;
        new_variance[channel] = old_variance[channel] * momentum + spread * remainder;
    }
}
