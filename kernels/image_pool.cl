#include "common.cl"
#include "wide.cl"
#include "formulas.cl"
#include "image.cl"

// `window` holds its height and width, then the dilations; `steps` the strides, then the padding
// before. A global pool is one whose window is the whole plane.
#define POOL(name, start, combined, result)                                                       \
    kernel void name(int items, read_only image2d_t x, write_only image2d_t y, int4 x_shape,      \
                     int4 shape, int4 window, int4 steps, int counts_padding) {                   \
        int item = get_global_id(0);                                                              \
        if (item >= items) return;                                                                \
        int4 at = place_of(item, shape);                                                          \
        float4 so_far = start;                                                                    \
        int count = 0;                                                                            \
        for (int i = 0; i < window.x; i++) {                                                      \
            for (int j = 0; j < window.y; j++) {                                                  \
                int4 from = (int4)(at.xy, at.zw * steps.xy - steps.zw + (int2)(i, j) * window.zw); \
                if (!has_place(from, x_shape)) continue;                                          \
                float4 next = read_at(x, pixel(from, x_shape));                                   \
                so_far = combined;                                                                \
                count++;                                                                          \
            }                                                                                     \
        }                                                                                         \
        write_at(y, pixel(at, shape), result);                                                    \
    }

POOL(image_max_pool, ALL(-INFINITY), larger(so_far, next), so_far)
POOL(image_average_pool, ZERO, so_far + next, so_far / ALL(counts_padding ? window.x * window.y : count))
