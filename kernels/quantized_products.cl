#include "common.cl"
#include "quantization.cl"
#include "tile.cl"

// Products of bytes, built with T = uchar. `kinds` holds those of the two operands and the output.
//
// They run on tile.cl's floats, which GPUs multiply faster than ints, and lose nothing: a product
// is at most 255 * 255, so the sum of a tile's terms stays below 2^24. Tiles add up in integers.
#if TILE_K > 256
#error "A float cannot hold the sum of so many products exactly."
#endif

typedef struct {
    uint4 row0, row1, row2, row3;
} Totals;

void add_tile(Totals *totals, local const float *left, local const float *right) {
    Block sums;
    clear(&sums);
    accumulate(&sums, left, right);
    totals->row0 += as_uint4(convert_int4(sums.row0));
    totals->row1 += as_uint4(convert_int4(sums.row1));
    totals->row2 += as_uint4(convert_int4(sums.row2));
    totals->row3 += as_uint4(convert_int4(sums.row3));
}

uint4 total_of(const Totals *all, int row) {
    return row == 0 ? all->row0 : row == 1 ? all->row1 : row == 2 ? all->row2 : all->row3;
}

// Flipping the top bit adds 128 to a signed byte, which taking its zero point off cancels.
int flip_of(int kind) { return kind < 0 ? 128 : 0; }

// Four bytes from p[i] on, less their flipped zero points. Those past `count` give 0.
int4 centred(global const uchar *p, int i, int count, int flip, int4 zero) {
    int4 values = (convert_int4(load_up_to4(p, i, count)) ^ flip) - zero;
    return values & ((int4)(0, 1, 2, 3) < count);
}

// A work-item fetches the same row of the left tile for every term.
int own_row(void) { return (int)get_local_id(0) % TILE_M; }

void fill_left(local float *left, global const uchar *p, int start, int terms, int flip, int zero) {
    for (int k = (int)get_local_id(0) / TILE_M * 4; k < TILE_K; k += TILE_ITEMS / TILE_M * 4) {
        float4 values = convert_float4(centred(p, start + k, terms - k, flip, (int4)(zero)));
        left[k * TILE_M + own_row()] = values.x;
        left[(k + 1) * TILE_M + own_row()] = values.y;
        left[(k + 2) * TILE_M + own_row()] = values.z;
        left[(k + 3) * TILE_M + own_row()] = values.w;
    }
}

int4 requantized(int4 sums, float4 scales, global const float *y_scale, global const uchar *y_zero,
                 int kind) {
    float4 steps = convert_float4(sums) * divided(scales, (float4)(*y_scale));
    return quantized(steps, (int4)(whole_at(y_zero, 0, kind)), kind);
}

// For each matrix of a batch, `starts` holds where it begins in a and b, and in their zero points
// and scales. Those move by `steps`, 0 or 1, with a's row and b's column.
TILED void matmul_bytes(global const uchar *a, global const float *a_scale,
                        global const uchar *a_zero, global const uchar *b,
                        global const float *b_scale, global const uchar *b_zero, global uchar *y,
                        global const float *y_scale, global const uchar *y_zero, int4 kinds,
                        global const int4 *starts, int2 steps, int rows, int columns, int terms) {
    LOCAL_TILE(left, TILE_M);
    LOCAL_TILE(right, TILE_N);
    int3 origin = tile_origin(rows, columns);
    int4 start = starts[origin.z];
    int a_flip = flip_of(kinds.x), b_flip = flip_of(kinds.y);
    // Past the last row or column the last is used again, and its result dropped.
    int a_row = min(origin.x + own_row(), rows - 1);
    int column = origin.y + block_column(), count = columns - column;
    int4 b_places = start.w + min(column + (int4)(0, 1, 2, 3), (int4)(columns - 1)) * steps.y;
    int left_zero = a_zero[start.z + a_row * steps.x] ^ a_flip;
    int4 right_zero = wholes_at(b_zero, b_places, 1) ^ b_flip;
    Totals totals;
    totals.row0 = totals.row1 = totals.row2 = totals.row3 = (uint4)(0);

    int first = 0;
    do {
        fill_left(left, a, start.x + a_row * terms + first, terms - first, a_flip, left_zero);
        for (int k = block_row() / 4; k < TILE_K; k += TILE_M / 4) {
            bool exists = first + k < terms;
            int at = start.y + (exists ? first + k : 0) * columns + column;
            int4 values = centred(b, at, exists ? count : 0, b_flip, right_zero);
            vstore4(convert_float4(values), 0, right + k * TILE_N + block_column());
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        add_tile(&totals, left, right);
        barrier(CLK_LOCAL_MEM_FENCE);
        first += TILE_K;
    } while (first < terms);

    for (int i = 0; i < 4; i++) {
        int row = origin.x + block_row() + i;
        if (row >= rows || count <= 0) continue;
        int4 result = as_int4(total_of(&totals, i));
        if (kinds.z != INT32_KIND) {
            float4 scales = a_scale[start.z + row * steps.x] * floats_at(b_scale, b_places);
            result = requantized(result, scales, y_scale, y_zero, kinds.z);
        }
        store_wholes(result, y, (origin.z * rows + row) * columns + column, count, kinds.z);
    }
}

// `steps` says whether w's scale and its zero point move with the output channel.
#define CONV_OPERANDS                                                                      \
    global const uchar *x, global const float *x_scale, global const uchar *x_zero,        \
        global const uchar *w, global const float *w_scale, global const uchar *w_zero,    \
        global uchar *y, global const float *y_scale, global const uchar *y_zero, int4 kinds, \
        global const uint *bias, int2 steps, int4 image, int4 positions, int4 strides

// An implicit matrix product, as conv_tiled in conv.cl. For each term, `taps` holds its offset from
// a position's corner on the three axes, and its channel's start in x.
TILED void conv_bytes(CONV_OPERANDS, global const int4 *taps, int groups, int rows, int terms,
                      int x_group_size) {
    LOCAL_TILE(left, TILE_M);
    LOCAL_TILE(right, TILE_N);
    int columns = positions.x * positions.y * positions.z;
    int3 origin = tile_origin(rows, columns);
    int item = get_local_id(0), first_channel = origin.z % groups * rows;
    int x_flip = flip_of(kinds.x), w_flip = flip_of(kinds.y), x_start = origin.z * x_group_size;
    int w_row = first_channel + min(origin.x + own_row(), rows - 1);
    int left_zero = w_zero[w_row * steps.y] ^ w_flip, right_zero = *x_zero ^ x_flip;
    int own_column = item % TILE_N;
    int3 corner = unravel(min(origin.y + own_column, columns - 1), positions) * strides.xyz;
    Totals totals;
    totals.row0 = totals.row1 = totals.row2 = totals.row3 = (uint4)(0);

    int first = 0;
    do {
        fill_left(left, w, w_row * terms + first, terms - first, w_flip, left_zero);
        for (int i = item / TILE_N; i < TILE_K; i += TILE_ITEMS / TILE_N) {
            int value = 0;
            if (first + i < terms) {
                int4 tap = taps[first + i];
                int3 at = corner + tap.xyz;
                if (is_inside(at, image)) {
                    value = (x[x_start + tap.w + ravel(at, image)] ^ x_flip) - right_zero;
                }
            }
            right[i * TILE_N + own_column] = value;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        add_tile(&totals, left, right);
        barrier(CLK_LOCAL_MEM_FENCE);
        first += TILE_K;
    } while (first < terms);

    int column = origin.y + block_column(), count = columns - column;
    for (int i = 0; i < 4; i++) {
        int row = origin.x + block_row() + i, channel = first_channel + row;
        if (row >= rows || count <= 0) continue;
        int4 result = as_int4(total_of(&totals, i) + bias[channel]);
        if (kinds.z != INT32_KIND) {
            float4 scales = (float4)(*x_scale * w_scale[channel * steps.x]);
            result = requantized(result, scales, y_scale, y_zero, kinds.z);
        }
        store_wholes(result, y, (origin.z * rows + row) * columns + column, count, kinds.z);
    }
}

// Four centred bytes of the row at x[start], `stride` apart from `column` on; 0 outside the row.
int4 centred_padded(global const uchar *x, int start, int column, int stride, int width, int flip,
                    int zero) {
    if (stride == 1 && column >= 0 && column + 4 <= width) {
        return centred(x, start + column, 4, flip, (int4)(zero));
    }
    int4 at = column + stride * (int4)(0, 1, 2, 3), values = (int4)(0);
    if (at.x >= 0 && at.x < width) values.x = (x[start + at.x] ^ flip) - zero;
    if (at.y >= 0 && at.y < width) values.y = (x[start + at.y] ^ flip) - zero;
    if (at.z >= 0 && at.z < width) values.z = (x[start + at.z] ^ flip) - zero;
    if (at.w >= 0 && at.w < width) values.w = (x[start + at.w] ^ flip) - zero;
    return values;
}

// Each input channel makes `multiplier` output channels. A work-item computes four outputs of a row.
kernel void conv_bytes_depthwise(int items, CONV_OPERANDS, int4 window, int4 dilations, int4 before,
                                 int channels, int multiplier) {
    int item = get_global_id(0);
    if (item >= items) return;
    int4 quads = (int4)(positions.xy, (positions.z + 3) / 4, 0);
    int quads_in_plane = quads.x * quads.y * quads.z;
    int plane = item / quads_in_plane, channel = plane % channels;
    int3 position = unravel(item % quads_in_plane, quads) * (int3)(1, 1, 4);
    int3 corner = position * strides.xyz - before.xyz;
    int x_start = plane / multiplier * image.x * image.y * image.z;
    int x_flip = flip_of(kinds.x), w_flip = flip_of(kinds.y);
    int x_offset = *x_zero ^ x_flip, w_offset = w_zero[channel * steps.y] ^ w_flip;

    uint4 sum = (uint4)(bias[channel]);
    for (int i = 0; i < window.x; i++) {
        for (int j = 0; j < window.y; j++) {
            int3 row = (int3)(corner.x + i * dilations.x, corner.y + j * dilations.y, 0);
            if (!is_inside(row, image)) continue;
            int start = x_start + ravel(row, image);
            int w_start = ((channel * window.x + i) * window.y + j) * window.z;
            for (int k = 0; k < window.z; k++) {
                int column = corner.z + k * dilations.z;
                int4 values = centred_padded(x, start, column, strides.z, image.z, x_flip, x_offset);
                sum += as_uint4(((w[w_start + k] ^ w_flip) - w_offset) * values);
            }
        }
    }
    int4 result = as_int4(sum);
    if (kinds.z != INT32_KIND) {
        float4 scales = (float4)(*x_scale * w_scale[channel * steps.x]);
        result = requantized(result, scales, y_scale, y_zero, kinds.z);
    }
    int y_start = plane * positions.x * positions.y * positions.z;
    store_wholes(result, y, y_start + ravel(position, positions), positions.z - position.z, kinds.z);
}
