// Every program is built for one storage type, -DT=<type>, with a flag for its kind.
// Half is only stored, which needs no extension. With NATIVE_HALF the device's own type carries it
// to and from float, and with HALF_ARITHMETIC it is never widened.
// NO_INT64 says that the device has no 64-bit integers.

#define JOIN_TOKENS(a, b) a##b
#define JOIN(a, b) JOIN_TOKENS(a, b)
#define INLINE static inline __attribute__((always_inline))

#ifdef NATIVE_HALF
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

#if defined(NATIVE_HALF) && !defined(HALF_ARITHMETIC)
typedef float Scalar;
typedef float4 Vector;
#define load(p, i) ((float)(p)[i])
#define load_aligned4(p, i) convert_float4(((global const half4 *)(p))[(i) >> 2])
#define store_aligned4(value, p, i) (((global half4 *)(p))[(i) >> 2] = convert_half4_rte(value))
#define load4(p, i) convert_float4(vload4(0, (p) + (i)))
#define store(value, p, i) ((p)[i] = convert_half_rte(value))
#elif defined(HALF_STORAGE) && !defined(HALF_ARITHMETIC)
typedef float Scalar;
typedef float4 Vector;
#define load(p, i) vload_half(i, p)
#define load_aligned4(p, i) vloada_half4((i) >> 2, p)
#define store_aligned4(value, p, i) vstorea_half4_rte(value, (i) >> 2, p)
#define load4(p, i) vload_half4(0, (p) + (i))
#define store(value, p, i) vstore_half_rte(value, i, p)
#else
typedef T Scalar;
typedef JOIN(T, 4) Vector;
#define load(p, i) ((p)[i])
#define load_aligned4(p, i) (((global const Vector *)(p))[(i) >> 2])
#define store_aligned4(value, p, i) (((global Vector *)(p))[(i) >> 2] = (value))
#define load4(p, i) vload4(0, (p) + (i))
#define store(value, p, i) ((p)[i] = (value))
#endif

#ifdef INTEGER_STORAGE
bool is_nan(Scalar x) { return false; }
#else
#define is_nan(x) isnan(x)
#endif

// Four elements from p[i] on, of which only `count` may exist. The others read as zero.
// p is the start of a buffer. A GPU needs to know of the alignment to move all four at once.
Vector load_up_to4(global const T *p, int i, int count) {
    if (count >= 4 && i % 4 == 0) return load_aligned4(p, i);
    Vector values = (Vector)(0);
    if (count > 0) values.x = load(p, i);
    if (count > 1) values.y = load(p, i + 1);
    if (count > 2) values.z = load(p, i + 2);
    if (count > 3) values.w = load(p, i + 3);
    return values;
}

void store_up_to4(Vector values, global T *p, int i, int count) {
    if (count >= 4 && i % 4 == 0) {
        store_aligned4(values, p, i);
        return;
    }
    if (count > 0) store(values.x, p, i);
    if (count > 1) store(values.y, p, i + 1);
    if (count > 2) store(values.z, p, i + 2);
    if (count > 3) store(values.w, p, i + 3);
}

// The coordinates of element `index` in a box of `size.x` by `size.y` by `size.z`, z fastest.
int3 unravel(int index, int4 size) {
    int row = index / size.z;
    return (int3)(row / size.y, row % size.y, index % size.z);
}

bool is_inside(int3 at, int4 size) {
    return at.x >= 0 && at.x < size.x && at.y >= 0 && at.y < size.y && at.z >= 0 && at.z < size.z;
}

int ravel(int3 at, int4 size) {
    return (at.x * size.y + at.y) * size.z + at.z;
}

// The first row and column of a work-group's outputs, and which of the products they belong to.
int3 origin_of(int group, int height, int width, int rows, int columns) {
    int across = (columns + width - 1) / width, down = (rows + height - 1) / height;
    return (int3)(group / across % down * height, group % across * width, group / across / down);
}
