#include "common.cl"

int volume(int4 size) { return size.x * size.y * size.z; }

// A work-item gathers what lands on its pixel, so that no two of them add to one element.
kernel void col2im(int items, global const T *x, global T *y, int4 image, int4 positions,
                   int4 block, int4 strides, int4 dilations, int4 before) {
    int item = get_global_id(0);
    if (item >= items) return;
    int line = item / volume(image), taps = volume(block);
    int3 pixel = unravel(item % volume(image), image) + before.xyz;
    float sum = 0.0f;
    for (int tap = 0; tap < taps; tap++) {
        int3 start = pixel - unravel(tap, block) * dilations.xyz, at = start / strides.xyz;
        if (is_inside(at, positions) && all(at * strides.xyz == start)) {
            sum += load(x, (line * taps + tap) * volume(positions) + ravel(at, positions));
        }
    }
    store(sum, y, item);
}
