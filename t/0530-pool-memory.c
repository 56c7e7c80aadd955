/* What a pool costs in memory and mappings, and that it gives them back. */
#include "lib/pools.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

enum { MANY = 100000, FEW = 4000, THREADS = 8 };

static function held[MANY];
static size_t count;
static jitmem_pool *pool;

/* Makes the pool, and returns what the process costs with the test's own table in memory. */
static size_t start(void)
{
    memset(held, 1, sizeof held);
    pool = new_pool();
    return memory_cost();
}

/*
 * Adds functions of 32 to 1,024 bytes, leaves them in random order, and returns their bytes. On
 * flip each costs a page and system calls, so only one run can afford many.
 */
static size_t fill(size_t count_on_flip)
{
    count = on_dual() ? MANY : count_on_flip;
    uint64_t seed = 1;
    size_t payload = 0;
    for (size_t i = 0; i < count; i++) {
        const size_t size = 32 + random_below(&seed, 993);
        const size_t place = random_below(&seed, i + 1);
        held[i] = held[place];
        held[place] = add_function(pool, size, (int)i);
        payload += size;
    }
    return payload;
}

/* Where written pages may not run, flip shows copies of them, and joins those only once many. */
static size_t most_copies(void)
{
    return on_dual() || system_has(WRITTEN_FILE_CODE) ? 0 : 2000;
}

/* The kernel's count includes the heap, which a sanitizer inflates, and an emulator's tables. */
static void check_cost(size_t before, size_t most)
{
    const size_t names = pool_stats(pool).live_functions * (strlen("function") + 32);
    const size_t heap_holes = 32 * (PAGE - 4 * KIB); /* a small survivor pins a whole page */
    const size_t copy_records = most_copies() * 128;
    CHECK_AT_MOST(pool_stats(pool).resident_bytes, most);
    const unsigned exact_count = EXACT_RSS | (on_dual() ? SMALL_FILE_PAGES : 0);
    if (!is_sanitized() && !is_emulated() && system_has(exact_count))
        CHECK_AT_MOST(memory_cost(), before + most + names + heap_holes + copy_records);
}

static void check_returned(size_t before)
{
    if (on_dual())
        need(SHARED_DISCARD);
    CHECK_SIZE(pool_stats(pool).live_functions, 0);
    /* The tables of chunks that are not dropped yet go back only in whole pages. */
    check_cost(before + 160 * (PAGE - 4 * KIB), 4 * MIB);
    CHECK_OK(jitmem_pool_trim(pool));
    check_cost(before, MIB / 2);
    jitmem_pool_free(pool);
}

static void *release_share(void *first)
{
    for (size_t i = 0; i < count / THREADS; i++)
        CHECK_OK(jitmem_pool_release(pool, ((function *)first)[i].code));
    return NULL;
}

/* On flip every function takes whole pages. */
static void ten_thousand_small_functions_fit_in_a_mebibyte(void)
{
    need(SMALL_FILE_PAGES);
    const size_t before = start();
    for (int i = 0; i < 10000; i++)
        held[i] = add_function(pool, 64, i);
    check_cost(before, MIB);
    for (int i = 0; i < 10000; i++)
        check_function(held[i]);
    jitmem_pool_free(pool);
}

static void many_functions_are_packed_and_their_memory_returns(void)
{
    const size_t before = start();
    const size_t mappings = mapping_count("") + 2 * most_copies();
    const bool affords_many = backend_is("anon") && PAGE == 4 * KIB && !is_sanitized();
    const size_t payload = fill(affords_many ? affordable(MANY) : MANY / 10);
    check_cost(before, (on_dual() ? payload : count * PAGE) / 100 * 115);
    CHECK_AT_LEAST(pool_stats(pool).resident_bytes, payload);
    if (!is_sanitized())
        CHECK_AT_MOST(mapping_count(""), mappings + (on_dual() ? 32 : count * PAGE / (200 * KIB)));
    for (size_t i = 0; i < count; i += 97)
        check_function(held[i]);
    for (size_t i = 0; i < count; i++)
        CHECK_OK(jitmem_pool_release(pool, held[i].code));
    check_returned(before);
}

static void a_pool_that_fills_slowly_takes_little_ahead(void)
{
    enum { SIZE = 1024, PAUSE_AFTER = 32 };
    need(SHARED_DISCARD);
    if (!on_dual())
        test_skip("the figure is for functions that share pages");
    start();
    for (size_t count = 0; count < 3 * MIB / SIZE; count++) {
        add_function(pool, SIZE, 1);
        if (count % PAUSE_AFTER == 0)
            usleep(1000);
    }
    CHECK_AT_MOST(pool_stats(pool).resident_bytes, 3 * MIB + 512 * KIB);
    jitmem_pool_free(pool);
}

/* A hole that is smaller than a span is never filled, so its pages have to go back. */
static void generous_spans_leave_no_idle_pages_behind(void)
{
    enum { LIVE = 4000 };
    need(SHARED_DISCARD);
    if (!on_dual() || PAGE != 4 * KIB)
        test_skip("the figure is for functions that share pages of 4 KiB");
    start();
    uint64_t seed = 1;
    for (size_t step = 0; step < affordable(25 * (size_t)LIVE) + LIVE; step++) {
        const size_t slot = step < LIVE ? step : random_below(&seed, LIVE);
        if (step >= LIVE)
            CHECK_OK(jitmem_pool_release(pool, held[slot].code));
        jitmem_span span = open_span(pool, 64 * KIB, (int)slot);
        held[slot] = commit_span(pool, &span, 32 + random_below(&seed, 993), (int)slot);
    }
    CHECK_AT_MOST(pool_stats(pool).resident_bytes, 5 * pool_stats(pool).live_bytes + 2 * MIB);
    for (size_t slot = 0; slot < LIVE; slot++)
        check_function(held[slot]);
    jitmem_pool_free(pool);
}

static void memory_returns_from_threads_that_have_ended(void)
{
#ifdef M_ARENA_MAX
    mallopt(M_ARENA_MAX, 1); /* glibc would keep what was freed in an arena for each thread */
#endif
    const size_t before = start();
    jitmem_span span = open_span(pool, MIB, 0); /* this is no pool of large functions */
    CHECK_OK(jitmem_pool_release(pool, span.exec));
    fill(FEW);
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        CHECK_INT(pthread_create(&threads[i], NULL, release_share, &held[i * count / THREADS]), 0);
    for (size_t i = 0; i < THREADS; i++)
        CHECK_INT(pthread_join(threads[i], NULL), 0);
    check_returned(before);
}

static void a_steady_churn_keeps_the_pages_that_it_needs_again(void)
{
    enum { LIVE = 32, STEPS = 640, SMALLEST = 64 * KIB, LARGEST = 256 * KIB };
    need(SHARED_DISCARD);
    if (!on_dual())
        test_skip("a function that has pages of its own returns them when it is released");
    const size_t before = start();
    uint64_t seed = 1;
    size_t purges = 0;
    for (size_t step = 0; step < LIVE + STEPS; step++) {
        const size_t slot = step < LIVE ? step : random_below(&seed, LIVE);
        const size_t resident = pool_stats(pool).resident_bytes;
        if (step >= LIVE)
            CHECK_OK(jitmem_pool_release(pool, held[slot].code));
        purges += pool_stats(pool).resident_bytes < resident;
        const size_t size = SMALLEST + random_below(&seed, LARGEST - SMALLEST);
        held[slot] = add_function(pool, size, (int)slot);
    }
    CHECK_AT_MOST(purges, 4);
    CHECK_AT_MOST(pool_stats(pool).resident_bytes, 2 * pool_stats(pool).live_bytes + 2 * MIB);
    for (size_t slot = 0; slot < LIVE; slot++)
        CHECK_OK(jitmem_pool_release(pool, held[slot].code));
    check_returned(before);
}

static void a_few_survivors_pin_only_their_own_pages(void)
{
    need(on_dual() ? SHARED_DISCARD : for_code_in_place()); /* a copy pins its whole file */
    enum { SURVIVORS = 20 };
    const size_t before = start();
    fill(FEW);
    for (size_t i = SURVIVORS; i < count; i++)
        CHECK_OK(jitmem_pool_release(pool, held[i].code));
    const size_t pinned = 2 * PAGE * SURVIVORS;
    CHECK_AT_MOST(pool_stats(pool).resident_bytes, 4 * MIB + pinned);
    CHECK_OK(jitmem_pool_trim(pool));
    check_cost(before, 2 * MIB + pinned); /* the chunks' metadata stays, and the heap's holes */
    for (size_t i = 0; i < SURVIVORS; i++)
        check_function(held[i]);
    jitmem_pool_free(pool);
}

static const test_case cases[] = {
    CASE_IF(ten_thousand_small_functions_fit_in_a_mebibyte, on_dual),
    CASE(many_functions_are_packed_and_their_memory_returns),
    CASE(a_pool_that_fills_slowly_takes_little_ahead),
    CASE(generous_spans_leave_no_idle_pages_behind),
    CASE(a_steady_churn_keeps_the_pages_that_it_needs_again),
    CASE(memory_returns_from_threads_that_have_ended),
    CASE(a_few_survivors_pin_only_their_own_pages),
};

TEST_MAIN(cases, VARIANTS(strategies))
