// Kernels that use as much of something as the device claims to have.

// Each work-item takes the number of the one opposite it in its work-group.
kernel void mirror_group(global uint *y, local uint *shared) {
    uint size = get_local_size(0) * get_local_size(1) * get_local_size(2);
    uint own = (get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0)
        + get_local_id(0);
    shared[own] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    y[own] = shared[size - 1 - own];
}

kernel void reverse_through_local(global uint *y, local uint *shared, uint words) {
    for (uint i = get_local_id(0); i < words; i += get_local_size(0)) shared[i] = i;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = get_local_id(0); i < words; i += get_local_size(0)) y[i] = shared[words - 1 - i];
}

kernel void copy_constant(global uint *y, constant uint *x) {
    y[get_global_id(0)] = x[get_global_id(0)];
}

// Four constant arguments are the embedded profile's minimum, and eight the full one's.
kernel void four_constants(global uint *y, constant uint *a, constant uint *b, constant uint *c,
                           constant uint *d) {
    vstore4((uint4)(*a, *b, *c, *d), 0, y);
}

kernel void eight_constants(global uint *y, constant uint *a, constant uint *b, constant uint *c,
                            constant uint *d, constant uint *e, constant uint *f, constant uint *g,
                            constant uint *h) {
    vstore8((uint8)(*a, *b, *c, *d, *e, *f, *g, *h), 0, y);
}

typedef struct {
    uint words[ARGUMENT_WORDS];
} LongArgument;

kernel void copy_argument(global uint *y, LongArgument x) {
    for (int i = 0; i < ARGUMENT_WORDS; i++) y[i] = x.words[i];
}

// The place is given in units of 16 MiB and a remainder, as a 64-bit integer is optional.
kernel void touch(global uint *y, global uint *huge, uint blocks, uint words) {
    size_t at = ((size_t)blocks << 22) + words;
    y[0] = huge[at];
    huge[at] += 1;
}

kernel void misalignment(global uint *y, global uchar *x, uint alignment) {
    y[0] = (uint)((uintptr_t)x % alignment);
}
