// Two values into one. The way is an argument, so that one build serves every reduction.

enum { COMBINE_ADD, COMBINE_MUL, COMBINE_MAX, COMBINE_MIN };

#ifdef INTEGER_STORAGE
typedef T Total;
// Signed overflow is undefined, also in the int that a short type is promoted to.
#define WRAPPING(x) (1u * (UNSIGNED_T)(x))
#else
typedef float Total;
#define WRAPPING(x) (x)
#endif

// Unlike fmax and fmin, this passes NaN on.
Total combine(int how, Total a, Total b) {
    if (how == COMBINE_ADD) return (Total)(WRAPPING(a) + WRAPPING(b));
    if (how == COMBINE_MUL) return (Total)(WRAPPING(a) * WRAPPING(b));
    return (how == COMBINE_MAX ? a > b : a < b) || is_nan(a) ? a : b;
}
