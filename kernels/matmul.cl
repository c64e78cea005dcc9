#include "common.cl"
#include "epilogue.cl"
#include "tile.cl"

// Copy TILE_K terms of `width` lines into `tile`, with zeros past the matrix's `lines` and `terms`.
// One of the two strides is 1, and the loads run along that one.
void fill_tile(local float *tile, int width, global const T *matrix, int start, int lines,
               int line_stride, int terms, int term_stride) {
    for (int quad = get_local_id(0); quad < width * TILE_K / 4; quad += TILE_ITEMS) {
        if (line_stride == 1) {
            int k = quad / (width / 4), line = quad % (width / 4) * 4;
            int count = k < terms ? lines - line : 0;
            float4 values = load_up_to4(matrix, start + k * term_stride + line, count);
            vstore4(values, 0, tile + k * width + line);
        } else {
            int line = quad % width, k = quad / width * 4;
            int count = line < lines ? terms - k : 0;
            float4 values = load_up_to4(matrix, start + line * line_stride + k, count);
            tile[k * width + line] = values.x;
            tile[(k + 1) * width + line] = values.y;
            tile[(k + 2) * width + line] = values.z;
            tile[(k + 3) * width + line] = values.w;
        }
    }
}

// y = alpha * a * b + beta * c, for each matrix of a batch. `starts` holds where each one begins in
// a, b and c. Each `strides` holds the steps of a row and of a column.
TILED void matmul_tiled(global const T *a, global const T *b, global const T *c, global T *y,
                        global const int4 *starts, int rows, int columns, int terms,
                        int2 a_strides, int2 b_strides, int2 c_strides, float alpha,
                        float beta EPILOGUE_PARAMETERS) {
    LOCAL_TILE(left, TILE_M);
    LOCAL_TILE(right, TILE_N);
    int3 origin = tile_origin(rows, columns);
    int4 start = starts[origin.z];
    Block sums;
    clear(&sums);

    int k = 0;
    do {
        fill_tile(left, TILE_M, a, start.x + origin.x * a_strides.x + k * a_strides.y,
                  rows - origin.x, a_strides.x, terms - k, a_strides.y);
        fill_tile(right, TILE_N, b, start.y + origin.y * b_strides.y + k * b_strides.x,
                  columns - origin.y, b_strides.y, terms - k, b_strides.x);
        barrier(CLK_LOCAL_MEM_FENCE);
        accumulate(&sums, left, right);
        barrier(CLK_LOCAL_MEM_FENCE);
        k += TILE_K;
    } while (k < terms);

    int column = origin.y + block_column(), count = columns - column;
    for (int i = 0; i < 4; i++) {
        int row = origin.x + block_row() + i;
        if (row >= rows || count <= 0) continue;
        float4 result = alpha * row_of(&sums, i);
        // With beta 0, c is not read: it may hold NaN.
        if (beta != 0.0f) {
            int at = start.z + row * c_strides.x;
            result += beta * (c_strides.y ? load_up_to4(c, at + column, count) : (float4)(load(c, at)));
        }
        store_up_to4(finished(result, column, 1), y, (origin.z * rows + row) * columns + column, count);
    }
}
