// Ops that models spell out in several nodes. Each kernel does their arithmetic in their order.

#include "common.cl"
#include "wide.cl"
#include "lines.cl"

// `shape` is that of x, and `strides` are those of the angles. A work-item has a vector of the first
// half of a line, and its partner in the second, whose angles lie `apart` further on.
WIDE_KERNEL void rotary(int items, global const T *x, global const T *cosines, global const T *sines,
                        global T *y, int4 shape, int4 strides, int apart) {
    int item = get_global_id(0), middle = shape.w / 2, vectors = (middle + WIDTH - 1) / WIDTH;
    if (item >= items) return;
    int line = item / vectors, column = item % vectors * WIDTH, count = middle - column;
    int at = line * shape.w + column, angle = line_offset(line, shape, strides) + column;
    Wide first = load_up_to(x, at, count), second = load_up_to(x, at + middle, count);
    Wide low = first * load_up_to(cosines, angle, count) - second * load_up_to(sines, angle, count);
    angle += apart;
    Wide high = second * load_up_to(cosines, angle, count) + first * load_up_to(sines, angle, count);
    store_up_to(low, y, at, count);
    store_up_to(high, y, at + middle, count);
}

#ifdef LANES
WIDE_KERNEL BY_LINE void rms_norm(global const T *x, global const T *scale, global T *y, int length,
                      float epsilon, int inverts, int scales) {
    local float shared[LANES];
    int start = get_group_id(0) * length, first = WIDTH * get_local_id(0);
    float squares = part_of_dot(x, x, (int2)(start), first, WIDTH * LANES, length);
    float spread = sqrt(line_sum(squares, shared) / length + epsilon), inverse = 1.0f / spread;
    for (int i = first; i < length; i += WIDTH * LANES) {
        Wide values = load_up_to(x, start + i, length - i);
        values = inverts ? values * inverse : values / spread;
        if (scales) values *= load_up_to(scale, i, length - i);
        store_up_to(values, y, start + i, length - i);
    }
}

enum { SCALES_Q = 1, SCALES_K = 2, MULTIPLIES = 4, DIVIDES = 8, KEEPS = 16, FILLS = 32, ADDS = 64 };

// A work-group has one query. `sizes` holds the shape of the scores; the lengths of a key and of a
// value, the steps to take and how many queries share their keys; and the strides of `condition` and
// of `mask`. They are one argument since they change with every token. A line of `scores` is padded
// to whole vectors.
WIDE_KERNEL BY_LINE void attention(global const T *q, global const T *k, global const T *v,
                       global const T *q_factor, global const T *k_factor, global const T *factor,
                       global const T *filling, global const uchar *condition, global const T *mask,
                       global float *scores, global T *y, int16 sizes) {
    local float shared[LANES];
    local Wide parts[LANES];
    int line = get_group_id(0), lane = get_local_id(0);
    int keys = sizes.s3, size = sizes.s4, v_size = sizes.s5, steps = sizes.s6;
    int first_key = line / sizes.s7 * keys, padded = (keys + 15) / 16 * 16;
    int condition_at = line_offset(line, sizes.lo.lo, sizes.hi.lo);
    int mask_at = line_offset(line, sizes.lo.lo, sizes.hi.hi);
    float q_scale = steps & SCALES_Q ? load(q_factor, 0) : 1.0f;
    float k_scale = steps & SCALES_K ? load(k_factor, 0) : 1.0f;
    global float *own = scores + line * padded;

    // As in Softmax, a NaN that fmax drops still reaches every weight, through the sum.
    float peak = -INFINITY;
    for (int key = lane; key < keys; key += LANES) {
        Wide sums = (Wide)(0.0f);
        int at = (first_key + key) * size, i = 0;
#pragma unroll 4
        for (; size % WIDTH == 0 && i < size; i += WIDTH) {
            sums += load_whole(q, line * size + i) * q_scale * (load_whole(k, at + i) * k_scale);
        }
        float score = sum_of_lanes(sums);
        for (; i < size; i++) score += load(q, line * size + i) * q_scale * (load(k, at + i) * k_scale);
        if (steps & MULTIPLIES) score *= load(factor, 0);
        if (steps & DIVIDES) score /= load(factor, 0);
        if (steps & (KEEPS | FILLS)) {
            if (!condition[condition_at + key * sizes.sb] == !(steps & FILLS)) score = load(filling, 0);
        }
        if (steps & ADDS) score += load(mask, mask_at + key * sizes.sf);
        own[key] = score;
        peak = fmax(peak, score);
    }
    for (int key = keys + lane; key < padded; key += LANES) own[key] = -INFINITY;
    LINE_BARRIER(CLK_GLOBAL_MEM_FENCE);
    peak = line_max(peak, shared);

    Wide sums = (Wide)(0.0f);
    for (int key = WIDTH * lane; key < padded; key += WIDTH * LANES) {
        Wide powers = exp(from_lanes(own + key) - peak);
        to_lanes(powers, own + key);
        sums += powers;
    }
    float sum = line_sum(sum_of_lanes(sums), shared);
    for (int key = WIDTH * lane; key < padded; key += WIDTH * LANES) {
        to_lanes(from_lanes(own + key) / sum, own + key);
    }
    LINE_BARRIER(CLK_GLOBAL_MEM_FENCE);

    // Work-items that would be idle share a vector of the result, and take turns at the keys.
    int vectors = (v_size + WIDTH - 1) / WIDTH, across = min(vectors, LANES);
    int slices = LANES / across, slice = lane / across;
    for (int i = slice < slices ? lane % across * WIDTH : v_size; i < v_size; i += across * WIDTH) {
        sums = (Wide)(0.0f);
        int key = slice;
#pragma unroll 4
        for (; v_size % WIDTH == 0 && key < keys; key += slices) {
            sums += own[key] * load_whole(v, (first_key + key) * v_size + i);
        }
        for (; key < keys; key += slices) {
            sums += own[key] * load_up_to(v, (first_key + key) * v_size + i, v_size - i);
        }
        if (slices == 1) store_up_to(sums, y, line * v_size + i, v_size - i);
    }
    parts[lane] = sums;
    LINE_BARRIER(CLK_LOCAL_MEM_FENCE);
    if (slices > 1 && slice == 0) {
        for (int i = 1; i < slices; i++) sums += parts[lane + i * across];
        store_up_to(sums, y, line * v_size + lane * WIDTH, v_size - lane * WIDTH);
    }
}
#endif
