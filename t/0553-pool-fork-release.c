/* A fork does not keep a pool from giving memory back, not even in a process that has none left. */
#include "fixtures/storage/kinds.h"
#include "fixtures/storage/peers.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MOST = 4096 };

typedef enum child_state { NO_FORK, ALIVE, GONE } child_state;

static jitmem_pool *pool;
static function held[MOST];
static size_t count;

static void check_held(void)
{
    check_functions(held, count);
}

static peer fork_if_asked(child_state state)
{
    const peer other = state == NO_FORK ? (peer){0, -1} : fork_idle_peer(check_held);
    if (state == GONE)
        end_peer(other);
    return other;
}

/* Up to where the last chunk is well used, since trim may leave one of which little is idle. */
static void fill_chunks(size_t least)
{
    jitmem_pool_stats stats = {0};
    for (count = 0; count < least || stats.live_bytes < stats.mapped_bytes / 4 * 3; count++) {
        CHECK(count < MOST);
        held[count] = add_function(pool, PAGE, (int)count);
        stats = pool_stats(pool);
    }
}

static void release_most(void)
{
    for (size_t i = 0; i < count; i++)
        if (i % 32 != 5)
            release_function(pool, &held[i]);
}

typedef struct remainder_bytes {
    size_t reported;
    size_t measured;
} remainder_bytes;

static remainder_bytes left_by_trim(size_t least, child_state state, bool forks_first)
{
    const size_t before = memory_cost();
    pool = new_kind_pool();
    fill_chunks(least);
    if (!forks_first)
        release_most();
    const peer other = fork_if_asked(state);
    if (forks_first)
        release_most();
    CHECK_OK(jitmem_pool_trim(pool));
    const size_t after = memory_cost();
    const remainder_bytes left = {pool_stats(pool).resident_bytes,
                                  after > before ? after - before : 0};
    check_held();
    if (state == ALIVE)
        end_peer(other);
    jitmem_pool_free(pool);
    return left;
}

static void check_trim(child_state state)
{
    static const size_t page_counts[] = {40, 600};
    need(kind_packs() ? FILE_CODE : 0); /* or fork leaves a copy of the code in the heap */
    memset(held, 1, sizeof held);       /* so that its pages are not taken for the pool's */
    for (size_t i = 0; i < COUNT(page_counts); i++) {
        const remainder_bytes without = left_by_trim(page_counts[i], NO_FORK, false);
        for (int forks_first = 0; forks_first <= 1; forks_first++) {
            test_context("%zu pages, released %s the fork", page_counts[i],
                         forks_first ? "after" : "before");
            const remainder_bytes with = left_by_trim(page_counts[i], state, forks_first);
            /* A shared chunk is not copied for less than an eighth of its memory. */
            const size_t kept = state == ALIVE ? with.reported / 8 : 0;
            CHECK_AT_MOST(with.reported, without.reported + kept + 2 * PAGE);
            if (!is_sanitized() && !is_emulated() && system_has(EXACT_RSS))
                CHECK_AT_MOST(with.measured, without.measured + kept + 32 * PAGE);
        }
    }
}

static void trim_returns_as_much_while_the_child_lives(void)
{
    if (kind_packs())
        need(SMALL_FILE_PAGES);
    check_trim(ALIVE);
}

static void trim_returns_as_much_after_the_child_has_gone(void)
{
    check_trim(GONE);
}

/* Scattered, so that each release would split a mapping, and all are in pages with live code. */
enum { EVERY = 23 };

static void release_some(void)
{
    for (size_t i = 1; i < count; i += EVERY)
        CHECK_OK(jitmem_pool_release(pool, held[i].code));
}

static void release_without_address_space(void)
{
    const rlim_t old = set_limit(RLIMIT_AS, proc_bytes("/proc/self/status", "VmSize:"));
    void **taken = NULL;
    for (void **block; (block = malloc(sizeof *block)); taken = block)
        *block = taken;
    release_some();
    for (void **next; taken; taken = next) {
        next = *taken;
        free(taken);
    }
    set_limit(RLIMIT_AS, old);
}

static void release_without_mappings(void)
{
    const jitmem_block region = use_up_mappings();
    release_some();
    CHECK_SYSTEM(munmap(region.base, region.size));
}

static void check_release(void (*release)(void))
{
    need_to_survive_without_mappings();
    for (child_state state = ALIVE; state <= GONE; state++) {
        test_context("the child is %s", state == ALIVE ? "alive" : "gone");
        pool = new_kind_pool();
        count = MOST / 2;
        add_functions(pool, held, count, 500);
        const peer other = fork_if_asked(state);
        release();
        CHECK_OK(jitmem_pool_trim(pool));
        size_t live = count;
        for (size_t i = 1; i < count; i += EVERY, live--) {
            CHECK(is_gone(held[i]) || (state == ALIVE && kind_packs()));
            held[i].code = NULL;
        }
        CHECK_SIZE(pool_stats(pool).live_functions, live);
        check_held();
        exercise_pool(pool);
        if (state == ALIVE)
            end_peer(other);
        jitmem_pool_free(pool);
    }
}

static void traps_that_had_to_wait_come_with_the_next_change(void)
{
    need_to_survive_without_mappings();
    pool = new_kind_pool();
    count = MOST / 2;
    add_functions(pool, held, count, 64);
    const peer other = fork_if_asked(ALIVE);
    release_without_mappings();
    for (size_t i = 0; i < count; i += EVERY)
        patch_function(pool, &held[i], 1);
    for (size_t i = 1; i < count; i += EVERY) {
        CHECK(is_gone(held[i]));
        held[i].code = NULL;
    }
    end_peer(other);
    jitmem_pool_free(pool);
}

static void release_needs_no_address_space_or_heap(void)
{
    check_release(release_without_address_space);
}

static void release_needs_no_mapping(void)
{
    check_release(release_without_mappings);
}

static const test_case cases[] = {
    CASE(trim_returns_as_much_while_the_child_lives),
    CASE(trim_returns_as_much_after_the_child_has_gone),
    CASE_IF(release_needs_no_address_space_or_heap, runs_natively_on_linux),
    CASE_IF(release_needs_no_mapping, runs_natively_on_linux),
    CASE_IF(traps_that_had_to_wait_come_with_the_next_change, runs_natively_on_linux),
};

TEST_MAIN(cases, VARIANTS(plain_kinds))
