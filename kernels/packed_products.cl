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

// A work-item computes one result. With few rows, most of a tile would be idle.
kernel void matmul_nbits(int items, global const T *a, WEIGHTS, global const T *bias, global T *y,
                         int columns, int terms) {
    int item = get_global_id(0);
    if (item >= items) return;
    int start = item / columns * terms, column = item % columns;
    float4 sums = (float4)(0.0f);
    for (int block = 0; block < blocks.x; block++) {
        float zero = zero_of(THE_WEIGHTS, column, block), scale = scales[column * blocks.x + block];
        int end = min((block + 1) << blocks.y, terms);
        for (int term = block << blocks.y; term < end; term += 4) {
            float4 weights = (numbers_at(b, blocks, column, term) - zero) * scale;
            sums += load_up_to4(a, start + term, end - term) * only_first(weights, end - term);
        }
    }
    store(sums.x + sums.y + (sums.z + sums.w) + load(bias, column), y, item);
}

#ifdef TILE_M
// Past the last line the last is used again, and its result dropped.
INLINE float4 fetch_weights(WEIGHTS, int2 at, int columns, int end) {
    if (at.y >= end) return (float4)(0.0f);
    int column = min(at.x, columns - 1), block = at.y >> blocks.y;
    float4 centred = numbers_at(b, blocks, column, at.y) - zero_of(THE_WEIGHTS, column, block);
    return only_first(centred * scales[column * blocks.x + block], end - at.y);
}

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
