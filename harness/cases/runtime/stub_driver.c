/* An OpenCL driver that goes wrong in one chosen way. It needs no OpenCL headers.
 *
 * By default it has a platform without devices. CRASH, HANG and NO_PLATFORM say what they do;
 * NEEDS calls another library; FORWARD="path" passes everything on to a real driver, whose device
 * GPU="name" then disguises.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

enum { PLATFORM_INFO = 1, DEVICE_IDS = 2, DEVICE_INFO = 3, SLOTS = 128 };
typedef struct { void **dispatch; } object;
typedef int info_call(object *, unsigned, size_t, void *, size_t *);
typedef int platforms_call(unsigned, object **, unsigned *);
typedef int devices_call(object *, uint64_t, unsigned, object **, unsigned *);

static void *dispatch[SLOTS];

static int answer(const void *data, size_t length, size_t room, void *value, size_t *size) {
    if (value) memcpy(value, data, length < room ? length : room);
    if (size) *size = length;
    return 0;
}

#ifdef FORWARD

static void *real(const char *name) {
    void *library = dlopen(FORWARD, RTLD_LAZY), *exported = dlsym(library, name);
    void *(*find)(const char *) = dlsym(library, "clGetExtensionFunctionAddress");
    return exported ? exported : find(name);
}

#ifdef GPU
static info_call *real_device_info;

static int device_info(object *device, unsigned key, size_t room, void *value, size_t *size) {
    uint64_t gpu = 4;
    if (key == 0x1000) return answer(&gpu, sizeof gpu, room, value, size);
    if (key == 0x102B) return answer(GPU, sizeof GPU, room, value, size);
    return real_device_info(device, key, room, value, size);
}
#endif

static int platforms(unsigned room, object **found, unsigned *count) {
    int status = ((platforms_call *)real("clIcdGetPlatformIDsKHR"))(room, found, count);
#ifdef GPU
    object *device;
    if (found && !real_device_info) {
        ((devices_call *)found[0]->dispatch[DEVICE_IDS])(found[0], 0xFFFFFFFF, 1, &device, NULL);
        memcpy(dispatch, device->dispatch, sizeof dispatch);
        real_device_info = dispatch[DEVICE_INFO];
        dispatch[DEVICE_INFO] = device_info;
        device->dispatch = dispatch;
    }
#endif
    return status;
}

#else

static object platform = {dispatch};
int dependency(void);

static int platform_info(object *self, unsigned key, size_t room, void *value, size_t *size) {
    const char *text = key == 0x904 ? "cl_khr_icd" : key == 0x901 ? "OpenCL 1.2" : "Stub";
    return answer(text, strlen(text) + 1, room, value, size);
}

static int no_devices(object *self, uint64_t type, unsigned room, object **found, unsigned *count) {
    if (count) *count = 0;
    return -1;
}

static void *real(const char *name) {
    return strcmp(name, "clGetPlatformInfo") ? NULL : platform_info;
}

static int platforms(unsigned room, object **found, unsigned *count) {
#if defined CRASH
    raise(SIGSEGV);
#elif defined HANG
    for (;;) pause();
#elif defined NO_PLATFORM
    return -1001;
#elif defined NEEDS
    dependency();
#endif
    dispatch[PLATFORM_INFO] = platform_info;
    dispatch[DEVICE_IDS] = no_devices;
    if (found) *found = &platform;
    if (count) *count = 1;
    return 0;
}

#endif

void *clGetExtensionFunctionAddress(const char *name) {
    return strcmp(name, "clIcdGetPlatformIDsKHR") ? real(name) : platforms;
}
