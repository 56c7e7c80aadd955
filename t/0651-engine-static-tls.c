/* Thread-locals of code without -fPIC, and the registers that a TLS descriptor keeps. */
#include "lib/engines.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

static const char *object;
static jitmem_engine *_Atomic engine;

static void *count_once_loaded(void *unused)
{
    while (!engine)
        sched_yield();
    CHECK_INT(call(engine, "count"), 11);
    CHECK_INT(call(engine, "count"), 13);
    CHECK_INT(*(int *)address_of(engine, "counter"), 13);
    return unused;
}

static atomic_uint started;

static void *load_or_wait(void *index)
{
    for (started++; *(size_t *)index == 0 && !engine; sched_yield())
        if (started == 3)
            engine = load(object);
    return count_once_loaded(index);
}

static void old_and_new_threads_start_with_the_first_values(void)
{
    static const char *const objects[] = {"static-tls.o", "initial-exec.o"};
    need_static_tls();
    case_mapper();
    for (size_t i = 0; i < 2 * COUNT(objects); i++) { /* the room is used again */
        object = objects[i % 2];
        started = 0;
        run_threads(3, load_or_wait);
        run_threads(2, count_once_loaded);
        const pid_t child = test_fork();
        count_once_loaded(NULL);
        if (child == 0)
            _exit(0);
        test_wait(child);
        jitmem_engine_free(atomic_exchange(&engine, NULL));
    }
    finish(NULL);
}

static size_t fill_room(jitmem_engine **engines, size_t most)
{
    const jitmem_input input = fixture("static-tls.o");
    for (size_t count = 0; count < most; count++) {
        const int result = try_inputs(&input, 1, OPTIONS(.flags = 0), &engines[count]);
        if (result) {
            CHECK_RESULT(result, -ENOSPC);
            return count;
        }
        CHECK_INT(call(engines[count], "count"), 11);
    }
    return most;
}

static void the_room_runs_out_and_comes_back_in_any_order(void)
{
    static jitmem_engine *engines[3000];
    need_static_tls();
    CHECK_RESULT(LOAD_RESULT("large-tls.o", .flags = 0), -ENOSPC);
    CHECK_MESSAGE("large-tls.o", "-fPIC", "GLIBC_TUNABLES=glibc.rtld.optional_static_tls=100");
    const size_t count = fill_room(engines, COUNT(engines));
    CHECK_AT_LEAST(count, 8);
    CHECK_AT_MOST(count, COUNT(engines) - 1);
    for (size_t round = 0; round < 2; round++) {
        for (size_t first = 0; first < 3; first++)
            for (size_t i = first; i < count; i += 3)
                jitmem_engine_free(engines[i]);
        if (round == 0)
            CHECK_SIZE(fill_room(engines, COUNT(engines)), count);
    }
    finish(NULL);
}

/* For two threads. macOS has no pthread_barrier_t. */
static void meet(void)
{
    static atomic_size_t arrivals;
    const size_t complete = (arrivals++ | 1) + 1;
    while (arrivals < complete)
        sched_yield();
}

enum { RELOADS = 300 };

/* The other thread has changed its copy in each room before that is used again. */
static void *reload_or_count(void *index)
{
    for (size_t round = 0; round < affordable(RELOADS); round++) {
        if (*(size_t *)index == 0)
            jitmem_engine_free(atomic_exchange(&engine, load("static-tls.o")));
        meet();
        count_once_loaded(NULL);
        if (*(size_t *)index == 0 && round % 16 == 0)
            run_threads(1, count_once_loaded);
        meet();
    }
    return index;
}

static void need_rooms_to_be_reused(void)
{
    need_static_tls();
#if __GLIBC__ * 100 + __GLIBC_MINOR__ < 228
    test_skip("that needs glibc 2.28");
#endif
}

static void a_freed_room_serves_the_next_engine(void)
{
    need_rooms_to_be_reused();
    case_mapper();
    run_threads(2, reload_or_count);
    finish(engine);
}

static void rooms_are_joined_and_reused_when_there_is_no_other(void)
{
    static jitmem_engine *engines[3000], *again[COUNT(engines)];
    need_rooms_to_be_reused();
    const size_t count = fill_room(engines, COUNT(engines));
    for (size_t i = 0; i + 1 < count; i++)
        jitmem_engine_free(engines[i]);
    jitmem_engine *joined = load("static-tls.o weak-pie.o");
    CHECK_INT(call(joined, "count"), 11);
    jitmem_engine_free(joined);
    CHECK_SIZE(fill_room(again, COUNT(again)), count - 1);
    CHECK_INT(call(engines[count - 1], "count"), 13);
    for (size_t i = 0; i + 1 < count; i++)
        jitmem_engine_free(again[i]);
    finish(engines[count - 1]);
}

static size_t count_room(void)
{
    static jitmem_engine *engines[3000];
    const size_t count = fill_room(engines, COUNT(engines));
    for (size_t i = 0; i < count; i++)
        jitmem_engine_free(engines[i]);
    return count;
}

/* Only on x86-64 does the thread pointer have this alignment unasked. */
static _Thread_local _Alignas(64) volatile char alignment_wanted;

static void load_aligned(void)
{
    alignment_wanted = 1;
    for (size_t round = 0; round < 40; round++) {
        jitmem_engine *below = load("static-tls.o"), *aligned = load("aligned-tls.o");
        CHECK_SIZE((uintptr_t)address_of(aligned, "thread_zeros") % 64, 0);
        jitmem_engine_free(aligned);
        jitmem_engine_free(below);
    }
}

static void *take_turns(void *index)
{
    for (size_t round = 0; round < 8; round++)
        jitmem_engine_free(load("static-tls.o"));
    return index;
}

static void neither_padding_nor_other_threads_lose_room(void)
{
    need_static_tls();
    const size_t count = count_room();
    load_aligned();
    for (size_t round = 0; round < 10; round++)
        run_threads(3, take_turns);
    CHECK_SIZE(count_room(), count);
    finish(NULL);
}

static int (*bump_elsewhere)(void);

static void *bump_in_turn(void *unused)
{
    CHECK_INT(call(engine, "bump"), 11);
    CHECK_INT(bump_elsewhere(), 12);
    CHECK_INT(call(engine, "bump"), 13);
    return unused;
}

static void check_user(jitmem_engine_options options)
{
    engine = load_with("static-user.o", options);
    bump_in_turn(NULL);
    run_threads(2, bump_in_turn);
    finish(engine);
}

static _Thread_local int own_counter = 10;

static int bump_own(void)
{
    return ++own_counter;
}

static void the_programs_own_may_be_bound(void)
{
    need_static_tls();
    const jitmem_binding bindings[] = {{"counter", &own_counter}};
    bump_elsewhere = bump_own;
    check_user(OPTIONS(BINDINGS(bindings)));
}

static void open_counter(void)
{
    need_static_tls();
    open_fixture("counter.so");
    void *library = dlopen("t/objects/counter.so", RTLD_NOW | RTLD_GLOBAL);
    CHECK(library != NULL);
    bump_elsewhere = (int (*)(void))dlsym(library, "bump");
}

static void a_librarys_may_be_imported(void)
{
    open_counter();
    check_user(OPTIONS(.flags = 0));
}

static void *import_and_close_library(void *unused)
{
    void *library = dlopen("t/objects/counter.so", RTLD_NOW | RTLD_GLOBAL);
    CHECK(library != NULL);
    engine = load("static-user.o");
    CHECK_INT(dlclose(library), 0);
    CHECK(dlopen("t/objects/counter.so", RTLD_NOW | RTLD_NOLOAD) != NULL);
    CHECK_INT(call(engine, "bump"), 11);
    finish(engine);
    return unused;
}

/* A thread has its static TLS in its stack, so here a library's lies in the program's data. */
static void the_library_is_held_for_a_thread_whose_stack_is_a_variable(void)
{
    static _Alignas(max_align_t) char stack[8 * MIB];
    pthread_attr_t attributes;
    pthread_t thread;
    need_static_tls();
    fixture("counter.so");
    CHECK_INT(pthread_attr_init(&attributes), 0);
    CHECK_INT(pthread_attr_setstack(&attributes, stack, sizeof stack), 0);
    CHECK_INT(pthread_create(&thread, &attributes, import_and_close_library, NULL), 0);
    CHECK_INT(pthread_join(thread, NULL), 0);
    CHECK_INT(pthread_attr_destroy(&attributes), 0);
}

#ifdef __x86_64__ /* elsewhere glibc puts so small a library in static TLS from the start */
static void unless_it_is_in_use_outside_static_tls(void)
{
    open_counter();
    CHECK_INT(bump_elsewhere(), 11);
    CHECK_RESULT(LOAD_RESULT("static-user.o", .flags = 0), -ENOTSUP);
    CHECK_MESSAGE("static-user.o", "counter", "link the program with that library");
    engine = load("tls-user.o");
    CHECK_INT(call(engine, "bump"), 12);
    finish(engine);
}
#endif

#ifndef __riscv /* whose compilers use no descriptors by default */
static void *check_registers(void *unused)
{
    unsigned char expected[640], state[sizeof expected];
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof expected; i++)
        expected[i] = (unsigned char)random_below(&seed, 256);
    long (*read_own)(void *) = (long (*)(void *))address_of(engine, "read_own");
    for (size_t round = 0; round < 2; round++) { /* the slow path, and then the usual one */
        CHECK_INT(read_own(memcpy(state, expected, sizeof state)), 42);
        CHECK(memcmp(state, expected, sizeof state) == 0);
    }
    return unused;
}

static void a_descriptor_keeps_the_registers(void)
{
    engine = load("descriptor.o");
    check_registers(NULL);
    run_threads(2, check_registers);
    finish(engine);
}
#endif

static const test_case cases[] = {
    CASE(old_and_new_threads_start_with_the_first_values),
    CASE(the_room_runs_out_and_comes_back_in_any_order),
    CASE(a_freed_room_serves_the_next_engine),
    CASE(rooms_are_joined_and_reused_when_there_is_no_other),
    CASE(neither_padding_nor_other_threads_lose_room),
    CASE(the_programs_own_may_be_bound),
    CASE(a_librarys_may_be_imported),
    CASE(the_library_is_held_for_a_thread_whose_stack_is_a_variable),
#ifdef __x86_64__
    CASE(unless_it_is_in_use_outside_static_tls),
#endif
#ifndef __riscv
    CASE(a_descriptor_keeps_the_registers),
#endif
};

TEST_MAIN(cases, VARIANTS(placements))
