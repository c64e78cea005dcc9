// One kernel holds a built-in at every vector width, since each kernel costs a compilation.
// A launch takes one branch only, so no width can borrow another's result.
#ifdef HALF_ARITHMETIC
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

// In these macros `n` is the width as it ends a name: empty for a scalar.
#define LOAD(i, p) (p)[i]
#define LOAD2 vload2
#define LOAD3 vload3
#define LOAD4 vload4
#define LOAD8 vload8
#define LOAD16 vload16
#define STORE(value, i, p) (p)[i] = (value)
#define STORE2 vstore2
#define STORE3 vstore3
#define STORE4 vstore4
#define STORE8 vstore8
#define STORE16 vstore16

#define VECTOR_CASES(STEP, how)   \
    case 2: STEP(2, how); break;  \
    case 3: STEP(3, how); break;  \
    case 4: STEP(4, how); break;  \
    case 8: STEP(8, how); break;  \
    case 16: STEP(16, how); break;
#define VECTORS(STEP, how) switch (width) { VECTOR_CASES(STEP, how) }
#define WIDTHS(STEP, how) switch (width) { case 1: STEP(, how); break; VECTOR_CASES(STEP, how) }

// Operands lie `pitch` elements apart. `shift` moves them and the results off a vector's alignment.
#define PARAMETERS(Operand, Result) \
    global const Operand *x, global Result *out, int count, int pitch, int shift, int form, int width
#define BEGIN                       \
    int i = get_global_id(0);       \
    if (i >= count) return;         \
    x += shift;                     \
    out += shift
