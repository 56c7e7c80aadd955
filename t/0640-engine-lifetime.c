/* What runs when an engine starts and ends. The dynamic linker is the model. */
#include "lib/engines.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STARTED "init_300 init_2000 init_plain "

static jitmem_engine *engine;

static void need_glibc(const char *reason)
{
#ifdef __GLIBC__
    (void)reason;
#else
    test_skip("%s", reason);
#endif
}

static void load_objects(void)
{
    const jitmem_resolver runtime[] = {{resolve_in_library, open_fixture("exceptions.so")}};
    engine = LOAD("objects.o", RESOLVERS(runtime));
}

static void mark(void)
{
    CHECK_SYSTEM(write(STDOUT_FILENO, "| ", 2));
}

static void live_in_library(bool is_cxx, bool is_closed)
{
    void *library = open_fixture(is_cxx ? "objects.so" : "order.so");
    if (is_cxx)
        code_run(dlsym(library, "use_static"));
    mark();
    if (is_closed)
        CHECK_INT(dlclose(library), 0);
}

static void live_in_engine(bool is_cxx, bool is_closed)
{
    if (is_cxx) {
        load_objects();
        call(engine, "use_static");
    } else {
        engine = load("order.o");
    }
    mark();
    if (is_closed)
        finish(engine);
}

static const char *notes_of(void (*live)(bool, bool), bool is_cxx, bool is_closed)
{
    fixture(is_cxx ? "objects.o" : "order.o"); /* only this process can skip the case */
    const pid_t child = test_fork();
    if (child == 0) {
        live(is_cxx, is_closed);
        mark();
        exit(0);
    }
    test_wait(child);
    return take_notes();
}

static void compare_with_library(bool is_cxx, bool is_closed)
{
    fixture(is_cxx ? "objects.so" : "order.so");
    if (is_closed)
        need_glibc("this C library's dlclose may run nothing");
    capture_notes();
    char expected[512];
    (void)snprintf(expected, sizeof expected, "%s", notes_of(live_in_library, is_cxx, is_closed));
    CHECK_CONTAINS(expected, is_cxx ? "~inner ~second ~first" : "exit_second exit_first");
    CHECK_STRING(notes_of(live_in_engine, is_cxx, is_closed), expected);
}

static void c_at_free_is_as_at_dlclose(void)
{
    compare_with_library(false, true);
}

static void c_at_exit_is_as_in_a_library(void)
{
    compare_with_library(false, false);
}

static void cxx_at_free_is_as_at_dlclose(void)
{
    compare_with_library(true, true);
}

static void cxx_at_exit_is_as_in_a_library(void)
{
    compare_with_library(true, false);
}

static void free_engine(void)
{
    finish(engine);
}

static void live_until_a_handler_frees(bool is_cxx, bool is_closed)
{
    CHECK_INT(atexit(free_engine), 0);
    live_in_engine(is_cxx, is_closed);
}

static void freeing_during_exit_runs_nothing_twice(void)
{
    capture_notes();
    CHECK_STRING(notes_of(live_until_a_handler_frees, true, false),
                 "first second inner | | ~inner ~second ~first ");
}

/* A handler may use whatever the host had set up before it was registered. */
static void live_after_a_handler_of_the_host(bool is_cxx, bool is_closed)
{
    live_in_engine(is_cxx, true);
    CHECK_INT(atexit(mark), 0);
    live_in_engine(is_cxx, is_closed);
}

static void exit_handlers_run_before_earlier_ones_of_the_host(void)
{
    capture_notes();
    CHECK_CONTAINS(notes_of(live_after_a_handler_of_the_host, false, false),
                   STARTED "| | exit_second exit_first ");
}

static void freeing_runs_only_that_engines_handlers(void)
{
    capture_notes();
    jitmem_engine *first = load("order.o");
    load_objects();
    CHECK_STRING(take_notes(), STARTED "first second ");
    jitmem_engine_free(first);
    CHECK_STRING(take_notes(), "fini_second fini_first exit_second exit_first fini_2000 fini_300 ");
    finish(engine);
    CHECK_STRING(take_notes(), "~second ~first ");
}

static void *use_thread_local(void *unused)
{
    call(engine, "use_thread_local");
    return unused;
}

static void thread_local_objects_end_with_their_thread_or_engine(void)
{
    capture_notes();
    load_objects();
    run_threads(1, use_thread_local);
    CHECK_STRING(take_notes(), "first second own ~own ");
    use_thread_local(NULL);
    finish(engine);
    CHECK_STRING(take_notes(), "own ~own ~second ~first ");
}

static const char *fork_and_quit(void)
{
    const pid_t child = test_fork();
#ifdef __GLIBC__
    if (child == 0)
        quick_exit(0);
#endif
    test_wait(child);
    return take_notes();
}

static void fork_and_quick_exit_handlers_go_with_the_engine(void)
{
    need_glibc("only glibc can remove these handlers");
    capture_notes();
    engine = load("handlers.o");
    jitmem_engine *other = load("handlers.o");
    CHECK_INT(call(engine, "add_handlers"), 0);
    CHECK_INT(call(other, "add_handlers"), 0);
    CHECK_STRING(fork_and_quit(), "fork fork quick quick ");
    jitmem_engine_free(other);
    CHECK_STRING(fork_and_quit(), "fork quick ");
    finish(engine);
    CHECK_STRING(fork_and_quit(), "");
}

static void a_fork_after_free_is_safe_on_every_c_library(void)
{
    capture_notes();
    engine = load("handlers.o");
    CHECK_INT(call(engine, "add_handlers"), 0);
    jitmem_engine_free(engine);
    const pid_t child = test_fork();
    if (child == 0)
        _exit(0);
    test_wait(child);
}

static void free_engine_in_fork(void)
{
    jitmem_engine_free(engine);
    engine = NULL;
}

static void an_engine_that_is_freed_in_a_fork_handler_goes_with_the_next(void)
{
    need_glibc("only glibc can remove a quick-exit handler");
    capture_notes();
    CHECK_INT(pthread_atfork(free_engine_in_fork, NULL, NULL), 0); /* it runs after the engine's */
    jitmem_engine *other = load("handlers.o");
    engine = load("handlers.o");
    CHECK_INT(call(engine, "add_handlers"), 0);
    const void *code = address_of(engine, "add_handlers");
    fork_and_quit();
    CHECK(!engine);
    jitmem_code_info info = {0};
    CHECK_OK(jitmem_find_code(code, &info));
    jitmem_engine_free(other);
    CHECK_INT(jitmem_find_code(code, &info), -ENOENT);
    CHECK_STRING(fork_and_quit(), "");
    finish(NULL);
}

static void link_only_runs_nothing(void)
{
    capture_notes();
    engine = LOAD("order.o ifunc.o", .flags = JITMEM_ENGINE_LINK_ONLY);
    CHECK(defines(engine, "chosen"));
    finish(engine);
    CHECK_STRING(take_notes(), "");
    engine = load("order.o ifunc.o");
    CHECK_INT(call(engine, "chosen"), 9);
    CHECK_STRING(take_notes(), "resolver " STARTED);
    finish(engine);
}

static void a_failed_load_runs_nothing(void)
{
    const char *const exported[] = {"datum"};
    capture_notes();
    CHECK_RESULT(LOAD_RESULT("order.o ifunc.o imports.o", .flags = 0), -ENOENT);
    CHECK_RESULT(LOAD_RESULT("order.o ifunc.o tiny.o tiny.o", .flags = 0), -EEXIST);
    CHECK_RESULT(LOAD_RESULT("order.o ifunc.o overaligned-tls.o", .flags = 0), -ENOTSUP);
    CHECK_RESULT(LOAD_RESULT("order.o ifunc.o packed.o", EXPORTED(exported)), -ENOEXEC);
    finish(NULL);
    CHECK_STRING(take_notes(), "");
}

static void load_inner(int count, char **arguments)
{
    CHECK_INT(count, 2);
    CHECK_POINTER(arguments[2], NULL);
    engine = load(arguments[1]);
}

static void free_inner(void)
{
    jitmem_engine_free(engine);
}

static void constructors_get_arguments_and_may_load_engines(void)
{
    const jitmem_binding hooks[] = {{"on_start", (void *)load_inner},
                                    {"on_end", (void *)free_inner}};
    char *arguments[] = {"program", "order.o", NULL};
    capture_notes();
    jitmem_engine *outer = LOAD("hooks.o", BINDINGS(hooks), .arguments = arguments);
    CHECK_STRING(take_notes(), STARTED);
    finish(outer);
    CHECK_CONTAINS(take_notes(), "fini_300");
}

static const test_case cases[] = {
    CASE(c_at_free_is_as_at_dlclose),
    CASE(c_at_exit_is_as_in_a_library),
    CASE(cxx_at_free_is_as_at_dlclose),
    CASE(cxx_at_exit_is_as_in_a_library),
    CASE(freeing_during_exit_runs_nothing_twice),
    CASE(exit_handlers_run_before_earlier_ones_of_the_host),
    CASE(freeing_runs_only_that_engines_handlers),
    CASE(thread_local_objects_end_with_their_thread_or_engine),
    CASE(fork_and_quick_exit_handlers_go_with_the_engine),
    CASE(an_engine_that_is_freed_in_a_fork_handler_goes_with_the_next),
    CASE(a_fork_after_free_is_safe_on_every_c_library),
    CASE(link_only_runs_nothing),
    CASE(a_failed_load_runs_nothing),
    CASE(constructors_get_arguments_and_may_load_engines),
};

TEST_MAIN(cases, VARIANTS(placements), .ignores_backend = true)
