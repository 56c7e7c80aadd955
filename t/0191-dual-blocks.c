/* Blocks that run at one address and are written at another. */
#include "fixtures/views/settings.h"

#include <sys/mman.h>

SCRATCH_CASE(both_views_last_until_release)
{
    jitmem_mapper *mapper = new_setting_mapper(0);
    const jitmem_span span = new_dual(mapper, 2 * PAGE + 1, 0);
    jitmem_block block = block_of(span);
    CHECK_SIZE(span.size, 3 * PAGE);
    CHECK_SIZE(stats_of(mapper).live_bytes[JITMEM_CODE], span.size);
    CHECK_FILLED(span.exec, span.size, 0);
    for (int value = 1; value < 10; value++)
        store_function(span, (size_t)value % 3 * PAGE, value);
    CHECK_OK(jitmem_name_code(mapper, part_of(block, 0, CODE_SIZE), "first"));
    store_function(span, 0, 10);
    CHECK(!can_write(span.exec) && !can_run(span.write));
    CHECK_SIZE(stats_of(mapper).tool_failures, 0);
    CHECK_OK(jitmem_release(mapper, &block));
    CHECK(!can_read(span.exec) && !can_read(span.write));
    CHECK_SIZE(stats_of(mapper).live_blocks, 0);
    CHECK_FILLED(new_dual(mapper, span.size, 0).exec, span.size, 0);
    jitmem_mapper_free(mapper);
    CHECK_SIZE(mapping_count(TEST_NAME), 0);
}

/* A private view would keep the page that a breakpoint is set in. */
SCRATCH_CASE(the_view_that_runs_is_shared)
{
    jitmem_mapper *mapper = new_setting_mapper(0);
    jitmem_pool *pool = new_view_pool(mapper, 0);
    const jitmem_span spans[] = {new_dual(mapper, PAGE, 0), new_view_function(pool, 64, 1)};
    for (size_t i = 0; i < COUNT(spans); i++) {
        mapping found;
        CHECK(mapping_find(spans[i].exec, &found));
        CHECK_STRING(found.permissions, "r-xs");
    }
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

SCRATCH_CASE(a_range_keeps_its_first_name)
{
    jitmem_mapper *mapper = new_setting_mapper(0);
    const jitmem_block block = block_of(new_dual(mapper, PAGE, 0));
    CHECK_OK(jitmem_name_code(mapper, part_of(block, 20, 20), "the_first"));
    CHECK_OK(jitmem_name_code(mapper, part_of(block, 30, 20), "too_late"));
    CHECK_SIZE(stats_of(mapper).tool_failures, 1);
    CHECK_OK(jitmem_discard(mapper, block));
    CHECK_OK(jitmem_name_code(mapper, part_of(block, 10, 11), "too_late"));
    CHECK_OK(jitmem_name_code(mapper, part_of(block, 0, 20), "a_neighbour"));
    CHECK_OK(jitmem_name_code(mapper, part_of(block, 40, 20), "a_neighbour"));
    CHECK_SIZE(stats_of(mapper).tool_failures, 2);
    const char *image = tool_file(JITMEM_TOOL_PERF, ".");
    CHECK_SIZE(occurrences(image, "the_first"), 1);
    CHECK_SIZE(occurrences(image, "a_neighbour"), 2);
    CHECK_SIZE(occurrences(image, "too_late"), 0);
    jitmem_mapper_free(mapper);
}

static void a_dual_block_is_a_memfd_within_reach(void)
{
    need(FILE_CODE);
    need_views();
    const jitmem_block room = map_foreign(16 * MIB);
    CHECK_SYSTEM(munmap(room.base, room.size));
    const void *anchor = part_of(room, 8 * MIB, 0).base;
    jitmem_mapper *mapper = NEW_MAPPER(.anchor = anchor, .reach = 8 * MIB, .limit = MIB);
    jitmem_span span, refused;
    CHECK_OK(jitmem_allocate_dual(mapper, MIB, BLOCK_OPTIONS(.alignment = 2 * MIB), &span));
    CHECK_SIZE((uintptr_t)span.exec % (2 * MIB), 0);
    CHECK_AT_MOST(distance_to(block_of(span), anchor), 8 * MIB);
    CHECK_RESULT(jitmem_allocate_dual(mapper, 1, NULL, &refused), -ENOMEM);
    mapping found;
    CHECK(mapping_find(span.exec, &found));
    CHECK_CONTAINS(found.path, backend_has_names() ? "/memfd:" TEST_NAME : "/memfd:");
    CHECK_SIZE(stats_of(mapper).unnamed_blocks, !backend_has_names());
    jitmem_mapper_free(mapper);
}

static void misuse_changes_nothing(void)
{
    jitmem_mapper *mapper = new_setting_mapper(0);
    const jitmem_span span = new_dual(mapper, 2 * PAGE, 0);
    jitmem_block view = {span.write, span.size}, half = page_of(block_of(span), 0);
    store_function(span, 0, 1);
    CHECK_RESULT(jitmem_protect(mapper, block_of(span), READ_WRITE), -EINVAL);
    CHECK_RESULT(jitmem_protect(mapper, half, READ_EXEC), -EINVAL);
    CHECK_RESULT(jitmem_protect(mapper, view, JITMEM_NONE), -EINVAL);
    CHECK_RESULT(jitmem_discard(mapper, view), -EINVAL);
    CHECK_RESULT(jitmem_release(mapper, &view), -EINVAL);
    CHECK_RESULT(jitmem_release(mapper, &half), -EINVAL);
    CHECK_INT(run_at(span, 0), 1);
    store_function(span, 0, 2);
    jitmem_mapper_free(mapper);
}

static void without_memfd_it_works_or_says_why(void)
{
    need(ANONYMOUS_CODE);
    need_views();
    deny_memfd(EPERM);
    jitmem_mapper *mapper = new_setting_mapper(0);
    store_function(new_dual(mapper, PAGE, 0), 0, 1);
    CHECK_SIZE(stats_of(mapper).unnamed_blocks, 1);
    jitmem_mapper_free(mapper);
    mapper = new_setting_mapper(JITMEM_REQUIRE_NAME);
    jitmem_span span;
    CHECK_RESULT(jitmem_allocate_dual(mapper, PAGE, NULL, &span),
                 backend_is("anon") ? -ENOTSUP : -EPERM);
    CHECK_SIZE(stats_of(mapper).live_blocks, 0);
    jitmem_mapper_free(mapper);
}

/* The address space of a 32-bit process has to hold two views, and at fork two more. */
static jitmem_span set_much_aside(jitmem_mapper *mapper)
{
    need(FILE_CODE); /* only a file can be asked for its holes */
    if (proc_bytes("/proc/sys/vm/overcommit_memory", "") == 2 * KIB)
        test_skip("with vm.overcommit_memory=2 a dual block gets all its memory at once");
    const jitmem_span span = new_dual(mapper, sizeof(void *) > 4 ? 1024 * MIB : 288 * MIB, 0);
    store_function(span, 0, 1);
    store_function(span, span.size - PAGE, 2);
    return span;
}

static void check_cheap_fork(jitmem_span span, int generations) // NOLINT(misc-no-recursion)
{
    if (generations > 0) {
        const pid_t child = test_fork();
        if (child == 0) {
            check_cheap_fork(span, generations - 1);
            leave_as_child();
        }
        test_wait(child);
    }
    CHECK_INT(run_at(span, 0), 1);
    CHECK_INT(run_at(span, span.size - PAGE), 2);
    CHECK_AT_MOST(resident_bytes(span), 4 * MIB); /* two pages, which may be huge */
}

SCRATCH_CASE(a_gibibyte_costs_little_also_across_fork)
{
    jitmem_mapper *mapper = new_setting_mapper(0);
    check_cheap_fork(set_much_aside(mapper), 2);
    jitmem_mapper_free(mapper);
}

/* Between them they want more descriptors than the library may hold. */
static void other_blocks_do_not_make_fork_dear(void)
{
    jitmem_mapper *mappers[10];
    jitmem_mapper *mapper = new_setting_mapper(0);
    const jitmem_span span = set_much_aside(mapper);
    for (size_t i = 0; i < COUNT(mappers); i++) {
        mappers[i] = new_mapper();
        new_function(mappers[i], 1);
        new_dual(mappers[i], MIB, 0);
    }
    check_cheap_fork(span, 2);
    for (size_t i = 0; i < COUNT(mappers); i++)
        jitmem_mapper_free(mappers[i]);
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {
    CASE(both_views_last_until_release),
    CASE(the_view_that_runs_is_shared),
    CASE_IF(a_range_keeps_its_first_name, is_under_perf),
    CASE_IF(a_dual_block_is_a_memfd_within_reach, is_plain),
    CASE_IF(misuse_changes_nothing, is_plain),
    CASE_IF(without_memfd_it_works_or_says_why, is_plain),
    CASE(a_gibibyte_costs_little_also_across_fork),
    CASE_IF(other_blocks_do_not_make_fork_dear, is_plain),
};

TEST_MAIN(cases, VARIANTS(settings))
