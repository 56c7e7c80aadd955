/* Pools where the kernel cannot be asked to back pages ahead of a write. */
#include "fixtures/storage/filters.h"
#include "fixtures/storage/kinds.h"
#include "fixtures/storage/peers.h"

/* More pools than the library keeps descriptors for, and functions that each need new pages. */
enum { POOLS = 7, SIZE = 20000, ROUNDS = 40 };

static jitmem_mapper *mapper;
static jitmem_pool *pools[POOLS];
static function first[POOLS];

static void start(unsigned flags)
{
    deny_populate();
    mapper = new_kind_mapper(flags);
    for (int i = 0; i < POOLS; i++) {
        pools[i] = new_kind_pool_on(mapper, 0);
        CHECK_INT(jitmem_pool_strategy(pools[i]), JITMEM_STRATEGY_DUAL);
        first[i] = add_function(pools[i], 64, i);
    }
}

static void finish(void)
{
    check_functions(first, POOLS);
    for (size_t i = 0; i < POOLS; i++)
        jitmem_pool_free(pools[i]);
    jitmem_mapper_free(mapper);
}

static void pools_work_and_keep_their_name(void)
{
    if (!backend_has_names())
        need(ANONYMOUS_CODE);
    start(backend_has_names() ? JITMEM_REQUIRE_NAME : 0);
    for (int step = 0; step < ROUNDS * POOLS; step++) {
        const function added = add_function(pools[step % POOLS], SIZE, step);
        check_function(added);
        CHECK(!backend_has_names() || shows_name(added.code, added.size, TEST_NAME));
    }
    const peer idle = fork_idle_peer(NULL);
    for (size_t i = 0; i < POOLS; i++)
        exercise_pool(pools[i]);
    end_peer(idle);
    finish();
}

static void start_with_full_shm(unsigned flags)
{
    private_shm(16 * MIB);
    start(flags);
    fill_private_shm();
}

static void a_full_shm_costs_the_name(void)
{
    need(ANONYMOUS_CODE);
    start_with_full_shm(0);
    for (int step = 0; step < ROUNDS * POOLS; step++)
        check_function(add_function(pools[step % POOLS], SIZE, step));
    CHECK_AT_LEAST(stats_of(mapper).unnamed_blocks, 1);
    finish();
}

static void a_full_shm_is_an_error_if_the_name_is_required(void)
{
    need(FILE_CODE);
    start_with_full_shm(JITMEM_REQUIRE_NAME);
    size_t refused = 0;
    for (int step = 0; step < ROUNDS * POOLS; step++) {
        function added;
        if (try_add(pools[step % POOLS], SIZE, step, &added) == 0) {
            check_function(added);
            CHECK(shows_name(added.code, added.size, TEST_NAME));
        } else {
            CHECK_CONTAINS(jitmem_last_error(), "/dev/shm");
            refused++;
        }
    }
    CHECK_AT_LEAST(refused, 1);
    finish();
}

static bool is_on_shm(void)
{
    return runs_natively_on_linux() && backend_is("shm");
}

static const test_case cases[] = {
    CASE_IF(pools_work_and_keep_their_name, runs_natively_on_linux),
    CASE_IF(a_full_shm_costs_the_name, is_on_shm),
    CASE_IF(a_full_shm_is_an_error_if_the_name_is_required, is_on_shm),
};

TEST_MAIN(cases)
