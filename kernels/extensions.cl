// One kernel for each extension that inference relies on; the build defines USE_<its name>.
// Each turns y[i], which starts as i, into 3 * i + 1.

#ifdef USE_cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
kernel void use(global uint *y) {
    half4 x = (half4)((half)y[get_global_id(0)]);
    y[get_global_id(0)] = (uint)fma(x, (half4)(3), (half4)(1)).w;
}
#endif

#ifdef USE_cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
kernel void use(global uint *y) {
    // In float, the large term would swallow the small one.
    volatile double sum = 0x1p40 + 3.0 * y[get_global_id(0)];
    y[get_global_id(0)] = (uint)(sum - 0x1p40) + 1;
}
#endif

#ifdef USE_cles_khr_int64
kernel void use(global uint *y) {
    volatile ulong wide = (ulong)y[get_global_id(0)] << 40;
    y[get_global_id(0)] = (uint)(3 * wide >> 40) + 1;
}
#endif

#ifdef USE_cl_khr_byte_addressable_store
#pragma OPENCL EXTENSION cl_khr_byte_addressable_store : enable
kernel void use(global uint *y) {
    global uchar *lowest = (global uchar *)(y + get_global_id(0));
#ifndef __ENDIAN_LITTLE__
    lowest += 3;
#endif
    *lowest = 3 * *lowest + 1;
}
#endif

#ifdef USE_cl_khr_global_int32_base_atomics
#pragma OPENCL EXTENSION cl_khr_global_int32_base_atomics : enable
kernel void use(global uint *y) {
    // Work-item i adds to every element from i on, all at the same time as the others.
    for (uint i = get_global_id(0); i < get_global_size(0); i++) {
        atom_add(y + i, get_global_id(0) ? 2u : 1u);
    }
}
#endif

#ifdef USE_cl_khr_local_int32_base_atomics
#pragma OPENCL EXTENSION cl_khr_local_int32_base_atomics : enable
kernel void use(global uint *y) {
    local uint count;
    if (get_local_id(0) == 0) count = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atom_inc(&count);
    barrier(CLK_LOCAL_MEM_FENCE);
    y[get_global_id(0)] = 3 * y[get_global_id(0)] + (count == get_local_size(0));
}
#endif
