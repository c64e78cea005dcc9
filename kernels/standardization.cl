#include "common.cl"
#include "group.cl"

// One launch measures each line, and another applies the result. Measuring takes two passes, since
// the mean of squares less the square of the mean cancels on data with a large offset.
enum { DEVIATION, ROOT_MEAN_SQUARE, L2, L1 };

// The lines' starts fill one box, and a line's elements another: each has a size and strides.
int offset_in(int index, int4 size, int4 strides) {
    if (index < size.z) return index * strides.z;
    int3 at = unravel(index, size) * strides.xyz;
    return at.x + at.y + at.z;
}

#define MEASURES                                                                              \
    global const T *x, global float *means, global float *spreads, global float *inverses,    \
        int4 lines, int4 line_strides, int4 size, int4 strides, int kind, float epsilon,      \
        float margin

float sum_of_values(global const T *x, int start, int first, int step, int4 size, int4 strides,
                    int kind) {
    int count = kind == DEVIATION ? size.x * size.y * size.z : 0;
    float sum = 0.0f;
    for (int i = first; i < count; i += step) sum += load(x, start + offset_in(i, size, strides));
    return sum;
}

float sum_of_powers(global const T *x, int start, int first, int step, int4 size, int4 strides,
                    int kind, float centre) {
    float sum = 0.0f;
    for (int i = first; i < size.x * size.y * size.z; i += step) {
        float deviation = load(x, start + offset_in(i, size, strides)) - centre;
        sum += kind == L1 ? fabs(deviation) : deviation * deviation;
    }
    return sum;
}

float centre_of(float sum, int4 size, int kind) {
    return kind == DEVIATION ? sum / (size.x * size.y * size.z) : 0.0f;
}

float spread_of(float sum, int4 size, int kind, float epsilon, float margin) {
    if (kind == L1 || kind == L2) {
        float norm = kind == L1 ? sum : sqrt(sum);
        // A line without a norm becomes zeros.
        return norm <= 0.0f ? INFINITY : norm;
    }
    return sqrt(sum / (size.x * size.y * size.z) + epsilon) + margin;
}

// One work-item for each line.
kernel void measure_serial(int items, MEASURES) {
    int line = get_global_id(0);
    if (line >= items) return;
    int start = offset_in(line, lines, line_strides);
    float centre = centre_of(sum_of_values(x, start, 0, 1, size, strides, kind), size, kind);
    float sum = sum_of_powers(x, start, 0, 1, size, strides, kind, centre);
    float spread = spread_of(sum, size, kind, epsilon, margin);
    means[line] = centre;
    spreads[line] = spread;
    inverses[line] = 1.0f / spread;
}

// One work-group for each line. Where lines are the rows of x, and the scale and the bias are one
// such row each, it also `applies` the result: with the scale if that is 1, and with both if it is 2.
GROUPED void measure_grouped(MEASURES, global const T *scale, global const T *bias, global T *y,
                             int applies) {
    local float shared[LANES];
    int line = get_group_id(0), lane = get_local_id(0);
    int start = offset_in(line, lines, line_strides);
    float sum = group_sum(sum_of_values(x, start, lane, LANES, size, strides, kind), shared);
    float centre = centre_of(sum, size, kind);
    sum = group_sum(sum_of_powers(x, start, lane, LANES, size, strides, kind, centre), shared);
    float spread = spread_of(sum, size, kind, epsilon, margin);
    if (lane == 0) {
        means[line] = centre;
        spreads[line] = spread;
        inverses[line] = 1.0f / spread;
    }
    for (int i = lane; i < (applies ? size.z : 0); i += LANES) {
        float offset = applies > 1 ? load(bias, i) : 0.0f;
        store((load(x, start + i) - centre) / spread * load(scale, i) + offset, y, start + i);
    }
}

float4 parameter(global const T *p, int start, int stride, int column, int count) {
    return stride ? convert_float4(load_up_to4(p, start + column, count)) : (float4)(load(p, start));
}

// A row of `layout` for each axis, innermost first: the stride of the measures, of the scale and of
// the bias, and the axis's length. Along the innermost axis a stride is 0 or 1.
kernel void standardize(int items, global const T *x, global const float *means,
                        global const float *spreads, global const T *scale, global const T *bias,
                        global T *y, global const int4 *layout, int rank) {
    int item = get_global_id(0);
    if (item >= items) return;
    int4 inner = layout[0], at = (int4)(0);
    int quads = (inner.w + 3) / 4;
    int row = item / quads, column = item % quads * 4, count = inner.w - column;
    int start = row * inner.w + column;
    for (int axis = 1; axis < rank; axis++) {
        at += layout[axis] * (row % layout[axis].w);
        row /= layout[axis].w;
    }
    int4 line = at.x + inner.x * min(column + (int4)(0, 1, 2, 3), (int4)(inner.w - 1));
    float4 centre = (float4)(means[line.x], means[line.y], means[line.z], means[line.w]);
    float4 spread = (float4)(spreads[line.x], spreads[line.y], spreads[line.z], spreads[line.w]);
    float4 values = (convert_float4(load_up_to4(x, start, count)) - centre) / spread;
    values = values * parameter(scale, at.y, inner.y, column, count) +
             parameter(bias, at.z, inner.z, column, count);
    store_up_to4(values, y, start, count);
}
