/* What a full heap does to the parts of an engine that have no result to report it in. */
#include "failing/calls.h"
#include "lib/objects.h"

#include <string.h>

/* Fails each call of a load in turn. Returns how many of the loads worked and counted a failure. */
static size_t count_tool_failures(jitmem_input input, unsigned tool)
{
    size_t counted = 0;
    for (size_t nth = 1, struck = 1; struck; nth++) {
        test_context("call %zu fails", nth);
        jitmem_mapper *mapper = case_mapper();
        const jitmem_engine_options options = {.flags = tool, .mapper = mapper};
        jitmem_engine *engine = NULL;
        jitmem_set_error("as before");
        faults_start(ONCE, nth);
        const int result = jitmem_engine_load(&input, 1, &options, &engine);
        struck = faults_struck();
        faults_stop();
        CHECK_INT(strcmp(jitmem_last_error(), "as before") == 0, result == 0);
        CHECK_AT_MOST(stats_of(mapper).tool_failures, struck);
        counted += result == 0 && stats_of(mapper).tool_failures;
        finish(engine);
    }
    return counted;
}

/* One for the list of the objects, and one for the copy of the only one. */
static void a_failure_to_tell_gdb_is_counted(void)
{
    CHECK_SIZE(count_tool_failures(fixture("tiny.o"), JITMEM_TOOL_GDB), 2);
}

static jitmem_engine *engine;

static void the_loading_thread_has_its_thread_locals_already(void)
{
    engine = load("tls.o");
    faults_start(FROM_THEN_ON, 1);
    CHECK_INT(call(engine, "count"), 11);
    faults_stop();
    finish(engine);
}

static void *prepare_and_count(void *unused)
{
    void *base = &base;
    faults_start(FROM_THEN_ON, 1);
    CHECK_RESULT(jitmem_engine_lookup(engine, "_TLS_MODULE_BASE_", &base), -ENOMEM);
    CHECK_POINTER(base, NULL);
    faults_stop();
    base = address_of(engine, "_TLS_MODULE_BASE_");
    faults_start(FROM_THEN_ON, 1);
    CHECK_INT(call(engine, "count"), 11);
    CHECK_POINTER(address_of(engine, "counter"), base); /* the only one with a value */
    faults_stop();
    return unused;
}

static void another_thread_can_get_its_own_in_advance(void)
{
    engine = load("tls.o");
    run_threads(1, prepare_and_count);
    finish(engine);
    engine = load("tiny.o");
    CHECK(!defines(engine, "_TLS_MODULE_BASE_"));
    finish(engine);
}

static void *access_without_heap(void *unused)
{
    void *(*locate)(void) = (void *(*)(void))address_of(engine, "locate_zeros");
    faults_start(FROM_THEN_ON, 1);
    const char *zeros = locate();
    faults_stop();
    CHECK_MESSAGE("heap", "thread-locals");
    CHECK_AT_LEAST((uintptr_t)zeros, UINTPTR_MAX - UINT32_MAX); /* which no process can map */
    CHECK(!can_read(zeros));
    CHECK_INT(call(engine, "count"), 11);
    return unused;
}

static void an_access_that_finds_no_heap_gets_an_address_that_faults(void)
{
    engine = load("tls.o");
    run_threads(1, access_without_heap);
    finish(engine);
}

static const test_case cases[] = {
    CASE(a_failure_to_tell_gdb_is_counted),
    CASE(the_loading_thread_has_its_thread_locals_already),
    CASE(another_thread_can_get_its_own_in_advance),
    CASE(an_access_that_finds_no_heap_gets_an_address_that_faults),
};

TEST_MAIN(cases, .ignores_backend = true)
