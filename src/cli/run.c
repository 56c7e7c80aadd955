/* The subcommand run: loads objects and archives, and calls their main. */
#include "cli/files.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

typedef struct request {
    const char *entry;
    const char *name;
    const char **required; /* of -u */
    size_t required_count;
    word_list short_names; /* of -l */
    file_list list;
    char ***files; /* each is a word of the command line */
    size_t file_count;
    /* The program's name, what follows "--", NULL, and as for any main the environment. */
    char **arguments;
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
        words_add(&asked.list.libraries, given.value);
        break;
    case 'l':
        words_add(&asked.short_names, given.value);
        break;
    case 'L':
        files_add_folder(&asked.list, given.value);
        break;
    case 'u':
        asked.required[asked.required_count++] = given.value;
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
    static const char *const usual[] = {"m", "mvec", "atomic", "stdc++"};
    static size_t opened;
    (void)context;
    while (opened < sizeof usual / sizeof usual[0] && !dlsym(RTLD_DEFAULT, name))
        open_library(usual[opened++]);
    return resolve_for_libm(name); /* the engine looks in the process next */
}

/* The inputs' singletons give way only to a library that is open before the load. */
static int open_libraries(const file_list *list)
{
    for (size_t index = 0; index < list->libraries.count; index++) {
        const char *why = open_library(list->libraries.words[index]);
        if (why)
            return fail("cannot open the library ", list->libraries.words[index], why);
    }
    bool uses_std = false;
    for (size_t index = 0; index < list->count && !uses_std; index++)
        uses_std = memmem(list->inputs[index].data, list->inputs[index].size, "\0_ZNS", 5);
    if (uses_std && !dlsym(RTLD_DEFAULT, "__cxa_throw"))
        open_library("stdc++");
    return EXIT_SUCCESS;
}

static int load(const file_list *list)
{
    const jitmem_resolver resolver = {resolve_in_usual_libraries, NULL};
    const char *entry = asked.entry ? asked.entry : list->entry ? list->entry : "main";
    /* The entry is exported, and not just required, so that it has to be a function. */
    jitmem_engine_options options = {.struct_size = sizeof options,
                                     .resolvers = &resolver,
                                     .resolver_count = 1,
                                     .exported = &entry,
                                     .exported_count = 1,
                                     .export_prefix = "",
                                     .required = asked.required,
                                     .required_count = asked.required_count,
                                     .arguments = asked.arguments};
    int error = asked.name ? jitmem_mapper_new(asked.name, NULL, &options.mapper) : 0;
    if (!error)
        error = jitmem_engine_load(list->inputs, list->count, &options, &engine);
    jitmem_mapper_free(options.mapper);
    return error;
}

static int read_files(jitmem_input *files)
{
    int status = EXIT_SUCCESS;
    for (size_t index = 0; index < asked.file_count && status == EXIT_SUCCESS; index++) {
        files[index].name = *asked.files[index];
        status = read_input(&files[index], asked.list.convert);
        if (status == EXIT_SUCCESS)
            status = files_add(&asked.list, &files[index]);
    }
    for (size_t index = 0; index < asked.short_names.count && status == EXIT_SUCCESS; index++)
        status = files_add_short(&asked.list, asked.short_names.words[index]);
    return status;
}

static int read_and_load(char **argv)
{
    jitmem_input *files = needed(calloc(asked.file_count, sizeof *files));
    const restart again = {argv, asked.files, files, asked.file_count};
    int status = read_files(files);
    /* The constructors of libraries must run once, so no restart may come after them. */
    const bool has_libraries = asked.list.libraries.count > 0;
    if (status == EXIT_SUCCESS && has_libraries)
        restart_if_tls_is_large(&again, &asked.list);
    if (status == EXIT_SUCCESS)
        status = open_libraries(&asked.list);
    int error = status == EXIT_SUCCESS ? load(&asked.list) : 0;
    if (error == -ENOSPC && !has_libraries)
        restart_as_told(&again);
    for (size_t index = 0; index < asked.file_count; index++)
        free((void *)files[index].data);
    free(files);
    files_free(&asked.list);
    return error ? fail(jitmem_last_error(), "", "") : status;
}

int run_with(int argc, char **argv, const run_extras *extras)
{
    size_t words = (size_t)argc + 4; /* with the ends of both, and of an auxiliary vector */
    for (char **variable = environ; *variable; variable++)
        words++;
    asked = (request){.required = needed(calloc((size_t)argc, sizeof *asked.required)),
                      .list.convert = extras->convert,
                      .files = needed(calloc((size_t)argc, sizeof *asked.files)),
                      .arguments = needed(calloc(words, sizeof *asked.arguments)),
                      .argument_count = 1};
    int status = parse(argc, argv, extras);
    if (status == EXIT_SUCCESS)
        status = read_and_load(argv - 1); /* from the program's name on */
    if (status != EXIT_SUCCESS)
        return status;
    void (*entry)(void) = (void (*)(void))jitmem_engine_exported(engine, 0);
    errno = 0;
    /* As from any main: exit runs the destructors while other threads may still be in the code. */
    exit(((int (*)(int, char **, char **))entry)(asked.argument_count, asked.arguments, environ));
}
