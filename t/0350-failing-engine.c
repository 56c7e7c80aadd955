/* Every system call and allocation of the engine fails in its turn. */
#include "failing/sweep.h"
#include "lib/details.h"
#include "lib/relocations.h"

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

/* Its pointer is relocated by a list in LLVM's compact form, and its import has a version. */
static jitmem_input compact_object(void)
{
    enum { ONE_WITH_ADDEND = 1 << 3 | 4, NEW_SYMBOL_AND_TYPE = 3 };
    const uint16_t data = add_data(".data", &(void *){NULL}, sizeof(void *));
    const unsigned char symbol = (unsigned char)add_import("versioned@V1");
    const unsigned char list[] = {ONE_WITH_ADDEND, NEW_SYMBOL_AND_TYPE, symbol,
                                  ADDRESS_64 % 128 | 0x80, ADDRESS_64 / 128};
    add_global("pointer", data, 0);
    ADD_SECTION(list, .type = JM_SHT_CREL, .info = data, .size = sizeof list);
    return keep_object(NULL);
}

static jitmem_input compact;

/* A load either fails or has the lines. The first input has no name. */
static void load_with_lines(void)
{
    const jitmem_binding bindings[] = {
        {"_exit", (void *)_exit}, {"strlen", (void *)strlen}, {"write", (void *)write}};
    const jitmem_input inputs[] = {compact, fixture("with-lines.o"), fixture("ifunc.o")};
    const jitmem_engine_options options = {
        .struct_size = sizeof options, .flags = JITMEM_TOOL_GDB, BINDINGS(bindings)};
    if (STEP(jitmem_engine_load(inputs, COUNT(inputs), &options, &engines[0]))) {
        entries[0] = *(void **)address_of(engines[0], "pointer");
        CHECK_POINTER(entries[0], address_of(engines[0], "first_version"));
        CHECK_CONTAINS(lines_at(entries[0]), "registrar.c:");
    }
    free_engines();
}

/* The engine holds the library, and borrows its thread-local. */
static void load_with_library(void)
{
    const jitmem_input input = fixture("tls-user.o");
    if (STEP(jitmem_engine_load(&input, 1, NULL, &engines[0])))
        CHECK(defines(engines[0], "bump"));
    free_engines();
}

static int handlers_due, handlers_run;

static void count_handler(void *unused)
{
    (void)unused;
    handlers_run++;
}

static void count_exit_handler(int status, void *unused)
{
    (void)status;
    count_handler(unused);
}

static void hear_of_fork(char when)
{
    FAIL("there was no fork, and a handler got '%c'", when);
}

/* Each handler is either refused or run. */
static void *register_handlers(void *unused)
{
    const jitmem_input input = fixture("registrar.o");
    if (!STEP(jitmem_engine_load(&input, 1, NULL, &engines[0])))
        return unused;
    int (*at_exit)(void (*)(int, void *), void *) =
        (__typeof__(at_exit))address_of(engines[0], "add_exit_handler");
    int (*at_thread_end)(void (*)(void *), void *) =
        (__typeof__(at_thread_end))address_of(engines[0], "add_thread_handler");
    int (*at_fork)(void (*)(char)) =
        (__typeof__(at_fork))address_of(engines[0], "add_fork_handlers");
    handlers_due += at_exit(count_exit_handler, NULL) == 0;
    handlers_due += at_thread_end(count_handler, NULL) == 0;
    const int error = at_fork(hear_of_fork);
    CHECK_INT(error, error && faults_struck() ? ENOMEM : 0);
    return unused;
}

static void register_on_a_thread(void)
{
    run_threads(1, register_handlers);
    free_engines();
    CHECK_INT(handlers_run, handlers_due);
    CHECK(handlers_run == 2 || faults_struck());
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

static void an_engine_with_lines_versions_and_compact_relocations(void)
{
    /* The thread keeps its table of thread-locals, which a run needs only if static TLS fails. */
    finish(load("with-lines.o"));
    fixture("ifunc.o");
    compact = compact_object();
    capture_notes();
    sweep(load_with_lines, survivors);
}

static void an_engine_that_imports_from_a_library(void)
{
    fixture("tls-user.o");
    if (host_is_static())
        test_skip("a statically linked program offers no library's symbols");
    open_fixture("counter.so");
    CHECK(dlopen("t/objects/counter.so", RTLD_NOW | RTLD_GLOBAL));
    sweep(load_with_library, survivors);
}

static void an_engine_whose_code_registers_handlers(void)
{
    fixture("registrar.o");
    sweep_first_use(register_on_a_thread, survivors, 3);
}

/* For scenarios whose own calls do not depend on the backend. */
static bool on_first_backend(void)
{
    return backend_is(backend_name(0)) && can_be_struck();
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
    CASE_IF(an_engine_with_lines_versions_and_compact_relocations, on_first_backend),
    CASE_IF(an_engine_that_imports_from_a_library, on_first_backend),
    CASE_IF(an_engine_whose_code_registers_handlers, on_first_backend),
    CASE_IF(the_first_engine_of_a_process, can_be_struck),
};

TEST_MAIN(cases, VARIANTS(fault_modes))
