#include "pointwise.cl"

ELEMENTWISE(maximum, 2, larger(a, b))
ELEMENTWISE(minimum, 2, smaller(a, b))
ELEMENTWISE(clip, 3, smaller(larger(a, b), c))

#ifdef INTEGER_STORAGE
// Neither a zero divisor nor the lowest value over -1 may reach a division: CPUs trap on them.
bool is_minus_one(Scalar b) { return b < 0 && b == (Scalar)-1; }

Scalar quotient(Scalar a, Scalar b) {
    if (b == 0) return 0;
    return is_minus_one(b) ? (Scalar)(0 - (UNSIGNED_T)a) : a / b;
}

Scalar rest_of(Scalar a, Scalar b) { return b == 0 || is_minus_one(b) ? 0 : a % b; }

Scalar floored_rest_of(Scalar a, Scalar b) {
    Scalar rest = rest_of(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Scalar whole_power(Scalar a, Scalar b) {
    if (b < 0 && a != 1 && !is_minus_one(a)) return 0;
    UNSIGNED_T result = 1, square = a;
    for (UNSIGNED_T bits = b < 0 ? b & 1 : b; bits; bits >>= 1) {
        if (bits & 1) result *= square;
        square *= square;
    }
    return result;
}

ELEMENTWISE(add, 2, WRAPPED(a, +, b))
ELEMENTWISE(subtract, 2, WRAPPED(a, -, b))
ELEMENTWISE(multiply, 2, WRAPPED(a, *, b))
ELEMENTWISE(divide, 2, BY_LANE_2(quotient))
ELEMENTWISE(rest, 2, BY_LANE_2(rest_of))
ELEMENTWISE(floored_rest, 2, BY_LANE_2(floored_rest_of))
ELEMENTWISE(power, 2, BY_LANE_2(whole_power))
ELEMENTWISE(negate, 1, WRAPPED(ZERO, -, a))
ELEMENTWISE(magnitude, 1, a < ZERO ? WRAPPED(ZERO, -, a) : a)
ELEMENTWISE(signum, 1, a < ZERO ? ALL(-1) : min(a, ONE))

#else
Vector floored(Vector rest, Vector b) { return rest * sign(b) < ZERO ? rest + b : rest; }

ELEMENTWISE(add, 2, a + b)
ELEMENTWISE(subtract, 2, a - b)
ELEMENTWISE(multiply, 2, a * b)
ELEMENTWISE(divide, 2, a / b)
ELEMENTWISE(rest, 2, fmod(a, b))
ELEMENTWISE(floored_rest, 2, floored(fmod(a, b), b))
ELEMENTWISE(power, 2, pow(a, b))
ELEMENTWISE(negate, 1, -a)
ELEMENTWISE(magnitude, 1, fabs(a))
ELEMENTWISE(signum, 1, isnan(a) ? a : sign(a))
ELEMENTWISE(reciprocal, 1, ONE / a)
ELEMENTWISE(square_root, 1, sqrt(a))
ELEMENTWISE(exponential, 1, exp(a))
ELEMENTWISE(exponential_less_1, 1, expm1(a))
ELEMENTWISE(logarithm, 1, log(a))
ELEMENTWISE(logarithm_of_1_plus, 1, log1p(a))
ELEMENTWISE(error_function, 1, erf(a))
ELEMENTWISE(round_down, 1, floor(a))
ELEMENTWISE(round_up, 1, ceil(a))
ELEMENTWISE(round_to_even, 1, rint(a))
#endif
