/* What the agent and repro.c share. A program gets only the paragraphs that it uses, so a
 * definition has no blank line in it. harness/repro/short_helpers.h replaces some for repro.c. */

enum { PASSED = 0, FAILED = 1, CANNOT_RUN = 3 };

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_int status;
static int wrong_results, claims_less;

/* How the program ends: the first rule that was broken, and the first line that was said. */
static struct conclusion {
    int stopped;
    char rule[64], said[1024];
} own_conclusion, *conclusion = &own_conclusion;

static void vsay(const char *format, va_list arguments) {
    size_t used = strlen(conclusion->said);
    va_list again;
    va_copy(again, arguments);
    vsnprintf(conclusion->said + used, sizeof conclusion->said - used, format, again);
    va_end(again);
    vprintf(format, arguments);
}

static void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsay(format, arguments);
    va_end(arguments);
}

/* Some drivers hang or crash in their exit handlers, so those are not run. */
static void stop(int outcome, const char *format, ...) {
    char *said = conclusion->said;
    va_list arguments;
    if (outcome != FAILED) said[0] = 0;
    va_start(arguments, format);
    vsay(format, arguments);
    va_end(arguments);
    printf("\n%s\n", outcome == PASSED ? "PASSED" : outcome == FAILED ? "FAILED" : "NOT RUN");
    fflush(stdout);
    said[strcspn(said, "\n")] = 0, conclusion->stopped = 1;
    _Exit(outcome);
}

static void note_broken(const char *rule) {
    if (!conclusion->rule[0]) snprintf(conclusion->rule, sizeof conclusion->rule, "%s", rule);
}

static void stop_if_wrong(void) {
    if (wrong_results && claims_less)
        stop(CANNOT_RUN, "The allowed results assume more of arithmetic than this device claims.");
    if (wrong_results) stop(FAILED, "Wrong results: %d.", wrong_results);
}

static const char *error_name(cl_int code) {
    static const char *const general[] = {"SUCCESS", "DEVICE_NOT_FOUND", "DEVICE_NOT_AVAILABLE",
        "COMPILER_NOT_AVAILABLE", "MEM_OBJECT_ALLOCATION_FAILURE", "OUT_OF_RESOURCES",
        "OUT_OF_HOST_MEMORY", "PROFILING_INFO_NOT_AVAILABLE", "MEM_COPY_OVERLAP",
        "IMAGE_FORMAT_MISMATCH", "IMAGE_FORMAT_NOT_SUPPORTED", "BUILD_PROGRAM_FAILURE",
        "MAP_FAILURE", "MISALIGNED_SUB_BUFFER_OFFSET", "EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST",
        "COMPILE_PROGRAM_FAILURE", "LINKER_NOT_AVAILABLE", "LINK_PROGRAM_FAILURE",
        "DEVICE_PARTITION_FAILED", "KERNEL_ARG_INFO_NOT_AVAILABLE"};
    static const char *const invalid[] = {"VALUE", "DEVICE_TYPE", "PLATFORM", "DEVICE", "CONTEXT",
        "QUEUE_PROPERTIES", "COMMAND_QUEUE", "HOST_PTR", "MEM_OBJECT", "IMAGE_FORMAT_DESCRIPTOR",
        "IMAGE_SIZE", "SAMPLER", "BINARY", "BUILD_OPTIONS", "PROGRAM", "PROGRAM_EXECUTABLE",
        "KERNEL_NAME", "KERNEL_DEFINITION", "KERNEL", "ARG_INDEX", "ARG_VALUE", "ARG_SIZE",
        "KERNEL_ARGS", "WORK_DIMENSION", "WORK_GROUP_SIZE", "WORK_ITEM_SIZE", "GLOBAL_OFFSET",
        "EVENT_WAIT_LIST", "EVENT", "OPERATION", "GL_OBJECT", "BUFFER_SIZE", "MIP_LEVEL",
        "GLOBAL_WORK_SIZE", "PROPERTY", "IMAGE_DESCRIPTOR", "COMPILER_OPTIONS", "LINKER_OPTIONS"};
    static char name[64];
    if (code <= 0 && code >= -19) sprintf(name, "CL_%s", general[-code]);
    else if (code <= -30 && code >= -67) sprintf(name, "CL_INVALID_%s", invalid[-30 - code]);
    else sprintf(name, "CL_ERROR_%d", (int)code);
    return name;
}

static void check(cl_int code, const char *call) {
    if (code == CL_SUCCESS) return;
    note_broken(error_name(code));
    stop(FAILED, "%.*s returned %s", (int)strcspn(call, "("), call, error_name(code));
}

#define CHECK(call) check(call, #call)

static void show(cl_int code, const char *call) {
    printf("%s returned %s\n", call, error_name(code));
    fflush(stdout);
}

/* Any error will do: only its code could differ from the specification's. */
static void must_refuse(cl_int code, const char *call, const char *due) {
    if (code != CL_SUCCESS) return;
    note_broken("not-refused");
    stop(FAILED, "%s returned CL_SUCCESS, and must return %s", call, due);
}

static void *allocated(size_t size) {
    void *memory = malloc(size + 1);
    if (!memory) stop(CANNOT_RUN, "The host lacks %llu bytes.", (unsigned long long)size);
    return memory;
}

/* It stands until the next call. */
static const char *device_text(cl_device_id of, cl_uint key) {
    static char text[16384];
    if (clGetDeviceInfo(of, key, sizeof text - 1, text, NULL) != CL_SUCCESS) text[0] = 0;
    return text;
}

static const char *platform_name(cl_platform_id of) {
    static char text[1024];
    if (clGetPlatformInfo(of, CL_PLATFORM_NAME, sizeof text - 1, text, NULL)) text[0] = 0;
    return text;
}

/* The host is little-endian, so this serves for numbers of any width. */
static cl_ulong device_number(cl_device_id of, cl_uint key) {
    cl_ulong number = 0;
    clGetDeviceInfo(of, key, sizeof number, &number, NULL);
    return number;
}

static int contains(const char *text, const char *part) {
    size_t i;
    do {
        for (i = 0; part[i] && tolower((unsigned char)text[i]) == tolower((unsigned char)part[i]);)
            i++;
        if (!part[i]) return 1;
    } while (*text++);
    return 0;
}

/* `wanted` is part of a device's or platform's name. A whole name wins, and then a GPU. */
static void open_device(const char *wanted) {
    cl_platform_id platforms[32];
    cl_device_id devices[64];
    cl_uint platform_count = 0, count, p, d;
    int best = 0;
    clGetPlatformIDs(32, platforms, &platform_count);
    for (p = 0; p < platform_count && p < 32; p++) {
        if (clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, 64, devices, &count)) continue;
        for (d = 0; d < count && d < 64; d++) {
            const char *name = device_text(devices[d], CL_DEVICE_NAME);
            int rank = contains(name, wanted) || contains(platform_name(platforms[p]), wanted);
            if (rank && contains(wanted, name)) rank += 2;
            if (rank && device_number(devices[d], CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) rank += 1;
            if (rank > best) best = rank, platform = platforms[p], device = devices[d];
        }
    }
    if (!best) stop(CANNOT_RUN, "No OpenCL device has \"%s\" in its name.", wanted);
    intptr_t properties[] = {CL_CONTEXT_PLATFORM, (intptr_t)platform, 0};
    context = clCreateContext(properties, 1, &device, NULL, NULL, &status);
    if (status == CL_SUCCESS) queue = clCreateCommandQueue(context, device, 0, &status);
    if (status != CL_SUCCESS) stop(CANNOT_RUN, "The device does not open: %s", error_name(status));
    printf("Device: %s", device_text(device, CL_DEVICE_NAME));
    printf(" (%s, driver %s)\n", platform_name(platform), device_text(device, CL_DRIVER_VERSION));
    fflush(stdout);
}

static void check_build(cl_int code, cl_program program) {
    size_t size = 0;
    if (code == CL_SUCCESS) return;
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = memset(allocated(size), 0, size + 1);
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    note_broken(error_name(code));
    stop(FAILED, "clBuildProgram returned %s\n%s", error_name(code), log);
}

/* Bytes of 0xa5 that start `shift` bytes into a page. */
static unsigned char *host_memory(size_t size, size_t shift) {
    unsigned char *room = allocated(size + 4096);
    return memset(room + (shift - (uintptr_t)room) % 4096, 0xa5, size);
}

/* Bytes of 0xa5 that end `gap` bytes before 64 KiB of unreadable memory. More lies before them. */
static unsigned char *fenced_memory(size_t size, size_t gap) {
    size_t fence = 65536, usable = (size + gap + fence - 1) / fence * fence;
    unsigned char *pages =
        mmap(NULL, usable + 2 * fence, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages += fence, usable, PROT_READ | PROT_WRITE))
        stop(CANNOT_RUN, "The host cannot map %llu bytes.", (unsigned long long)size);
    return memset(pages + usable - gap - size, 0xa5, size);
}

static void repeat(unsigned char *to, size_t size, const void *pattern, size_t pattern_size) {
    for (size_t i = 0; i < size; i++) to[i] = ((const unsigned char *)pattern)[i % pattern_size];
}

/* It takes 8 bytes on every host, so that what lies around it has one layout. */
static void store_pointer(void *to, const void *pointer) {
    uint64_t address = (uintptr_t)pointer;
    memcpy(to, &address, sizeof address);
}

/* `box` is the bytes in a row, the rows and the slices. Only the map has gaps between them. */
static void read_map(unsigned char *to, const unsigned char *map, const size_t *box,
                     size_t row_pitch, size_t slice_pitch) {
    for (size_t z = 0; z < box[2]; z++)
        for (size_t y = 0; y < box[1]; y++, to += box[0])
            memcpy(to, map + z * slice_pitch + y * row_pitch, box[0]);
}

static void write_map(unsigned char *map, const unsigned char *from, const size_t *box,
                      size_t row_pitch, size_t slice_pitch) {
    for (size_t z = 0; z < box[2]; z++)
        for (size_t y = 0; y < box[1]; y++, from += box[0])
            memcpy(map + z * slice_pitch + y * row_pitch, from, box[0]);
}

/* Time for a driver to do what it should not. */
static void linger(cl_uint milliseconds) { poll(NULL, 0, milliseconds < 10000 ? milliseconds : 0); }

/* A command need not run while another is held back, so the host waits only so long. */
static void await_event(cl_event event, cl_uint milliseconds) {
    cl_int state = CL_QUEUED;
    for (cl_uint i = 0; i < milliseconds && i < 10000; i++, linger(1))
        if (clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL) ||
            state <= CL_COMPLETE)
            return;
}

/* A note has a count of calls, the status, and a copy of the word that follows these three. */
static void note_event(cl_event event, cl_int state, void *data) {
    volatile unsigned char *note = data;
    for (int i = 0; i < 4; i++) note[4 + i] = (cl_uint)state >> 8 * i, note[8 + i] = note[12 + i];
    note[0]++, (void)event;
}

/* A driver may call back from a thread of its own, at its leisure. */
static void await_note(const volatile void *note, cl_uint milliseconds) {
    for (cl_uint i = 0; i < milliseconds && i < 10000 && !*(const volatile char *)note; i++)
        linger(1);
}

static void need(int holds, const char *what) {
    if (!holds) stop(CANNOT_RUN, "This device lacks %s.", what);
}

static void need_extension(const char *name) {
    need(contains(device_text(device, CL_DEVICE_EXTENSIONS), name), name);
}

/* As 120 or 300, from a text such as "OpenCL C 1.2 ...". */
static cl_uint claimed_version(cl_uint key) {
    unsigned major = 1, minor = 2;
    sscanf(device_text(device, key), "%*[^0-9]%u.%u", &major, &minor);
    return 100 * major + 10 * minor;
}

/* Whether a list of OpenCL 3.0 has this name, or without one this version. */
static int lists(cl_uint key, const char *name, cl_uint major, cl_uint minor) {
    static struct { cl_uint version; char name[64]; } entries[256];
    size_t size = 0;
    if (clGetDeviceInfo(device, key, sizeof entries, entries, &size) != CL_SUCCESS) return 0;
    for (size_t i = 0; i < size / sizeof *entries && i < 256; i++)
        if (name ? !strncmp(entries[i].name, name, 64)
                 : entries[i].version >> 12 == (major << 10 | minor)) return 1;
    return 0;
}

static void need_version(cl_uint major, cl_uint minor) {
    need(claimed_version(CL_DEVICE_VERSION) >= 100 * major + 10 * minor, "this version of OpenCL");
}

static void need_language(cl_uint major, cl_uint minor) {
    need(claimed_version(CL_DEVICE_VERSION) >= 300
             ? lists(CL_DEVICE_OPENCL_C_ALL_VERSIONS, NULL, major, minor)
             : claimed_version(CL_DEVICE_OPENCL_C_VERSION) >= 100 * major + 10 * minor,
         "this version of OpenCL C");
}

/* Before OpenCL 3.0, features have no names: they come with OpenCL C 2.0, or as extensions. */
static void need_feature(const char *name) {
    need(claimed_version(CL_DEVICE_VERSION) < 300 || lists(CL_DEVICE_OPENCL_C_FEATURES, name, 0, 0),
         name);
}

static void need_il(const char *name) {
    need(contains(device_text(device, CL_DEVICE_IL_VERSION), name), name);
}

static void need_non_uniform_groups(void) {
    need(claimed_version(CL_DEVICE_VERSION) >= 300
             ? device_number(device, CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT) != 0
             : claimed_version(CL_DEVICE_OPENCL_C_VERSION) >= 200,
         "non-uniform work-groups");
}

static void need_buffer(cl_ulong size) {
    need(size <= device_number(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE), "buffers so large");
}

static void need_64_bit_ids(void) {
    need(device_number(device, CL_DEVICE_ADDRESS_BITS) >= 64 && sizeof(size_t) >= 8, "64-bit ids");
}

static void need_out_of_order(void) {
    cl_ulong properties = device_number(device, CL_DEVICE_QUEUE_PROPERTIES);
    need(properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, "out-of-order queues");
}

static void need_svm(cl_ulong capabilities) {
    need(!(capabilities & ~device_number(device, CL_DEVICE_SVM_CAPABILITIES)),
         "this kind of shared virtual memory");
}

/* As (major << 22 | minor << 12 | patch), or 0. */
static cl_uint extension_version(const char *name) {
    static struct { cl_uint version; char name[64]; } entries[512];
    size_t size = 0;
    if (clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS_WITH_VERSION, sizeof entries, entries, &size))
        return 0;
    for (size_t i = 0; i < size / sizeof *entries && i < 512; i++)
        if (!strncmp(entries[i].name, name, 64)) return entries[i].version;
    return 0;
}

static void (*extension_function(const char *name))(void) {
    cl_platform_id of = (cl_platform_id)(uintptr_t)device_number(device, CL_DEVICE_PLATFORM);
    void *address = clGetExtensionFunctionAddressForPlatform(of, name), (*function)(void);
    if (!address) stop(FAILED, "The platform lacks %s.", name);
    return memcpy(&function, &address, sizeof function), function;
}

/* Until 0.9.6, a device's capabilities said whether it takes an out-of-order queue. */
static void need_command_buffers(cl_ulong properties, cl_uint oldest) {
    cl_uint version = extension_version("cl_khr_command_buffer");
    cl_ulong taken = device_number(device, CL_DEVICE_COMMAND_BUFFER_SUPPORTED_QUEUE_PROPERTIES_KHR);
    need(version >= oldest && (version <= 0x9008 || version >> 12 == 1 << 10),
         "a version of cl_khr_command_buffer that has these calls");
    if (version < 0x9006)
        taken = CL_QUEUE_PROFILING_ENABLE |
                (device_number(device, CL_DEVICE_COMMAND_BUFFER_CAPABILITIES_KHR) >> 3 & 1);
    need(!(device_number(device, CL_DEVICE_COMMAND_BUFFER_REQUIRED_QUEUE_PROPERTIES_KHR) &
           ~properties) && !(properties & ~taken), "command buffers on such a queue");
}

static void need_alignment(size_t origin, int aligned) {
    size_t unit = (size_t)device_number(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8;
    need((unit && origin % unit == 0) == aligned, "the sub-buffer alignment that is assumed here");
}

static int has_format(cl_ulong access, cl_uint type, cl_uint order, cl_uint channel_type) {
    cl_image_format formats[512];
    cl_uint count = 0;
    clGetSupportedImageFormats(context, access, type, 512, formats, &count);
    for (cl_uint i = 0; i < count && i < 512; i++)
        if (formats[i].image_channel_order == order &&
            formats[i].image_channel_data_type == channel_type) return 1;
    return 0;
}

static void need_image(cl_uint type, cl_uint order, cl_uint channel_type, const size_t *size) {
    cl_uint solid = type == CL_MEM_OBJECT_IMAGE3D, row = type == CL_MEM_OBJECT_IMAGE1D_BUFFER;
    cl_uint limit = solid ? CL_DEVICE_IMAGE3D_MAX_WIDTH
                    : row ? CL_DEVICE_IMAGE_MAX_BUFFER_SIZE : CL_DEVICE_IMAGE2D_MAX_WIDTH;
    need(device_number(device, CL_DEVICE_IMAGE_SUPPORT) != 0, "images");
    for (cl_uint i = 0; i < 2 + solid - row; i++)
        need(size[i] <= device_number(device, limit + i), "images so large");
    need(has_format(CL_MEM_READ_WRITE, type, order, channel_type), "images of this format");
}

/* Both are in pixels, for a 2-D image that is made from a buffer. */
static void need_image_alignments(size_t row_pitch, size_t start) {
    cl_ulong row = device_number(device, CL_DEVICE_IMAGE_PITCH_ALIGNMENT);
    cl_ulong base = device_number(device, CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT);
    need(row && base && row_pitch % row == 0 && start % base == 0,
         "2-D images from buffers, with the alignments that are assumed here");
}

/* The bit 8 is CL_DEVICE_ATOMIC_SCOPE_WORK_ITEM, which became optional in OpenCL 3.0. */
static void need_read_write_image(cl_uint type, cl_uint order, cl_uint channel_type, int fences) {
    need(has_format(CL_MEM_KERNEL_READ_AND_WRITE, type, order, channel_type),
         "read_write images of this format");
    need(!fences || claimed_version(CL_DEVICE_VERSION) < 300 ||
             device_number(device, CL_DEVICE_ATOMIC_FENCE_CAPABILITIES) & 8, "fences for images");
}

static void need_group(cl_kernel kernel, cl_uint dimensions, const size_t *group) {
    size_t limits[16] = {0}, most = 0, items = 1;
    cl_ulong local = 0;
    clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof limits, limits, NULL);
    clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most, NULL);
    clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local, &local, NULL);
    for (cl_uint i = 0; i < dimensions && i < 16; i++)
        need(group[i] <= limits[i] && (items *= group[i]) <= most, "work-groups so large");
    need(local <= device_number(device, CL_DEVICE_LOCAL_MEM_SIZE), "work-groups with such memory");
}

/* The claims that the allowed results follow from. A device with fewer may give others. */
static void assume_arithmetic(cl_ulong single, cl_ulong half, int full_profile) {
    claims_less = single & ~device_number(device, CL_DEVICE_SINGLE_FP_CONFIG) ||
                  (half && half & ~device_number(device, CL_DEVICE_HALF_FP_CONFIG)) ||
                  (full_profile && contains(device_text(device, CL_DEVICE_PROFILE), "EMBEDDED"));
}

/* An element of a `type` such as "f16", "i32" or "u8". `rank` sorts them, with -0 before +0. */
typedef struct {
    char kind;
    int width, is_nan;
    uint64_t bits, rank;
} element;

static element element_at(const char *type, const void *array, size_t index) {
    element e = {type[0], atoi(type + 1), 0, 0, 0};
    uint64_t sign = (uint64_t)1 << (e.width - 1), rest = sign - 1;
    uint64_t infinity = e.width == 16 ? 0x7c00 : e.width == 32 ? 0x7f800000 : 0x7ff0000000000000;
    memcpy(&e.bits, (const char *)array + index * (e.width / 8), e.width / 8);
    e.is_nan = e.kind == 'f' && (e.bits & rest) > infinity;
    e.rank = e.kind == 'u' ? e.bits : e.bits ^ sign;
    if (e.kind == 'f' && e.bits & sign) e.rank ^= rest;
    return e;
}

static void print_element(element e) {
    int point = e.width == 16 ? 10 : e.width == 32 ? 23 : 52, negative = e.bits >> (e.width - 1);
    uint64_t one = (uint64_t)1 << point, rest = ((uint64_t)1 << (e.width - 1)) - 1;
    if (e.kind == 'f') {
        int exponent = (int)((e.bits & rest) >> point), top = (int)(rest >> point);
        double size = exponent == top ? INFINITY
                    : exponent ? ldexp((double)(e.bits % one + one), exponent - top / 2 - point)
                               : ldexp((double)(e.bits % one), 1 - top / 2 - point);
        if (e.is_nan) say("NaN");
        else say("%.9g", negative ? -size : size);
    } else if (e.kind == 'i' && negative) say("-%llu", (unsigned long long)(~e.bits & rest) + 1);
    else say(e.kind == 'u' && e.width == 8 ? "0x%02llx" : "%llu", (unsigned long long)e.bits);
}

/* Starts a line for each of the first few. */
static int report(const char *what, size_t index, element got) {
    note_broken("wrong-value");
    if (++wrong_results > 10) return 0;
    say("%s: element %llu is ", what, (unsigned long long)index);
    print_element(got);
    say("; allowed: ");
    return 1;
}

static int report_number(const char *what, int64_t got) {
    return report(what, 0, element_at("i64", &got, 0));
}

/* Bit for bit, from element `first` on. `due` has `period` elements, which repeat. */
static void expect_equal(const char *what, const char *type, const void *got, size_t first,
                         size_t count, const void *due, size_t period) {
    for (size_t i = 0; i < count; i++) {
        element found = element_at(type, got, first + i), right = element_at(type, due, i % period);
        if (found.bits != right.bits && report(what, first + i, found)) {
            print_element(right);
            say("\n");
        }
    }
    fflush(stdout);
}

/* Element i must lie from low[i] to high[i], where NaN stands for any NaN. After those `count`
 * ranges come `more`, each another choice for the element that the sorted `places` names. */
static void expect_within(const char *what, const char *type, const void *got, size_t count,
                          const void *low, const void *high, size_t more, const uint32_t *places) {
    for (size_t i = 0, first = 0, end = 0; i < count; i++, first = end) {
        element found = element_at(type, got, i);
        int allowed = 0;
        while (end < more && places[end] == i) end++;
        for (int printing = 0; printing < 2; printing++) {
            if (printing && (allowed || !report(what, i, found))) break;
            for (size_t k = first; k <= end; k++) {
                size_t at = k == first ? i : count + k - 1;
                element from = element_at(type, low, at), to = element_at(type, high, at);
                allowed |= from.is_nan ? found.is_nan
                                       : from.rank <= found.rank && found.rank <= to.rank;
                if (!printing) continue;
                print_element(from);
                if (to.bits != from.bits) say(" to "), print_element(to);
                say(k < end ? " or " : "\n");
            }
        }
    }
    fflush(stdout);
}

static void expect_size(const char *what, size_t got, size_t due) {
    if (got == due) return;
    note_broken("map-pointer");
    stop(FAILED, "%s is %llu, and must be %llu", what, (unsigned long long)got,
         (unsigned long long)due);
}

/* A number is due in decimal. */
static void expect_argument_info(cl_kernel kernel, cl_uint index, cl_uint key, const char *due) {
    char text[256] = "";
    cl_ulong number = 0;
    int named = key == CL_KERNEL_ARG_NAME || key == CL_KERNEL_ARG_TYPE_NAME;
    CHECK(clGetKernelArgInfo(kernel, index, key, named ? sizeof text - 1 : sizeof number,
                             named ? (void *)text : &number, NULL));
    if (!named) sprintf(text, "%llu", (unsigned long long)number);
    if (!strcmp(text, due)) return;
    note_broken("wrong-information");
    stop(FAILED, "Key %#x of argument %u is %s, and must be %s", key, index, text, due);
}

static void expect_pointer(const void *map, const void *due) {
    if (map == due) return;
    note_broken("map-pointer");
    stop(FAILED, "The map is at %p, and its place in host_ptr at %p", map, due);
}

static void expect_aligned(const void *pointer, size_t alignment) {
    if (!((uintptr_t)pointer & (alignment - 1))) return;
    note_broken("misaligned");
    stop(FAILED, "The allocation is at %p, and must be at a multiple of %llu", pointer,
         (unsigned long long)alignment);
}

static void expect_pitches(size_t row_pitch, size_t slice_pitch, int dimensions, const size_t *box) {
    int slices = dimensions == 3 ? slice_pitch >= row_pitch * box[1] : slice_pitch == 0;
    if (slices && (dimensions == 1 || row_pitch >= box[0])) return;
    note_broken("map-pitch");
    stop(FAILED, "The map of a %d-D image has the row pitch %llu and the slice pitch %llu",
         dimensions, (unsigned long long)row_pitch, (unsigned long long)slice_pitch);
}

static void expect_event(const char *what, cl_event event, cl_uint key, cl_int least, cl_int most) {
    cl_int got = 0;
    CHECK(clGetEventInfo(event, key, sizeof got, &got, NULL));
    if ((got < least || got > most) && report_number(what, got))
        say(least < most ? "%d to %d\n" : "%d\n", (int)least, (int)most);
}

static void expect_queue_properties(cl_command_queue of, cl_ulong due) {
    cl_ulong got = 0;
    CHECK(clGetCommandQueueInfo(of, CL_QUEUE_PROPERTIES, sizeof got, &got, NULL));
    if (got != due && report_number("CL_QUEUE_PROPERTIES", got))
        say("%llu\n", (unsigned long long)due);
}

/* In nanoseconds. */
static int64_t interval(cl_event earlier, cl_uint from, cl_event later, cl_uint to) {
    cl_ulong first = 0, second = 0;
    CHECK(clGetEventProfilingInfo(earlier, from, sizeof first, &first, NULL));
    CHECK(clGetEventProfilingInfo(later, to, sizeof second, &second, NULL));
    return (int64_t)(second - first);
}

/* Each time may be off by a tick of the device's timer. */
static double ticks(void) {
    return 2.0 * (double)device_number(device, CL_DEVICE_PROFILING_TIMER_RESOLUTION);
}

static void expect_interval(const char *what, cl_event earlier, cl_uint from, cl_event later,
                            cl_uint to, cl_ulong least) {
    int64_t got = interval(earlier, from, later, to);
    if (got + ticks() < (double)least && report_number(what, got))
        say("%llu ns or more\n", (unsigned long long)least);
}

static double host_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

static double *stopwatch(void) {
    static double started;
    return &started;
}

static void start_stopwatch(void) { *stopwatch() = host_nanoseconds(); }

/* The device's clock is not the host's, so it may count up to twice as much. */
static void expect_interval_of_stopwatch(const char *what, cl_event earlier, cl_uint from,
                                         cl_event later, cl_uint to) {
    int64_t got = interval(earlier, from, later, to);
    double most = 2 * (host_nanoseconds() - *stopwatch());
    if (got - ticks() > most && report_number(what, got))
        say("%.0f ns or less\n", most);
}

/* Linux only. Resident bytes, or those that malloc has handed out: a small leak shows only there. */
static double memory_in_use(int of_malloc) {
    double pages = 0;
    FILE *file = of_malloc ? NULL : fopen("/proc/self/statm", "r");
    if (file && fscanf(file, "%*f %lf", &pages) != 1) pages = 0;
    if (file) fclose(file);
#if defined __GLIBC__ && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 233
    if (of_malloc) return (double)(mallinfo2().hblkhd + mallinfo2().uordblks);
#endif
    return pages * sysconf(_SC_PAGESIZE);
}

/* A pool grows and then stops. A leak goes on through `rounds` of ever more cycles, or past `pool`
 * bytes, with at least `least` bytes for each cycle. Round 0 only warms up. */
static int expect_no_leak(long cycles, long least, int rounds, double pool) {
    static long round, done;
    static double before[2], total;
    long due = round ? cycles << (round - 1) : cycles / 4;
    if (done++ < due) return 1;
    double growth = fmax(memory_in_use(0) - before[0], memory_in_use(1) - before[1]);
    if (round && growth < (double)least * due) return 0;
    if (round && ((total += growth) >= pool || round == rounds)) {
        note_broken("leak");
        stop(FAILED, "The process grows by %.0f bytes with each cycle", growth / due);
    }
    before[0] = memory_in_use(0), before[1] = memory_in_use(1);
    round++, done = 1;
    return 1;
}

/* Large data lies in repro.bin, beside the program or its source, or in the working directory. */
static const unsigned char *load_data(const char *program, size_t size) {
    const char *beside[] = {program, __FILE__, ""};
    unsigned char *data = allocated(size);
    for (int i = 0; i < 3; i++) {
        const char *slash = strrchr(beside[i], '/');
        char path[4096];
        snprintf(path, sizeof path, "%.*srepro.bin", slash ? (int)(slash - beside[i]) + 1 : 0,
                 beside[i]);
        FILE *file = fopen(path, "rb");
        if (file && fread(data, 1, size + 1, file) == size) return data;
    }
    stop(CANNOT_RUN, "repro.bin is missing, or is not this program's.");
    return NULL;
}
