/* Every system call and allocation of the engine fails in its turn. */
#include "failing/sweep.h"
#include "lib/engines.h"

#include <string.h>

enum { ENGINES = 6 }; /* the last two share pages */

static jitmem_engine *engines[ENGINES];
static void *entries[ENGINES];
static unsigned tools;
static size_t first_rich; /* those before it are tiny */

static void survivors(void)
{
    for (size_t i = 0; i < ENGINES; i++)
        if (entries[i])
            CHECK_INT(code_run(entries[i]), i < first_rich ? 42 : 1);
}

static void load_tiny(size_t i, jitmem_mapper *mapper)
{
    const jitmem_input input = fixture("tiny.o");
    const jitmem_engine_options options = {.struct_size = sizeof options, .mapper = mapper};
    if (STEP(jitmem_engine_load(&input, 1, &options, &engines[i])))
        entries[i] = address_of(engines[i], "answer");
}

/* Has data, thread-locals, constructors, exit handlers, exports and members of an archive. */
static void load_rich(size_t i, jitmem_mapper *mapper)
{
    static const char *const exported[] = {"add"}, *const required[] = {"call_imported"};
    const jitmem_binding bindings[] = {{"_exit", (void *)_exit},
                                       {"getpid", (void *)getpid},
                                       {"strlen", (void *)strlen},
                                       {"write", (void *)write}};
    const jitmem_input inputs[] = {fixture("parts.o"), fixture("tls.o"), fixture("order.o"),
                                   fixture("library.a")};
    const jitmem_engine_options options = {.struct_size = sizeof options,
                                           .flags = JITMEM_ENGINE_KEEP_INPUTS | tools,
                                           .mapper = mapper,
                                           BINDINGS(bindings),
                                           EXPORTED(exported),
                                           REQUIRED(required)};
    take_notes();
    const bool is_loaded = STEP(jitmem_engine_load(inputs, COUNT(inputs), &options, &engines[i]));
    CHECK_INT(engines[i] != NULL, is_loaded);
    /* A load that fails has run nothing, or a second try would show the constructors twice. */
    const char *notes = take_notes();
    if (is_loaded && strstr(notes, "refused ")) /* atexit failed in a constructor */
        CHECK_SIZE(strlen(notes), strlen("init_300 init_2000 init_plain refused "));
    else
        CHECK_STRING(notes, is_loaded ? "init_300 init_2000 init_plain " : "");
    if (!is_loaded)
        return;
    entries[i] = address_of(engines[i], "call_imported");
    void *counter = NULL;
    if (STEP(jitmem_engine_lookup(engines[i], "counter", &counter)))
        CHECK_INT(call(engines[i], "count"), 11);
}

static void free_engines(void)
{
    for (size_t i = ENGINES; i-- > 0;) {
        survivors();
        step_begin();
        jitmem_engine_free(engines[i]);
        step_end(__FILE__, __LINE__, "jitmem_engine_free", 0);
        engines[i] = NULL;
        entries[i] = NULL;
    }
}

static void load_alone(void)
{
    load_rich(0, NULL);
    free_engines();
}

static void load_together(void)
{
    jitmem_mapper *mapper = STEP_MAPPER(.flags = 0);
    if (!mapper)
        return;
    for (size_t i = 0; i < ENGINES; i++)
        (i < first_rich ? load_tiny : load_rich)(i, mapper);
    end_mapper(mapper);
    free_engines();
}

/* The second moves the first's thread-locals to static TLS, and the third has two ancestors. */
static void load_linked(void)
{
    static const char *const names[] = {"weak.o", "weak-pie.o", "weak.o"};
    for (size_t i = 0; i < COUNT(names); i++) {
        const jitmem_input input = fixture(names[i]);
        const jitmem_engine_options options = {
            .struct_size = sizeof options, .links = engines, .link_count = i};
        if (!STEP(jitmem_engine_load(&input, 1, &options, &engines[i])))
            break;
    }
    if (engines[2])
        CHECK_INT(call(engines[2], "count_shared") + call(engines[1], "count_shared"), 111 + 221);
    free_engines();
}

/* No place reaches both variables, so the instructions that use one of them move. */
static void load_with_far_data(void)
{
    const jitmem_input input = fixture("near.o");
    const jitmem_binding bindings[] = {{"first_datum", (void *)PAGE},
                                       {"second_datum", (void *)(UINTPTR_MAX / 4 + 1)}};
    const jitmem_engine_options options = {.struct_size = sizeof options, BINDINGS(bindings)};
    if (STEP(jitmem_engine_load(&input, 1, &options, &engines[0])))
        CHECK(defines(engines[0], "add_data"));
    free_engines();
}

static void *load_alone_on_thread(void *index)
{
    load_alone();
    return index;
}

static void load_on_a_thread(void)
{
    capture_notes();
    run_threads(1, load_alone_on_thread);
}

static void prepare(void)
{
    static const char *const names[] = {"tiny.o", "parts.o", "tls.o", "order.o", "library.a"};
    for (size_t i = 0; i < COUNT(names); i++)
        fixture(names[i]);
    capture_notes();
}

static void an_engine_with_its_own_mapper(void)
{
    prepare();
    sweep(load_alone, survivors);
}

static void engines_that_share_pages(void)
{
    prepare();
    first_rich = ENGINES - 1;
    sweep(load_together, survivors);
}

static void an_engine_that_tells_gdb(void)
{
    prepare();
    tools = JITMEM_TOOL_GDB;
    sweep(load_alone, survivors);
}

static void engines_that_link_to_each_other(void)
{
    fixture("weak.o");
    fixture("weak-pie.o");
    need_static_tls();
    sweep(load_linked, survivors);
}

static void an_engine_whose_data_lies_far_apart(void)
{
    fixture("near.o");
    sweep(load_with_far_data, survivors);
}

static void the_first_engine_of_a_process(void)
{
    prepare();
    sweep_first_use(load_on_a_thread, survivors,
                    3); /* its thread-locals' slot, and the thread's state */
}

static const test_case cases[] = {
    CASE_IF(an_engine_with_its_own_mapper, can_be_struck),
    CASE_IF(engines_that_share_pages, can_be_struck),
    CASE_IF(an_engine_that_tells_gdb, can_be_struck),
    CASE_IF(engines_that_link_to_each_other, can_be_struck),
    CASE_IF(an_engine_whose_data_lies_far_apart, can_be_struck),
    CASE_IF(the_first_engine_of_a_process, can_be_struck),
};

TEST_MAIN(cases, VARIANTS(fault_modes))
