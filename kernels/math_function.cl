// FUNCTION of ARITY operands of TYPE. Form 1 takes scalars after its first operand.
#include "math_widths.cl"

#define PASTE(a, b) a##b
#define VECTOR(type, n) PASTE(type, n)

#define add(x, y) ((x) + (y))
#define subtract(x, y) ((x) - (y))
#define multiply(x, y) ((x) * (y))
#define divide(x, y) ((x) / (y))
#define reciprocal(x) ((TYPE)1 / (x))

#if defined(PREDICATE)
// True is 1 for a scalar and -1 in a vector, and each is what ?: asks for.
#define APPLY(n, x, y, z) (FUNCTION(x) ? (VECTOR(TYPE, n))1 : (VECTOR(TYPE, n))0)
#elif defined(WHOLE_EXPONENT)
#define APPLY(n, x, y, z) FUNCTION(x, convert_int##n(y))
#elif ARITY == 1
#define APPLY(n, x, y, z) FUNCTION(x)
#elif ARITY == 2
#define APPLY(n, x, y, z) FUNCTION(x, y)
#else
#define APPLY(n, x, y, z) FUNCTION(x, y, z)
#endif

#define OF_VECTORS(n, _) STORE##n(APPLY(n, LOAD##n(i, x), LOAD##n(i, y), LOAD##n(i, z)), i, out)
#define OF_SCALARS(n, _) STORE##n(APPLY(n, LOAD##n(i, x), y[i * width], z[i * width]), i, out)

kernel void apply(PARAMETERS(TYPE, TYPE)) {
    BEGIN;
    global const TYPE *y = x + (ARITY > 1) * pitch, *z = y + (ARITY > 2) * pitch;
    if (form == 0) WIDTHS(OF_VECTORS, )
#if FORMS > 1
    if (form == 1) VECTORS(OF_SCALARS, )
#endif
}
