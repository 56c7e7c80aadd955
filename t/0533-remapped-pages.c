/*
 * Under perf, and where mprotect may not make pages executable, blocks and flip pools run code from
 * files. Their mappings still do not grow with the number of operations.
 */
#include "fixtures/storage/kinds.h"

/* More pages than the process may have mappings, and enough changes to reach nearly all. */
enum { LIVE = 7000, STEPS = 2 * LIVE, OWNERS = 12, LOOK_EVERY = 2000 };

static void impose(void)
{
    if (!kind_tools())
        deny_exec_by_mdwe();
}

static void watch_mappings(size_t step)
{
    if ((step + 1) % LOOK_EVERY == 0 || step + 1 == LIVE)
        CHECK_AT_MOST(mapping_count(""), MOST_MAPPINGS);
}

static jitmem_block new_named_function(jitmem_mapper *mapper, size_t value)
{
    const jitmem_block block = new_block(mapper, CODE_SIZE);
    CHECK_OK(jitmem_name_code(mapper, part_of(block, 0, code_write(block.base, (int)value)), "f"));
    CHECK_OK(jitmem_protect(mapper, block, READ_EXEC));
    return block;
}

static void replace_blocks(size_t mapper_count)
{
    static jitmem_block blocks[LIVE];
    jitmem_mapper *mappers[OWNERS];
    impose();
    for (size_t i = 0; i < mapper_count; i++)
        mappers[i] = new_kind_mapper(0);
    test_context("allocating");
    for (size_t i = 0; i < LIVE; i++) {
        blocks[i] = new_named_function(mappers[i % mapper_count], i);
        watch_mappings(i);
    }
    test_context("replacing");
    uint64_t seed = 1;
    for (size_t step = 0; step < quick_or_full(affordable(STEPS), (size_t)10 * STEPS); step++) {
        const size_t i = random_below(&seed, LIVE);
        CHECK_OK(jitmem_release(mappers[i % mapper_count], &blocks[i]));
        blocks[i] = new_named_function(mappers[i % mapper_count], i);
        watch_mappings(step);
    }
    for (int i = 0; i < LIVE; i++)
        CHECK_INT(code_run(blocks[i].base), i);
    for (size_t i = 0; i < mapper_count; i++)
        jitmem_mapper_free(mappers[i]);
}

static void change_functions(size_t pool_count)
{
    static function held[LIVE];
    jitmem_pool *pools[OWNERS];
    impose();
    for (size_t i = 0; i < pool_count; i++)
        pools[i] = new_kind_pool();
    test_context("adding");
    for (size_t i = 0; i < LIVE; i++) {
        held[i] = add_function(pools[i % pool_count], 64, (int)i);
        watch_mappings(i);
    }
    test_context("patching and replacing");
    uint64_t seed = 1;
    for (size_t step = 0; step < quick_or_full(affordable(STEPS), (size_t)10 * STEPS); step++) {
        const size_t i = random_below(&seed, LIVE);
        if (step % 2)
            patch_function(pools[i % pool_count], &held[i], (int)step);
        else
            replace_function(pools[i % pool_count], &held[i], (int)step);
        watch_mappings(step);
    }
    check_functions(held, LIVE);
    for (size_t i = 0; i < pool_count; i++)
        jitmem_pool_free(pools[i]);
}

SCRATCH_CASE(blocks_are_replaced_at_random)
{
    replace_blocks(1);
}

SCRATCH_CASE(a_dozen_mappers_take_turns)
{
    replace_blocks(OWNERS);
}

SCRATCH_CASE(a_flip_pool_changes_at_random)
{
    change_functions(1);
}

SCRATCH_CASE(a_dozen_flip_pools_take_turns)
{
    change_functions(OWNERS);
}

/* The policy needs the backend's files, and perf has its own. A quick run takes one backend. */
static bool has_files(void)
{
    return runs_natively_on_linux() && (kind_tools() || backend_has_names()) &&
           quick_or_full(backend_is(backend_name(0)), true);
}

/* A slow system makes do with the harder cases. */
static bool has_files_and_time(void)
{
    return has_files() && !is_slow();
}

static const test_variant causes[] = {
    {"perf", JITMEM_STRATEGY_FLIP | JITMEM_TOOL_PERF},
    {"mdwe", JITMEM_STRATEGY_FLIP},
};

static const test_case cases[] = {
    CASE_IF(blocks_are_replaced_at_random, has_files_and_time),
    CASE_IF(a_dozen_mappers_take_turns, has_files),
    CASE_IF(a_flip_pool_changes_at_random, has_files_and_time),
    CASE_IF(a_dozen_flip_pools_take_turns, has_files),
};

TEST_MAIN(cases, VARIANTS(causes))
