// y = alpha * a * b + beta * c, where a has only a few rows, so that the time goes into reading b.
//
// `starts` holds where each row begins in a, b and c. `b_strides` holds the steps of a term and of a
// column, one of which is 1. If that is the term's, a's terms are neighbours too.

#include "common.cl"
#include "epilogue.cl"
#include "lines.cl"

#define MATVEC_PARAMETERS                                                                  \
    global const T *a, global const T *b, global const T *c, global T *y,                  \
        global const int4 *starts, int rows, int columns, int terms, int a_stride,         \
        int2 b_strides, int c_stride, float alpha, float beta EPILOGUE_PARAMETERS
#define MATVEC_ARGUMENTS                                                                   \
    a, b, c, y, starts, rows, columns, terms, a_stride, b_strides, c_stride, alpha,        \
        beta EPILOGUE_ARGUMENTS

INLINE void put_sums(Wide sums, int row, int column, MATVEC_PARAMETERS) {
    int count = columns - column, at = row * columns + column, line = starts[row].z;
    Wide result = alpha * sums;
    // With beta 0, c is not read: it may hold NaN.
    if (beta != 0.0f) {
        result += beta * (c_stride ? load_up_to(c, line + column, count) : (Wide)(load(c, line)));
    }
    store_up_to(finished(result, column, 1, at, count), y, at, count);
}

#if WIDTH == 4
// A work-group has 1 << `across` quads of columns. The work-items that share one take turns at its
// terms, and two rounds add up their sums.
WIDE_KERNEL BY_LINE void matvec(int across, MATVEC_PARAMETERS) {
    local float4 parts[LANES];
    int lane = get_local_id(0), quads = 1 << across, slice = lane >> across, slices = LANES >> across;
    int row = get_group_id(0) % rows, column = 4 * (get_group_id(0) / rows * quads + lane % quads);
    int4 start = starts[row];
    int count = columns - column;
    float4 sums = (float4)(0.0f);
    if (b_strides.y != 1) {
        float own[4] = {0.0f};
#pragma unroll
        for (int i = 0; i < 4; i++) {
            if (i >= count) continue;
            int2 line = (int2)(start.x, start.y + (column + i) * b_strides.y);
            own[i] = part_of_dot(a, b, line, 4 * slice, 4 * slices, terms);
        }
        sums = vload4(0, own);
    } else if (count > 0 && (start.y | b_strides.x | columns) % 4 == 0) {
#pragma unroll 4
        for (int k = slice; k < terms; k += slices) {
            sums += load(a, start.x + k * a_stride) * load_aligned4(b, start.y + k * b_strides.x + column);
        }
    } else if (count > 0) {
        for (int k = slice; k < terms; k += slices) {
            sums += load(a, start.x + k * a_stride) * load_up_to4(b, start.y + k * b_strides.x + column, count);
        }
    }
    parts[lane] = sums;
    barrier(CLK_LOCAL_MEM_FENCE);
    int few = min(slices, 8);
    if (slice < few) {
        for (int i = slice + few; i < slices; i += few) sums += parts[lane % quads + i * quads];
        parts[lane] = sums;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (slice == 0 && count > 0) {
        for (int i = 1; i < few; i++) sums += parts[lane + i * quads];
        put_sums(sums, row, column, MATVEC_ARGUMENTS);
    }
}

#else
#define MAX_SPAN 2048
#define STREAMS 8

// A work-item, alone in its group, has `span` columns. It reads STREAMS rows of b side by side, each
// for long enough that the processor fetches ahead.
WIDE_KERNEL BY_LINE void matvec(int span, MATVEC_PARAMETERS) {
    local Wide totals[MAX_SPAN / WIDTH];
    int row = get_group_id(0) % rows, first = get_group_id(0) / rows * span;
    int4 start = starts[row];
    int count = min(columns - first, span), whole = count / WIDTH, vectors = (count + WIDTH - 1) / WIDTH;
    for (int j = 0; j < vectors; j++) totals[j] = (Wide)(0.0f);
    if (b_strides.y != 1) {
        for (int i = 0; i < count; i++) {
            int2 line = (int2)(start.x, start.y + (first + i) * b_strides.y);
            ((local float *)totals)[i] = part_of_dot(a, b, line, 0, WIDTH, terms);
        }
    } else {
        // The streams lie far apart, so that each runs on through neighbouring rows.
        int depth = terms / STREAMS;
        for (int k = 0; k < depth; k++) {
            float factors[STREAMS];
            global const T *lines[STREAMS] = {0};
#pragma unroll
            for (int i = 0; i < STREAMS; i++) {
                factors[i] = load(a, start.x + (i * depth + k) * a_stride);
                lines[i] = b + start.y + (i * depth + k) * b_strides.x + first;
            }
            for (int j = 0; j < whole; j++) {
                Wide sums = totals[j];
#pragma unroll
                for (int i = 0; i < STREAMS; i++) sums += factors[i] * load_wide(lines[i], j * WIDTH);
                totals[j] = sums;
            }
        }
        for (int j = 0; j < vectors; j++) {
            for (int k = j < whole ? depth * STREAMS : 0; k < terms; k++) {
                Wide values = load_up_to(b, start.y + k * b_strides.x + first + j * WIDTH, count - j * WIDTH);
                totals[j] += load(a, start.x + k * a_stride) * values;
            }
        }
    }
    for (int j = 0; j < vectors; j++) put_sums(totals[j], row, first + j * WIDTH, MATVEC_ARGUMENTS);
}
#endif
