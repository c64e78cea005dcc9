// A GPU goes on working until it needs a value that it asked for. So what is fetched stays as it
// was stored, and no load depends on a choice between ways to load.
#ifdef HALF_STORAGE
#define BITS ushort
typedef uint4 Fetched;
#define as_fetched convert_uint4
INLINE float4 widened(Fetched values) {
    ushort4 bits = convert_ushort4(values);
    return vload_half4(0, (const half *)&bits);
}
#else
#define BITS float
typedef float4 Fetched;
#define as_fetched(values) (values)
#define widened(values) (values)
#endif
