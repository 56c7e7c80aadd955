/* Exceptions and backtraces through loaded code. */
#include "lib/engines.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>
#ifdef __GLIBC__
#include <execinfo.h>
#endif

enum { CHAIN = 40, MOST_FRAMES = 256 };

typedef int (*step)(void *const *rest);

/* Each function of the list calls the next; see relay.c. The last place is for the end. */
static void *steps[CHAIN + 1];
static jitmem_engine *relays[CHAIN];
static jitmem_engine *ends;
static atomic_bool is_done;

/* Ends a list. */
static int count_frames(void *const *rest)
{
    (void)rest;
#ifdef __GLIBC__
    void *frames[MOST_FRAMES];
    const int count = backtrace(frames, MOST_FRAMES);
    if (count < 2)
        test_skip("this program has no unwind tables; add -funwind-tables to CFLAGS");
    return count;
#else
    test_skip("this C library has no backtrace");
#endif
}

static void load_chain(void)
{
    for (size_t i = 0; i < CHAIN; i++) {
        relays[i] = load("relay.o");
        steps[i] = address_of(relays[i], "relay");
    }
}

static void free_chain(void)
{
    for (size_t i = 0; i < CHAIN; i++)
        jitmem_engine_free(relays[i]);
    finish(ends);
}

/* Each relay adds one to the result. */
__attribute__((noinline)) static int frames_through(void *const *list, int length)
{
    const volatile int result = ((step)list[0])(list + 1);
    return result - length;
}

static void check_backtrace(void)
{
    const int direct = frames_through(&steps[CHAIN], 0);
    CHECK_AT_LEAST((size_t)direct, 3);
    CHECK_INT(frames_through(steps, CHAIN), direct + CHAIN);
}

static void check_throw(void)
{
    CHECK_INT(((step)address_of(ends, "catch_value"))(steps), 7);
}

static void (*check)(void);

/* The engines that come and go lie between those of the chain. */
static void *check_or_churn(void *index)
{
    uint64_t seed = *(size_t *)index;
    jitmem_engine *own[16] = {0};
    for (size_t round = 0; *(size_t *)index < 2 ? !is_done : round < 1000; round++) {
        if (*(size_t *)index < 2) {
            check();
            continue;
        }
        jitmem_engine **place = &own[random_below(&seed, COUNT(own))];
        jitmem_engine_free(*place);
        *place = load("relay.o");
    }
    is_done = true;
    for (size_t i = 0; i < COUNT(own); i++)
        jitmem_engine_free(own[i]);
    return NULL;
}

static void check_while_engines_come_and_go(void (*function)(void), void *end)
{
    load_chain();
    steps[CHAIN] = end;
    check = function;
    check();
    for (size_t i = 0; i < CHAIN; i += 2) {
        jitmem_engine_free(relays[i]);
        relays[i] = NULL;
        steps[i] = steps[i + 1];
    }
    run_threads(4, check_or_churn);
    check();
    free_chain();
}

static void backtraces_pass_while_engines_come_and_go(void)
{
    check_while_engines_come_and_go(check_backtrace, (void *)count_frames);
}

static void *open_runtime(void)
{
#ifdef __clang__
    skip_under_sanitizer("clang's runtime cannot throw with a C++ library that is opened late");
#endif
    return open_fixture("exceptions.so");
}

static void *load_ends(void)
{
    void *library = open_runtime();
    const jitmem_resolver runtime[] = {{resolve_in_library, library}};
    ends = LOAD("exceptions.o", RESOLVERS(runtime));
    return library;
}

static void exceptions_pass_while_engines_come_and_go(void)
{
    load_ends();
    check_while_engines_come_and_go(check_throw, address_of(ends, "throw_seven"));
}

static void exceptions_pass_between_an_engine_and_the_host(void)
{
    void *library = load_ends();
    void *const from_host[] = {dlsym(library, "throw_seven")};
    void *const from_engine[] = {address_of(ends, "throw_seven")};
    CHECK_INT(((step)address_of(ends, "catch_value"))(from_host), 7);
    CHECK_INT(((step)dlsym(library, "catch_value"))(from_engine), 7);
    finish(ends);
}

static void *open_or_skip(const char *name, int scope)
{
    skip_under_sanitizer("the sanitizer's runtime has settled the unwinder");
    fixture("exceptions.o");
    void *library = dlopen(name, RTLD_NOW | scope);
    if (!library)
        test_skip("%s is not installed", name);
    return library;
}

/* The chain was there before the runtime, and the freed engines' addresses are used again. */
static void check_runtime(void *library, const char *unwinder)
{
    Dl_info info;
    CHECK(dladdr(dlsym(library, "_Unwind_RaiseException"), &info));
    if (!strstr(info.dli_fname, unwinder))
        test_skip("it throws through %s", info.dli_fname);
    const jitmem_resolver runtime[] = {{resolve_in_library, library}};
    ends = LOAD("exceptions.o", RESOLVERS(runtime));
    steps[CHAIN] = address_of(ends, "throw_seven");
    check_throw();
    for (size_t i = 0; i < CHAIN; i++) {
        jitmem_engine_free(relays[i]);
        relays[i] = LOAD("exceptions.o", RESOLVERS(runtime));
        steps[i] = address_of(relays[i], "destroy_after");
    }
    check_throw();
    CHECK_INT(*(int *)address_of(relays[0], "destructions"), 1);
    free_chain();
}

static void exceptions_pass_with_llvms_libunwind(void)
{
    skip_with_unwinder("libunwind.so.8", "it takes over half of the calls of LLVM's");
    load_chain();
    check_runtime(open_or_skip("libc++abi.so.1", RTLD_LOCAL), "libunwind.so.1");
}

static void exceptions_pass_with_the_other_libunwind(void)
{
    load_chain();
    open_or_skip("libunwind.so.8", RTLD_GLOBAL);
    open_or_skip("libstdc++.so.6", RTLD_GLOBAL);
    check_runtime(RTLD_DEFAULT, "libunwind.so.8");
}

/* The copy in the archive would take over the throw after the cleanup, and abort. */
static void an_unwinder_among_the_inputs_gives_way_to_the_process(void)
{
    skip_with_unwinder("libunwind.so", "libgcc's personality routine for C needs libgcc");
    void *library = open_runtime();
    const jitmem_resolver runtime[] = {{resolve_in_library, library}};
    static const unsigned flags[] = {0, JITMEM_ENGINE_WHOLE_ARCHIVES};
    for (size_t i = 0; i < COUNT(flags); i++) {
        test_context("flags %u", flags[i]);
        ends =
            LOAD("exceptions.o relay-cleanup.o libgcc_eh.a", .flags = flags[i], RESOLVERS(runtime));
        void *const list[] = {address_of(ends, "clean_up_after"), address_of(ends, "throw_seven")};
        CHECK_INT(((step)address_of(ends, "catch_value"))(list), 7);
        CHECK_INT(*(int *)address_of(ends, "cleanups"), 1);
        finish(ends);
    }
    CHECK_RESULT(LOAD_RESULT("relay-cleanup.o libgcc_eh.a", .flags = JITMEM_ENGINE_NO_PROCESS),
                 -ENOENT);
    CHECK_MESSAGE("_Unwind_Resume", "JITMEM_ENGINE_NO_UNWIND");
    ends = LOAD("relay-cleanup.o libgcc_eh.a", .flags = JITMEM_ENGINE_NO_UNWIND);
    CHECK(defines(ends, "_Unwind_Resume"));
    finish(ends);
}

static void a_backtrace_stops_at_code_that_is_not_registered(void)
{
    skip_with_unwinder("libunwind.so.8", "it follows frame pointers where it finds no frame");
    static const unsigned flags[] = {0, JITMEM_ENGINE_NO_UNWIND, 0, JITMEM_ENGINE_LINK_ONLY};
    for (size_t i = 0; i < COUNT(flags); i++) {
        test_context("flags %u", flags[i]);
        jitmem_engine *engine = LOAD("relay.o", .flags = flags[i]);
        void *const list[] = {address_of(engine, "relay"), (void *)count_frames};
        CHECK_INT(frames_through(list, 1) > frames_through(list + 1, 0), flags[i] == 0);
        jitmem_engine_free(engine);
    }
    finish(NULL);
}

static const test_case cases[] = {
    CASE(backtraces_pass_while_engines_come_and_go),
    CASE(exceptions_pass_while_engines_come_and_go),
    CASE(exceptions_pass_between_an_engine_and_the_host),
    CASE(exceptions_pass_with_llvms_libunwind),
    CASE(exceptions_pass_with_the_other_libunwind),
    CASE(an_unwinder_among_the_inputs_gives_way_to_the_process),
    CASE(a_backtrace_stops_at_code_that_is_not_registered),
};

TEST_MAIN(cases, VARIANTS(placements))
