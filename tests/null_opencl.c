/* An OpenCL library that takes no memory and does nothing, to measure what the runner itself takes.
 * The test adds the other calls. */
#include <string.h>

int clGetPlatformIDs(unsigned room, void **found, unsigned *count) { return *count = 1, 0; }

int clGetDeviceIDs(void *of, long type, unsigned room, void **found, unsigned *count) {
    return *count = 1, 0;
}

/* Every limit is large. */
int clGetDeviceInfo(void *of, unsigned key, size_t room, void *value, size_t *size) {
    return memset(value, 0x7f, room < 128 ? room : 128), 0;
}

int clGetKernelWorkGroupInfo(void *of, void *on, unsigned key, size_t room, size_t *value) {
    return *value = 4096, 0;
}
