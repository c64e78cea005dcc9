// Lets the memory suite see buffers as a kernel sees them.
kernel void copy_bytes(global const uchar *source, global uchar *target, uint source_offset,
                       uint target_offset, uint size) {
    const uint i = get_global_id(0);
    if (i < size) target[target_offset + i] = source[source_offset + i];
}
