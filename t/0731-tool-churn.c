/* Under a tool, churn takes neither the mapper's whole limit, nor memory, nor the disk. */
#include "fixtures/storage/kinds.h"

#include <stdlib.h>

enum { SIZE = 64, FEW = 100 };

static function held[10000];

static void churn(jitmem_pool *pool, size_t count, size_t steps)
{
    uint64_t seed = 1;
    add_functions(pool, held, count, SIZE);
    for (size_t step = 0; step < steps; step++)
        replace_function(pool, &held[random_below(&seed, count)], (int)step);
    check_functions(held, count);
}

SCRATCH_CASE(a_small_pool_leaves_the_limit_to_others)
{
    const size_t limit = 256 * PAGE;
    jitmem_mapper *mapper = NEW_MAPPER(.flags = kind_tools(), .limit = limit);
    jitmem_pool *pool = new_default_pool(mapper);
    churn(pool, FEW, affordable(2 * limit / SIZE));
    new_block(mapper, limit / 2);
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

SCRATCH_CASE(released_pages_go_back_without_a_trim)
{
    jitmem_pool *pool = new_kind_pool();
    churn(pool, FEW, affordable(4 * MIB / SIZE));
    CHECK_AT_MOST(pool_stats(pool).resident_bytes, 2 * MIB);
    jitmem_pool_free(pool);
}

SCRATCH_CASE(a_pool_at_its_limit_writes_little)
{
    const size_t steps = 2 * COUNT(held);
    jitmem_mapper *mapper = NEW_MAPPER(.flags = kind_tools(), .limit = MIB);
    jitmem_pool *pool = new_default_pool(mapper);
    churn(pool, COUNT(held), steps);
    CHECK_AT_MOST(tool_file_bytes(), 32 * steps * SIZE);
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

SCRATCH_CASE(a_full_pool_takes_the_room_of_each_release)
{
    static const char filler[SIZE];
    jitmem_mapper *mapper = NEW_MAPPER(.flags = kind_tools(), .limit = MIB);
    jitmem_pool *pool = new_default_pool(mapper);
    add_functions(pool, held, FEW, SIZE);
    void *added;
    int result;
    while ((result = jitmem_pool_add(pool, filler, SIZE, NULL, &added)) == 0)
        continue;
    CHECK_INT(result, -ENOMEM);
    for (size_t i = 0; i < FEW; i++)
        replace_function(pool, &held[i], (int)i + 1);
    check_functions(held, FEW);
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

static int by_address(const void *first, const void *second)
{
    const uintptr_t a = *(const uintptr_t *)first, b = *(const uintptr_t *)second;
    return (a > b) - (a < b);
}

SCRATCH_CASE(a_pool_that_empties_again_and_again_uses_new_addresses)
{
    enum { ROUNDS = 3, LARGE = 4 * KIB, EACH = 600 };
    static uintptr_t seen[ROUNDS * EACH];
    jitmem_pool *pool = new_kind_pool();
    for (size_t round = 0; round < ROUNDS; round++) {
        add_functions(pool, held, EACH, LARGE);
        for (size_t i = 0; i < EACH; i++) {
            seen[round * EACH + i] = (uintptr_t)held[i].code;
            release_function(pool, &held[i]);
        }
    }
    qsort(seen, COUNT(seen), sizeof *seen, by_address);
    for (size_t i = 1; i < COUNT(seen); i++)
        CHECK(seen[i - 1] != seen[i]);
    jitmem_pool_free(pool);
}

static const test_variant tools[] = {{"perf", JITMEM_TOOL_PERF}, {"perfmap", JITMEM_TOOL_PERFMAP}};

static const test_case cases[] = {
    CASE(a_small_pool_leaves_the_limit_to_others),
    CASE(released_pages_go_back_without_a_trim),
    CASE_IF(a_pool_at_its_limit_writes_little, runs_natively_on_linux),
    CASE(a_full_pool_takes_the_room_of_each_release),
    CASE(a_pool_that_empties_again_and_again_uses_new_addresses),
};

TEST_MAIN(cases, VARIANTS(tools))
