// A value with the precision of a half, or 16 bits of an integer.

#define NARROW_OVERLOAD __attribute__((overloadable))

float NARROW_OVERLOAD narrowed(float x) {
    ushort bits;
    vstore_half_rte(x, 0, (half *)&bits);
    return vload_half(0, (const half *)&bits);
}

float2 NARROW_OVERLOAD narrowed(float2 x) { return (float2)(narrowed(x.lo), narrowed(x.hi)); }
float4 NARROW_OVERLOAD narrowed(float4 x) { return (float4)(narrowed(x.lo), narrowed(x.hi)); }
float8 NARROW_OVERLOAD narrowed(float8 x) { return (float8)(narrowed(x.lo), narrowed(x.hi)); }
float16 NARROW_OVERLOAD narrowed(float16 x) { return (float16)(narrowed(x.lo), narrowed(x.hi)); }
int NARROW_OVERLOAD narrowed(int x) { return (short)x; }
uint NARROW_OVERLOAD narrowed(uint x) { return (short)x; }
long NARROW_OVERLOAD narrowed(long x) { return (short)x; }
ulong NARROW_OVERLOAD narrowed(ulong x) { return (short)x; }
uint4 NARROW_OVERLOAD narrowed(uint4 x) { return as_uint4(as_int4(x << 16) >> 16); }
