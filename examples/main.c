/* A small JIT: compiles each expression into memory named after it, runs it, shows its region. */
#include "parse.h"

#include <inttypes.h>
#include <jitmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2, EXIT_NO_EMITTER = 3, BUSY_CALLS = 20 * 1000 * 1000 };

static const char usage[] =
    "Usage: expr [--busy] [EXPRESSION...]\n"
    "Compiles and runs arithmetic in x: numbers, + - * / and parentheses, as in '(x + 1) / 2'.\n"
    "--busy calls each function many times, to give a profiler something to see.\n";

static const char *const samples[] = {"x*x + 1", "(x + 1) * (x - 1) / 2",
                                      "1 + x*(1 + x/2*(1 + x/3*(1 + x/4)))"};

typedef double function(double x);

/* The library would turn a slash into '_', so the name gets a division sign instead. */
static void make_name(char *name, size_t size, size_t number, const char *text)
{
    static const char division[] = "÷";
    size_t length = (size_t)snprintf(name, size, "f%zu = ", number);
    for (; *text && length + sizeof division <= size; text++) {
        if (*text == '/') {
            memcpy(name + length, division, sizeof division - 1);
            length += sizeof division - 1;
        } else {
            name[length++] = (char)(strchr("\t\n\r", *text) ? ' ' : *text);
        }
    }
    name[length] = '\0';
}

/* Prints the kernel's own line about the block, where there is a /proc to ask. */
static void show_region(jitmem_block block)
{
    const uintptr_t address = (uintptr_t)block.base;
    bool found = false;
    char line[1024];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps && !found && fgets(line, sizeof line, maps)) {
        char *rest = NULL;
        const uintmax_t start = strtoumax(line, &rest, 16);
        found = *rest == '-' && start <= address && address < strtoumax(rest + 1, &rest, 16);
        if (found) {
            const char *path = strchr(rest, '/');
            printf("    region %jx%.5s %s", start, rest, path ? path : "(anonymous)\n");
        }
    }
    if (maps)
        fclose(maps);
    if (!found)
        printf("    region %" PRIxPTR "\n", address);
}

static void call(jitmem_block block, size_t number, bool busy)
{
    static const double arguments[] = {1, 2, 10};
    function *compiled = (function *)(uintptr_t)block.base;
    for (size_t index = 0; index < sizeof arguments / sizeof *arguments; index++)
        printf("    f%zu(%g) = %.15g", number, arguments[index], compiled(arguments[index]));
    putchar('\n');
    for (int count = 0; busy && count < BUSY_CALLS; count++)
        compiled(count);
}

/* The life of a piece of code: allocate, write, make executable, call. Returns an exit status. */
static int run(const char *text, size_t number, bool busy, jitmem_mapper **mapper)
{
    struct code measured = {.bytes = NULL};
    struct syntax_error error;
    if (!parse(text, native_emitter(), &measured, &error)) {
        fprintf(stderr, "expr: in '%.60s', at %s%.20s%s: %s\n", text, *error.at ? "'" : "the end",
                error.at, *error.at ? "'" : "", error.cause);
        return EXIT_USAGE;
    }

    char name[256];
    make_name(name, sizeof name, number, text);
    jitmem_block block = {NULL, 0};
    int status = jitmem_mapper_new(name, NULL, mapper);
    if (status == 0)
        status = jitmem_allocate(*mapper, JITMEM_CODE, measured.size, NULL,
                                 JITMEM_READ | JITMEM_WRITE, &block);
    if (status == 0) {
        parse(text, native_emitter(), &(struct code){.bytes = block.base}, &error);
        status = jitmem_protect(*mapper, block, JITMEM_READ | JITMEM_EXEC);
    }
    if (status == 0) {
        /* For perf and GDB, if JITMEM_TOOLS asks for them. */
        snprintf(name, sizeof name, "f%zu", number);
        status = jitmem_name_code(*mapper, (jitmem_block){block.base, measured.size}, name);
    }
    if (status != 0) {
        fprintf(stderr, "expr: %s\n", jitmem_last_error());
        return EXIT_FAILURE;
    }

    printf("\n%s\n", jitmem_mapper_name(*mapper));
    call(block, number, busy);
    show_region(block);
    return EXIT_SUCCESS;
}

static int run_all(const char *const *texts, size_t count, bool busy)
{
    /* All stay alive to the end, so that each function has an address of its own. */
    jitmem_mapper **mappers = calloc(count, sizeof(jitmem_mapper *));
    if (!mappers) {
        perror("expr");
        return EXIT_FAILURE;
    }
    printf("jitmem %s, %s backend\n", jitmem_version(), jitmem_backend());
    int status = EXIT_SUCCESS;
    for (size_t index = 0; index < count && status == EXIT_SUCCESS; index++) {
        fflush(stdout); /* keeps results ahead of an error */
        status = run(texts[index], index + 1, busy, &mappers[index]);
    }
    for (size_t index = 0; index < count; index++)
        jitmem_mapper_free(mappers[index]);
    free(mappers);
    return status;
}

int main(int argc, char **argv)
{
    /* Anything but the two options is an expression, because those may start with a minus. */
    const bool busy = argc > 1 && strcmp(argv[1], "--busy") == 0;
    const int first = busy ? 2 : 1;
    int status = EXIT_SUCCESS;
    if (argc > first && strcmp(argv[first], "--help") == 0) {
        fputs(usage, stdout);
    } else if (!native_emitter()) {
        fputs("expr: this example generates code only for x86-64 and aarch64\n", stderr);
        status = EXIT_NO_EMITTER;
    } else if (argc > first) {
        status = run_all((const char *const *)argv + first, (size_t)(argc - first), busy);
    } else {
        status = run_all(samples, sizeof samples / sizeof *samples, busy);
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fputs("expr: cannot write the output\n", stderr);
        return EXIT_FAILURE;
    }
    return status;
}
