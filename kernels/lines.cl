// For kernels in which a work-group has a line: on a GPU, LANES work-items with vectors of four; on a
// CPU, one work-item with vectors of sixteen and no barriers. The including file has included wide.cl.

#if WIDTH == 4
#define load_whole load_aligned4
#else
#define load_whole load_wide
#endif

#if defined(LANES) && LANES > 1
#include "group.cl"
#define line_sum group_sum
#define line_max group_max
#define LINE_BARRIER barrier
#else
#define line_sum(own, shared) ((void)(shared), (own))
#define line_max line_sum
#define LINE_BARRIER(fence)
#endif
#define BY_LINE __attribute__((reqd_work_group_size(LANES, 1, 1)))

INLINE float sum_of_lanes(Wide values) {
#if WIDTH == 4
    float4 four = values;
#else
    float4 four = values.lo.lo + values.lo.hi + (values.hi.lo + values.hi.hi);
#endif
    return four.x + four.y + (four.z + four.w);
}

// Of two lines that begin at `starts`: the vectors from `first` on, `step` elements apart.
INLINE float part_of_dot(global const T *a, global const T *b, int2 starts, int first, int step,
                         int length) {
    Wide sums = (Wide)(0.0f);
    int i = first, whole = WIDTH > 4 || (starts.x | starts.y) % 4 == 0 ? length - WIDTH : -1;
#pragma unroll 4
    for (; i <= whole; i += step) sums += load_whole(a, starts.x + i) * load_whole(b, starts.y + i);
    for (; i < length; i += step) {
        sums += load_up_to(a, starts.x + i, length - i) * load_up_to(b, starts.y + i, length - i);
    }
    return sum_of_lanes(sums);
}

// Where a line along the last of four axes begins, in a tensor that broadcasts with these strides.
INLINE int line_offset(int line, int4 shape, int4 strides) {
    int3 at = unravel(line, shape) * strides.xyz;
    return at.x + at.y + at.z;
}
