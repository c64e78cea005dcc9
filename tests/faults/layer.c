/* A layer for OPENCL_LAYERS that plants one fault. It changes sources and build options as the
   environment says. With -DGROUP, that file's `plant` replaces further calls. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The driver's calls. */
static cl_icd_dispatch right;

/* PLANTED has names with spaces between them. */
static inline int planted(const char *fault) {
    for (const char *at = getenv("PLANTED"); at && *at; at += strspn(at, " ")) {
        size_t length = strcspn(at, " ");
        if (length == strlen(fault) && !strncmp(at, fault, length)) return 1;
        at += length;
    }
    return 0;
}

#ifdef GROUP
#include GROUP
#else
static void plant(cl_icd_dispatch *calls) { (void)calls; }
#endif

/* Writes `text`, with each match of the variable `from` replaced by the variable `to`. */
static void write_changed(FILE *out, const char *text, const char *from, const char *to) {
    regex_t pattern;
    regmatch_t found[10];
    if (getenv(from)) {
        if (regcomp(&pattern, getenv(from), REG_EXTENDED | REG_NEWLINE)) abort();
        for (; !regexec(&pattern, text, 10, found, 0) && found->rm_eo; text += found->rm_eo) {
            fwrite(text, 1, (size_t)found->rm_so, out);
            for (const char *c = getenv(to); *c; c++) {
                regmatch_t *part = *c == '\\' && c[1] >= '0' && c[1] <= '9' ? &found[*++c - '0'] : 0;
                if (!part) fputc(*c, out);
                else if (part->rm_so >= 0)
                    fwrite(text + part->rm_so, 1, (size_t)(part->rm_eo - part->rm_so), out);
            }
        }
        regfree(&pattern);
    }
    fputs(text, out);
}

/* The group's calls, and else the driver's. */
static cl_icd_dispatch below;

static cl_program create_program(cl_context context, cl_uint count, const char **parts,
                                 const size_t *lengths, cl_int *status) {
    const char *prelude = getenv("PLANTED_PRELUDE");
    char *source, *changed;
    size_t size;
    if (!parts || !(prelude || getenv("PLANTED_SOURCE_FROM")))
        return below.clCreateProgramWithSource(context, count, parts, lengths, status);
    FILE *out = open_memstream(&source, &size);
    for (cl_uint n = 0; n < count; n++)
        fwrite(parts[n], 1, lengths && lengths[n] ? lengths[n] : strlen(parts[n]), out);
    fclose(out);
    out = open_memstream(&changed, &size);
    if (prelude) fprintf(out, "%s\n#line 1\n", prelude);
    write_changed(out, source, "PLANTED_SOURCE_FROM", "PLANTED_SOURCE_TO");
    fclose(out);
    cl_program program =
        below.clCreateProgramWithSource(context, 1, (const char **)&changed, NULL, status);
    free(source), free(changed);
    return program;
}

static cl_int build(cl_program program, cl_uint count, const cl_device_id *devices,
                    const char *options, void (*notify)(cl_program, void *), void *data) {
    char *changed = NULL;
    size_t size;
    if (options) {
        FILE *out = open_memstream(&changed, &size);
        write_changed(out, options, "PLANTED_OPTIONS_FROM", "PLANTED_OPTIONS_TO");
        fclose(out);
    }
    cl_int status = below.clBuildProgram(program, count, devices, changed, notify, data);
    free(changed);
    return status;
}

cl_int clGetLayerInfo(cl_layer_info key, size_t room, void *value, size_t *needed) {
    cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (key != CL_LAYER_API_VERSION || (value && room < sizeof version)) return CL_INVALID_VALUE;
    if (value) memcpy(value, &version, sizeof version);
    if (needed) *needed = sizeof version;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint slots, const cl_icd_dispatch *inner, cl_uint *own_slots,
                   const cl_icd_dispatch **own) {
    static cl_icd_dispatch calls;
    if (slots < sizeof calls / sizeof(void *)) return CL_INVALID_VALUE;
    right = below = *inner;
    plant(&below);
    calls = below;
    calls.clCreateProgramWithSource = create_program, calls.clBuildProgram = build;
    *own_slots = sizeof calls / sizeof(void *), *own = &calls;
    return CL_SUCCESS;
}
