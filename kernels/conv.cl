#include "common.cl"
#include "epilogue.cl"
#include "window.cl"

// For each image and group, a product whose rows are the output channels.
#define WINDOWED
#define IN_TILES conv_tiled
#define IN_STRIPS conv_strips
#include "product.cl"

#ifdef PLANES
// Each input channel makes `multiplier` output channels. A work-item computes `run` vectors of
// neighbouring positions, in each of PLANES of the output's `planes`.
WIDE_KERNEL void conv_depthwise(int items, global const T *x, global const T *w,
                                global const T *bias, global T *y, global const int4 *taps,
                                int volume, int planes, int channels, int multiplier, int run,
                                int4 image, int4 positions, int4 strides EPILOGUE_PARAMETERS) {
    int item = get_global_id(0);
    if (item >= items) return;
    int area = positions.x * positions.y * positions.z, x_area = image.x * image.y * image.z;
    int runs = (area + run * WIDTH - 1) / (run * WIDTH), x_size = planes / multiplier * x_area;
    int top = item / runs * PLANES, begin = item % runs * run * WIDTH;
    int own_channels[PLANES], x_starts[PLANES];
#pragma unroll
    for (int i = 0; i < PLANES; i++) {
        int plane = min(top + i, planes - 1);
        own_channels[i] = plane % channels;
        x_starts[i] = plane / multiplier * x_area;
    }

    for (int first = begin; first < min(begin + run * WIDTH, area); first += WIDTH) {
        Corners corners;
        find_corners(&corners, first, positions, strides, image);
        Wide sums[PLANES], results[PLANES];
#pragma unroll
        for (int i = 0; i < PLANES; i++) sums[i] = (Wide)(load(bias, own_channels[i]));
        for (int k = 0; k < volume; k++) {
            int4 tap = taps[k];
            Ints inside = reaches_image(&corners, tap, image);
#pragma unroll
            for (int i = 0; i < PLANES; i++) {
                sums[i] += load(w, own_channels[i] * volume + k) *
                           window_values(x, x_size, x_starts[i] + tap.w, &corners, inside);
            }
        }
        // A copy, since a variable index would take the sums out of their registers.
#pragma unroll
        for (int i = 0; i < PLANES; i++) results[i] = sums[i];
        for (int i = 0; i < min(planes - top, PLANES); i++) {
            int at = (top + i) * area + first, count = area - first;
            store_up_to(finished(results[i], own_channels[i], 0, at, count), y, at, count);
        }
    }
}
#endif
