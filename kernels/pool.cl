#include "common.cl"

// The embedded profile may lack 64-bit integers; the indices are then never asked for.
#if defined(__EMBEDDED_PROFILE__) && !defined(cles_khr_int64)
typedef int Index;
#else
typedef long Index;
#endif

// The first NaN wins, else the first of equal maxima. `index_steps` orders the image's elements
// for the optional second output.
kernel void max_pool(int items, global const T *x, global T *y, global Index *indices,
                     int wants_indices, int4 image, int4 positions, int4 window, int4 strides,
                     int4 dilations, int4 before, int4 index_steps) {
    int item = get_global_id(0);
    if (item >= items) return;
    int outputs = positions.x * positions.y * positions.z;
    int start = item / outputs * image.x * image.y * image.z;
    int3 corner = unravel(item % outputs, positions) * strides.xyz - before.xyz;

    Scalar best = LOWEST;
    int index = -1;
    for (int i = 0; i < window.x; i++) {
        for (int j = 0; j < window.y; j++) {
            for (int k = 0; k < window.z; k++) {
                int3 at = corner + (int3)(i, j, k) * dilations.xyz;
                if (!is_inside(at, image)) continue;
                Scalar value = load(x, start + ravel(at, image));
                if (index < 0 || value > best || (value != value && best == best)) {
                    best = value;
                    at *= index_steps.xyz;
                    index = start + at.x + at.y + at.z;
                }
            }
        }
    }
    store(best, y, item);
    if (wants_indices) indices[item] = index;
}

#ifndef INTEGER_STORAGE
#include "group.cl"

// One work-group for each plane.
GROUPED void global_average_pool(global const T *x, global T *y, int area) {
    local float shared[LANES];
    int plane = get_group_id(0);
    float4 sums = (float4)(0.0f);
    for (int i = 4 * get_local_id(0); i < area; i += 4 * LANES) {
        sums += load_up_to4(x, plane * area + i, area - i);
    }
    float sum = group_sum((sums.x + sums.y) + (sums.z + sums.w), shared);
    if (get_local_id(0) == 0) store(sum / area, y, plane);
}
#endif
