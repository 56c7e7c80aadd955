/*
 * The shared library is opened, used by several threads, and closed while they live, many times
 * over. Nothing here calls the copy of the library that tests are linked with.
 *
 * It is unmapped each time, unless it has loaded an engine: then other threads may hold state that
 * only they can free, so it asks to stay.
 */
#include "fixtures/soak/notes.h"
#include "fixtures/soak/usage.h"
#include "fixtures/tools/files.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY ".libs/libjitmem.so"

/* Calls a function of the open library. */
#define CALL(name, ...) ((__typeof__(name) *)find(#name))(__VA_ARGS__)
#define MUST(name, ...)                                                                            \
    (CALL(name, __VA_ARGS__) == 0 ? (void)0 : FAIL(#name ": %s", CALL(jitmem_last_error, )))

enum { THREADS = 3, ENGINES = 6 /* the last of them share pages */, CYCLES = 200, FEW_CYCLES = 2 };

static char library_path[PATH_MAX];
static void *library, *cxx_runtime;
static jitmem_mapper *mapper;
static jitmem_pool *pool;
static jitmem_engine *engines[ENGINES];
static size_t engine_count;

/* What a case does. */
static struct {
    unsigned tools;
    jitmem_input inputs[4];
    size_t input_count;
    const char *start_notes, *end_notes;
    const char *kept_notes; /* instead, where other threads keep the engine */
    void (*use)(jitmem_engine *engine);
} plan;

/* Before a case leaves the build tree. */
__attribute__((constructor)) static void find_library(void)
{
    if (!realpath(LIBRARY, library_path))
        library_path[0] = '\0';
}

static void *find(const char *name)
{
    void *address = dlsym(library, name);
    CHECK(address != NULL);
    return address;
}

static void *look_up(jitmem_engine *engine, const char *name)
{
    void *address = NULL;
    MUST(jitmem_engine_lookup, engine, name, &address);
    return address;
}

static void use_block(void)
{
    jitmem_block block;
    MUST(jitmem_allocate, mapper, JITMEM_CODE, CODE_SIZE, NULL, READ_WRITE, &block);
    code_write(block.base, 5);
    MUST(jitmem_name_code, mapper, block, "in_a_block");
    MUST(jitmem_protect, mapper, block, READ_EXEC);
    CHECK_INT(code_run(block.base), 5);
    CHECK_INT(CALL(jitmem_protect, mapper, block, READ_EXEC | JITMEM_WRITE), -EPERM);
    CHECK_CONTAINS(CALL(jitmem_last_error, ), "JITMEM_ALLOW_WX");
    MUST(jitmem_release, mapper, &block);
}

static void use_pool(void)
{
    unsigned char code[CODE_SIZE];
    void *added = NULL;
    MUST(jitmem_pool_add, pool, code, code_write(code, 6), "in_a_pool", &added);
    CHECK_INT(code_run(added), 6);
    MUST(jitmem_pool_patch, pool, added, code, code_write(code, 7));
    CHECK_INT(code_run(added), 7);
    MUST(jitmem_pool_release, pool, added);
}

static void *use_and_outlive(void *unused)
{
    use_block();
    use_pool();
    for (size_t i = 0; i < engine_count; i++)
        plan.use(engines[i]);
    meet(THREADS + 1);
    meet(THREADS + 1); /* the library has been closed */
    return unused;
}

static jitmem_engine *load_engine(void)
{
    const jitmem_resolver runtime = {resolve_in_library, cxx_runtime};
    const jitmem_engine_options options = noting_options(mapper, &runtime);
    jitmem_engine *engine = NULL;
    MUST(jitmem_engine_load, plan.inputs, plan.input_count, &options, &engine);
    CHECK_NOTES(plan.start_notes);
    return engine;
}

static void use_and_free(jitmem_engine *engine, bool has_other_threads)
{
    plan.use(engine);
    CALL(jitmem_engine_free, engine);
    CHECK_NOTES(has_other_threads && plan.kept_notes ? plan.kept_notes : plan.end_notes);
}

static void open_library(void)
{
    library = dlopen(library_path, RTLD_NOW);
    if (!library)
        FAIL("dlopen: %s", dlerror());
    const jitmem_mapper_options options = {.struct_size = sizeof options, .flags = plan.tools};
    MUST(jitmem_mapper_new, TEST_NAME, &options, &mapper);
    MUST(jitmem_pool_new, mapper, NULL, &pool);
    while (plan.input_count && engine_count < ENGINES)
        engines[engine_count++] = load_engine();
}

static void close_library(bool has_other_threads)
{
    while (engine_count > 0)
        use_and_free(engines[--engine_count], has_other_threads);
    jitmem_mapper_stats stats = {.struct_size = sizeof stats};
    MUST(jitmem_mapper_get_stats, mapper, &stats);
    CHECK_SIZE(stats.tool_failures, 0);
    CALL(jitmem_pool_free, pool);
    CALL(jitmem_mapper_free, mapper);
    CHECK_INT(dlclose(library), 0);
#ifdef __GLIBC__ /* musl never unmaps a library */
    CHECK_INT(mapping_count(library_path) > 0, plan.input_count > 0);
#endif
}

/* Fork handlers and exit handlers that were left behind would be called here. */
static void fork_and_exit(void)
{
    const pid_t child = test_fork();
    if (child == 0)
        exit(EXIT_SUCCESS);
    test_wait(child);
    CHECK_NOTES("");
}

static void cycle(void)
{
    pthread_t threads[THREADS];
    open_library();
    for (size_t i = 0; i < THREADS; i++)
        CHECK_INT(pthread_create(&threads[i], NULL, use_and_outlive, NULL), 0);
    use_block();
    meet(THREADS + 1);
    close_library(true);
    meet(THREADS + 1);
    for (size_t i = 0; i < THREADS; i++)
        CHECK_INT(pthread_join(threads[i], NULL), 0);
    fork_and_exit();
}

static size_t free_keys(void)
{
    static pthread_key_t keys[4096];
    size_t count = 0;
    while (count < COUNT(keys) && pthread_key_create(&keys[count], NULL) == 0)
        count++;
    for (size_t i = 0; i < count; i++)
        CHECK_INT(pthread_key_delete(keys[i]), 0);
    return count;
}

static void warm_up(void)
{
    open_library();
    for (size_t i = can_measure_memory() && engine_count ? LOADS_TO_FILL_STORES : 0; i > 0; i--)
        use_and_free(load_engine(), false);
    close_library(false);
    cycle();
}

static void repeat_cycles(void)
{
    static notebook book;
    if (host_is_static() || !*library_path)
        test_skip("this build has no " LIBRARY ", or cannot open it");
    use_notebook(&book);
    const size_t cycles = can_measure_memory() && !is_slow() ? CYCLES : FEW_CYCLES;
    warm_up();
    const size_t keys = free_keys();
    const usage early = usage_now();
    for (size_t i = 0; i < cycles; i++) {
        test_context("cycle %zu", i);
        cycle();
    }
    /* Less than the smallest heap block, or a page, for each cycle. */
    check_flat(early, usage_now(),
               (usage){.heap = 4 * KIB, .resident = 64 * PAGE, .mapped = 64 * PAGE, .mappings = 8});
    CHECK_SIZE(free_keys(), keys);
    CHECK_SIZE(mapping_count(TEST_NAME), 0);
}

static void use_thread_locals(jitmem_engine *engine)
{
    CHECK_INT(code_run(look_up(engine, "count")), 11);
}

static void plan_c_engines(void)
{
    plan.inputs[plan.input_count++] = fixture("tls.o");
    plan.inputs[plan.input_count++] = fixture("order.o");
    plan.start_notes = C_START;
    plan.end_notes = C_END;
    plan.use = use_thread_locals;
}

static void after_blocks_pools_and_errors(void)
{
    repeat_cycles();
}

static void after_thread_locals_and_exit_handlers(void)
{
    plan_c_engines();
    repeat_cycles();
}

static void use_cxx(jitmem_engine *engine)
{
    static _Thread_local notebook book;
    use_notebook(&book);
    CHECK_INT(code_run(look_up(engine, "use_thread_local")), 0);
    CHECK_NOTES("own ");
    void *const thrower[] = {look_up(engine, "throw_seven")};
    CHECK_INT(((int (*)(void *const *))look_up(engine, "catch_value"))(thrower), 7);
}

static void after_exceptions_and_thread_local_objects(void)
{
    plan.inputs[plan.input_count++] = fixture("objects.o");
    plan.inputs[plan.input_count++] = fixture("exceptions.o");
    cxx_runtime = open_fixture("exceptions.so");
    plan.start_notes = "first second ";
    plan.end_notes = "~own ~second ~first ";
    plan.kept_notes = "~own ";
    plan.use = use_cxx;
    repeat_cycles();
}

static void after_every_tool(void)
{
    plan.tools = JITMEM_TOOL_PERF | JITMEM_TOOL_PERFMAP | JITMEM_TOOL_JITDUMP | JITMEM_TOOL_GDB;
    in_scratch(repeat_cycles);
}

static void after_every_tool_with_engines(void)
{
    plan_c_engines();
    after_every_tool();
}

static const test_case cases[] = {
    CASE(after_blocks_pools_and_errors),
    CASE(after_thread_locals_and_exit_handlers),
    CASE(after_exceptions_and_thread_local_objects),
    CASE(after_every_tool),
    CASE(after_every_tool_with_engines),
};

TEST_MAIN(cases, .ignores_backend = true)
