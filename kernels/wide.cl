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
// PoCL makes many small accesses of a vload16 or a vstore16, but one of a struct's copy.
typedef struct {
    float each[16];
} Lanes;
typedef union {
    Lanes lanes;
    Wide whole;
} Either;

INLINE Wide load_wide(global const T *p, int i) {
    Either values;
    values.lanes = *(global const Lanes *)(p + i);
    return values.whole;
}

INLINE void store_wide(Wide whole, global T *p, int i) {
    Either values;
    values.whole = whole;
    *(global Lanes *)(p + i) = values.lanes;
}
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

// A run is one vector, or on a CPU four neighbours, which then share the cost of reading an epilogue.
#if !defined(VECTORS) || VECTORS == 1
#undef VECTORS
#define VECTORS 1
#define EACH(statement) { const int j = 0; statement; }
#else
#define EACH(statement)                                               \
    { const int j = 0; statement; } { const int j = 1; statement; }   \
    { const int j = 2; statement; } { const int j = 3; statement; }
#endif
#define RUN (VECTORS * WIDTH)

// Of a row that has `count` elements left.
INLINE void store_run(const Wide *values, global T *y, int at, int count) {
#if VECTORS > 1
    if (count >= RUN) {
        EACH(store_wide(values[j], y, at + j * WIDTH))
        return;
    }
#endif
    Wide spare[VECTORS];
    EACH(spare[j] = values[j])
#pragma unroll 1
    for (int j = 0; j < VECTORS; j++) store_up_to(spare[j], y, at + j * WIDTH, count - j * WIDTH);
}
