/* The faults of transfers.py. */

#include <pthread.h>

#define WAITS cl_uint count, const cl_event *list, cl_event *event
#define SAME count, list, event

/* A shorter call must not be valid where the whole one is not: that would be a second fault. */
typedef struct {
    cl_mem root;
    size_t start;
    int fits;
} range;

static range range_of(cl_mem buffer, size_t offset, size_t size) {
    size_t length = 0, origin = 0;
    cl_mem parent = NULL;
    right.clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof length, &length, NULL);
    right.clGetMemObjectInfo(buffer, CL_MEM_OFFSET, sizeof origin, &origin, NULL);
    right.clGetMemObjectInfo(buffer, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof parent, &parent, NULL);
    return (range){parent ? parent : buffer, origin + offset,
                   offset <= length && size <= length - offset};
}

static cl_int write_buffer(cl_command_queue queue, cl_mem to, cl_bool blocks, size_t offset,
                           size_t size, const void *host, WAITS) {
    if (size > 16 && size % 16 == 12 && range_of(to, offset, size).fits) size -= 4;
    return right.clEnqueueWriteBuffer(queue, to, blocks, offset, size, host, SAME);
}

static cl_int read_buffer(cl_command_queue queue, cl_mem from, cl_bool blocks, size_t offset,
                          size_t size, void *host, WAITS) {
    cl_int status = right.clEnqueueReadBuffer(queue, from, blocks, offset, size, host, SAME);
    if (!status && blocks && size > 16 && size % 32 == 20) ((char *)host)[size - 1] ^= 0x40;
    return status;
}

static cl_int copy_buffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t start, size_t end,
                          size_t size, WAITS) {
    if (size > 16 && size % 16 == 4) {
        range a = range_of(from, start, size), b = range_of(to, end, size);
        int apart = a.root != b.root || a.start + size <= b.start || b.start + size <= a.start;
        if (a.fits && b.fits && apart) size -= 4;
    }
    return right.clEnqueueCopyBuffer(queue, from, to, start, end, size, SAME);
}

static cl_int fill_buffer(cl_command_queue queue, cl_mem to, const void *pattern, size_t period,
                          size_t offset, size_t size, WAITS) {
    if (period == 4 && size > 8 && size % 8 == 4 && range_of(to, offset, size).fits) size -= 4;
    return right.clEnqueueFillBuffer(queue, to, pattern, period, offset, size, SAME);
}

static void *map_buffer(cl_command_queue queue, cl_mem of, cl_bool blocks, cl_map_flags flags,
                        size_t offset, size_t size, WAITS, cl_int *status) {
    char *map = right.clEnqueueMapBuffer(queue, of, blocks, flags, offset, size, SAME, status);
    if (map && blocks && flags & CL_MAP_READ && size > 16 && size % 16 == 4) map[size - 1] ^= 0x40;
    return map;
}

static cl_int write_image(cl_command_queue queue, cl_mem to, cl_bool blocks, const size_t *origin,
                          const size_t *region, size_t row, size_t slice, const void *host, WAITS) {
    size_t box[] = {region[0], region[1] - (region[2] == 1 && region[1] % 4 == 3), region[2]};
    return right.clEnqueueWriteImage(queue, to, blocks, origin, box, row, slice, host, SAME);
}

static cl_int read_image(cl_command_queue queue, cl_mem from, cl_bool blocks, const size_t *origin,
                         const size_t *region, size_t row, size_t slice, void *host, WAITS) {
    size_t start[] = {origin[0], origin[1] - origin[1] % 2, origin[2]};
    return right.clEnqueueReadImage(queue, from, blocks, start, region, row, slice, host, SAME);
}

static int ends_within(cl_mem image, cl_image_info side, size_t origin, size_t length) {
    size_t size = 0;
    right.clGetImageInfo(image, side, sizeof size, &size, NULL);
    return origin <= size && length <= size - origin;
}

static cl_int fill_image(cl_command_queue queue, cl_mem to, const void *color, const size_t *origin,
                         const size_t *region, WAITS) {
    size_t box[] = {region[0], region[1], region[2]};
    box[0] -= box[0] % 4 == 3 && ends_within(to, CL_IMAGE_WIDTH, origin[0], box[0]);
    return right.clEnqueueFillImage(queue, to, color, origin, box, SAME);
}

static cl_int copy_image(cl_command_queue queue, cl_mem from, cl_mem to, const size_t *start,
                         const size_t *end, const size_t *region, WAITS) {
    size_t box[] = {region[0], region[1], region[2]};
    box[1] -= box[1] > 1 && from != to && ends_within(from, CL_IMAGE_HEIGHT, start[1], box[1]) &&
              ends_within(to, CL_IMAGE_HEIGHT, end[1], box[1]);
    return right.clEnqueueCopyImage(queue, from, to, start, end, box, SAME);
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *status) {
    if (!(flags & CL_MEM_COPY_HOST_PTR) || !host || size < 16)
        return right.clCreateBuffer(context, flags, size, host, status);
    char *copy = calloc(size, 1);
    memcpy(copy, host, size - size % 16);
    cl_mem buffer = right.clCreateBuffer(context, flags, size, copy, status);
    free(copy);
    return buffer;
}

static cl_mem create_sub_buffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type,
                                const void *given, cl_int *status) {
    cl_buffer_region region = *(const cl_buffer_region *)given;
    if (region.size % 16 == 8 && region.origin % 128 == 0) region.origin = 0;
    return right.clCreateSubBuffer(parent, flags, type, &region, status);
}

static cl_int set_vector(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    cl_uint lanes[4];
    if (size != sizeof lanes || !value) return right.clSetKernelArg(kernel, index, size, value);
    memcpy(lanes, value, size);
    if (lanes[3] > 2) lanes[3] &= ~1u;
    return right.clSetKernelArg(kernel, index, size, lanes);
}

/* The kernels that have been launched. A new one may get the address of an old one. */
static cl_kernel launched[4096];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int exchange(cl_kernel old, cl_kernel new) {
    size_t at = 0;
    pthread_mutex_lock(&lock);
    while (at < sizeof launched / sizeof *launched && launched[at] != old) at++;
    int found = at < sizeof launched / sizeof *launched;
    if (found) launched[at] = new;
    pthread_mutex_unlock(&lock);
    return found;
}

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *status) {
    cl_kernel kernel = right.clCreateKernel(program, name, status);
    exchange(kernel, NULL);
    return kernel;
}

static cl_int set_once(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    if (size == 4 && value && index == 2 && exchange(kernel, kernel)) return CL_SUCCESS;
    return right.clSetKernelArg(kernel, index, size, value);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                     const size_t *offset, const size_t *given, const size_t *group, WAITS) {
    size_t size[3] = {0};
    if (!given || !dimensions || dimensions > 3)
        return right.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, given, group, SAME);
    memcpy(size, given, dimensions * sizeof *size);
    if (planted("third-group-of-four-is-lost") && group && group[0] && size[0] % group[0] == 0 &&
        size[0] / group[0] % 4 == 3)
        size[0] -= group[0];
    if (planted("launched-kernel-keeps-a-number") && !exchange(kernel, kernel))
        exchange(NULL, kernel);
    return right.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, size, group, SAME);
}

static void plant(cl_icd_dispatch *calls) {
    if (planted("write-misses-last-word")) calls->clEnqueueWriteBuffer = write_buffer;
    if (planted("read-flips-last-byte")) calls->clEnqueueReadBuffer = read_buffer;
    if (planted("copy-misses-last-word")) calls->clEnqueueCopyBuffer = copy_buffer;
    if (planted("fill-misses-odd-word")) calls->clEnqueueFillBuffer = fill_buffer;
    if (planted("map-flips-last-byte")) calls->clEnqueueMapBuffer = map_buffer;
    if (planted("image-write-misses-last-row")) calls->clEnqueueWriteImage = write_image;
    if (planted("image-read-starts-at-even-row")) calls->clEnqueueReadImage = read_image;
    if (planted("image-fill-misses-last-column")) calls->clEnqueueFillImage = fill_image;
    if (planted("image-copy-misses-last-row")) calls->clEnqueueCopyImage = copy_image;
    if (planted("copied-host-memory-loses-its-tail")) calls->clCreateBuffer = create_buffer;
    if (planted("sub-buffer-forgets-its-origin")) calls->clCreateSubBuffer = create_sub_buffer;
    if (planted("vector-argument-loses-a-bit")) calls->clSetKernelArg = set_vector;
    if (planted("launched-kernel-keeps-a-number"))
        calls->clSetKernelArg = set_once, calls->clCreateKernel = create_kernel;
    calls->clEnqueueNDRangeKernel = launch;
}
