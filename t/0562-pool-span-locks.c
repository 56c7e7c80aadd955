/* In the steady state, reserve and commit take none of the mutexes that all threads share. */
#include "fixtures/storage/kinds.h"

#include <pthread.h>
#include <sched.h>

enum { LIVE = 100, STEPS = 20000 };

static volatile size_t locks_taken;

/* The library is linked into this program, and so calls this one. */
int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    locks_taken++;
    int error;
    while ((error = pthread_mutex_trylock(mutex)) == EBUSY)
        sched_yield();
    return error;
}

static size_t locks_in_churn(jitmem_pool *pool, function *held, size_t room)
{
    const size_t before = locks_taken;
    uint64_t seed = 1;
    for (int step = 0; step < STEPS; step++) {
        function *target = &held[random_below(&seed, LIVE)];
        const size_t used = target->size;
        release_function(pool, target);
        jitmem_span span = open_span(pool, room ? room : used, step);
        *target = commit_span(pool, &span, used, step);
    }
    return locks_taken - before;
}

static void check_locks(size_t room)
{
    function held[LIVE];
    jitmem_pool *pool = new_kind_pool();
    CHECK_AT_LEAST(locks_taken, 1); /* or the count would prove nothing */
    for (int i = 0; i < LIVE; i++)
        held[i] = add_function(pool, 64 * (size_t)(1 + i % 4), i);
    locks_in_churn(pool, held, room);
    /* A thread's cache has to be refilled now and then. */
    CHECK_AT_MOST(locks_in_churn(pool, held, room), STEPS / 20);
    jitmem_pool_free(pool);
}

static void spans_of_the_exact_size(void)
{
    check_locks(0);
}

static void spans_of_which_little_is_used(void)
{
    check_locks(4 * KIB);
}

static const test_case cases[] = {
    CASE_IF(spans_of_the_exact_size, runs_natively_on_linux),
    CASE_IF(spans_of_which_little_is_used, runs_natively_on_linux),
};

TEST_MAIN(cases)
