/* Only triage's build of a repro.c has this. It writes what happens to the file CLPROOF_REPRO_LOG,
 * as lines of JSON, so that nothing which a driver prints is taken for the program's word. */
#include <stdarg.h>

static char first_said[1024], last_said[1024];
static long checks_begun;

static void note(const char *format, ...) {
    static FILE *file;
    va_list arguments;
    if (!file && getenv("CLPROOF_REPRO_LOG")) file = fopen(getenv("CLPROOF_REPRO_LOG"), "w");
    if (!file) return;
    va_start(arguments, format);
    fputc('{', file), vfprintf(file, format, arguments), fputs("}\n", file), fflush(file);
    va_end(arguments);
}

static int say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_said, sizeof last_said, format, arguments);
    va_end(arguments);
    strncat(first_said, last_said, sizeof first_said - 1 - strlen(first_said));
    va_start(arguments, format);
    int printed = vprintf(format, arguments);
    va_end(arguments);
    return printed;
}

static void note_opened(void) { note("\"opened\": true"); }

static void note_lack(void) { note("\"lacks\": true"); }

static void note_broken(const char *rule) {
    note("\"rule\": \"%s\", \"check\": %ld", rule, checks_begun);
}

/* A valid call has failed, or an invalid one has succeeded. */
static void note_call(int code, const char *call) {
    note("\"code\": %d, \"call\": \"%.*s\"", code, (int)strcspn(call, "("), call);
}

/* `type` is numpy's, such as "f4". */
static int note_wrong(const char *type, size_t index, const void *element) {
    static long noted;
    unsigned long long bits = 0;
    memcpy(&bits, element, type[1] - '0');
    if (noted++ < 65536)
        note("\"type\": \"%s\", \"index\": %zu, \"bits\": %llu, \"check\": %ld", type, index, bits,
             checks_begun);
    return 1;
}

/* A failure is known by its first complaint. */
static void note_end(int outcome) {
    const char *said = outcome == 1 ? first_said : last_said;
    char hex[2 * sizeof first_said] = "";
    for (size_t i = 0; said[i] && said[i] != '\n'; i++)
        snprintf(hex + 2 * i, 3, "%02x", (unsigned char)said[i]);
    note("\"status\": %d, \"said\": \"%s\"", outcome, hex);
}
