/* Engines and threads: thread-locals, loads at the same time, and forks in the middle of them. */
#include "lib/engines.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { THREADS = 4, THREAD_ZEROS = 4096 };

static jitmem_engine *engine;
static atomic_size_t stage;

static void wait_for(size_t wanted)
{
    while (stage < wanted)
        sched_yield();
}

/* Checks that this thread's copy is new, and spoils it. */
static void use_fresh_copy(jitmem_engine *owner)
{
    CHECK_INT(call(owner, "count"), 11);
    CHECK_INT(call(owner, "count"), 13);
    CHECK_INT(*(int *)address_of(owner, "counter"), 13);
    void *zeros = address_of(owner, "thread_zeros");
    CHECK_SIZE((uintptr_t)zeros % 128, 0);
    CHECK_FILLED(zeros, THREAD_ZEROS, 0);
    memset(zeros, 0xff, THREAD_ZEROS);
}

static void *count_beside_others(void *unused)
{
    use_fresh_copy(engine);
    stage++;
    wait_for(THREADS);
    CHECK_INT(call(engine, "count"), 16);
    return unused;
}

static void each_thread_has_its_own_thread_locals(void)
{
    engine = load("tls.o");
    use_fresh_copy(engine);
    run_threads(THREADS, count_beside_others);
    run_threads(THREADS, count_beside_others);
    CHECK_INT(call(engine, "count"), 16);
    finish(engine);
}

static void each_engine_has_its_own_thread_locals(void)
{
    jitmem_engine *engines[50];
    for (size_t i = 0; i < COUNT(engines); i++)
        use_fresh_copy(engines[i] = load("tls.o"));
    for (size_t i = 0; i < COUNT(engines); i++) {
        CHECK_INT(call(engines[i], "count"), 16);
        jitmem_engine_free(engines[i]);
    }
    finish(NULL);
}

static void *outlive_engines(void *index)
{
    for (size_t round = 0; round < 3; round++) {
        wait_for(2 * round + *(size_t *)index);
        if (*(size_t *)index == 0) {
            use_fresh_copy(engine);
        } else {
            jitmem_engine_free(engine);
            engine = load("tls.o");
        }
        stage++;
    }
    wait_for(6);
    return NULL;
}

static void a_thread_may_outlive_the_engines_that_it_used(void)
{
    engine = load("tls.o");
    run_threads(2, outlive_engines);
    finish(engine);
}

static void load_use_and_free(jitmem_mapper *mapper)
{
    jitmem_engine *own = LOAD("parts.o tls.o imports.o provider.a", .mapper = mapper);
    CHECK_INT(call(own, "advance"), 101);
    CHECK_INT(call(own, "call_imported"), 1);
    use_fresh_copy(own);
    CHECK_INT(call(engine, "answer"), 42);
    jitmem_engine_free(own);
}

static void *churn(void *index)
{
    jitmem_mapper *own = *(size_t *)index % 3 == 2 ? new_mapper() : NULL;
    for (size_t round = 0; round < 200; round++)
        load_use_and_free(own);
    jitmem_mapper_free(own);
    return NULL;
}

static void prepare(void)
{
    engine = load("tiny.o");
    load_use_and_free(NULL);
}

static void many_threads_load_and_free_at_once(void)
{
    prepare();
    run_threads(2 * (size_t)THREADS, churn);
    finish(engine);
}

/* Thread 0 forks, and both sides then do the work that the other threads do all along. */
static void *fork_amid(void (*work)(void), size_t forks, size_t thread)
{
    while (thread > 0 && stage == 0)
        work();
    for (size_t round = 0; thread == 0 && round < forks; round++) {
        const pid_t child = test_fork();
        work();
        if (child == 0)
            _exit(0);
        test_wait(child);
    }
    stage = 1;
    return NULL;
}

static void load_on_the_shared_mapper(void)
{
    load_use_and_free(NULL);
}

static void *fork_or_churn(void *index)
{
    return fork_amid(load_on_the_shared_mapper, 20, *(size_t *)index);
}

static void a_child_can_load_whatever_other_threads_were_doing(void)
{
    skip_under_sanitizer("the sanitizer's heap may stay locked in the child");
    prepare();
    run_threads(3, fork_or_churn);
    finish(engine);
}

/* No image reaches both of these, so the engine asks the dynamic linker whose they are. */
static void load_out_of_reach(void)
{
    const jitmem_binding far[] = {{"first_datum", (void *)PAGE},
                                  {"second_datum", (void *)(UINTPTR_MAX / 4)}};
    CHECK_RESULT(LOAD_RESULT("anchored.o", BINDINGS(far)), -ERANGE);
}

static void *fork_or_search(void *index)
{
    return fork_amid(load_out_of_reach, affordable(200), *(size_t *)index);
}

static void a_child_does_not_inherit_the_dynamic_linkers_lock(void)
{
    skip_under_sanitizer("the sanitizer's heap may stay locked in the child");
    load_out_of_reach();
    run_threads(2, fork_or_search);
    finish(NULL);
}

static void load_with_static_tls(void)
{
    jitmem_engine *own = load("static-tls.o");
    CHECK_INT(call(own, "count"), 11);
    jitmem_engine_free(own);
}

static void *fork_or_take_rooms(void *index)
{
    return fork_amid(load_with_static_tls, affordable(100), *(size_t *)index);
}

static void a_fork_may_come_while_static_tls_is_taken(void)
{
    skip_under_sanitizer("the sanitizer's heap may stay locked in the child");
    need_static_tls();
    load_with_static_tls();
    run_threads(2, fork_or_take_rooms);
    finish(NULL);
}

/* Its handlers trap unless they come in pairs. */
static void load_with_fork_handlers(void)
{
    jitmem_engine_free(load("paired.o"));
}

static void *fork_or_add_handlers(void *index)
{
    return fork_amid(load_with_fork_handlers, affordable(200), *(size_t *)index);
}

static void a_fork_may_come_while_its_handlers_come_and_go(void)
{
    skip_under_sanitizer("the sanitizer's heap may stay locked in the child");
    load_with_fork_handlers();
    run_threads(3, fork_or_add_handlers);
    finish(NULL);
}

static const test_case cases[] = {
    CASE(each_thread_has_its_own_thread_locals),
    CASE(each_engine_has_its_own_thread_locals),
    CASE(a_thread_may_outlive_the_engines_that_it_used),
    CASE(many_threads_load_and_free_at_once),
    CASE(a_child_can_load_whatever_other_threads_were_doing),
    CASE(a_child_does_not_inherit_the_dynamic_linkers_lock),
    CASE(a_fork_may_come_while_static_tls_is_taken),
    CASE(a_fork_may_come_while_its_handlers_come_and_go),
};

TEST_MAIN(cases, VARIANTS(placements))
