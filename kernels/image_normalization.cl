#include "common.cl"
#include "image.cl"

kernel void image_batch_normalization(int items, read_only image2d_t x, global const float *scale,
                                      global const float *bias, global const float *mean,
                                      global const float *variance, write_only image2d_t y,
                                      int4 shape, float epsilon) {
    int item = get_global_id(0);
    if (item >= items) return;
    int4 at = place_of(item, shape), channel = min(4 * at.y + (int4)(0, 1, 2, 3), (int4)(shape.y - 1));
#define OWN(p) ((float4)(p[channel.x], p[channel.y], p[channel.z], p[channel.w]))
    float4 factor = OWN(scale) / sqrt(OWN(variance) + epsilon);
    write_at(y, pixel(at, shape), (read_at(x, pixel(at, shape)) - OWN(mean)) * factor + OWN(bias));
}
