// The elementwise ops that are fused into the kernel before them. They come as a table, which
// engine/launch/epilogue.py writes, so that one build serves every chain.
// With HALF_EPILOGUE, the kernel's result and the table's numbers are rounded to native halves, and
// the ops compute in those.

#include "wide.cl"

#if defined(HALF_EPILOGUE) && defined(NATIVE_HALF)
#define from_floats JOIN(JOIN(convert_half, WIDTH), _rte)
#else
#define from_floats(values) (values)
#endif

#if defined(HALF_EPILOGUE) && defined(NATIVE_HALF) && !defined(HALF_ARITHMETIC)
// The kernel sums in floats. Its types stand for halves until the end of this file.
#define Wide JOIN(half, WIDTH)
#define Scalar half
#define from_kernel from_floats
#define to_kernel JOIN(convert_float, WIDTH)
#else
#define from_kernel(values) (values)
#define to_kernel(values) (values)
#endif

#include "formulas.cl"

#ifndef FUSED
#define EPILOGUE_PARAMETERS
#define EPILOGUE_ARGUMENTS
#define finished(value, channel, across, at, count) (value)
#else
#define EPILOGUE_PARAMETERS \
    , global const int4 *program, global const float *numbers, global const T *tensor, int length_of_program
#define EPILOGUE_ARGUMENTS , program, numbers, tensor, length_of_program
// With `across`, the values belong to the channels from `channel` on; without, to that one. They
// are `count` elements of the output from `at` on, where `tensor` has their partners.
#define finished(value, channel, across, at, count) \
    to_kernel(epilogue(from_kernel(value), channel, across, at, count EPILOGUE_ARGUMENTS))

enum { KEEP, ADD, SUBTRACT, MULTIPLY, DIVIDE, AT_LEAST, AT_MOST, LEAK, SIGMOID, TANH, ERF, HARD_SWISH };
enum { ITSELF, KEPT, NUMBER, BY_CHANNEL, TENSOR };

// A step is an operation, the kind of its second operand, where that starts in `numbers`, and
// whether the two operands change places.
INLINE Wide epilogue(Wide value, int channel, int across, int at, int count EPILOGUE_PARAMETERS) {
    Wide kept = value;
    for (int i = 0; i < length_of_program; i++) {
        int4 step = program[i];
        Wide other = step.y == KEPT ? kept : value;
        if (step.y == NUMBER) other = (Wide)((Scalar)numbers[step.z]);
        if (step.y == BY_CHANNEL) {
            global const float *own = numbers + step.z + channel;
            other = across ? from_floats(from_lanes(own)) : (Wide)((Scalar)*own);
        }
        if (step.y == TENSOR) other = from_kernel(load_up_to(tensor, at, count));
        Wide a = step.w ? other : value, b = step.w ? value : other;
        switch (step.x) {
            case KEEP: kept = a; break;
            case ADD: value = a + b; break;
            case SUBTRACT: value = a - b; break;
            case MULTIPLY: value = a * b; break;
            case DIVIDE: value = a / b; break;
            case AT_LEAST: value = larger(a, b); break;
            case AT_MOST: value = smaller(a, b); break;
            case LEAK: value = a < ZERO ? b * a : a; break;
            case SIGMOID: value = logistic(a); break;
            case TANH: value = tanh_of(a); break;
            case ERF: value = erf(a); break;
            case HARD_SWISH: value = hard_swish_of(a); break;
        }
    }
    return value;
}
#endif

#undef Wide
#undef Scalar
