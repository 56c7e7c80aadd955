/* Threads and fork. */
#include "lib/test.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

enum { THREADS = 4, MAPPERS = 6, HELD = 24 };

static jitmem_mapper *shared;
static atomic_int next_value;
static atomic_bool stop;

/* Every function returns a value of its own, so a block handed out twice shows. */
static void churn(jitmem_mapper *mapper, int rounds)
{
    jitmem_block held[HELD] = {{0}};
    int values[HELD] = {0};
    for (int round = 0; round < rounds + HELD; round++) {
        const int slot = round % HELD;
        if (held[slot].base)
            CHECK_INT(code_run(held[slot].base), values[slot]);
        CHECK_OK(jitmem_release(mapper, &held[slot]));
        if (round >= rounds)
            continue;
        values[slot] = next_value++;
        held[slot] = new_block(mapper, (size_t)(1 + round % 3) * PAGE);
        CHECK_FILLED(held[slot].base, held[slot].size, 0);
        set_function(mapper, held[slot], values[slot]);
        if (round % 50 == 49)
            CHECK_OK(jitmem_mapper_trim(mapper));
    }
}

static void churn_new_mapper(void)
{
    jitmem_mapper *mapper = new_mapper();
    churn(mapper, 4);
    jitmem_mapper_free(mapper);
}

static void *use_shared_mapper(void *unused)
{
    churn(shared, 1000);
    return unused;
}

/* Together these are more mappers than the library has descriptors. */
static void *use_own_mappers(void *unused)
{
    jitmem_mapper *mappers[MAPPERS];
    for (size_t round = 0; round < 20; round++) {
        for (size_t i = 0; i < MAPPERS; i++)
            mappers[i] = new_mapper();
        for (size_t i = 0; i < (size_t)2 * MAPPERS; i++)
            churn(mappers[i % MAPPERS], 4);
        for (size_t i = 0; i < MAPPERS; i++) {
            CHECK_SIZE(stats_of(mappers[i]).unnamed_blocks, backend_has_names() ? 0 : 8);
            jitmem_mapper_free(mappers[i]);
        }
    }
    return unused;
}

static void *stay_busy(void *unused)
{
    while (!stop) {
        churn(shared, 30);
        churn_new_mapper();
    }
    return unused;
}

static pthread_t threads[THREADS];

static void start_threads(void *(*body)(void *))
{
    for (size_t i = 0; i < THREADS; i++)
        CHECK_INT(pthread_create(&threads[i], NULL, body, NULL), 0);
}

static void join_threads(void)
{
    stop = true;
    for (size_t i = 0; i < THREADS; i++)
        CHECK_INT(pthread_join(threads[i], NULL), 0);
}

static void threads_share_a_mapper(void)
{
    shared = new_mapper();
    start_threads(use_shared_mapper);
    join_threads();
    CHECK_SIZE(stats_of(shared).live_blocks, 0);
    CHECK_SIZE(stats_of(shared).live_bytes[JITMEM_CODE], 0);
    jitmem_mapper_free(shared);
}

static void threads_make_and_free_mappers(void)
{
    start_threads(use_own_mappers);
    join_threads();
    CHECK_SIZE(mapping_count(TEST_NAME), 0);
}

static void *_Atomic published;
static atomic_int runs_left;

static void *run_what_is_published(void *unused)
{
    while (!stop) {
        void *code = atomic_exchange(&published, NULL);
        if (code) {
            CHECK_INT(code_run(code), runs_left);
            runs_left--;
        }
        sched_yield();
    }
    return unused;
}

static void other_threads_run_new_code_at_once(void)
{
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block block = new_block(mapper, PAGE);
    runs_left = 100;
    start_threads(run_what_is_published);
    for (int value = runs_left; value > 0; value--) {
        set_function(mapper, block, value);
        published = block.base;
        while (runs_left == value)
            sched_yield();
    }
    join_threads();
    jitmem_mapper_free(mapper);
}

/* One side of a fork changes everything that it can, and then the other looks. */
static void check_privacy(bool child_changes)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_block blocks[40];
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = new_function(mapper, (int)i);
    const jitmem_block untouched = new_block(mapper, PAGE);
    int changed[2];
    char end = 0;
    CHECK_SYSTEM(pipe(changed));
    const pid_t child = test_fork();
    CHECK_SYSTEM(close(changed[(child == 0) == child_changes ? 0 : 1]));
    if ((child == 0) == child_changes) {
        set_function(mapper, untouched, 1000);
        for (size_t i = 0; i < COUNT(blocks); i += 2) {
            set_function(mapper, blocks[i], 1000);
            CHECK_OK(jitmem_release(mapper, &blocks[i + 1]));
            new_function(mapper, 1000);
        }
        jitmem_mapper_free(mapper);
        CHECK_SYSTEM(close(changed[1]));
    } else {
        CHECK_INT(read(changed[0], &end, 1), 0);
        CHECK_FILLED(untouched.base, untouched.size, 0);
        churn(mapper, 50);
        for (size_t i = 0; i < COUNT(blocks); i++)
            CHECK_INT(code_run(blocks[i].base), (int)i);
        jitmem_mapper_free(mapper);
    }
    if (child == 0)
        _exit(0);
    test_wait(child);
}

static void the_parent_does_not_see_the_child(void)
{
    check_privacy(true);
}

static void the_child_does_not_see_the_parent(void)
{
    check_privacy(false);
}

/* There code lives in files, which both sides have open. */
static void forks_stay_private_under_hardening(void)
{
    deny_exec_by_mdwe();
    check_privacy(true);
    check_privacy(false);
}

static void fork_while_threads_are_inside(void)
{
    shared = new_mapper();
    const jitmem_block early = new_function(shared, 9);
    start_threads(stay_busy);
    while (next_value < 500)
        sched_yield();
    for (int round = 0; round < 25; round++) {
        const pid_t child = test_fork();
        if (child == 0) {
            CHECK_INT(code_run(early.base), 9);
            churn(shared, 5);
            churn_new_mapper();
            jitmem_mapper_free(shared);
            _exit(0);
        }
        test_wait(child);
    }
    join_threads();
    jitmem_mapper_free(shared);
}

static const test_case cases[] = {
    CASE(threads_share_a_mapper),
    CASE(threads_make_and_free_mappers),
    CASE(other_threads_run_new_code_at_once),
    CASE(the_parent_does_not_see_the_child),
    CASE(the_child_does_not_see_the_parent),
    CASE_IF(forks_stay_private_under_hardening, backend_survives_hardening),
    CASE(fork_while_threads_are_inside),
};

TEST_MAIN(cases)
