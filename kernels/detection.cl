#include "common.cl"

// The low corner of a box, and then the high one.
float4 corners(global const float *boxes, int box, int centred) {
    float2 a = vload2(2 * box, boxes), b = vload2(2 * box + 1, boxes);
    return centred ? (float4)(a - b * 0.5f, a + b * 0.5f) : (float4)(fmin(a, b), fmax(a, b));
}

float area(float4 box) { return (box.z - box.x) * (box.w - box.y); }

// A work-item goes down the `order` of one class of one image, and keeps up to `most` boxes.
// `size` holds the classes and the boxes. `flags` tells which places of `kept` are used.
kernel void suppress(int items, global const float *boxes, global const float *scores,
                     global const int *order, global int *kept, global uchar *flags, int2 size,
                     int most, float overlap, int filters, float least, int centred) {
    int item = get_global_id(0);
    if (item >= items) return;
    int first = item / size.x * size.y, count = 0;
    for (int rank = 0; rank < size.y && count < most; rank++) {
        int box = order[item * size.y + rank];
        bool passes = !filters || scores[item * size.y + box] > least;
        float4 own = corners(boxes, first + box, centred);
        for (int i = 0; i < count && passes; i++) {
            float4 best = corners(boxes, first + kept[item * most + i], centred);
            float2 sides = fmax(fmin(best.zw, own.zw) - fmax(best.xy, own.xy), 0.0f);
            float common = sides.x * sides.y;
            passes = !(common > overlap * (area(best) + area(own) - common));
        }
        if (passes) kept[item * most + count++] = box;
    }
    for (int i = 0; i < most; i++) {
        flags[item * most + i] = i < count;
        if (i >= count) kept[item * most + i] = 0;
    }
}

// Where the samples along one axis of a region start, how far apart they lie, and how many a bin
// has: -1 if they are too many. The count is worked out in whole numbers, as division is inexact.
float4 sampling(float first, float last, int bins, float scale, int shifted, int ratio, int most) {
    float span = (last - first) * scale;
    span = shifted || !(span < 1.0f) ? span : 1.0f;
    bool fits = span <= (float)most * bins;
    uint pixels = convert_uint_sat(ceil(fits ? span : 0.0f));
    int count = ratio ? ratio : fits ? (int)(pixels / bins + (pixels % bins != 0)) : -1;
    float step = span / ((float)bins * max(count, 1));
    return (float4)(first * scale - (shifted ? 0.5f : 0.0f), step, count, 0.0f);
}

// The pixel before sample `number`, or -1 outside the image, and how far past it the sample lies.
float2 neighbour(float4 samples, int number, int side) {
    float position = samples.x + samples.y * (number + 0.5f);
    if (!(position >= -1.0f && position <= side)) return (float2)(-1.0f, 0.0f);
    position = fmin(fmax(position, 0.0f), side - 1.0f);
    return (float2)(floor(position), position - floor(position));
}

// A device without 64-bit integers is never given or asked for positions.
#ifndef NO_INT64
// The image, the class and the box of each that is kept.
kernel void name_boxes(int items, global const int *kept, global const int *places,
                       global const int *count, global long *y, int classes, int most) {
    int item = get_global_id(0);
    if (item >= items) return;
    int place = places[item], used = item < count[0];
    y[3 * item] = used * (place / most / classes);
    y[3 * item + 1] = used * (place / most % classes);
    y[3 * item + 2] = used * kept[place];
}

// `size` holds the images, their channels, rows and columns.
kernel void roi_align(int items, global const T *x, global const float *regions,
                      global const long *images, global T *y, global int *bad_image,
                      global int *long_region, int4 size, int2 bins, float scale, int shifted,
                      int ratio, int most, int largest) {
    int item = get_global_id(0);
    if (item >= items) return;
    int line = item / (bins.x * bins.y), region = line / size.y;
    int image = convert_int_sat(images[region]);
    float4 box = vload4(region, regions);
    float4 down = sampling(box.y, box.w, bins.x, scale, shifted, ratio, most);
    float4 across = sampling(box.x, box.z, bins.y, scale, shifted, ratio, most);
    int rows = (int)down.z, columns = (int)across.z;
    if (rows < 0 || columns < 0) atomic_or(long_region, 1);
    if (image < 0 || image >= size.x) {
        atomic_or(bad_image, 1);
        image = rows = 0;
    }
    int plane = (image * size.y + line % size.y) * size.z, samples = max(rows, 0) * max(columns, 0);
    float sum = 0.0f, peak = samples ? -INFINITY : 0.0f;
    for (int i = 0; i < 4 * samples; i++) {
        float2 row = neighbour(down, item / bins.y % bins.x * rows + i / 4 / columns, size.z);
        float2 column = neighbour(across, item % bins.y * columns + i / 4 % columns, size.w);
        int below = i / 2 % 2, beside = i % 2;
        float term = 0.0f;
        if (row.x >= 0.0f && column.x >= 0.0f) {
            int at = (plane + min((int)row.x + below, size.z - 1)) * size.w;
            float weight = (below ? row.y : 1.0f - row.y) * (beside ? column.y : 1.0f - column.y);
            term = weight * load(x, at + min((int)column.x + beside, size.w - 1));
        }
        sum += term;
        peak = term > peak || isnan(term) ? term : peak;
    }
    store(largest ? peak : sum / max(samples, 1), y, item);
}
#endif
