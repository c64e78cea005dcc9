#include "common.cl"

// Products with weights of BITS bits, which stay packed: the first of a byte is in its lowest bits.
// Each column of the result has a line of whole blocks in b, and each block a scale and a zero point.
#define MASK ((1 << BITS) - 1)
enum { MID_RANGE, PACKED, FLOATS };

// `blocks` holds their number in a line, the log2 of their size, and the kind of their zero points.
#define WEIGHTS                                                                      \
    global const uchar *b, global const float *scales, global const uchar *packed_zeros, \
        global const float *float_zeros, int4 blocks
#define THE_WEIGHTS b, scales, packed_zeros, float_zeros, blocks

INLINE float zero_of(WEIGHTS, int column, int block) {
    if (blocks.z == MID_RANGE) return 1 << (BITS - 1);
    if (blocks.z == FLOATS) return float_zeros[column * blocks.x + block];
    int line = (blocks.x * BITS + 7) / 8, bit = block * BITS;
    return (packed_zeros[column * line + bit / 8] >> bit % 8) & MASK;
}

// Four numbers from `term` on, which is a multiple of four.
INLINE float4 numbers_at(global const uchar *b, int4 blocks, int column, int term) {
    global const uchar *p = b + column * ((blocks.x << blocks.y) / (8 / BITS)) + term / (8 / BITS);
    int4 bytes = (int4)(p[0], p[BITS / 8], p[2 * BITS / 8], p[3 * BITS / 8]);
    return convert_float4((bytes >> (int4)(0, BITS % 8, 2 * BITS % 8, 3 * BITS % 8)) & MASK);
}

// What fills up the last block is no weight, and times an infinite scale it would spoil the sum.
INLINE float4 only_first(float4 values, int count) {
    return as_float4(as_int4(values) & ((int4)(0, 1, 2, 3) < count));
}

// Past the last line the last is used again, and its result dropped.
INLINE float4 fetch_weights(WEIGHTS, int2 at, int columns, int end) {
    if (at.y >= end) return (float4)(0.0f);
    int column = min(at.x, columns - 1), block = at.y >> blocks.y;
    float4 centred = numbers_at(b, blocks, column, at.y) - zero_of(THE_WEIGHTS, column, block);
    return only_first(centred * scales[column * blocks.x + block], end - at.y);
}

#ifdef LANES
#include "wide.cl"
#include "lines.cl"

// Sixteen numbers, of the `2 * BITS` bytes from p on.
INLINE float16 numbers_from(global const uchar *p) {
#if BITS == 8
    return convert_float16(vload16(0, p));
#else
    // A line is whole words.
    global const int *words = (global const int *)p;
    int16 places = (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) * BITS % 32;
#ifndef __ENDIAN_LITTLE__
    places ^= 24;
#endif
    return convert_float16(((int16)((int8)(words[0]), (int8)(words[BITS / 4])) >> places) & MASK);
#endif
}

INLINE float16 sixteen_of(global const T *a, int i) {
#if WIDTH == 4
    return (float16)(load_up_to4(a, i, 4), load_up_to4(a, i + 4, 4), load_up_to4(a, i + 8, 4),
                     load_up_to4(a, i + 12, 4));
#else
    return load_wide(a, i);
#endif
}

// For few rows, which would leave most of a tile idle. A work-group has `span` results. On a GPU its
// work-items share them out, and those of one result take turns at its blocks.
WIDE_KERNEL BY_LINE void matmul_nbits(global const T *a, WEIGHTS, global const T *bias, global T *y,
                                      int columns, int terms, int rows, int span) {
    local float parts[LANES];
    int lane = get_local_id(0), slices = max(LANES / span, 1), slice = lane % slices;
    int item = get_group_id(0) * span + lane / slices, end = min(item + (LANES > 1 ? 1 : span), rows * columns);
    float sum = 0.0f;
    for (int own = item; own < end; own++) {
        int column = own / rows, start = own % rows * terms, whole = terms / 16 * 16;
        global const uchar *line = b + column * ((blocks.x << blocks.y) / (8 / BITS));
        float16 sums = (float16)(0.0f);
        for (int first = slice << blocks.y, block = slice; first < whole; block += slices) {
            float zero = zero_of(THE_WEIGHTS, column, block), scale = scales[column * blocks.x + block];
            float16 part = (float16)(0.0f);
            for (int term = first; term < min(first + (1 << blocks.y), whole); term += 16) {
                part += sixteen_of(a, start + term) * ((numbers_from(line + (term >> 3) * BITS) - zero) * scale);
            }
            sums += part;
            first += min(slices, blocks.x - block) << blocks.y;
        }
        float4 four = sums.lo.lo + sums.lo.hi + (sums.hi.lo + sums.hi.hi);
        for (int term = whole + 4 * slice; term < terms; term += 4 * slices) {
            float4 weights = fetch_weights(THE_WEIGHTS, (int2)(column, term), columns, terms);
            four += load_up_to4(a, start + term, terms - term) * weights;
        }
        sum = four.x + four.y + (four.z + four.w);
        if (LANES == 1) store(sum + load(bias, column), y, own % rows * columns + column);
    }
    parts[lane] = sum;
    LINE_BARRIER(CLK_LOCAL_MEM_FENCE);
    if (LANES > 1 && slice == 0 && item < end) {
        for (int i = 1; i < slices; i++) sum += parts[lane + i];
        store(sum + load(bias, item / rows), y, item % rows * columns + item / rows);
    }
}
#endif

#ifdef TILE_M
typedef float4 Fetched;
#define widened(values) (values)
#define OPERANDS global const T *a, WEIGHTS, int rows, int columns, int terms
#define FETCH_LEFT(at, end) load_up_to4(a, min((at).x, rows - 1) * terms + (at).y, end - (at).y)
#define FETCH_RIGHT(at, end) fetch_weights(THE_WEIGHTS, at, columns, end)
#include "tile.cl"

TILED void matmul_nbits_tiled(global const T *a, WEIGHTS, global const T *bias, global T *y,
                              int columns, int terms, int rows) {
    BEGIN_PLAIN_TILE;
    add_up(sums, memory, &t, false, false, a, THE_WEIGHTS, rows, columns, terms);
    for (int i = 0; i < 4; i++) {
        int row = top + i, count = columns - column;
        if (row >= rows || count <= 0) continue;
        float4 results = ROW_OF(sums[0], i) + load_up_to4(bias, column, count);
        store_up_to4(results, y, row * columns + column, count);
    }
}
#endif
