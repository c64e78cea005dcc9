#include "common.cl"

enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP };

// The position of an axis that shows at `at`, which lies outside it; -1 for the constant.
int padding_source(int at, int length, int mode) {
    if (mode == PAD_CONSTANT) return -1;
    if (mode == PAD_EDGE || length == 1) return clamp(at, 0, length - 1);
    int period = mode == PAD_WRAP ? length : 2 * (length - 1);
    int phase = at % period;
    if (phase < 0) phase += period;
    return phase < length ? phase : period - phase;
}

// One row of `axes` for each axis, innermost first: its length in y, the padding before, how many
// elements of x it keeps, and their stride.
kernel void pad(int items, global const T *x, global const T *value, global T *y, int start,
                global const int4 *axes, int rank, int mode) {
    int item = get_global_id(0);
    if (item >= items) return;
    int rest = item, from = start;
    for (int i = 0; i < rank; i++) {
        int4 axis = axes[i];
        int at = rest % axis.x - axis.y;
        rest /= axis.x;
        if (at < 0 || at >= axis.z) at = padding_source(at, axis.z, mode);
        from = at < 0 || from < 0 ? -1 : from + at * axis.w;
    }
    y[item] = from < 0 ? value[0] : x[from];
}

kernel void trilu(int items, global const T *x, global T *y, int rows, int columns, int diagonal,
                  int upper) {
    int item = get_global_id(0);
    if (item >= items) return;
    int offset = item % columns - item / columns % rows;
    y[item] = (upper ? offset >= diagonal : offset <= diagonal) ? x[item] : (T)0;
}
