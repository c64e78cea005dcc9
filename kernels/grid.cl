#include "common.cl"

enum { ZEROS, BORDER, REFLECTION };

// The limit keeps every pixel's number within an int, whatever the grid holds.
float position_of(float coordinate, int length, int align_corners) {
    float position = (coordinate + 1.0f) * (0.5f * (length - align_corners)) -
                     (align_corners ? 0.0f : 0.5f);
    return isnan(position) ? -0x1p24f : fmin(fmax(position, -0x1p24f), 0x1p24f);
}

// The weight of one of `taps` pixels, for a position that lies `t` past a pixel.
float weight_of(float t, int tap, int taps) {
    if (taps == 2) return tap ? t : 1.0f - t;
    float d = tap == 0 ? t + 1.0f : tap == 1 ? t : tap == 2 ? 1.0f - t : 2.0f - t;
    if (tap == 1 || tap == 2) return (1.25f * d - 2.25f) * d * d + 1.0f;
    return ((-0.75f * d + 3.75f) * d - 6.0f) * d + 3.0f;
}

// The pixel that stands in for `pixel`, or -1 for a zero.
int padded(int pixel, int length, int padding, int align_corners) {
    if (padding == ZEROS) return pixel < 0 || pixel >= length ? -1 : pixel;
    if (padding == BORDER || length == 1) return clamp(pixel, 0, length - 1);
    uint period = 2u * (length - align_corners), turn = !align_corners;
    uint at = (pixel < 0 ? -pixel - turn : pixel) % period;
    return at < length ? at : period - at - turn;
}

// `lengths` holds the image's `rank` sides. A point of the grid lists the last of them first.
kernel void grid_sample(int items, global const T *x, global const float *grid, global T *y,
                        global const int *lengths, int rank, int channels, int points, int taps,
                        int padding, int align_corners) {
    int item = get_global_id(0);
    if (item >= items) return;
    int line = item / points, point = line / channels * points + item % points, count = 1;
    for (int axis = 0; axis < rank; axis++) count *= taps;
    float sum = 0.0f;
    for (int each = 0; each < count; each++) {
        int at = line, digits = each;
        float weight = 1.0f;
        for (int axis = 0; axis < rank; axis++, digits /= taps) {
            int length = lengths[axis], tap = digits % taps;
            float position = position_of(grid[(point + 1) * rank - 1 - axis], length, align_corners);
            float whole = taps == 1 ? rint(position) : floor(position);
            int pixel = padded((int)whole - (taps - 1) / 2 + tap, length, padding, align_corners);
            at = at < 0 || pixel < 0 ? -1 : at * length + pixel;
            weight *= weight_of(position - whole, tap, taps);
        }
        float value = at < 0 ? 0.0f : load(x, at);
        sum = taps == 1 ? value : sum + weight * value;
    }
    store(sum, y, item);
}
