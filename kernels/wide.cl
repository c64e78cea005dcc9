// Vectors of WIDTH floats. Four suit a GPU, which runs work-items side by side. A CPU driver gets
// sixteen, and work-groups of one work-item, so that it leaves the vectors as they are written.

#if !defined(WIDTH) || WIDTH == 4
#undef WIDTH
#define WIDTH 4
typedef Vector Wide;
#define LANE_NUMBERS ((int4)(0, 1, 2, 3))
#define load_wide load4
#define load_up_to load_up_to4
#define store_up_to store_up_to4
#define WIDE_KERNEL kernel

#else
typedef float16 Wide;
#define LANE_NUMBERS ((int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15))
#define WIDE_KERNEL kernel __attribute__((vec_type_hint(float16)))

#ifdef HALF_STORAGE
#define load_wide(p, i) vload_half16(0, (p) + (i))
#define store_wide(values, p, i) vstore_half16_rte(values, 0, (p) + (i))
#else
#define load_wide(p, i) vload16(0, (p) + (i))
#define store_wide(values, p, i) vstore16(values, 0, (p) + (i))
#endif

// Elements from p[i] on, of which only `count` may exist. The others read as zero.
INLINE Wide load_up_to(global const T *p, int i, int count) {
    if (count >= WIDTH) return load_wide(p, i);
    float lanes[WIDTH] = {0.0f};
    for (int j = 0; j < count; j++) lanes[j] = load(p, i + j);
    return vload16(0, lanes);
}

INLINE void store_up_to(Wide values, global T *p, int i, int count) {
    if (count >= WIDTH) {
        store_wide(values, p, i);
        return;
    }
    float lanes[WIDTH];
    vstore16(values, 0, lanes);
    for (int j = 0; j < count; j++) store(lanes[j], p, i + j);
}
#endif

typedef JOIN(int, WIDTH) Ints;
#define from_lanes(array) JOIN(vload, WIDTH)(0, array)
#define to_lanes(values, array) JOIN(vstore, WIDTH)(values, 0, array)
