/*
 * A pool's mappings do not grow with the number of operations. Each case changes more pages than
 * the process may have mappings; bench/footprint.c goes on to a million operations.
 */
#include "fixtures/storage/kinds.h"
#include "fixtures/storage/peers.h"

enum { LIVE = 6000, SIZE = 4 * KIB, POOLS = 12, LOOKS = 6 };

static function held[LIVE];

/* Now and then, since the count may fall again before the end. */
static void watch_mappings(size_t step, size_t steps)
{
    if ((step + 1) % (steps / LOOKS) == 0)
        CHECK_AT_MOST(mapping_count(""), MOST_MAPPINGS);
}

/* Each function once in LIVE steps, and never next to the one before. */
static size_t scattered(size_t step)
{
    return step % LIVE * 2477 % LIVE;
}

static void run_long(size_t pool_count)
{
    const size_t steps = quick_or_full(LIVE, (size_t)10 * LIVE);
    jitmem_pool *pools[POOLS];
    for (size_t i = 0; i < pool_count; i++)
        pools[i] = new_kind_pool();
    test_context("adding");
    for (size_t i = 0; i < LIVE; i++) {
        held[i] = add_function(pools[i % pool_count], SIZE, (int)i);
        watch_mappings(i, LIVE);
    }
    test_context("patching");
    for (size_t step = 0; step < steps; step++) {
        const size_t i = scattered(step);
        CHECK_OK(try_patch(pools[i % pool_count], &held[i], (int)step));
        watch_mappings(step, steps);
    }
    test_context("replacing");
    for (size_t step = 0; step < steps; step++) {
        const size_t i = scattered(step);
        replace_function(pools[i % pool_count], &held[i], (int)step + 1);
        watch_mappings(step, steps);
    }
    for (size_t i = 0; i < LIVE; i++)
        CHECK_INT(code_run(held[i].code), held[i].value);
    for (size_t i = 0; i < pool_count; i++)
        jitmem_pool_free(pools[i]);
}

SCRATCH_CASE(one_pool_adds_patches_and_replaces)
{
    run_long(1);
}

SCRATCH_CASE(a_dozen_pools_take_turns)
{
    run_long(POOLS);
}

SCRATCH_CASE(every_page_changes_while_a_child_shares_it)
{
    jitmem_pool *pool = new_kind_pool();
    add_functions(pool, held, LIVE, SIZE);
    const peer idle = fork_idle_peer(NULL);
    for (size_t step = 0; step < LIVE; step++) {
        CHECK_OK(try_patch(pool, &held[scattered(step)], (int)step));
        watch_mappings(step, LIVE);
    }
    for (size_t i = 0; i < LIVE; i++)
        CHECK_INT(code_run(held[i].code), held[i].value);
    end_peer(idle);
    jitmem_pool_free(pool);
}

/* Each run takes up to a second, so a quick one leaves out the pairs that add least. */
static bool is_on_the_best_backend(void)
{
    return runs_natively_on_linux() && quick_or_full(backend_is(backend_name(0)), true);
}

static bool is_worth_the_time(void)
{
    return (is_on_the_best_backend() && !is_slow()) ||
           (runs_natively_on_linux() && kind_is_default());
}

static bool is_a_main_kind(void)
{
    const bool is_main =
        kind_is_default() || kind_tools() == JITMEM_TOOL_PERF || kind_tools() == JITMEM_TOOL_GDB;
    return is_on_the_best_backend() && quick_or_full(is_main, true);
}

static const test_case cases[] = {
    CASE_IF(one_pool_adds_patches_and_replaces, is_worth_the_time),
    CASE_IF(a_dozen_pools_take_turns, is_a_main_kind),
    CASE_IF(every_page_changes_while_a_child_shares_it, is_a_main_kind),
};

TEST_MAIN(cases, VARIANTS(every_kind))
