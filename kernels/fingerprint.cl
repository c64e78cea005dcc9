// How the device rounds and underflows. The operands come from memory, so nothing is folded.

kernel void arithmetic(global float *y, global const float *x) {
    y[0] = x[0] * x[1];         // a denormal result
    y[1] = x[2] * x[3];         // a denormal operand
    y[2] = x[4] + x[5];         // three quarters of the way to the next float
    y[3] = x[6] * x[6] + x[7];  // not zero only if fused
    y[4] = mad(x[8], x[8], x[7]);
}

#ifdef HALF_ARITHMETIC
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
kernel void half_arithmetic(global half *y, global const half *x) {
    y[0] = x[0] * x[1];
    y[1] = x[2] * x[3];
    y[2] = x[4] + x[5];
    y[3] = x[6] * x[6] + x[7];
    y[4] = mad(x[8], x[8], x[7]);
}
#endif

kernel void language(global uint *y) {
    y[0] = 8 * sizeof(size_t);
    y[1] = y[2] = 0;
#ifdef __IMAGE_SUPPORT__
    y[1] = 1;
#endif
#ifdef __ENDIAN_LITTLE__
    y[2] = 1;
#endif
}
