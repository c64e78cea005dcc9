#include "pointwise.cl"

PREDICATE(equal, 2, a == b)
PREDICATE(less, 2, a < b)
PREDICATE(less_or_equal, 2, a <= b)
PREDICATE(greater, 2, a > b)
PREDICATE(greater_or_equal, 2, a >= b)

#ifdef INTEGER_STORAGE
// OpenCL C takes a shift modulo the width; ONNX shifts everything out.
#define BITS ALL(8 * sizeof(T))
#define SHIFTS_ALL_OUT (UNSIGNED(b) >= UNSIGNED(BITS))

ELEMENTWISE(shift_left, 2, SHIFTS_ALL_OUT ? ZERO : WRAPPED(a, <<, b))
ELEMENTWISE(shift_right, 2, SHIFTS_ALL_OUT ? (a < ZERO ? ALL(-1) : ZERO) : a >> b)
ELEMENTWISE(both, 2, a & b)
ELEMENTWISE(either, 2, a | b)
ELEMENTWISE(only_one, 2, a ^ b)
ELEMENTWISE(complement, 1, ~a)
ELEMENTWISE(opposite, 1, a ^ ONE)
ELEMENTWISE(choose, 3, c != ZERO ? a : b)

#else
PREDICATE(not_a_number, 1, isnan(a))
// An infinity that is not wanted comes as NaN, which nothing equals.
PREDICATE(infinite, 1, (a == alpha) | (a == beta))
#endif
