// The math functions of one float, from numbers.cl. Each is named after the built-in that it replaces.

#define PI ((Real)(1686629713, -29))
#define LN_2 ((Real)(1488522236, -31))
#define LOG2_E ((Real)(1549082005, -30))
#define LOG2_10 ((Real)(1783446567, -29))
#define LOG10_2 ((Real)(1292913986, -32))
#define TWO_OVER_ROOT_PI ((Real)(1211587905, -30))

// The result of an odd function, given that for the magnitude of x.
float odd(float x, Real result) { return is_nan(x) ? x : flipped(nearest(result), x); }
float unless_nan(float x, Real result) { return is_nan(x) ? x : nearest(result); }

// Exact functions

float fma(float x, float y, float z) {
    if (!is_ordinary(x) || !is_ordinary(y)) return x * y + z;
    if (!is_finite(z)) return z;
    Real a = value_of(x), b = value_of(y), c = value_of(z);
    return nearest(wide_sum((long)a.x * b.x, a.y + b.y, c.x * UNIT, c.y - 31));
}

Real rest_of(Real a, Real b) {
    long rest = a.x % b.x;
    int left = a.y - b.y;
    for (int i = 0; i < 9; i++, left -= 32) rest = (rest << (left > 32 ? 32 : left > 0 ? left : 0)) % b.x;
    return a.y < b.y ? a : scaled(rest, b.y);
}

float fmod(float x, float y) {
    if (!is_finite(x) || is_nan(y) || !magnitude(y)) return NO_NUMBER;
    return odd(x, rest_of(size_of(x), size_of(y)));
}

float remainder(float x, float y) {
    if (!is_finite(x) || is_nan(y) || !magnitude(y)) return NO_NUMBER;
    Real b = size_of(y), tie = doubled(b, -1), rest = rest_of(size_of(x), doubled(b, 1));
    if (less(rest, tie).x <= 0) return odd(x, rest);
    rest = less(rest, b);
    if (less(rest, tie).x >= 0) rest = less(rest, b);
    return odd(x, rest);
}

float ldexp(float x, int n) {
    n = n < -400 ? -400 : n > 400 ? 400 : n;
    return is_ordinary(x) ? nearest(doubled(value_of(x), n)) : x;
}

int scale_of(float x) { return is_ordinary(x) ? size_of(x).y + 31 : 0; }
float frexp(float x) { return ldexp(x, -scale_of(x)); }

float logb(float x) {
    if (!magnitude(x)) return -from_bits(INFINITE);
    return is_finite(x) ? (float)(scale_of(x) - 1) : from_bits(magnitude(x));
}

float modf(float x) {
    if (is_nan(x)) return x;
    return flipped(is_finite(x) ? from_bits(magnitude(x - whole(x, TO_ZERO))) : 0.0f, x);
}

float fract(float x, float most) {
    if (!is_ordinary(x)) return modf(x);
    float rest = nearest(less(value_of(x), value_of(whole(x, DOWNWARD))));
    return rest > most ? most : rest;
}

// Roots

float sqrt(float x) { return is_negative(x) ? NO_NUMBER : odd(x, root(size_of(x))); }
float rsqrt(float x) { return is_negative(x) ? NO_NUMBER : odd(x, over(ONE, root(size_of(x)))); }

float hypot(float x, float y) {
    if (magnitude(x) == INFINITE || magnitude(y) == INFINITE) return from_bits(INFINITE);
    return unless_nan(is_nan(x) ? x : y, root(plus(squared(size_of(x)), squared(size_of(y)))));
}

Real norm(float4 p) {
    Real first = plus(squared(size_of(p.x)), squared(size_of(p.y)));
    return root(plus(first, plus(squared(size_of(p.z)), squared(size_of(p.w)))));
}

bool has_nan(float4 p) { return is_nan(p.x) || is_nan(p.y) || is_nan(p.z) || is_nan(p.w); }
float length(float4 p) { return has_nan(p) ? NO_NUMBER : nearest(norm(p)); }

float4 normalize(float4 p) {
    if (has_nan(p)) return (float4)(NO_NUMBER);
    Real n = norm(p);
    return (float4)(odd(p.x, over(size_of(p.x), n)), odd(p.y, over(size_of(p.y), n)),
                    odd(p.z, over(size_of(p.z), n)), odd(p.w, over(size_of(p.w), n)));
}

// Exponentials

// (e^r - 1) / r
long growth(long r) {
    long tail = series(r, UNIT / 720, UNIT / 5040, UNIT / 40320, 0, 0, 0);
    return series(r, UNIT, UNIT / 2, UNIT / 6, UNIT / 24, UNIT / 120, tail);
}

// 2^(a * b). The product keeps 32 bits of fraction, and one that is far out of range is cut short.
Real two_to(Real a, Real b) {
    int by = -32 - a.y - b.y;
    long t = shifted((long)a.x * b.x, by < 18 ? 18 : by), n = (t + UNIT) >> 32;
    long r = (t - n * 2 * UNIT) * LN_2.x >> 32;
    return scaled(UNIT + (r * growth(r) >> 31), (int)n - 31);
}

Real e_to_less_one(Real a) {
    return a.y < -32 ? times(a, unfixed(growth(fixed(a)))) : less(two_to(a, LOG2_E), ONE);
}

float exp(float x) { return unless_nan(x, two_to(value_of(x), LOG2_E)); }
float exp2(float x) { return unless_nan(x, two_to(value_of(x), ONE)); }
float exp10(float x) { return unless_nan(x, two_to(value_of(x), LOG2_10)); }
float expm1(float x) { return magnitude(x) ? unless_nan(x, e_to_less_one(value_of(x))) : x; }

float sinh(float x) {
    Real t = e_to_less_one(size_of(x));
    return odd(x, doubled(plus(t, over(t, plus(t, ONE))), -1));
}

float cosh(float x) {
    Real t = two_to(size_of(x), LOG2_E);
    return unless_nan(x, doubled(plus(t, over(ONE, t)), -1));
}

float tanh(float x) {
    Real t = e_to_less_one(doubled(size_of(x), 1));
    return odd(x, over(t, plus(t, doubled(ONE, 1))));
}

// The logarithm of a to base 2. Near 1 it needs a - 1, to more bits than a may hold.
Real octaves_near(Real a, Real less_one) {
    int k = a.y + 30 + (a.x > 1518500250);
    Real m = doubled(a, -k), s = over(k ? less(m, ONE) : less_one, plus(m, ONE));
    long sum = series(fixed(squared(s)), UNIT, UNIT / 3, UNIT / 5, UNIT / 7, UNIT / 9, UNIT / 11);
    return plus(scaled(k, 0), times(times(s, unfixed(sum)), doubled(LOG2_E, 1)));
}

Real octaves(Real a) { return octaves_near(a, less(a, ONE)); }
Real ln_of_one_plus(Real a) { return times(octaves_near(plus(a, ONE), a), LN_2); }

float to_base(float x, Real of_two) {
    if (is_negative(x)) return NO_NUMBER;
    if (!is_ordinary(x)) return magnitude(x) ? x : -from_bits(INFINITE);
    return nearest(times(octaves(size_of(x)), of_two));
}

float log(float x) { return to_base(x, LN_2); }
float log2(float x) { return to_base(x, ONE); }
float log10(float x) { return to_base(x, LOG10_2); }

float log1p(float x) {
    if (bits(x) >= bits(-1.0f)) return bits(x) == bits(-1.0f) ? -from_bits(INFINITE) : NO_NUMBER;
    return is_ordinary(x) ? nearest(ln_of_one_plus(value_of(x))) : x;
}

float asinh(float x) {
    Real a = size_of(x), square = squared(a), sum = plus(ONE, root(plus(ONE, square)));
    return is_finite(x) ? odd(x, ln_of_one_plus(plus(a, over(square, sum)))) : x;
}

float acosh(float x) {
    if (bits(x) < UNITY || bits(x) >= INFINITE) return bits(x) == INFINITE ? x : NO_NUMBER;
    Real a = size_of(x), above = less(a, ONE);
    return nearest(ln_of_one_plus(plus(above, root(times(above, plus(a, ONE))))));
}

float atanh(float x) {
    if (magnitude(x) > UNITY) return NO_NUMBER;
    if (magnitude(x) == UNITY) return flipped(from_bits(INFINITE), x);
    Real a = size_of(x);
    return odd(x, doubled(ln_of_one_plus(over(doubled(a, 1), less(ONE, a))), -1));
}

// Powers

float raised(float x, Real y, bool keeps_minus) {
    if (is_nan(x)) return x;
    float size = (magnitude(x) != 0) == (y.x > 0) ? from_bits(INFINITE) : 0.0f;
    if (is_ordinary(x)) size = nearest(two_to(y, octaves(size_of(x))));
    return keeps_minus ? flipped(size, x) : size;
}

float pow(float x, float y) {
    if (!magnitude(y) || bits(x) == UNITY) return 1.0f;
    bool is_whole = bits(whole(y, TO_ZERO)) == bits(y);
    if (is_nan(y) || (is_negative(x) && is_finite(x) && !is_whole)) return NO_NUMBER;
    return raised(x, value_of(y), is_whole && magnitude(y) < 0x4b800000u && ((int)y & 1));
}

float powr(float x, float y) {
    if (is_negative(x) || is_nan(x) || is_nan(y)) return NO_NUMBER;
    if ((!magnitude(y) && !is_ordinary(x)) || (bits(x) == UNITY && !is_finite(y))) return NO_NUMBER;
    return raised(x, value_of(y), false);
}

float pown(float x, int n) { return n ? raised(x, scaled(n, 0), n & 1) : 1.0f; }

float rootn(float x, int n) {
    if (n == 0 || (is_negative(x) && !(n & 1))) return NO_NUMBER;
    return raised(x, over(ONE, scaled(n, 0)), n & 1);
}

float cbrt(float x) {
    int k = scale_of(x) / 3;
    Real near_one = two_to(over(ONE, scaled(3, 0)), octaves(doubled(size_of(x), -3 * k)));
    return is_ordinary(x) ? odd(x, doubled(near_one, k)) : x;
}

// Error functions

// erf, below 1/2.
Real area(Real a) {
    long z = -fixed(squared(a));
    long sum = series(z, UNIT, UNIT / 3, UNIT / 10, UNIT / 42, UNIT / 216, UNIT / 1320);
    return times(times(a, unfixed(sum)), TWO_OVER_ROOT_PI);
}

// erfc, from 1/2 on. The series interpolates (1 + 2a) e^(a^2) erfc(a) at Chebyshev's nodes, for q
// from -0.6 to 0.7, to within 1e-9.
Real tail_area(Real a) {
    long q = fixed(over(less(a, doubled(ONE, 1)), plus(a, doubled(ONE, 1))));
    long sum = series(q, -17237151, 18763152, 2631997, -3223110, -696074, 537472);
    sum = series(q, 2742290192, -199208780, -356547374, 352296373, -116440725, sum);
    return times(over(unfixed(sum), plus(ONE, doubled(a, 1))), two_to(squared(a), negated(LOG2_E)));
}

float erf(float x) {
    Real a = size_of(x);
    return odd(x, a.y < -31 ? area(a) : less(ONE, tail_area(a)));
}

float erfc(float x) {
    if (magnitude(x) < 0x3f000000u) return nearest(less(ONE, area(value_of(x))));
    Real tail = tail_area(size_of(x));
    return unless_nan(x, is_negative(x) ? less(doubled(ONE, 1), tail) : tail);
}

// Trigonometry

// An Angle is a Real of at most pi / 4, and then a number of right angles.
typedef int3 Angle;

// `turns` has 64 bits of fraction.
Angle quartered(ulong turns) {
    ulong quarters = (turns + (1UL << 61)) >> 62;
    return (Angle)(times(scaled((long)(turns - (quarters << 62)), -63), PI), (int)quarters);
}

constant uint TWO_OVER_PI[] = {0, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab};

ulong digits_from(int at) {
    return (uint)(((ulong)TWO_OVER_PI[at / 32] << 32 | TWO_OVER_PI[at / 32 + 1]) >> (32 - at % 32));
}

// Earlier digits of 2 / pi add only whole turns to x, and later ones too little.
Angle angle_of(float x) {
    int at = (int)(magnitude(x) >> 23) - 120;
    if (at < 6) return (Angle)(size_of(x), 0);
    ulong m = (bits(x) & 0x7fffff) | 0x800000;
    return quartered((m * digits_from(at) << 32) + m * digits_from(at + 32) + (m * digits_from(at + 64) >> 32));
}

Angle pi_times(float x) {
    int by = (int)(magnitude(x) >> 23) - 87;
    if (by < 38) return (Angle)(times(size_of(x), PI), 0);
    return quartered(by > 63 ? 0 : (ulong)((bits(x) & 0x7fffff) | 0x800000) << by);
}

Real sine(Angle a, int more_quarters) {
    int quarters = a.z + more_quarters;
    long z = -fixed(squared(a.xy));
    long of_odd = series(z, UNIT, UNIT / 6, UNIT / 120, UNIT / 5040, UNIT / 362880, UNIT / 39916800);
    long of_even = series(z, UNIT, UNIT / 2, UNIT / 24, UNIT / 720, UNIT / 40320, UNIT / 3628800);
    Real size = quarters & 1 ? unfixed(of_even) : times(a.xy, unfixed(of_odd));
    return quarters & 2 ? negated(size) : size;
}

float sin(float x) { return is_finite(x) ? odd(x, sine(angle_of(x), 0)) : NO_NUMBER; }
float cos(float x) { return is_finite(x) ? nearest(sine(angle_of(x), 1)) : NO_NUMBER; }
float sinpi(float x) { return is_finite(x) ? odd(x, sine(pi_times(x), 0)) : NO_NUMBER; }
float cospi(float x) { return is_finite(x) ? nearest(sine(pi_times(x), 1)) : NO_NUMBER; }

float tan(float x) {
    Angle a = angle_of(x);
    return is_finite(x) ? odd(x, over(sine(a, 0), sine(a, 1))) : NO_NUMBER;
}

// Of the point (x, y), or (-x, y) if it is `behind`. Neither is negative.
Real bearing(Real y, Real x, bool behind) {
    bool steep = less(y, x).x > 0;
    Real t = over(steep ? x : y, steep ? y : x);
    bool far = fixed(t) > UNIT * 53 / 128;
    if (far) t = over(less(t, ONE), plus(t, ONE));
    long z = -fixed(squared(t));
    long sum = series(z, UNIT / 11, UNIT / 13, UNIT / 15, UNIT / 17, UNIT / 19, UNIT / 21);
    Real a = times(t, unfixed(series(z, UNIT, UNIT / 3, UNIT / 5, UNIT / 7, UNIT / 9, sum)));
    if (far) a = plus(a, doubled(PI, -2));
    if (steep) a = less(doubled(PI, -1), a);
    return behind ? less(PI, a) : a;
}

Real other_side(Real a) { return root(times(less(ONE, a), plus(ONE, a))); }

float atan(float x) { return odd(x, bearing(size_of(x), ONE, false)); }

float atan2(float y, float x) {
    return is_nan(x) ? x : odd(y, bearing(size_of(y), size_of(x), bits(x) >> 31));
}

float asin(float x) {
    if (magnitude(x) > UNITY) return NO_NUMBER;
    return odd(x, bearing(size_of(x), other_side(size_of(x)), false));
}

float acos(float x) {
    if (magnitude(x) > UNITY) return NO_NUMBER;
    return nearest(bearing(other_side(size_of(x)), size_of(x), is_negative(x)));
}
