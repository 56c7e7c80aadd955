/* After fork each process has its own copy of what has a write view, or nothing of it. */
#include "fixtures/views/settings.h"

#include <fcntl.h>
#include <unistd.h>

static jitmem_mapper *mapper;
static jitmem_pool *pool;

/* Dual blocks without and with a descriptor, a small and a large function, and an open span. */
static jitmem_span spans[5];
enum { BLOCKS = 2, OPEN = 4 };

static void begin(unsigned flags)
{
    mapper = new_setting_mapper(0);
    spans[0] = new_dual(mapper, PAGE, flags);
    spans[1] = new_dual(mapper, MIB, flags);
    pool = new_view_pool(mapper, flags);
    spans[2] = new_view_function(pool, 64, 0);
    spans[3] = new_view_function(pool, 300 * KIB, 0);
    spans[OPEN] = open_span(pool, 64, 0);
}

static void end(void)
{
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

static size_t last_place(jitmem_span span)
{
    return span.size - 16;
}

static void store_all(int value)
{
    for (size_t i = 0; i < COUNT(spans); i++)
        store_function(spans[i], last_place(spans[i]), value);
}

static void check_all(int value)
{
    for (size_t i = 0; i < COUNT(spans); i++)
        CHECK_INT(run_at(spans[i], last_place(spans[i])), value);
}

/* Each side stores before it calls the library, and looks once the other has stored too. */
static void diverge(int value, int generations) // NOLINT(misc-no-recursion)
{
    const peer other = fork_peer();
    const int own = 2 * value + !other.child;
    check_all(value);
    store_all(own);
    pass_turn(other);
    await_turn(other);
    check_all(own);
    if (other.child) {
        test_wait(other.child);
        check_all(own);
        return;
    }
    if (generations > 1)
        diverge(own, generations - 1);
    CHECK_OK(jitmem_pool_commit(pool, &spans[OPEN], spans[OPEN].size, "late"));
    store_function(new_view_function(pool, 20 * KIB, 1), 0, 2);
    CHECK_OK(jitmem_discard(mapper, block_of(spans[1])));
    CHECK_OK(jitmem_pool_release(pool, spans[2].exec));
    end();
    leave_as_child();
}

SCRATCH_CASE(stores_stay_on_their_side)
{
    begin(0);
    store_all(1);
    diverge(1, 2);
    diverge(2, 1);
    end();
}

SCRATCH_CASE(a_child_outlives_its_parents_views)
{
    begin(0);
    store_all(1);
    const peer other = fork_peer();
    if (!other.child) {
        await_turn(other);
        check_all(1);
        store_all(2);
        leave_as_child();
    }
    end();
    end_peer(other);
}

/* The host's own files come to have the same numbers. */
SCRATCH_CASE(closed_descriptors_lose_nothing)
{
    const descriptor_set before = descriptors_now();
    begin(0);
    store_all(1);
    int opened[DESCRIPTOR_RANGE];
    const size_t count = descriptors_since(&before, opened);
    const int empty = open("empty", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    for (size_t i = 0; i < count; i++)
        CHECK_SYSTEM(dup2(empty, opened[i]));
    diverge(1, 2);
    end();
    for (size_t i = 0; i < count; i++)
        CHECK_INT(lseek(opened[i], 0, SEEK_END), 0);
}

static void check_emptied(jitmem_pool *emptied, void *old)
{
    const jitmem_pool_stats stats = pool_stats(emptied);
    CHECK_SIZE(stats.live_functions + stats.live_bytes + stats.open_spans + stats.mapped_bytes, 0);
    CHECK_RESULT(jitmem_pool_release(emptied, old), -EINVAL);
    exercise_pool(emptied);
}

static _Noreturn void check_child_has_nothing(void)
{
    for (size_t i = 0; i < COUNT(spans); i++)
        CHECK(!can_read(spans[i].exec) && !can_read(spans[i].write));
    const pid_t grandchild = test_fork();
    CHECK(!can_read(spans[0].exec) && !can_read(spans[0].write));
    if (grandchild)
        test_wait(grandchild);
    CHECK_SIZE(pool_stats(pool).mapped_bytes, 0);
    CHECK_SIZE(stats_of(mapper).live_blocks, BLOCKS);
    check_emptied(pool, spans[2].exec);
    jitmem_block block = block_of(spans[1]);
    CHECK_OK(jitmem_discard(mapper, block));
    CHECK_OK(jitmem_release(mapper, &block));
    end();
    leave_as_child();
}

SCRATCH_CASE(omitted_views_are_not_inherited)
{
    begin(JITMEM_FORK_OMIT);
    store_all(1);
    const pid_t child = test_fork();
    if (child == 0)
        check_child_has_nothing();
    test_wait(child);
    check_all(1);
    store_all(2);
    end();
}

SCRATCH_CASE(what_cannot_be_copied_is_not_shared)
{
    need_to_survive_without_mappings();
    begin(0);
    store_all(1);
    const rlim_t old = set_limit(RLIMIT_AS, PAGE);
    const pid_t child = test_fork();
    set_limit(RLIMIT_AS, old);
    if (child == 0) {
        for (size_t i = 0; i < COUNT(spans); i++)
            CHECK(!can_read(spans[i].exec) && !can_read(spans[i].write));
        check_emptied(pool, spans[2].exec);
        end();
        leave_as_child();
    }
    test_wait(child);
    diverge(1, 1);
    end();
}

SCRATCH_CASE(fork_needs_only_the_addresses_of_pages_in_use)
{
    need_to_survive_without_mappings();
    begin(0);
    store_all(1);
    jitmem_span large[8];
    for (size_t i = 0; i < COUNT(large); i++) {
        large[i] = new_dual(mapper, 16 * MIB, 0);
        store_function(large[i], 8 * MIB, (int)i);
    }
    const rlim_t old = set_limit(RLIMIT_AS, proc_bytes("/proc/self/status", "VmSize:") + 4 * MIB);
    const pid_t child = test_fork();
    set_limit(RLIMIT_AS, old);
    check_all(1);
    for (size_t i = 0; i < COUNT(large); i++)
        CHECK_INT(run_at(large[i], 8 * MIB), (int)i);
    if (child == 0)
        leave_as_child();
    test_wait(child);
    end();
}

SCRATCH_CASE(a_child_does_without_the_name_rather_than_the_code)
{
    need(ANONYMOUS_CODE | FILE_CODE);
    mapper = new_setting_mapper(JITMEM_REQUIRE_NAME);
    spans[0] = new_dual(mapper, PAGE, 0);
    store_function(spans[0], 0, 1);
    const rlim_t old = set_limit(RLIMIT_NOFILE, 0);
    const pid_t child = test_fork();
    set_limit(RLIMIT_NOFILE, old);
    CHECK_INT(run_at(spans[0], 0), 1);
    if (child == 0)
        leave_as_child();
    test_wait(child);
    jitmem_mapper_free(mapper);
}

SCRATCH_CASE(fork_leaves_the_unused_pages_of_many_blocks_alone)
{
    need(EXACT_RESIDENCE | SMALL_FILE_PAGES | OVERCOMMIT | FILE_CODE);
    mapper = new_setting_mapper(0);
    jitmem_span many[40];
    for (size_t i = 0; i < COUNT(many); i++) {
        many[i] = new_dual(mapper, 16 * MIB, 0);
        store_function(many[i], 8 * MIB, (int)i);
    }
    const pid_t child = test_fork();
    for (size_t i = 0; i < COUNT(many); i++) {
        CHECK_INT(run_at(many[i], 8 * MIB), (int)i);
        CHECK_AT_MOST(resident_bytes(many[i]), PAGE);
    }
    if (child == 0)
        leave_as_child();
    test_wait(child);
    jitmem_mapper_free(mapper);
}

SCRATCH_CASE(omitted_blocks_and_pools_are_not_inherited)
{
    mapper = new_setting_mapper(0);
    jitmem_block block;
    CHECK_OK(jitmem_allocate_with(mapper, JITMEM_CODE, PAGE, READ_WRITE,
                                  BLOCK_OPTIONS(.flags = JITMEM_FORK_OMIT), &block));
    set_function(mapper, block, 1);
    CHECK_OK(jitmem_name_code(mapper, block, "omitted"));
    const jitmem_block kept = new_function(mapper, 2);
    for (int flips = 0; flips < 2; flips++) {
        const jitmem_strategy strategy = flips ? JITMEM_STRATEGY_FLIP : JITMEM_STRATEGY_AUTO;
        CHECK_OK(jitmem_pool_new(
            mapper, POOL_OPTIONS(.flags = JITMEM_FORK_OMIT, .strategy = strategy), &pool));
        function made = add_function(pool, 64, 3);
        jitmem_span span = open_span(pool, 64, 4);
        const pid_t child = test_fork();
        if (child == 0) {
            CHECK(!can_read(block.base) && !can_read(made.code));
            CHECK_INT(code_run(kept.base), 2);
            check_emptied(pool, made.code);
            CHECK_OK(jitmem_release(mapper, &block));
            end();
            leave_as_child();
        }
        test_wait(child);
        CHECK_INT(code_run(block.base), 1);
        check_function(made);
        patch_function(pool, &made, 5);
        commit_span(pool, &span, span.size, 4);
        jitmem_pool_free(pool);
    }
    jitmem_mapper_free(mapper);
}

static bool is_plain_and_named(void)
{
    return is_plain() && backend_has_names();
}

static const test_case cases[] = {
    CASE(stores_stay_on_their_side),
    CASE(a_child_outlives_its_parents_views),
    CASE(closed_descriptors_lose_nothing),
    CASE(omitted_views_are_not_inherited),
    CASE(what_cannot_be_copied_is_not_shared),
    CASE(fork_needs_only_the_addresses_of_pages_in_use),
    CASE_IF(a_child_does_without_the_name_rather_than_the_code, is_plain_and_named),
    CASE_IF(fork_leaves_the_unused_pages_of_many_blocks_alone, is_plain),
    CASE_IF(omitted_blocks_and_pools_are_not_inherited, can_protect),
};

TEST_MAIN(cases, VARIANTS(settings))
