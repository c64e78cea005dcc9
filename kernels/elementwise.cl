#include "common.cl"

// One row of `layout` for each axis, innermost first: the stride of a, of b and of c, and the
// axis's length. Along the innermost axis a stride is 0 or 1.
int4 locate(int row, global const int4 *layout, int rank) {
    int4 at = (int4)(0);
    for (int axis = 1; axis < rank; axis++) {
        int4 step = layout[axis];
        at += step * (row % step.w);
        row /= step.w;
    }
    return at;
}

Vector operand(global const T *p, int start, int stride, int column, int count) {
    return stride ? load_up_to4(p, start + column, count) : (Vector)(load(p, start));
}

// A kernel that applies `formula` to four neighbouring elements of up to three operands.
#define ELEMENTWISE(name, arity, formula)                                                  \
    kernel void name(int items, global const T *pa, global const T *pb, global const T *pc, \
                     global T *y, global const int4 *layout, int rank, float alpha,        \
                     float beta) {                                                         \
        int item = get_global_id(0);                                                       \
        if (item >= items) return;                                                         \
        int4 inner = layout[0];                                                            \
        int quads = (inner.w + 3) / 4;                                                     \
        int row = item / quads, column = item % quads * 4, count = inner.w - column;       \
        int4 at = locate(row, layout, rank);                                               \
        Vector a = operand(pa, at.x, inner.x, column, count);                              \
        Vector b = arity > 1 ? operand(pb, at.y, inner.y, column, count) : a;              \
        Vector c = arity > 2 ? operand(pc, at.z, inner.z, column, count) : a;              \
        store_up_to4(formula, y, row * inner.w + column, count);                           \
    }

#define ZERO ((Vector)(0))
#define ONE ((Vector)(1))

#ifdef INTEGER_STORAGE
// Signed overflow is undefined in OpenCL C, so wrap around in the unsigned type.
#define UNSIGNED(x) JOIN(JOIN(as_, UNSIGNED_T), 4)(x)
#define SIGNED(x) JOIN(JOIN(as_, T), 4)(x)

// Neither a zero divisor nor the lowest value over -1 may reach the division: CPUs trap on them.
Scalar quotient(Scalar a, Scalar b) {
    if (b == 0) return 0;
    if (b < 0 && b == (Scalar)-1) return (Scalar)(0 - (UNSIGNED_T)a);
    return a / b;
}

ELEMENTWISE(add, 2, SIGNED(UNSIGNED(a) + UNSIGNED(b)))
ELEMENTWISE(multiply, 2, SIGNED(UNSIGNED(a) * UNSIGNED(b)))
ELEMENTWISE(divide, 2, ((Vector)(quotient(a.x, b.x), quotient(a.y, b.y),
                                 quotient(a.z, b.z), quotient(a.w, b.w))))
ELEMENTWISE(relu, 1, max(a, ZERO))
ELEMENTWISE(clip, 3, min(max(a, b), c))

#else
// Unlike fmax and fmin, these pass NaN on.
Vector larger(Vector a, Vector b) { return select(b, a, (a > b) | isnan(a)); }
Vector smaller(Vector a, Vector b) { return select(b, a, (a < b) | isnan(a)); }

ELEMENTWISE(add, 2, a + b)
ELEMENTWISE(multiply, 2, a * b)
ELEMENTWISE(divide, 2, a / b)
ELEMENTWISE(relu, 1, larger(a, ZERO))
ELEMENTWISE(clip, 3, smaller(larger(a, b), c))
ELEMENTWISE(sigmoid, 1, ONE / (ONE + exp(-a)))
ELEMENTWISE(hard_sigmoid, 1, smaller(larger(alpha * a + beta, ZERO), ONE))
#endif
