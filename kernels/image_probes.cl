// Apart from the other probes, so that a compiler without image functions fails only these.

kernel void copy_pixels(read_only image2d_t x, write_only image2d_t y) {
    const sampler_t nearest = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(y, at, read_imagef(x, nearest, at));
}

kernel void write_pixel(write_only image2d_t y, global const float *x) {
    write_imagef(y, (int2)(0, 0), vload4(0, x));
}
