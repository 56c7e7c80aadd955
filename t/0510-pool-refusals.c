/* What a pool refuses, and what it takes from its mapper. */
#include "lib/pools.h"

#include <sys/mman.h>

static void check_not_a_function(jitmem_pool *pool, void *address)
{
    CHECK_RESULT(jitmem_pool_patch(pool, address, "x", 1), -EINVAL);
    CHECK_RESULT(jitmem_pool_release(pool, address), -EINVAL);
}

static void stale_interior_and_foreign_pointers(void)
{
    jitmem_pool *pool = new_pool();
    jitmem_pool *other = new_pool();
    for (size_t size = 100; size < MIB; size *= 3) {
        test_context("size %zu", size);
        function live = add_function(pool, size, 1);
        const function stale = add_function(pool, size, 2);
        CHECK_OK(jitmem_pool_release(pool, stale.code));
        check_not_a_function(pool, stale.code);
        check_not_a_function(pool, live.code + size);
        check_not_a_function(pool, live.code - 1);
        check_not_a_function(pool, &size);
        check_not_a_function(other, live.code);
        CHECK_RESULT(jitmem_pool_release(pool, live.code + 1), -EINVAL);
        CHECK_RESULT(jitmem_pool_release(pool, live.code + 64), -EINVAL);
        CHECK_RESULT(jitmem_pool_patch(pool, live.code + size - 1, "xx", 2), -EINVAL);
        CHECK_RESULT(jitmem_pool_patch(pool, live.code + 1, "x", SIZE_MAX), -EINVAL);
        release_function(pool, &live);
        CHECK_OK(jitmem_pool_trim(pool));
        check_not_a_function(pool, stale.code);
    }
    jitmem_pool_free(other);
    jitmem_pool_free(pool);
}

static void a_refused_commit_leaves_the_span_open(void)
{
    jitmem_pool *pool = new_pool();
    jitmem_pool *other = new_pool();
    jitmem_span span = open_span(pool, 100, 1);
    jitmem_span copy = span;
    CHECK_RESULT(jitmem_pool_commit(pool, &span, 101, NULL), -EINVAL);
    CHECK_RESULT(jitmem_pool_commit(other, &span, 100, NULL), -EINVAL);
    CHECK_RESULT(jitmem_pool_patch(pool, span.exec, "x", 1), -EINVAL);
    const function made = commit_span(pool, &span, 100, 1);
    CHECK_RESULT(jitmem_pool_commit(pool, &span, 100, NULL), -EINVAL);
    CHECK_RESULT(jitmem_pool_commit(pool, &copy, 0, NULL), -EINVAL);
    check_function(made);
    jitmem_pool_free(other);
    jitmem_pool_free(pool);
}

static void an_address_inside_a_span_neither_commits_it_nor_gives_it_up(void)
{
    jitmem_pool *pool = new_pool();
    jitmem_span span = open_span(pool, 200, 1);
    jitmem_span inside = {(char *)span.exec + 64, (char *)span.write + 64, 100};
    CHECK_RESULT(jitmem_pool_commit(pool, &inside, 100, NULL), -EINVAL);
    CHECK_RESULT(jitmem_pool_release(pool, inside.exec), -EINVAL);
    CHECK_SIZE(pool_stats(pool).open_spans, 1);
    check_function(commit_span(pool, &span, 200, 1));
    jitmem_pool_free(pool);
}

static void a_wrong_patch_stops_those_before_and_after_it(void)
{
    jitmem_pool *pool = new_pool();
    const function kept = add_function(pool, 64, 1);
    unsigned char code[CODE_SIZE];
    const jitmem_patch right = {kept.code, code, code_write(code, 2)};
    const jitmem_patch patches[] = {right, {code, code, 1}, right};
    CHECK_RESULT(jitmem_pool_patch_many(pool, patches, COUNT(patches)), -EINVAL);
    check_function(kept);
    jitmem_pool_free(pool);
}

static void bad_arguments(void)
{
    jitmem_pool *pool = new_pool();
    jitmem_span span = {&span, &span, 1};
    void *exec = &span;
    CHECK_RESULT(jitmem_pool_reserve(pool, 0, &span), -EINVAL);
    CHECK(!span.exec && !span.write && span.size == 0);
    CHECK_RESULT(jitmem_pool_reserve(pool, SIZE_MAX, &span), -ENOMEM);
    CHECK_RESULT(jitmem_pool_reserve(pool, 1, NULL), -EINVAL);
    CHECK_RESULT(jitmem_pool_reserve(NULL, 1, &span), -EINVAL);
    CHECK_RESULT(jitmem_pool_add(pool, "x", 0, NULL, &exec), -EINVAL);
    CHECK_POINTER(exec, NULL);
    CHECK_RESULT(jitmem_pool_add(pool, "x", 1024 * MIB + 1, NULL, &exec), -ENOMEM);
    CHECK_RESULT(jitmem_pool_add(pool, NULL, 1, NULL, &exec), -EINVAL);
    CHECK_RESULT(jitmem_pool_add(pool, "x", 1, NULL, NULL), -EINVAL);
    CHECK_RESULT(jitmem_pool_add(NULL, "x", 1, NULL, &exec), -EINVAL);
    CHECK_RESULT(jitmem_pool_commit(pool, NULL, 1, NULL), -EINVAL);
    CHECK_RESULT(jitmem_pool_patch(pool, add_function(pool, 64, 1).code, NULL, 1), -EINVAL);
    CHECK_RESULT(jitmem_pool_patch(NULL, &span, "x", 1), -EINVAL);
    CHECK_CONTAINS(jitmem_last_error(), "pool");
    CHECK_OK(jitmem_pool_patch(pool, NULL, NULL, 0));
    jitmem_pool_stats stats = {.struct_size = sizeof stats};
    CHECK_RESULT(jitmem_pool_get_stats(NULL, &stats), -EINVAL);
    CHECK_RESULT(jitmem_pool_release(NULL, &span), -EINVAL);
    CHECK_RESULT(jitmem_pool_trim(NULL), -EINVAL);
    CHECK_RESULT(jitmem_pool_get_stats(pool, NULL), -EINVAL);
    CHECK_RESULT(jitmem_pool_get_stats(pool, &(jitmem_pool_stats){.struct_size = 1}), -EINVAL);
    CHECK_OK(jitmem_pool_release(pool, NULL));
    CHECK_INT(jitmem_pool_strategy(NULL), JITMEM_STRATEGY_AUTO);
    jitmem_pool_free(NULL);
    jitmem_pool_free(pool);
}

static void the_mappers_own_calls_refuse_a_pools_pages(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_pool *pool = new_pool_on(mapper);
    const function first = add_function(pool, 64, 1);
    jitmem_block chunk = {first.code - (on_dual() ? 64 : PAGE), pool_stats(pool).mapped_bytes};
    CHECK_RESULT(jitmem_protect(mapper, (jitmem_block){first.code, 64}, READ_WRITE), -EINVAL);
    CHECK_RESULT(jitmem_protect(mapper, chunk, JITMEM_NONE), -EINVAL);
    CHECK_RESULT(jitmem_release(mapper, &chunk), -EINVAL);
    CHECK_OK(jitmem_mapper_trim(mapper));
    check_function(first);
    jitmem_pool_free(pool);
    CHECK_SIZE(stats_of(mapper).live_blocks, 0);
    jitmem_mapper_free(mapper);
}

static void the_mapper_may_be_freed_first(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_pool *pools[] = {new_pool_on(mapper), new_pool_on(mapper)};
    const function early = add_function(pools[1], 64, 1);
    jitmem_mapper_free(mapper);
    exercise_pool(pools[0]);
    jitmem_pool_free(pools[0]);
    exercise_pool(pools[1]);
    check_function(early);
    jitmem_pool_free(pools[1]);
    CHECK(!can_run(early.code));
    CHECK_SIZE(mapping_count(TEST_NAME), 0);
}

static function held[4096];

/* Fills the pool, and checks that all of it runs and that released room can be had again. */
static size_t exhaust(jitmem_pool *pool, size_t size)
{
    const size_t live = pool_stats(pool).live_functions;
    size_t count = 0;
    int result = 0;
    while ((result = try_add(pool, size, (int)count, &held[count])) == 0)
        CHECK_AT_MOST(++count, COUNT(held) - 1);
    CHECK_RESULT(result, -ENOMEM);
    CHECK_POINTER(held[count].code, NULL);
    CHECK_AT_LEAST(count, 1);
    CHECK_SIZE(pool_stats(pool).live_functions, live + count);
    release_function(pool, &held[count / 2]);
    held[count / 2] = add_function(pool, size, 7);
    patch_function(pool, &held[0], 8);
    for (size_t i = 0; i < count; i++)
        check_function(held[i]);
    return count;
}

static void the_limit_is_an_error_and_old_code_runs(void)
{
    const size_t limit = 256 * PAGE;
    jitmem_mapper *mapper = NEW_MAPPER(.limit = limit);
    jitmem_pool *pool = new_pool_on(mapper);
    const size_t count = exhaust(pool, PAGE / 4);
    const size_t used = count * (on_dual() ? PAGE / 4 : PAGE);
    CHECK_AT_LEAST(used, limit / 10 * 9);
    CHECK_AT_MOST(used, limit);
    CHECK_SIZE(stats_of(mapper).live_bytes[JITMEM_CODE], pool_stats(pool).mapped_bytes);
    for (size_t i = 0; i < count; i++)
        release_function(pool, &held[i]);
    check_function(add_function(pool, limit / 2, 1));
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

static void every_function_is_in_reach(void)
{
    const size_t reach = 2048 * PAGE;
    const jitmem_block hole = map_foreign(2 * reach);
    const void *anchor = (const char *)hole.base + reach;
    CHECK_SYSTEM(munmap(hole.base, hole.size));
    jitmem_mapper *mapper = NEW_MAPPER(.anchor = anchor, .reach = reach);
    jitmem_pool *pool = new_pool_on(mapper);
    const size_t count = exhaust(pool, 16 * PAGE);
    for (size_t i = 0; i < count; i++)
        CHECK_AT_MOST(distance_to((jitmem_block){held[i].code, held[i].size}, anchor), reach);
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

static void running_out_of_addresses_is_an_error_and_old_code_runs(void)
{
    skip_under_sanitizer("a sanitizer dies when it runs out of addresses");
    jitmem_pool *pool = new_pool();
    const function early = add_function(pool, 64, 1);
    const rlim_t old = set_limit(RLIMIT_AS, mapping_bytes("") + 12 * MIB);
    exhaust(pool, 4 * KIB);
    set_limit(RLIMIT_AS, old);
    check_function(early);
    exercise_pool(pool);
    jitmem_pool_free(pool);
}

static const test_case cases[] = {
    CASE(stale_interior_and_foreign_pointers),
    CASE(a_refused_commit_leaves_the_span_open),
    CASE(an_address_inside_a_span_neither_commits_it_nor_gives_it_up),
    CASE(a_wrong_patch_stops_those_before_and_after_it),
    CASE(bad_arguments),
    CASE(the_mappers_own_calls_refuse_a_pools_pages),
    CASE(the_mapper_may_be_freed_first),
    CASE(the_limit_is_an_error_and_old_code_runs),
    CASE(every_function_is_in_reach),
    CASE(running_out_of_addresses_is_an_error_and_old_code_runs),
};

TEST_MAIN(cases, VARIANTS(strategies))
