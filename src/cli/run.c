/* The subcommand run: loads objects and archives, and calls their main. */
#include "cli/files.h"

#include <dlfcn.h>
#include <errno.h>
#include <jitmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

typedef struct request {
    const char *entry;
    const char *name;
    const char **libraries;
    size_t library_count;
    char ***files; /* each is a word of the command line */
    size_t file_count;
    char **arguments; /* the program's: its name, what follows "--", NULL, and as for any main the
                         environment */
    int argument_count;
} request;

/* Kept reachable for as long as the program runs, exit handlers included. */
static request asked;
static jitmem_engine *engine;

/* Static TLS is aligned only as well as the executable's own thread-locals are. */
__attribute__((used)) static _Thread_local _Alignas(4096) char aligns_static_tls;

/* Lists the arguments up to the program's own. The list has argc items, and zeros end it. */
static void list_arguments(int argc, char **argv, const run_extras *extras, argument *list)
{
    for (int count = 0; count < argc - 1 && optind < argc; count++) {
        list[count] = next_argument(argc, argv, extras->letters, extras->names);
        if (list[count].key == DOUBLE_DASH)
            return;
    }
}

static bool has_options(char **argv)
{
    for (char **word = argv; *word && strcmp(*word, "--") != 0; word++)
        if ((*word)[0] == '-' && (*word)[1] != '\0')
            return true;
    return false;
}

/*
 * The program must find getopt unused. glibc fixes the order of scanning at the first call, and
 * reads it anew only if optind is 0, which no program starts with. So a child makes our calls.
 */
static void list_leaving_getopt_unused(int argc, char **argv, const run_extras *extras,
                                       argument *shared_list)
{
    if (!has_options(argv)) {
        list_arguments(argc, argv, extras, shared_list);
        optind = 1;
        return;
    }
    const pid_t child = fork();
    if (child == 0) {
        list_arguments(argc, argv, extras, shared_list);
        _exit(EXIT_SUCCESS);
    }
    if (child > 0) {
        waitpid(child, NULL, 0); /* also waits if SIGCHLD is ignored */
        return;
    }
    /* No process is to be had. glibc will then ignore a "+" or "-" before the program's letters. */
    list_arguments(argc, argv, extras, shared_list);
    optind = 0;
    getopt_long(1, argv, "", extras->names, NULL);
}

static int use_argument(argument given, const run_extras *extras)
{
    switch (given.key) {
    case ENTRY_KEY:
        asked.entry = given.value;
        break;
    case NAME_KEY:
        asked.name = given.value;
        break;
    case LIBRARY_KEY:
        asked.libraries[asked.library_count++] = given.value;
        break;
    case OPERAND:
        if (**given.word == '\0')
            return usage_error("a file cannot be named", "");
        asked.files[asked.file_count++] = given.word;
        break;
    case DOUBLE_DASH:
        for (char **word = given.word + 1; *word; word++)
            asked.arguments[asked.argument_count++] = *word;
        break;
    default:
        if (!extras->set_option || !extras->set_option(given))
            return refuse_argument("run", given);
    }
    return EXIT_SUCCESS;
}

static int parse(int argc, char **argv, const run_extras *extras)
{
    const size_t size = (size_t)argc * sizeof(argument);
    argument *list = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    if (list == MAP_FAILED)
        return fail("cannot map memory for the arguments", "", strerror(errno));
    list_leaving_getopt_unused(argc, argv, extras, list);
    int status = EXIT_SUCCESS;
    for (size_t index = 0; list[index].word && status == EXIT_SUCCESS; index++)
        status = use_argument(list[index], extras);
    munmap(list, size);
    if (status != EXIT_SUCCESS)
        return status;
    if (asked.file_count == 0)
        return usage_error("run needs an object or an archive", NULL);
    asked.arguments[0] = needed(strdup(*asked.files[0]));
    for (size_t index = 0; environ[index]; index++)
        asked.arguments[(size_t)asked.argument_count + 1 + index] = environ[index];
    return EXIT_SUCCESS;
}

/* glibc's libm.a counts on libc.a, and the shared library has other names for a few things. */
static void *resolve_for_libm(const char *name)
{
    static const char *const renamed[] = {"__frexp", "__ldexp", "__scalbn"};
    for (size_t index = 0; index < sizeof renamed / sizeof *renamed; index++)
        if (strncmp(name, renamed[index], strlen(renamed[index])) == 0)
            return dlsym(RTLD_DEFAULT, name + 2);
    if (strcmp(name, "_dl_x86_cpu_features") != 0)
        return NULL;
    void *get = dlsym(RTLD_DEFAULT, "_dl_x86_get_cpu_features");
    if (!get)
        get = dlsym(RTLD_DEFAULT, "__get_cpu_features"); /* before glibc 2.26 */
    return get ? ((void *(*)(void))(uintptr_t)get)() : NULL;
}

/* Opens the libraries that a compiler driver would link, but only for a name that needs them. */
static void *resolve_in_usual_libraries(void *context, const char *name)
{
    static const char *const usual[] = {"m", "atomic", "stdc++"};
    static size_t opened;
    (void)context;
    while (opened < sizeof usual / sizeof usual[0] && !dlsym(RTLD_DEFAULT, name))
        open_library(usual[opened++]);
    return resolve_for_libm(name); /* the engine looks in the process next */
}

/* A pipe cannot be read twice, so the command that starts again gets a file in its place. */
static void keep_for_restart(char **word, const jitmem_input *file)
{
    struct stat status;
    const bool is_standard = strcmp(*word, "-") == 0;
    if (!is_standard && stat(*word, &status) == 0 && S_ISREG(status.st_mode))
        return;
    FILE *copy = tmpfile();
    if (!copy || fwrite(file->data, 1, file->size, copy) != file->size ||
        fseek(copy, 0, SEEK_SET) != 0)
        exit(fail("cannot keep a copy of ", *word, strerror(errno)));
    if (is_standard)
        dup2(fileno(copy), STDIN_FILENO);
    else
        *word = format_text("/dev/fd/%d", dup(fileno(copy)));
}

/* Only a process that starts anew can get more static TLS. The engine's message says how much. */
static void restart_with_room(char **argv, const jitmem_input *files)
{
    const char *setting = strstr(jitmem_last_error(), "glibc.rtld.optional_static_tls=");
    const char *old = getenv("GLIBC_TUNABLES");
    if (!setting || (old && strstr(old, setting)))
        return;
    char *tunables = format_text("%s%s%s", old ? old : "", old && *old ? ":" : "", setting);
    for (size_t index = 0; index < asked.file_count; index++)
        keep_for_restart(asked.files[index], &files[index]);
    if (setenv("GLIBC_TUNABLES", tunables, 1) == 0)
        execv("/proc/self/exe", argv);
    free(tunables);
}

static int load(const file_list *list)
{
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
        error = jitmem_engine_load(list->inputs, list->count, &options, &engine);
    jitmem_mapper_free(options.mapper);
    return error;
}

static int read_and_load(char **argv, const run_extras *extras)
{
    for (size_t index = 0; index < asked.library_count; index++) {
        const char *why = open_library(asked.libraries[index]);
        if (why)
            return fail("cannot open the library ", asked.libraries[index], why);
    }
    jitmem_input *files = needed(calloc(asked.file_count, sizeof *files));
    file_list list = {0};
    int status = EXIT_SUCCESS;
    for (size_t index = 0; index < asked.file_count && status == EXIT_SUCCESS; index++) {
        files[index].name = *asked.files[index];
        if ((status = read_input(&files[index])) == EXIT_SUCCESS)
            status = files_add(&list, &files[index], extras);
    }
    int error = status == EXIT_SUCCESS ? load(&list) : 0;
    if (error == -ENOSPC)
        restart_with_room(argv, files);
    for (size_t index = 0; index < asked.file_count; index++)
        free((void *)files[index].data);
    free(files);
    files_free(&list);
    return error ? fail(jitmem_last_error(), "", "") : status;
}

int run_with(int argc, char **argv, const run_extras *extras)
{
    size_t words = (size_t)argc + 4; /* with the ends of both, and of an auxiliary vector */
    for (char **variable = environ; *variable; variable++)
        words++;
    asked = (request){.entry = "main",
                      .libraries = needed(calloc((size_t)argc, sizeof *asked.libraries)),
                      .files = needed(calloc((size_t)argc, sizeof *asked.files)),
                      .arguments = needed(calloc(words, sizeof *asked.arguments)),
                      .argument_count = 1};
    int status = parse(argc, argv, extras);
    if (status == EXIT_SUCCESS)
        status = read_and_load(argv - 1, extras); /* from the program's name on */
    if (status != EXIT_SUCCESS)
        return status;
    void (*entry)(void) = (void (*)(void))jitmem_engine_exported(engine, 0);
    errno = 0;
    /* As from any main: exit runs the destructors while other threads may still be in the code. */
    exit(((int (*)(int, char **, char **))entry)(asked.argument_count, asked.arguments, environ));
}
