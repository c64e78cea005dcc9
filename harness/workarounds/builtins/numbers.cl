// What the substitutes compute with. They call no built-in, and round with integers, so neither a
// second fault, nor a build option, nor a device that flushes denormals changes their results.
// Some lines avoid the usual idiom, of which LLVM makes an intrinsic that Oclgrind lacks.

#define reinterpreted(From, To, value) (((union { From from; To to; }){value}).to)
#define bits(x) reinterpreted(float, uint, x)
#define from_bits(x) reinterpreted(uint, float, x)
#define INFINITE 0x7f800000u
#define UNITY 0x3f800000u
#define NO_NUMBER from_bits(0x7fc00000u)
#define TO_EVEN 0
#define TO_ZERO 1
#define UPWARD 2
#define DOWNWARD 3
#define AWAY 4
typedef ushort __attribute__((may_alias)) StoredHalf;

uint magnitude(float x) { return bits(x) & 0x7fffffffu; }
bool is_nan(float x) { return magnitude(x) > INFINITE; }
bool is_finite(float x) { return magnitude(x) < INFINITE; }
bool is_ordinary(float x) { return magnitude(x) && is_finite(x); }
bool is_negative(float x) { return bits(x) > 0x80000000u; }
float flipped(float x, float by) { return from_bits(bits(x) ^ (bits(by) & 0x80000000u)); }

float whole(float x, int mode) {
    uint size = magnitude(x);
    if (size >= 0x4b000000u) return x;
    uint one = size < UNITY ? UNITY : 1u << (150 - (size >> 23));
    uint rest = size < UNITY ? size : size & (one - 1), kept = size - rest;
    uint tie = size < UNITY ? 0x3f000000u : one / 2;
    bool up = rest && mode == (is_negative(x) ? DOWNWARD : UPWARD);
    if (mode == TO_EVEN) up = rest > tie - ((kept & one) != 0);
    if (mode == AWAY) up = rest >= tie;
    return flipped(from_bits(kept + (up ? one : 0)), x);
}

// A Real is x * 2^y, where x has 31 bits: seven more than a float. Its last bit is set if any was
// lost, so that it still rounds correctly. Infinity is a Real far past the largest float.
typedef int2 Real;
#define ONE ((Real)(1 << 30, -30))

long shifted(long m, int by) {
    by = by > 63 ? 63 : by;
    return m >> by | ((ulong)m << (63 - by) << 1 != 0);
}

Real scaled(long m, int e) {
    if (m == 0) return (Real)(0, -10000);
    int excess = (int)(bits((float)m) >> 23 & 255) - 157;
    return (Real)((int)(excess > 0 ? shifted(m, excess) : m * (1L << -excess)), e + excess);
}

Real of_unsigned(ulong n) { return n >> 63 ? scaled(n >> 1 | (n & 1), 1) : scaled(n, 0); }
Real negated(Real a) { return (Real)(-a.x, a.y); }
Real doubled(Real a, int count) { return (Real)(a.x, a.y + count); }

Real size_of(float x) {
    int e = magnitude(x) >> 23, m = magnitude(x) & 0x7fffff;
    return scaled(e ? m | 0x800000 : m, e == 255 ? 2000 : e ? e - 150 : -149);
}

Real value_of(float x) { return is_negative(x) ? negated(size_of(x)) : size_of(x); }

// The bits of the magnitude, in a format with that many bits of fraction.
uint packed(Real a, int fraction, int bias, int mode) {
    long m = a.x < 0 ? -(long)a.x : a.x & INT_MAX;
    int e = a.y + 30 + bias;
    if (m < 1 << 30) m *= 2, e--;
    long both = shifted(m << 32, 30 - fraction + (e < 1 ? 1 - e : 0));
    uint kept = (uint)(both >> 32), rest = (uint)both;
    bool outward = mode == (a.x < 0 ? DOWNWARD : UPWARD);
    if (e > 2 * bias) return ((2 * bias + 1) << fraction) - (mode != TO_EVEN && !outward);
    kept += mode == TO_EVEN ? rest > 0x80000000u - (kept & 1) : outward && rest;
    return kept + ((e < 1 ? 0 : e - 1) << fraction);
}

float float_of(Real a, int mode) { return from_bits(packed(a, 23, 127, mode) | (a.x & 1u << 31)); }
float nearest(Real a) { return float_of(a, TO_EVEN); }
ushort half_of(Real a, int mode) { return packed(a, 10, 15, mode) | (a.x < 0) << 15; }

ushort narrowed(float x, int mode) {
    ushort size = is_nan(x) ? 0x7e00 : is_finite(x) ? half_of(value_of(x), mode) : 0x7c00;
    return size | (bits(x) >> 16 & 0x8000);
}

float widened(ushort h) {
    uint size = h & 0x7fff, moved = (size << 13) + (size < 0x7c00 ? 0x38000000u : 0x70000000u);
    return from_bits((size < 0x400 ? bits((float)size * 0x1p-24f) : moved) | (h & 0x8000u) << 16);
}

Real wide_sum(long a, int a_scale, long b, int b_scale) {
    int e = a_scale > b_scale ? a_scale : b_scale;
    return scaled(shifted(a, e - a_scale) + shifted(b, e - b_scale), e);
}

// Series are summed in fixed point, where this is 1.
#define UNIT (1L << 31)

Real plus(Real a, Real b) { return wide_sum(a.x * UNIT, a.y - 31, b.x * UNIT, b.y - 31); }
Real less(Real a, Real b) { return plus(a, negated(b)); }
Real times(Real a, Real b) { return scaled((long)a.x * b.x, a.y + b.y); }
Real squared(Real a) { return times(a, a); }
Real over(Real a, Real b) { return scaled(a.x * UNIT / (b.x ? b.x : 1), a.y - b.y - 31); }

Real root(Real a) {
    int moved = 30 + (a.y & 1);
    long n = (long)a.x << moved, r = 750000000 + (n >> 30) * 11 / 32;
    r = (r + n / r) >> 1;
    r = (r + n / r) >> 1;
    r = (r + n / r) >> 1;
    r -= r * r > n;
    return scaled(n ? 2 * r + (r * r != n) : 0, (a.y - moved) / 2 - 1);
}

// For magnitudes below 2.
long fixed(Real a) { return shifted(2L * a.x, -30 - a.y); }
Real unfixed(long n) { return scaled(n, -31); }

// c0 + c1 * z + ... + c5 * z^5
long series(long z, long c0, long c1, long c2, long c3, long c4, long c5) {
    c4 += c5 * z >> 31, c3 += c4 * z >> 31, c2 += c3 * z >> 31, c1 += c2 * z >> 31;
    return c0 + (c1 * z >> 31);
}

uint ones_in(ulong n) {
    n -= n >> 1 & 0x5555555555555555;
    n = (n & 0x3333333333333333) + (n >> 2 & 0x3333333333333333);
    return ((n + (n >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

uint bit_count(ulong n) {
    n |= n >> 1, n |= n >> 2, n |= n >> 4, n |= n >> 8, n |= n >> 16;
    return ones_in(n | n >> 32);
}

ulong high_ulong(ulong x, ulong y) {
    ulong a = x >> 32, b = (uint)x, c = y >> 32, d = (uint)y, middle = a * d + (b * d >> 32);
    return a * c + (middle >> 32) + ((b * c + (uint)middle) >> 32);
}

long high_long(long x, long y) { return high_ulong(x, y) - (x < 0 ? y : 0) - (y < 0 ? x : 0); }

ulong saturated_ulong(ulong x, ulong y, ulong z) {
    ulong low = x * y, halved = (low >> 1) + (z >> 1) + (low & z & 1);
    return high_ulong(x, y) || halved >> 63 ? ULONG_MAX : low + z;
}

long saturated_long(long x, long y, long z) {
    ulong low = (ulong)x * (ulong)y + (ulong)z;
    long high = high_long(x, y) + (low < (ulong)z) - (z < 0);
    return high == (long)low >> 63 ? (long)low : high < 0 ? LONG_MIN : LONG_MAX;
}
