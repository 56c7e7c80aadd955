/* The life of a function in a pool, and what its pages allow. */
#include "lib/pools.h"

#include <string.h>

static const size_t sizes[] = {CODE_SIZE, 63, 64, 65, 1000, 4095, 4096, 4097, 70000, 9 * MIB + 1};

static void functions_of_every_size_run_and_are_patched(void)
{
    jitmem_pool *pool = new_pool();
    function held[COUNT(sizes)];
    for (size_t i = 0; i < COUNT(sizes); i++) {
        test_context("size %zu", sizes[i]);
        held[i] = add_function(pool, sizes[i], (int)i);
        check_function(held[i]);
        patch_function(pool, &held[i], (int)i + 100);
        CHECK_INT(shows_name(held[i].code, sizes[i], TEST_NAME), backend_has_names());
    }
    for (size_t i = 0; i < COUNT(sizes); i++)
        release_function(pool, &held[i]);
    jitmem_pool_free(pool);
}

static void one_byte_is_a_function(void)
{
    jitmem_pool *pool = new_pool();
    void *exec = NULL;
    CHECK_OK(jitmem_pool_add(pool, "a", 1, NULL, &exec));
    CHECK_FILLED(exec, 1, 'a');
    CHECK_OK(jitmem_pool_patch(pool, exec, "b", 1));
    CHECK_RESULT(jitmem_pool_patch(pool, exec, "cc", 2), -EINVAL);
    CHECK_FILLED(exec, 1, 'b');
    CHECK_OK(jitmem_pool_release(pool, exec));
    jitmem_pool_free(pool);
}

static void a_patch_changes_only_its_bytes(void)
{
    jitmem_pool *pool = new_pool();
    const function target = add_function(pool, 2 * PAGE, 1);
    unsigned char expected[48];
    unsigned char *window = target.code + PAGE - 16;
    memset(expected, FILLER, sizeof expected);
    for (size_t offset = 0; offset < 24; offset++) {
        for (size_t size = 1; size <= 17; size++) {
            test_context("%zu bytes at offset %zu", size, offset);
            memset(expected + offset, (int)(offset * 17 + size), size);
            CHECK_OK(jitmem_pool_patch(pool, window + offset, expected + offset, size));
            CHECK_INT(memcmp(window, expected, sizeof expected), 0);
        }
    }
    jitmem_pool_free(pool);
}

static void every_alignment_is_kept(void)
{
    jitmem_mapper *mapper = new_mapper();
    for (size_t alignment = 0; alignment <= PAGE; alignment = alignment ? 2 * alignment : 1) {
        test_context("alignment %zu", alignment);
        jitmem_pool *pool = NEW_POOL(mapper, .alignment = alignment);
        function held[20];
        for (size_t i = 0; i < COUNT(held); i++) {
            const size_t size = CODE_SIZE + i * i * i * 7;
            jitmem_span span = open_span(pool, size + 50, 1);
            commit_span(pool, &span, size, 1);
            held[i] = add_function(pool, size, (int)i);
            const uintptr_t both = (uintptr_t)span.exec | (uintptr_t)held[i].code;
            CHECK_SIZE(both % (alignment ? alignment : 64), 0);
        }
        for (size_t i = 0; i < COUNT(held); i++)
            release_function(pool, &held[i]);
        jitmem_pool_free(pool);
    }
    jitmem_mapper_free(mapper);
}

static void reserving_much_and_committing_little_stays_packed(void)
{
    enum { FUNCTIONS = 500 };
    jitmem_pool *pool = new_pool();
    for (int i = 0; i < FUNCTIONS; i++) {
        jitmem_span span = open_span(pool, 64 * KIB, i);
        commit_span(pool, &span, 64, i);
    }
    const size_t packed = FUNCTIONS * (on_dual() ? 64 : PAGE);
    CHECK_AT_MOST(pool_stats(pool).resident_bytes, packed + packed / 2 + 2 * PAGE);
    CHECK_AT_MOST(pool_stats(pool).mapped_bytes, 10 * packed + MIB);
    jitmem_pool_free(pool);
}

static void a_span_can_be_given_up_in_three_ways(void)
{
    jitmem_pool *pool = new_pool();
    jitmem_span span = open_span(pool, 100, 1);
    CHECK_OK(jitmem_pool_commit(pool, &span, 0, NULL));
    CHECK(!span.exec && !span.write && span.size == 0);
    span = open_span(pool, 100, 2);
    CHECK_OK(jitmem_pool_release(pool, span.exec));
    CHECK_RESULT(jitmem_pool_commit(pool, &span, 100, NULL), -EINVAL);
    CHECK_SIZE(pool_stats(pool).open_spans, 0);
    open_span(pool, 100, 3);
    jitmem_pool_free(pool);
    CHECK_SIZE(mapping_count(TEST_NAME), 0);
}

/* Repeated, because the first release of a size and the later ones take different paths. */
static void released_code_is_traps(void)
{
    jitmem_pool *pool = new_pool();
    for (size_t i = 0; i < 3 * (COUNT(sizes) - 2); i++) {
        test_context("size %zu", sizes[i / 3]);
        const function target = add_function(pool, sizes[i / 3], 1);
        const function neighbour = add_function(pool, sizes[i / 3], 2);
        CHECK_OK(jitmem_pool_release(pool, target.code));
        CHECK_FILLED(target.code, target.size, TRAP);
        check_function(neighbour);
    }
    jitmem_pool_free(pool);
}

static void the_bytes_before_a_function_are_readable(void)
{
    jitmem_pool *pool = new_pool();
    function held[2 * COUNT(sizes)];
    for (size_t i = 0; i < COUNT(held); i++) {
        held[i] = add_function(pool, sizes[i / 2], 1);
        CHECK(can_read(held[i].code - 8) && can_read(held[i].code - 1));
    }
    for (size_t i = 0; i < COUNT(held); i += 2) {
        release_function(pool, &held[i]);
        CHECK_OK(jitmem_pool_trim(pool));
        CHECK(can_read(held[i + 1].code - 8) && can_read(held[i + 1].code - 1));
    }
    jitmem_pool_free(pool);
}

static void no_page_is_writable_and_executable(void)
{
    jitmem_mapper *mapper = NEW_MAPPER(.flags = JITMEM_ALLOW_WX);
    jitmem_pool *pool = new_pool_on(mapper);
    const size_t before = writable_code_count();
    deny_writable_code(); /* so that even a moment of it fails a call */
    exercise_pool(pool);
    function target = add_function(pool, 100, 1);
    jitmem_span span = open_span(pool, 100, 2);
    patch_function(pool, &target, 3);
    CHECK_SIZE(writable_code_count(), before);
    CHECK(!can_write(target.code));
    CHECK(!can_write(commit_span(pool, &span, 100, 2).code));
    CHECK_SIZE(writable_code_count(), before);
    CHECK_INT(stats_of(mapper).unnamed_blocks == 0, backend_has_names());
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

static void statistics_follow_every_step(void)
{
    jitmem_pool *pool = new_pool();
    CHECK_AT_MOST(pool_stats(pool).resident_bytes, PAGE);
    function small = add_function(pool, 33, 1);
    function large = add_function(pool, 100000, 2);
    jitmem_span span = open_span(pool, 500, 3);
    jitmem_pool_stats stats = pool_stats(pool);
    CHECK_SIZE(stats.live_functions, 2);
    CHECK_SIZE(stats.live_bytes, 100033);
    CHECK_SIZE(stats.open_spans, 1);
    CHECK_AT_LEAST(stats.resident_bytes, stats.live_bytes);
    CHECK_AT_MOST(stats.resident_bytes, stats.mapped_bytes);

    function committed = commit_span(pool, &span, 20, 3);
    release_function(pool, &large);
    stats = pool_stats(pool);
    CHECK_SIZE(stats.live_functions, 2);
    CHECK_SIZE(stats.live_bytes, 53);
    CHECK_SIZE(stats.open_spans, 0);

    release_function(pool, &small);
    release_function(pool, &committed);
    CHECK_OK(jitmem_pool_trim(pool));
    stats = pool_stats(pool);
    CHECK_SIZE(stats.live_functions | stats.live_bytes, 0);
    CHECK_SIZE(stats.resident_bytes | stats.mapped_bytes, 0);
    jitmem_pool_free(pool);
}

/* Whether the kernel grants them is its own affair; the pool must make it possible. */
static void huge_pages_are_taken_whole(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_pool *pool = NEW_POOL(mapper, .flags = JITMEM_POOL_HUGE_PAGES);
    function first = add_function(pool, 64, 1);
    CHECK_SIZE(pool_stats(pool).resident_bytes, 2 * MIB);
    CHECK_SIZE((uintptr_t)first.code % (2 * MIB), 64);
    function large = add_function(pool, 3 * MIB, 2);
    exercise_pool(pool);
    release_function(pool, &large);
    release_function(pool, &first);
    CHECK_OK(jitmem_pool_trim(pool));
    CHECK_SIZE(pool_stats(pool).resident_bytes, 0);
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {
    CASE(functions_of_every_size_run_and_are_patched),
    CASE(one_byte_is_a_function),
    CASE(a_patch_changes_only_its_bytes),
    CASE(every_alignment_is_kept),
    CASE(reserving_much_and_committing_little_stays_packed),
    CASE(a_span_can_be_given_up_in_three_ways),
    CASE(released_code_is_traps),
    CASE(the_bytes_before_a_function_are_readable),
    CASE(no_page_is_writable_and_executable),
    CASE(statistics_follow_every_step),
    CASE_IF(huge_pages_are_taken_whole, on_dual),
};

TEST_MAIN(cases, VARIANTS(strategies))
