#include "common.cl"
#include "epilogue.cl"
#include "tile.cl"

// Convolution as an implicit matrix product, for each image and group: a row is an output channel,
// a column is a position, and a term is one tap of one input channel. Images are 3-D.
//
// For each term, `taps` holds its offset from a position's corner on the three axes and its
// channel's start in x; `weight_at` holds its place in a row of weights. A position's outputs lie
// at `y_steps.w` plus its coordinates times `y_steps.xyz`, so that a transposed convolution can be
// run as one ordinary convolution for each phase of its stride.
TILED void conv_tiled(global const T *x, global const T *w, global const T *bias, global T *y,
                      global const int4 *taps, global const int *weight_at, int groups, int rows,
                      int terms, int4 image, int4 positions, int4 strides, int4 y_steps,
                      int x_group_size, int w_group_size, int w_row_size,
                      int y_plane_size EPILOGUE_PARAMETERS) {
    LOCAL_TILE(left, TILE_M);
    LOCAL_TILE(right, TILE_N);
    int columns = positions.x * positions.y * positions.z;
    int3 origin = tile_origin(rows, columns);
    int item = get_local_id(0), group = origin.z % groups;
    int x_start = origin.z * x_group_size, w_start = group * w_group_size;

    // A work-item fetches the same column of the input for every term.
    int own_column = item % TILE_N;
    bool has_column = origin.y + own_column < columns;
    int3 corner = unravel(origin.y + own_column, positions) * strides.xyz;
    Block sums;
    clear(&sums);

    int first = 0;
    do {
        for (int i = item; i < TILE_M * TILE_K; i += TILE_ITEMS) {
            int row = origin.x + i % TILE_M, k = first + i / TILE_M;
            float weight = 0.0f;
            if (row < rows && k < terms) weight = load(w, w_start + row * w_row_size + weight_at[k]);
            left[i] = weight;
        }
        for (int i = item / TILE_N; i < TILE_K; i += TILE_ITEMS / TILE_N) {
            float value = 0.0f;
            if (has_column && first + i < terms) {
                int4 tap = taps[first + i];
                int3 at = corner + tap.xyz;
                if (is_inside(at, image)) value = load(x, x_start + tap.w + ravel(at, image));
            }
            right[i * TILE_N + own_column] = value;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        accumulate(&sums, left, right);
        barrier(CLK_LOCAL_MEM_FENCE);
        first += TILE_K;
    } while (first < terms);

    int column = origin.y + block_column(), count = columns - column;
    for (int i = 0; i < 4; i++) {
        int row = origin.x + block_row() + i;
        if (row >= rows) continue;
        float4 result = row_of(&sums, i) + load(bias, group * rows + row);
        result = finished(result, group * rows + row, 0);
        int plane = (origin.z * rows + row) * y_plane_size;
        if (columns == y_plane_size) {
            store_up_to4(result, y, plane + column, count);
            continue;
        }
        for (int j = 0; j < min(count, 4); j++) {
            int3 at = unravel(column + j, positions) * y_steps.xyz;
            store(result.x, y, plane + y_steps.w + at.x + at.y + at.z);
            result = result.yzwx;
        }
    }
}

// Four elements of the row at x[start], `stride` apart from `column` on; zero outside the row.
float4 load_padded(global const T *x, int start, int column, int stride, int width) {
    if (stride == 1 && column >= 0 && column + 4 <= width) return load4(x, start + column);
    int4 at = column + stride * (int4)(0, 1, 2, 3);
    float4 values = (float4)(0.0f);
    if (at.x >= 0 && at.x < width) values.x = load(x, start + at.x);
    if (at.y >= 0 && at.y < width) values.y = load(x, start + at.y);
    if (at.z >= 0 && at.z < width) values.z = load(x, start + at.z);
    if (at.w >= 0 && at.w < width) values.w = load(x, start + at.w);
    return values;
}

// Each input channel makes `multiplier` output channels. A work-item computes four outputs of a row.
kernel void conv_depthwise(int items, global const T *x, global const T *w, global const T *bias,
                           global T *y, int channels, int multiplier, int4 image, int4 positions,
                           int4 window, int4 strides, int4 dilations,
                           int4 before EPILOGUE_PARAMETERS) {
    int item = get_global_id(0);
    if (item >= items) return;
    int4 quads = (int4)(positions.xy, (positions.z + 3) / 4, 0);
    int quads_in_plane = quads.x * quads.y * quads.z;
    int plane = item / quads_in_plane, channel = plane % channels;
    int3 position = unravel(item % quads_in_plane, quads) * (int3)(1, 1, 4);
    int3 corner = position * strides.xyz - before.xyz;
    int x_start = plane / multiplier * image.x * image.y * image.z;

    float4 sum = (float4)(load(bias, channel));
    for (int i = 0; i < window.x; i++) {
        for (int j = 0; j < window.y; j++) {
            int3 row = (int3)(corner.x + i * dilations.x, corner.y + j * dilations.y, 0);
            if (!is_inside(row, image)) continue;
            int start = x_start + ravel(row, image);
            int w_start = ((channel * window.x + i) * window.y + j) * window.z;
            for (int k = 0; k < window.z; k++) {
                int column = corner.z + k * dilations.z;
                sum += load(w, w_start + k) * load_padded(x, start, column, strides.z, image.z);
            }
        }
    }
    int y_start = plane * positions.x * positions.y * positions.z;
    sum = finished(sum, channel, 0);
    store_up_to4(sum, y, y_start + ravel(position, positions), positions.z - position.z);
}
