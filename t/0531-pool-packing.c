/* Functions share pages on every backend and under every tool. t/0910-emulators.t runs one case. */
#include "fixtures/storage/kinds.h"

enum { MANY = 20000, SIZE = 64 };

static function held[MANY];

static void check_packed(size_t count)
{
    /* Where pages are large, the first and the last are a large part of a small pool. */
    const size_t allowed = count * SIZE / 4 * 5, least = count * SIZE + 2 * PAGE;
    CHECK_AT_MOST(page_bytes_under(held, count), allowed > least ? allowed : least);
}

SCRATCH_CASE(small_functions_share_pages)
{
    const size_t count = affordable(MANY);
    jitmem_mapper *mapper = new_kind_mapper(0);
    jitmem_pool *pool = new_kind_pool_on(mapper, 0);
    add_functions(pool, held, count, SIZE);
    check_packed(count);
    check_functions(held, count);
    CHECK_SIZE(stats_of(mapper).tool_failures, 0);
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

/* Everything runs before it is changed, so that an emulator has translated the old bytes. */
static void neighbours_in_a_page_run_their_latest_bytes(void)
{
    enum { FEW = 400 };
    jitmem_pool *pool = new_kind_pool();
    for (int i = 0; i < FEW; i++) {
        held[i] = add_function(pool, SIZE, i);
        check_function(held[i]);
    }
    check_packed(FEW);
    for (int i = 0; i < FEW; i += 7) {
        patch_function(pool, &held[i], FEW + i);
        replace_function(pool, &held[(i + 3) % FEW], 2 * FEW + i);
    }
    check_functions(held, FEW);
    jitmem_pool_free(pool);
}

static bool packs_natively(void)
{
    return kind_packs() && runs_natively_on_linux();
}

SCRATCH_CASE(the_strategy_is_dual_unless_pages_must_be_private_and_anonymous)
{
    if (kind_tools() == JITMEM_TOOL_GDB)
        need(FILE_CODE); /* only a file can have a private view */
    if (kind_tools() == GDB_AND_PERFMAP)
        need(ANONYMOUS_CODE);
    jitmem_pool *pool = new_kind_pool();
    CHECK_INT(jitmem_pool_strategy(pool),
              kind_tools() == GDB_AND_PERFMAP ? JITMEM_STRATEGY_REPLACE : JITMEM_STRATEGY_DUAL);
    jitmem_pool_free(pool);
}

SCRATCH_CASE(explicit_flip_gives_each_function_a_page)
{
    enum { FEW = 20 };
    const jitmem_pool_options options = {.struct_size = sizeof options,
                                         .strategy = JITMEM_STRATEGY_FLIP};
    jitmem_mapper *mapper = new_kind_mapper(0);
    jitmem_pool *pool = NULL;
    CHECK_OK(jitmem_pool_new(mapper, &options, &pool));
    CHECK_INT(jitmem_pool_strategy(pool), JITMEM_STRATEGY_FLIP);
    add_functions(pool, held, FEW, SIZE);
    CHECK_SIZE(page_bytes_under(held, FEW), FEW * PAGE);
    check_functions(held, FEW);
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

static bool shares_a_page_with_live_code(function released, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if ((uintptr_t)held[i].code / PAGE == (uintptr_t)released.code / PAGE)
            return true;
    return false;
}

SCRATCH_CASE(released_code_is_traps_between_its_live_neighbours)
{
    enum { FEW = 300, EVERY = 3 };
    function released[FEW / EVERY];
    jitmem_pool *pool = new_kind_pool();
    add_functions(pool, held, FEW, SIZE);
    for (size_t i = 0; i < COUNT(released); i++) {
        released[i] = held[i * EVERY + 1];
        release_function(pool, &held[i * EVERY + 1]);
        CHECK(is_gone(released[i]));
    }
    for (int is_trimmed = 0; is_trimmed <= 1; is_trimmed++) {
        size_t between = 0;
        for (size_t i = 0; i < COUNT(released); i++) {
            const bool has_neighbour = shares_a_page_with_live_code(released[i], FEW);
            CHECK(has_neighbour ? is_traps(released[i]) : is_gone(released[i]));
            between += has_neighbour;
        }
        CHECK_AT_LEAST(between, COUNT(released) / 2);
        check_functions(held, FEW);
        CHECK_OK(jitmem_pool_trim(pool));
    }
    jitmem_pool_free(pool);
}

static bool writes_files(void)
{
    return (kind_tools() & ~(unsigned)JITMEM_TOOL_GDB) != 0;
}

SCRATCH_CASE(files_grow_with_the_bytes_of_code)
{
    /* The code, its symbol, and room for tables that grow by doubling: an eighth of a page. */
    enum { BYTES_EACH = 8 * SIZE };
    /* The perf tool reserves a window ahead of its writes to each of three parts of its file. */
    enum { HEADROOM = 3 * (256 * KIB) };
    need(kind_tools() & JITMEM_TOOL_PERF ? FILE_HOLES : 0); /* or old tables stay */
    const size_t count = affordable(MANY / 5);
    jitmem_pool *pool = new_kind_pool();
    add_functions(pool, held, count, SIZE);
    CHECK_AT_LEAST(tool_file_bytes(), count * sizeof "function");
    CHECK_AT_MOST(tool_file_bytes(), count * BYTES_EACH + HEADROOM);
    uint64_t seed = 1;
    for (size_t i = 0; i < count; i++) {
        patch_function(pool, &held[random_below(&seed, count)], (int)i);
        replace_function(pool, &held[random_below(&seed, count)], (int)i);
    }
    CHECK_AT_MOST(tool_file_bytes(), 2 * count * BYTES_EACH + HEADROOM);
    check_functions(held, count);
    jitmem_pool_free(pool);
}

static const test_case cases[] = {
    CASE_IF(small_functions_share_pages, kind_packs),
    CASE_IF(neighbours_in_a_page_run_their_latest_bytes, kind_is_default),
    CASE_IF(the_strategy_is_dual_unless_pages_must_be_private_and_anonymous, packs_natively),
    CASE_IF(explicit_flip_gives_each_function_a_page, kind_packs),
    CASE_IF(released_code_is_traps_between_its_live_neighbours, kind_packs),
    CASE_IF(files_grow_with_the_bytes_of_code, writes_files),
};

TEST_MAIN(cases, VARIANTS(every_kind))
