/* Loads kernel.o, binds its import, lays out its buffers and calls its packed function. */
#include "kernel.h"

#include <errno.h>
#include <jitmem.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2, EXIT_UNSUPPORTED = 3 };

static void print_trace(const char *label, double value)
{
    printf("    the kernel says: %s = %g\n", label, value);
}

static void print_buffer(const char *label, const double *values)
{
    printf("    %s:", label);
    for (int index = 0; index < LENGTH; index++)
        printf(" %g", values[index]);
    putchar('\n');
}

/* Returns what the caller must free, or NULL with errno set. */
static void *read_file(const char *path, size_t *size)
{
    enum { STEP = 4096 };
    FILE *file = fopen(path, "rb");
    if (!file)
        return NULL;
    char *data = NULL;
    int error = 0;
    for (*size = 0; !error && !feof(file);) {
        char *larger = realloc(data, *size + STEP);
        if (larger) {
            data = larger;
            *size += fread(data + *size, 1, STEP, file);
        }
        if (!larger || ferror(file))
            error = errno;
    }
    fclose(file);
    if (!error)
        return data;
    free(data);
    errno = error;
    return NULL;
}

static int load(const jitmem_input *input, jitmem_engine **engine)
{
    const jitmem_binding bindings[] = {{"trace", (void *)(uintptr_t)print_trace}};
    const char *const exported[] = {"shares"};
    const jitmem_engine_options options = {.struct_size = sizeof options,
                                           .bindings = bindings,
                                           .binding_count = 1,
                                           .exported = exported,
                                           .exported_count = 1};
    return jitmem_engine_load(input, 1, &options, engine);
}

static int call(jitmem_packed_fn shares)
{
    static const double input[LENGTH] = {1, 2, 2, 4};
    static const jitmem_buffer buffers[BUFFER_COUNT] = {
        [INPUT] = {sizeof input, JITMEM_BUFFER_ENTRY_PARAMETER},
        [SQUARES] = {sizeof input, JITMEM_BUFFER_TEMP},
        [SHARES] = {sizeof input, JITMEM_BUFFER_RESULT},
    };
    void *slots[BUFFER_COUNT], *block = NULL;
    const int status = jitmem_buffers_allocate(buffers, BUFFER_COUNT,
                                               JITMEM_BUFFERS_ENTRY_PARAMETERS, slots, &block);
    if (status != 0)
        return status;
    memcpy(slots[INPUT], input, sizeof input);
    print_buffer("input", slots[INPUT]);

    void **table = slots;
    double scale = 100;
    shares((void *[]){&table, &scale});

    print_buffer("each square's percentage", slots[SHARES]);
    jitmem_buffers_free(block);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("Usage: host PATH-TO-kernel.o\n", stderr);
        return EXIT_USAGE;
    }
    size_t size = 0;
    void *data = read_file(argv[1], &size);
    if (!data) {
        fprintf(stderr, "host: %s: %s\n", argv[1], strerror(errno));
        return EXIT_FAILURE;
    }
    jitmem_engine *engine = NULL;
    int status = load(&(jitmem_input){argv[1], data, size}, &engine);
    free(data); /* the engine needs it no longer */
    if (status == 0)
        status = call(jitmem_engine_exported(engine, 0));
    if (status != 0)
        fprintf(stderr, "host: %s\n", jitmem_last_error());
    jitmem_engine_free(engine);
    if (status == -ENOTSUP)
        return EXIT_UNSUPPORTED;
    return status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
