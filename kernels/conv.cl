#include "common.cl"
#include "epilogue.cl"
#include "window.cl"

// For each image and group, a product whose rows are the output channels.
#define WINDOWED
#define IN_TILES conv_tiled
#define IN_STRIPS conv_strips
#include "product.cl"

#ifdef PLANES
// The sums of one vector of positions in PLANES planes, for a `step` that the compiler knows.
INLINE void add_taps(Wide *sums, global const T *x, global const T *w, global const int4 *taps, int volume,
                     const int *x_starts, const int *own_channels, const Corners *corners, int4 image,
                     int step, int planes) {
    for (int k = 0; k < volume; k++) {
        int4 tap = taps[k];
        Ints inside = reaches_image(corners, tap, image);
#pragma unroll
        for (int i = 0; i < PLANES; i++) {
            if (i < planes) {
                sums[i] += load(w + own_channels[i] * volume, k) *
                           window_values(x + x_starts[i], tap.w, corners, inside, step);
            }
        }
    }
}

// Each input channel makes `multiplier` output channels. A work-item computes `length` neighbouring
// positions, in each of PLANES of the output's `planes`.
WIDE_KERNEL void conv_depthwise(int items, global const T *x, global const T *w,
                                global const T *bias, global T *y, global const int4 *taps,
                                int volume, int planes, int channels, int multiplier, int length,
                                int4 image, int4 positions, int4 strides EPILOGUE_PARAMETERS) {
    int item = get_global_id(0);
    if (item >= items) return;
    int area = positions.x * positions.y * positions.z, x_area = image.x * image.y * image.z;
    int parts = (area + length - 1) / length, x_size = planes / multiplier * x_area;
    int top = item / parts * PLANES, begin = item % parts * length;
    int own_channels[PLANES], x_starts[PLANES];
#pragma unroll
    for (int i = 0; i < PLANES; i++) {
        int plane = min(top + i, planes - 1);
        own_channels[i] = plane % channels;
        x_starts[i] = plane / multiplier * x_area;
    }
    int low = x_starts[0] + taps[0].w, high = x_starts[PLANES - 1] + taps[volume - 1].w;

    for (int first = begin; first < min(begin + length, area); first += RUN) {
        Wide results[PLANES][VECTORS];
#pragma unroll 1
        for (int j = 0; j < VECTORS; j++) {
            Corners corners;
            find_corners(&corners, first + j * WIDTH, positions, strides, image);
            int step = step_within(&corners, low, high, x_size);
            Wide sums[PLANES];
            if (first + j * WIDTH >= area) {
                for (int i = 0; i < PLANES; i++) results[i][j] = (Wide)(0.0f);
            } else if (step) {
#pragma unroll
                for (int i = 0; i < PLANES; i++) sums[i] = (Wide)(load(bias, own_channels[i]));
                if (step == 1) add_taps(sums, x, w, taps, volume, x_starts, own_channels, &corners, image, 1, PLANES);
                else add_taps(sums, x, w, taps, volume, x_starts, own_channels, &corners, image, 2, PLANES);
#pragma unroll
                for (int i = 0; i < PLANES; i++) results[i][j] = sums[i];
            } else {
#pragma unroll 1
                for (int i = 0; i < PLANES; i++) {
                    sums[0] = (Wide)(load(bias, own_channels[i]));
                    int own_step = step_within(&corners, x_starts[i] + taps[0].w, x_starts[i] + taps[volume - 1].w, x_size);
                    add_taps(sums, x, w, taps, volume, x_starts + i, own_channels + i, &corners, image, own_step, 1);
                    results[i][j] = sums[0];
                }
            }
        }
        for (int i = 0; i < min(planes - top, PLANES); i++) {
            int at = (top + i) * area + first, count = area - first;
            finish(results[i], own_channels[i], 0, at, count);
            store_run(results[i], y, at, count);
        }
    }
}
#endif
