#include "pointwise.cl"

ELEMENTWISE(relu, 1, larger(a, ZERO))

#ifdef INTEGER_STORAGE
ELEMENTWISE(prelu, 2, a < ZERO ? WRAPPED(b, *, a) : a)

#else
Vector softplus_of(Vector a) { return larger(a, ZERO) + log1p(exp(-fabs(a))); }
Vector gated(Vector a, Vector gate) { return ALL(0.5f) * a * (ONE + gate); }

ELEMENTWISE(prelu, 2, a < ZERO ? b * a : a)
ELEMENTWISE(leaky_relu, 1, a < ZERO ? alpha * a : a)
ELEMENTWISE(thresholded_relu, 1, a > alpha ? a : ZERO)
ELEMENTWISE(elu, 1, a < ZERO ? alpha * expm1(a) : a)
ELEMENTWISE(selu, 1, beta * (a < ZERO ? alpha * expm1(a) : a))
ELEMENTWISE(celu, 1, a < ZERO ? alpha * expm1(a / alpha) : a)
ELEMENTWISE(shrink, 1, a < -alpha ? a + beta : a > alpha ? a - beta : ZERO)
ELEMENTWISE(sigmoid, 1, logistic(a))
ELEMENTWISE(hard_sigmoid, 1, saturated(alpha * a + beta))
ELEMENTWISE(swish, 1, a * logistic(alpha * a))
ELEMENTWISE(hard_swish, 1, hard_swish_of(a))
ELEMENTWISE(softplus, 1, softplus_of(a))
ELEMENTWISE(softsign, 1, a / (ONE + fabs(a)))
ELEMENTWISE(hyperbolic_tangent, 1, tanh_of(a))
ELEMENTWISE(mish, 1, a * tanh_of(softplus_of(a)))
ELEMENTWISE(gelu, 1, gated(a, erf(ALL(M_SQRT1_2_F) * a)))
ELEMENTWISE(gelu_by_tanh, 1, gated(a, tanh_of(ALL(0.7978845608f) * (a + ALL(0.044715f) * (a * a * a)))))
#endif
