// y = alpha * a * b + beta * c, for each product of a batch: in tiles for GPUs, or in strips for CPUs.
//
// `starts` holds where each product begins in a, b and c, and its first channel. Each `strides`
// holds the steps of a row and of a column; in a and in b, one of the two is 1. Channels run along
// the rows, or with `by_column` along the columns.
//
// With WINDOWED, b is an image that is never unfolded: a column is a position of the window, and a
// term is one of the `volume` taps of one channel. A position's outputs lie at `y_steps.w` plus its
// coordinates times `y_steps.xyz`, so that a transposed convolution can be run phase by phase.

#ifdef WINDOWED
#define WINDOW_PARAMETERS                                                                  \
    global const int4 *taps, int volume, int4 image, int4 positions, int4 strides,         \
        int4 y_steps, int y_row_size
#define WINDOW_ARGUMENTS taps, volume, image, positions, strides, y_steps, y_row_size
#else
#define WINDOW_PARAMETERS int2 b_strides
#define WINDOW_ARGUMENTS b_strides
#endif

#define PRODUCT_PARAMETERS                                                                 \
    global const T *a, global const T *b, global const T *c, global T *y,                  \
        global const int4 *starts, int rows, int columns, int terms, int b_size,           \
        int2 a_strides, int2 c_strides, float alpha, float beta, int by_column,            \
        WINDOW_PARAMETERS EPILOGUE_PARAMETERS
#define PRODUCT_ARGUMENTS                                                                  \
    a, b, c, y, starts, rows, columns, terms, b_size, a_strides, c_strides, alpha, beta,   \
        by_column, WINDOW_ARGUMENTS EPILOGUE_ARGUMENTS

// Where in a row of y the run from `column` on belongs, unless its elements are neighbours there.
INLINE void find_places(int *places, int column, PRODUCT_PARAMETERS) {
#ifdef WINDOWED
    if (columns == y_row_size) return;
#pragma unroll 1
    for (int j = 0; j < VECTORS; j++) {
        Corners p;
        find_positions(&p, column + j * WIDTH, positions);
        to_lanes(p.plane * y_steps.x + p.row * y_steps.y + p.column * y_steps.z, places + j * WIDTH);
    }
#endif
}

// Finish and store a run of one row's sums, from `column` on.
INLINE void put(Wide *sums, const int *places, int product, int row, int column, PRODUCT_PARAMETERS) {
    int4 start = starts[product];
    int count = columns - column, at = (product * rows + row) * columns + column;
    int line = start.z + row * c_strides.x;
    EACH(sums[j] = alpha * sums[j])
    // With beta 0, c is not read: it may hold NaN.
    if (beta != 0.0f && c_strides.y) {
        Wide own[VECTORS];
#pragma unroll 1
        for (int j = 0; j < VECTORS; j++) own[j] = load_up_to(c, line + column + j * WIDTH, count - j * WIDTH);
        EACH(sums[j] += beta * own[j])
    } else if (beta != 0.0f) {
        Wide shared = (Wide)(load(c, line));
        EACH(sums[j] += beta * shared)
    }
    finish(sums, by_column ? column : start.w + row, by_column, at, count);
#ifdef WINDOWED
    if (columns != y_row_size) {
        line = (product * rows + row) * y_row_size + y_steps.w;
        Wide spare[VECTORS];
        EACH(spare[j] = sums[j])
#pragma unroll 1
        for (int j = 0; j < VECTORS; j++) {
            float values[WIDTH];
            to_lanes(spare[j], values);
#pragma unroll
            for (int i = 0; i < WIDTH; i++) {
                if (j * WIDTH + i < count) store(values[i], y, line + places[j * WIDTH + i]);
            }
        }
        return;
    }
#endif
    store_run(sums, y, at, count);
}

#if defined(WHOLE_QUADS)
#include "product_quads.cl"
#elif defined(BLOCKS)
#include "product_tiles.cl"
#elif defined(STRIP_ROWS)
#include "product_strips.cl"
#endif
