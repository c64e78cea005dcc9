// Reductions across a work-group of LANES work-items, a power of two. Every work-item gets the
// result. The loops' bounds are constants, so that no barrier sits in a conditional.

#define GROUPED kernel __attribute__((reqd_work_group_size(LANES, 1, 1)))

#define GROUP_REDUCTION(name, combined)                           \
    float name(float own, local float *shared) {                  \
        int lane = get_local_id(0);                               \
        shared[lane] = own;                                       \
        barrier(CLK_LOCAL_MEM_FENCE);                             \
        for (int reach = LANES / 2; reach > 0; reach /= 2) {      \
            if (lane < reach) {                                   \
                float a = shared[lane], b = shared[lane + reach]; \
                shared[lane] = combined;                          \
            }                                                     \
            barrier(CLK_LOCAL_MEM_FENCE);                         \
        }                                                         \
        float result = shared[0];                                 \
        barrier(CLK_LOCAL_MEM_FENCE);                             \
        return result;                                            \
    }

GROUP_REDUCTION(group_sum, a + b)
GROUP_REDUCTION(group_max, fmax(a, b))

float larger_or_nan(float a, float b) { return a > b || isnan(a) ? a : b; }
GROUP_REDUCTION(group_max_or_nan, larger_or_nan(a, b))
