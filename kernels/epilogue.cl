// The elementwise ops that are fused into the kernel before them. They come as a table, which
// engine/launch/epilogue.py writes, so that one build serves every chain.
// With HALF_EPILOGUE, the kernel's result and the table's numbers are rounded to native halves, and
// the ops compute in those.

#include "wide.cl"

typedef Wide Sums;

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
#define finish(sums, channel, across, at, count)
#define finished(value, channel, across, at, count) (value)
#else
#define EPILOGUE_PARAMETERS \
    , global const int4 *program, global const float *numbers, global const T *tensor, int length_of_program
#define EPILOGUE_ARGUMENTS , program, numbers, tensor, length_of_program
// With `across`, the values belong to the channels from `channel` on; without, to that one. They
// are `count` elements of the output from `at` on, where `tensor` has their partners.
// `finish` changes an array of VECTORS vectors, and `finished` is for a kernel that has one.
#define finish(sums, channel, across, at, count) epilogue(sums, channel, across, at, count EPILOGUE_ARGUMENTS)
#define finished(value, channel, across, at, count) epilogue_of_one(value, channel, across, at, count EPILOGUE_ARGUMENTS)

enum { KEEP, ADD, SUBTRACT, MULTIPLY, DIVIDE, AT_LEAST, AT_MOST, LEAK, SIGMOID, TANH, ERF, HARD_SWISH };
enum { ITSELF, KEPT, NUMBER, BY_CHANNEL, TENSOR };

// A step is an operation, the kind of its second operand, where that starts in `numbers`, and
// whether the two operands change places. What makes much code loops over `spare`, since a variable
// index would take the other arrays out of their registers.
INLINE void epilogue(Sums *sums, int channel, int across, int at, int count EPILOGUE_PARAMETERS) {
    Wide a[VECTORS], b[VECTORS], kept[VECTORS], spare[VECTORS];
    EACH(a[j] = kept[j] = from_kernel(sums[j]))
    for (int i = 0; i < length_of_program; i++) {
        int4 step = program[i];
        global const float *own = numbers + (step.y == BY_CHANNEL ? step.z + channel : step.z);
        if (step.y == NUMBER || (step.y == BY_CHANNEL && !across)) {
            EACH(b[j] = (Wide)((Scalar)*own))
        } else if (step.y == BY_CHANNEL) {
            EACH(b[j] = from_floats(from_lanes(own + j * WIDTH)))
        } else if (step.y == TENSOR) {
#pragma unroll 1
            for (int j = 0; j < VECTORS; j++) {
                spare[j] = from_kernel(load_up_to(tensor, at + j * WIDTH, count - j * WIDTH));
            }
            EACH(b[j] = spare[j])
        } else {
            EACH(b[j] = step.y == KEPT ? kept[j] : a[j])
        }
        if (step.w) {
            EACH(Wide first = b[j]; b[j] = a[j]; a[j] = first)
        }
        switch (step.x) {
            case KEEP: EACH(kept[j] = a[j]) break;
            case ADD: EACH(a[j] = a[j] + b[j]) break;
            case SUBTRACT: EACH(a[j] = a[j] - b[j]) break;
            case MULTIPLY: EACH(a[j] = a[j] * b[j]) break;
            case DIVIDE: EACH(a[j] = a[j] / b[j]) break;
            case AT_LEAST: EACH(a[j] = larger(a[j], b[j])) break;
            case AT_MOST: EACH(a[j] = smaller(a[j], b[j])) break;
            case LEAK: EACH(a[j] = a[j] < ZERO ? b[j] * a[j] : a[j]) break;
            case HARD_SWISH: EACH(a[j] = hard_swish_of(a[j])) break;
            default:
                EACH(spare[j] = a[j])
#pragma unroll 1
                for (int j = 0; j < VECTORS; j++) {
                    Wide x = spare[j];
                    spare[j] = step.x == SIGMOID ? logistic(x) : step.x == TANH ? tanh_of(x) : erf(x);
                }
                EACH(a[j] = spare[j])
        }
    }
    EACH(sums[j] = to_kernel(a[j]))
}

#if VECTORS == 1
INLINE Sums epilogue_of_one(Sums value, int channel, int across, int at, int count EPILOGUE_PARAMETERS) {
    finish(&value, channel, across, at, count);
    return value;
}
#endif
#endif

#undef Wide
#undef Scalar
