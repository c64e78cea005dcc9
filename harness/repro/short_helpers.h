/* What a repro.c has in place of the helpers of the same names in engine/opencl/helpers.h, which
 * must serve every type and report to a runner. A paragraph with a $ stands once for each type.
 * What lies in a comment that starts with a plus is code that only triage's build has. A line that
 * ends with a space and a backslash is joined to the next, and then laid out anew. */

static void *device, *context, *queue;
static cl_int status, wrong_results;
enum { PASSED = 0, FAILED = 1, CANNOT_RUN = 3 };
/* Some drivers hang or crash in their exit handlers, so those are not run. */
#define stop(outcome, ...) (say(__VA_ARGS__), /*+ note_end(outcome), */\
    puts(outcome == CANNOT_RUN ? "\nNOT RUN" : "\n" #outcome), _Exit(outcome))

#define need(holds, what) \
    if (!(holds)) /*+ note_lack(), */stop(CANNOT_RUN, "This device lacks %s.", what)

#define CHECK(call) checked((status = call, NULL), #call)
#define MADE(call) checked(call, #call)
static void *checked(void *made, const char *call) {
    /*+ if (status) note_call(status, call); */
    if (status) stop(FAILED, "%.*s returned %d", (int)strcspn(call, "("), call, status);
    return made;
}

static void must_refuse(cl_int code, const char *call, const char *due) {
    /*+ if (code == CL_SUCCESS) note_call(code, call); */
    if (code == CL_SUCCESS) stop(FAILED, "%s returned CL_SUCCESS, and must return %s", call, due);
}

static void check_build(cl_int code, cl_program program) {
    static char text[1 << 22];
    if (code == CL_SUCCESS) return;
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof text - 1, text, NULL);
    /*+ note_call(code, "clBuildProgram"); */
    stop(FAILED, "clBuildProgram returned %d\n%s", code, text);
}

/* An answer stands until the next. On a little-endian host, `number` serves for any width. */
static union answer { char text[16384]; cl_ulong number; } *ask(cl_device_id of, cl_uint key) {
    static union answer it;
    clGetDeviceInfo(of, key, sizeof it - 1, memset(&it, 0, sizeof it), NULL);
    return &it;
}

static int contains(const char *text, const char *part) {
    size_t i = 0;
    while (part[i] && tolower((unsigned char)text[i]) == tolower((unsigned char)part[i])) i++;
    return !part[i] || (*text && contains(text + 1, part));
}

/* `wanted` is part of a device's or platform's name. A whole name wins, and then a GPU. */
static void open_device(const char *wanted) {
    cl_platform_id platforms[32] = {NULL};
    char platform[256] = "", chosen[520];
    clGetPlatformIDs(31, platforms, NULL);
    for (int p = 0, best = 0; platforms[p]; p++) {
        cl_device_id devices[64] = {NULL};
        clGetPlatformInfo(platforms[p], CL_PLATFORM_NAME, sizeof platform, platform, NULL);
        clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, 63, devices, NULL);
        for (cl_device_id *each = devices; *each; each++) {
            int rank = ask(*each, CL_DEVICE_TYPE)->number & CL_DEVICE_TYPE_GPU ? 2 : 1;
            const char *name = ask(*each, CL_DEVICE_NAME)->text;
            if (contains(name, wanted) && contains(wanted, name)) rank += 2;
            if (rank > best && (contains(name, wanted) || contains(platform, wanted)))
                best = rank, device = *each, sprintf(chosen, "%.255s (%.255s", name, platform);
        }
    }
    if (!device) stop(CANNOT_RUN, "No OpenCL device has \"%s\" in its name.", wanted);
    printf("Device: %s, driver %s)\n", chosen, ask(device, CL_DRIVER_VERSION)->text);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    if (status == CL_SUCCESS) queue = clCreateCommandQueue(context, device, 0, &status);
    if (status != CL_SUCCESS) stop(CANNOT_RUN, "The device does not open: error %d", status);
    /*+ note_opened(); */
}

/* Bytes of 0xa5 that start `shift` bytes into a page. */
static unsigned char *host_memory(size_t size, size_t shift) {
    unsigned char *room = malloc(size + 4096);
    if (!room) stop(CANNOT_RUN, "The host lacks %zu bytes.", size);
    return memset(room + (shift - (uintptr_t)room) % 4096, 0xa5, size);
}

static int report_number(const char *what, int64_t got) {
    /*+ note_wrong("i8", 0, &got); */
    return ++wrong_results <= 10 && say("%s: element 0 is %lld; allowed: ", what, (long long)got);
}

static float half_value(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24);
    return copysignf(exponent < 31 ? size : fraction ? NAN : INFINITY, bits >> 15 ? -1 : 1);
}

/* Here -0 lies below +0, and a NaN as `low` stands for any NaN. */
static int is_between(double low, double got, double high) {
    if (isnan(low)) return isnan(got) != 0;
    if (got == 0 && (signbit(got) ? low == 0 && !signbit(low) : high == 0 && signbit(high)))
        return 0;
    return low <= got && got <= high;
}

static void expect_$type(const char *what, const $T *got, const $T *due, size_t count) {
    for (size_t i = 0; i < count; i++)
        if ($differs(got[i], due[i]) && \
            /*+ note_wrong("$code", i, &got[i]) && */++wrong_results <= 10)
            say("%s: element %zu is $F; allowed: $F\n", what, i, $value(got[i]), $value(due[i]));
}

/* From element `first` on, the `period` elements of `due` repeat. */
static void expect_run_$type(const char *what, const $T *got, size_t first, size_t count, \
    const $T *due, size_t period) {
    for (size_t i = first, k = 0; i < first + count; i++, k = (k + 1) % period)
        if ($differs(got[i], due[k]) && \
            /*+ note_wrong("$code", i, &got[i]) && */++wrong_results <= 10)
            say("%s: element %zu is $F; allowed: $F\n", what, i, $value(got[i]), $value(due[k]));
}

static void expect_within_$type(const char *what, const $T *got, const $T *low, const $T *high, \
    size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!$within(low[i], got[i], high[i]) && \
            /*+ note_wrong("$code", i, &got[i]) && */++wrong_results <= 10)
            say("%s: element %zu is $F; allowed: $F to $F\n", what, i, $value(got[i]), \
                $value(low[i]), $value(high[i]));
}

/* Element i must lie from low[i] to high[i]. After those `count` ranges come `more`, each another
 * choice for the element that the sorted `places` names. */
static void expect_among_$type(const char *what, const $T *got, const $T *low, const $T *high, \
    size_t count, size_t more, const uint32_t *places) {
    for (size_t i = 0, first = count, k = count; i < count; i++, first = k) {
        int allowed = $between(low[i], got[i], high[i]);
        for (; k < count + more && places[k - count] == i; k++)
            allowed |= $between(low[k], got[i], high[k]);
        if (allowed || /*+ !note_wrong("$code", i, &got[i]) || */++wrong_results > 10) continue;
        say("%s: element %zu is $F; allowed: $F to $F", what, i, $value(got[i]), \
            $value(low[i]), $value(high[i]));
        for (size_t j = first; j < k; j++) say(" or $F to $F", $value(low[j]), $value(high[j]));
        say("\n");
    }
}
