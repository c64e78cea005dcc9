// The elementwise ops that are fused into the kernel before them. They come as a table, which
// engine/fusion.py writes, so that one build serves every chain.

#include "formulas.cl"

#ifndef FUSED
#define EPILOGUE_PARAMETERS
#define finished(value, channel, across) (value)
#else
#define EPILOGUE_PARAMETERS , global const int4 *program, global const float *numbers, int length_of_program
// With `across`, the four values belong to four channels from `channel` on; without, to that one.
#define finished(value, channel, across) epilogue(value, channel, across, program, numbers, length_of_program)

enum { KEEP, ADD, SUBTRACT, MULTIPLY, DIVIDE, AT_LEAST, AT_MOST, LEAK, SIGMOID, TANH, ERF, HARD_SWISH };
enum { ITSELF, KEPT, NUMBER, BY_CHANNEL };

// A step is an operation, the kind of its second operand, where that starts in `numbers`, and
// whether the two operands change places.
float4 epilogue(float4 value, int channel, int across EPILOGUE_PARAMETERS) {
    float4 kept = value;
    for (int i = 0; i < length_of_program; i++) {
        int4 step = program[i];
        float4 other = step.y == KEPT ? kept : value;
        if (step.y == NUMBER) other = (float4)(numbers[step.z]);
        if (step.y == BY_CHANNEL) {
            global const float *own = numbers + step.z + channel;
            other = across ? vload4(0, own) : (float4)(*own);
        }
        float4 a = step.w ? other : value, b = step.w ? value : other;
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
