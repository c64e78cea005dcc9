#include "pointwise.cl"

// In PoCL's vector versions, one large lane spoils the others.
ELEMENTWISE(sin_op, 1, BY_LANE(sin))
ELEMENTWISE(cos_op, 1, BY_LANE(cos))
ELEMENTWISE(tan_op, 1, BY_LANE(tan))

ELEMENTWISE(acos_op, 1, acos(a))
ELEMENTWISE(acosh_op, 1, acosh(a))
ELEMENTWISE(asin_op, 1, asin(a))
ELEMENTWISE(asinh_op, 1, asinh(a))
ELEMENTWISE(atan_op, 1, atan(a))
ELEMENTWISE(atanh_op, 1, atanh(a))
ELEMENTWISE(cosh_op, 1, cosh(a))
ELEMENTWISE(sinh_op, 1, sinh(a))
