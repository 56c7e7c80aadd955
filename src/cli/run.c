/* The subcommand run: loads objects and archives, and calls their main. */
#include "cli/cli.h"

#include <dlfcn.h>
#include <errno.h>
#include <jitmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern char **environ;

typedef struct request {
    const char *entry;
    const char *name;
    const char **libraries;
    size_t library_count;
    jitmem_input *inputs;
    size_t input_count;
    char **arguments; /* the program's: its name, what follows "--", and NULL */
    int argument_count;
} request;

/* Kept reachable for as long as the program runs, exit handlers included. */
static request asked;
static jitmem_engine *engine;

static int parse(char **word, const run_extras *extras)
{
    for (; *word && strcmp(*word, "--") != 0; word++) {
        const char *text = *word, *value = text;
        if (take_option("--entry", &word, &value))
            asked.entry = value;
        else if (take_option("--name", &word, &value))
            asked.name = value;
        else if (take_option("--library", &word, &value))
            asked.libraries[asked.library_count++] = value;
        else if (extras->take_option && extras->take_option(&word, &value))
            ;
        else if (text[0] == '-' && text[1])
            return usage_error("run does not take", text);
        else
            asked.inputs[asked.input_count++].name = text;
        if (!value || !*value)
            return usage_error(*text ? "a value is missing after" : "a file cannot be named", text);
    }
    if (asked.input_count == 0)
        return usage_error("run needs an object or an archive", NULL);
    asked.arguments[asked.argument_count++] = strdup(asked.inputs[0].name);
    for (word += *word != NULL; *word; word++)
        asked.arguments[asked.argument_count++] = *word;
    return asked.arguments[0] ? EXIT_SUCCESS : fail("out of memory", "", "");
}

/*
 * Returns NULL, or why it cannot. Parts of the C library have a linker script for libNAME.so, so
 * versions are tried too.
 */
static const char *open_library(const char *name)
{
    enum { MODE = RTLD_NOW | RTLD_GLOBAL, LAST_VERSION = 9 };
    static char why[1024];
    char path[256];
    why[0] = '\0';
    bool is_short = !strchr(name, '/') && !strstr(name, ".so");
    for (int version = -1; is_short && version <= LAST_VERSION; version++) {
        snprintf(path, sizeof path, version < 0 ? "lib%s.so" : "lib%s.so.%d", name, version);
        if (dlopen(path, MODE))
            return NULL;
        const char *error = dlerror();
        if (!strstr(error, path) || !strstr(error, strerror(ENOENT))) /* so the file is there */
            snprintf(why, sizeof why, "%s", error);
    }
    return why[0] ? why : dlopen(name, MODE) ? NULL : dlerror();
}

/* Opens the libraries that a compiler driver would link, but only for a name that needs them. */
static void *resolve_in_usual_libraries(void *context, const char *name)
{
    static const char *const usual[] = {"m", "stdc++"};
    static size_t opened;
    (void)context;
    while (!dlsym(RTLD_DEFAULT, name) && opened < sizeof usual / sizeof usual[0])
        open_library(usual[opened++]);
    return NULL; /* the engine looks in the process next */
}

static int load(const run_extras *extras)
{
    for (size_t index = 0; index < asked.library_count; index++) {
        const char *why = open_library(asked.libraries[index]);
        if (why)
            return fail("cannot open the library ", asked.libraries[index], why);
    }
    for (size_t index = 0; index < asked.input_count; index++)
        if (read_input(&asked.inputs[index]) != EXIT_SUCCESS ||
            (extras->convert && extras->convert(&asked.inputs[index]) != EXIT_SUCCESS))
            return EXIT_FAILURE;
    const jitmem_resolver resolver = {resolve_in_usual_libraries, NULL};
    /* The entry is exported, and not just required, so that it has to be a function. */
    jitmem_engine_options options = {.struct_size = sizeof options,
                                     .resolvers = &resolver,
                                     .resolver_count = 1,
                                     .exported = &asked.entry,
                                     .exported_count = 1,
                                     .export_prefix = "",
                                     .arguments = asked.arguments};
    int error = asked.name ? jitmem_mapper_new(asked.name, NULL, &options.mapper) : 0;
    if (!error)
        error = jitmem_engine_load(asked.inputs, asked.input_count, &options, &engine);
    jitmem_mapper_free(options.mapper);
    for (size_t index = 0; index < asked.input_count; index++)
        free((void *)asked.inputs[index].data);
    return error ? fail(jitmem_last_error(), "", "") : EXIT_SUCCESS;
}

int run_with(int argc, char **argv, const run_extras *extras)
{
    asked = (request){.entry = "main",
                      .libraries = calloc((size_t)argc + 1, sizeof *asked.libraries),
                      .inputs = calloc((size_t)argc + 1, sizeof *asked.inputs),
                      .arguments = calloc((size_t)argc + 2, sizeof *asked.arguments)};
    if (!asked.libraries || !asked.inputs || !asked.arguments)
        return fail("out of memory", "", "");
    int status = parse(argv, extras);
    if (status == EXIT_SUCCESS)
        status = load(extras);
    if (status != EXIT_SUCCESS)
        return status;
    void (*entry)(void) = (void (*)(void))jitmem_engine_exported(engine, 0);
    errno = 0;
    /* As from any main: exit runs the destructors while other threads may still be in the code. */
    exit(((int (*)(int, char **, char **))entry)(asked.argument_count, asked.arguments, environ));
}
