// What the activations share with the epilogue. Each follows its lines in reference/ops.

#define ALL(number) ((Vector)((Scalar)(number)))
#define ZERO ALL(0)
#define ONE ALL(1)

#ifdef INTEGER_STORAGE
#define larger max
#define smaller min
#else
// Unlike fmax and fmin, these pass NaN on.
Vector larger(Vector a, Vector b) { return select(b, a, (a > b) | isnan(a)); }
Vector smaller(Vector a, Vector b) { return select(b, a, (a < b) | isnan(a)); }

Vector logistic(Vector a) { return ONE / (ONE + exp(-a)); }
Vector saturated(Vector a) { return smaller(larger(a, ZERO), ONE); }
Vector hard_swish_of(Vector a) { return a * saturated(ALL(1.0f / 6) * a + ALL(0.5f)); }
// Some drivers' tanh overflows. From 20 on, the result is 1.
Vector tanh_of(Vector a) { return tanh(smaller(larger(a, ALL(-20)), ALL(20))); }
#endif
