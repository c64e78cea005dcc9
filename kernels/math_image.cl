// Reads and writes of 2-D images. Each sampler is a constant, as in inference kernels.
#ifdef HALF_ARITHMETIC
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define TEXEL half4
#define READ read_imageh
#define WRITE write_imageh
#else
#define TEXEL float4
#define READ read_imagef
#define WRITE write_imagef
#endif

kernel void write_pixels(write_only image2d_t image, global const TEXEL *values, int count) {
    int i = get_global_id(0), width = get_image_width(image);
    if (i < count) WRITE(image, (int2)(i % width, i / width), values[i]);
}

kernel void int_samplerless_nearest(read_only image2d_t image, global const int2 *at,
                                    global TEXEL *out, int count) {
    int i = get_global_id(0);
    if (i < count) out[i] = READ(image, at[i]);
}

#define READER(name, Point, normalized, addressing, filter)                                    \
    kernel void name(read_only image2d_t image, global const Point *at, global TEXEL *out,     \
                     int count) {                                                              \
        const sampler_t sampler =                                                              \
            CLK_NORMALIZED_COORDS_##normalized | CLK_ADDRESS_##addressing | CLK_FILTER_##filter; \
        int i = get_global_id(0);                                                              \
        if (i < count) out[i] = READ(image, sampler, at[i]);                                   \
    }

READER(int_none_nearest, int2, FALSE, NONE, NEAREST)
READER(int_clamp_nearest, int2, FALSE, CLAMP, NEAREST)
READER(int_clamp_to_edge_nearest, int2, FALSE, CLAMP_TO_EDGE, NEAREST)
READER(float_none_nearest, float2, FALSE, NONE, NEAREST)
READER(float_clamp_nearest, float2, FALSE, CLAMP, NEAREST)
READER(float_clamp_to_edge_nearest, float2, FALSE, CLAMP_TO_EDGE, NEAREST)
READER(float_clamp_linear, float2, FALSE, CLAMP, LINEAR)
READER(float_clamp_to_edge_linear, float2, FALSE, CLAMP_TO_EDGE, LINEAR)
READER(normalized_clamp_nearest, float2, TRUE, CLAMP, NEAREST)
READER(normalized_clamp_linear, float2, TRUE, CLAMP, LINEAR)
READER(normalized_clamp_to_edge_nearest, float2, TRUE, CLAMP_TO_EDGE, NEAREST)
READER(normalized_clamp_to_edge_linear, float2, TRUE, CLAMP_TO_EDGE, LINEAR)
READER(normalized_repeat_nearest, float2, TRUE, REPEAT, NEAREST)
READER(normalized_repeat_linear, float2, TRUE, REPEAT, LINEAR)
READER(normalized_mirrored_repeat_nearest, float2, TRUE, MIRRORED_REPEAT, NEAREST)
READER(normalized_mirrored_repeat_linear, float2, TRUE, MIRRORED_REPEAT, LINEAR)
