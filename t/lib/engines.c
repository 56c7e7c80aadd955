/* Fixtures, and the engines made of them. */
#include "engines.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIRECTORY "t/objects/"

enum { IN_BLOCK, IN_SHARED_PAGES };
enum { ENGINES_WITH_BLOCKS = 4, MOST_INPUTS = 8, MOST_THREADS = 16, NAME_SIZE = 64 };
enum { MOST_RESOLVERS = 8 };

const test_variant placements[2] = {{"block", IN_BLOCK}, {"shared pages", IN_SHARED_PAGES}};

static jitmem_mapper *home;
static jitmem_engine *ballast[ENGINES_WITH_BLOCKS];
static off_t notes_taken;

bool in_shared_pages(void)
{
    return test_variant_value() == IN_SHARED_PAGES;
}

/* Found out without the library, so that a wrong verdict of its own cannot skip the tests. */
bool engine_is_supported(void)
{
#if defined(__ELF__) && defined(__LP64__) &&                                                       \
    (defined(__x86_64__) || defined(__AARCH64EL__) || defined(__riscv))
    return true;
#else
    return false;
#endif
}

static void find_fixture(const char *name, char *path, size_t size)
{
    if (!engine_is_supported())
        test_skip("there is no engine for this system");
    if (access(DIRECTORY "tiny.o", R_OK) != 0)
        FAIL("there are no fixtures in " DIRECTORY "; run this where make check was run");
    (void)snprintf(path, size, DIRECTORY "%s", name);
    if (access(path, R_OK) != 0)
        test_skip("the toolchain cannot make %s; see " DIRECTORY "left-out.txt", name);
}

static jitmem_input read_fixture(const char *name)
{
    char path[2 * NAME_SIZE];
    find_fixture(name, path, sizeof path);
    FILE *file = fopen(path, "rb");
    CHECK(file != NULL);
    struct stat status;
    CHECK_SYSTEM(fstat(fileno(file), &status));
    const size_t size = (size_t)status.st_size;
    void *data = malloc(size);
    CHECK(data != NULL);
    CHECK_SIZE(fread(data, 1, size, file), size);
    CHECK_SYSTEM(fclose(file));
    return (jitmem_input){strdup(name), data, size};
}

/* Threads may share a fixture once it has been read. */
jitmem_input fixture(const char *name)
{
    static jitmem_input known[32];
    size_t index = 0;
    while (known[index].name && strcmp(known[index].name, name) != 0)
        CHECK(++index < COUNT(known));
    if (!known[index].name)
        known[index] = read_fixture(name);
    return known[index];
}

void *open_fixture(const char *name)
{
    char path[2 * NAME_SIZE];
    find_fixture(name, path, sizeof path);
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        test_skip("dlopen refuses: %s", dlerror());
    return library;
}

void *resolve_in_library(void *library, const char *name)
{
    return dlsym(library, name);
}

void use_mapper(jitmem_mapper *mapper)
{
    home = mapper;
    for (size_t i = 0; i < COUNT(ballast); i++) {
        const jitmem_input input = fixture("tiny.o");
        const jitmem_engine_options options = {.struct_size = sizeof options, .mapper = mapper};
        if (in_shared_pages())
            CHECK_OK(jitmem_engine_load(&input, 1, &options, &ballast[i]));
    }
}

jitmem_mapper *case_mapper(void)
{
    if (!home)
        use_mapper(new_mapper());
    return home;
}

void finish(jitmem_engine *engine)
{
    jitmem_engine_free(engine);
    for (size_t i = 0; i < COUNT(ballast); i++) {
        jitmem_engine_free(ballast[i]);
        ballast[i] = NULL;
    }
    const jitmem_mapper_stats stats = stats_of(home);
    CHECK_SIZE(stats.live_blocks, 0);
    for (size_t purpose = 0; purpose < COUNT(stats.live_bytes); purpose++)
        CHECK_SIZE(stats.live_bytes[purpose], 0);
    jitmem_mapper_free(home);
    home = NULL;
}

bool host_is_static(void)
{
    return dlsym(RTLD_DEFAULT, "getpid") == NULL;
}

void skip_with_unwinder(const char *name, const char *reason)
{
    void *raise = dlsym(RTLD_DEFAULT, "_Unwind_RaiseException");
    Dl_info info;
    if (raise && dladdr(raise, &info) && strstr(info.dli_fname, name))
        test_skip("%s", reason);
}

static void *resolve_in_libc(void *context, const char *name)
{
    const jitmem_binding used[] = {{"_exit", (void *)_exit},
                                   {"getpid", (void *)getpid},
                                   {"strlen", (void *)strlen},
                                   {"write", (void *)write}};
    (void)context;
    for (size_t i = 0; i < COUNT(used); i++)
        if (strcmp(name, used[i].name) == 0)
            return used[i].address;
    return NULL;
}

/* As any static host must, offers by itself what the fixtures take from the C library. */
static void offer_libc(jitmem_engine_options *options, jitmem_resolver room[MOST_RESOLVERS])
{
    if (options->resolver_count && !options->resolvers)
        return;
    CHECK(options->resolver_count < MOST_RESOLVERS);
    for (size_t i = 0; i < options->resolver_count; i++)
        room[i] = options->resolvers[i];
    room[options->resolver_count++] = (jitmem_resolver){resolve_in_libc, NULL};
    options->resolvers = room;
}

int try_inputs(const jitmem_input *inputs, size_t count, jitmem_engine_options options,
               jitmem_engine **engine)
{
    jitmem_resolver resolvers[MOST_RESOLVERS];
    if (host_is_static() && !(options.flags & JITMEM_ENGINE_NO_PROCESS))
        offer_libc(&options, resolvers);
    options.struct_size = sizeof options;
    options.mapper = options.mapper ? options.mapper : case_mapper();
    *engine = (jitmem_engine *)(void *)&home; /* anything but NULL */
    const int result = jitmem_engine_load(inputs, count, &options, engine);
    CHECK_INT(*engine != NULL, result == 0);
    return result;
}

static int try_names(const char *names, jitmem_engine_options options, jitmem_engine **engine)
{
    jitmem_input inputs[MOST_INPUTS];
    size_t count = 0;
    for (size_t length; *names; names += length + (names[length] == ' ')) {
        char name[NAME_SIZE] = "";
        length = strcspn(names, " ");
        CHECK(length < sizeof name && count < COUNT(inputs));
        inputs[count++] = fixture(memcpy(name, names, length));
    }
    return try_inputs(inputs, count, options, engine);
}

jitmem_engine *load_with(const char *names, jitmem_engine_options options)
{
    jitmem_engine *engine = NULL;
    CHECK_OK(try_names(names, options, &engine));
    return engine;
}

jitmem_engine *load(const char *names)
{
    return LOAD(names, .flags = 0);
}

int load_result(const char *names, jitmem_engine_options options)
{
    jitmem_engine *engine = NULL;
    const int result = try_names(names, options, &engine);
    jitmem_engine_free(engine);
    return result;
}

bool defines(jitmem_engine *engine, const char *name)
{
    void *address = &address;
    const int result = jitmem_engine_lookup(engine, name, &address);
    CHECK_RESULT(result, address ? 0 : -ENOENT);
    return result == 0;
}

void *address_of(jitmem_engine *engine, const char *name)
{
    void *address = NULL;
    CHECK_OK(jitmem_engine_lookup(engine, name, &address));
    return address;
}

int call(jitmem_engine *engine, const char *name)
{
    return code_run(address_of(engine, name));
}

void check_message(const char *file, int line, const char *const *parts)
{
    for (; *parts; parts++)
        check_contains(file, line, "the message", jitmem_last_error(), *parts);
}

void capture_notes(void)
{
    FILE *file = tmpfile();
    CHECK(file != NULL);
    CHECK_SYSTEM(dup2(fileno(file), STDOUT_FILENO));
    CHECK_SYSTEM(fclose(file));
}

const char *take_notes(void)
{
    static char text[512];
    const ssize_t size = pread(STDOUT_FILENO, text, sizeof text - 1, notes_taken);
    CHECK_SYSTEM(size);
    notes_taken += size;
    text[size] = '\0';
    return text;
}

void run_threads(size_t count, void *(*function)(void *index))
{
    pthread_t threads[MOST_THREADS];
    size_t indexes[MOST_THREADS];
    CHECK(count <= MOST_THREADS);
    for (size_t i = 0; i < count; i++) {
        indexes[i] = i;
        CHECK_INT(pthread_create(&threads[i], NULL, function, &indexes[i]), 0);
    }
    for (size_t i = 0; i < count; i++)
        CHECK_INT(pthread_join(threads[i], NULL), 0);
}

void need_static_tls(void)
{
    fixture("static-tls.o");
#ifndef __GLIBC__
    test_skip("only glibc gives static TLS to a library that is opened late");
#endif
    if (host_is_static())
        test_skip("a statically linked program has no dynamic linker to ask");
}
