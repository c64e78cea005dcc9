// What the activations share with the epilogue. Each follows its lines in reference/ops.
// They compute in Wide and Scalar, which the including file defines.

#define ALL(number) ((Wide)((Scalar)(number)))
#define ZERO ALL(0)
#define ONE ALL(1)

#ifdef INTEGER_STORAGE
#define larger max
#define smaller min
#else
// Unlike fmax and fmin, these pass NaN on.
Wide larger(Wide a, Wide b) { return select(b, a, (a > b) | isnan(a)); }
Wide smaller(Wide a, Wide b) { return select(b, a, (a < b) | isnan(a)); }

Wide logistic(Wide a) { return ONE / (ONE + exp(-a)); }
Wide saturated(Wide a) { return smaller(larger(a, ZERO), ONE); }
Wide hard_swish_of(Wide a) { return a * saturated(ALL(1.0f / 6) * a + ALL(0.5f)); }
// Some drivers' tanh overflows. From 20 on, the result is 1.
Wide tanh_of(Wide a) { return tanh(smaller(larger(a, ALL(-20)), ALL(20))); }
#endif
