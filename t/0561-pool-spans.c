/* Spans as an assembler uses them: aligned alike in both views, many at once, on any thread. */
#include "fixtures/storage/kinds.h"

#include <pthread.h>

static jitmem_pool *pool;

static void check_agreement(jitmem_span span, size_t alignment)
{
    const size_t modulus = alignment > 64 ? alignment : 64;
    CHECK_SIZE((uintptr_t)span.write % modulus, (uintptr_t)span.exec % modulus);
    CHECK_SIZE((uintptr_t)span.exec % (alignment ? alignment : 64), 0);
}

/* All are open at once and twice over, so that neither address is a first one by luck. */
static void check_alignment(jitmem_mapper *mapper, size_t alignment)
{
    static const size_t sizes[] = {1, 16, 17, 48, 64, 65, 1000, 4096, 4097, 70000, 300 * KIB};
    jitmem_span spans[2 * COUNT(sizes)];
    pool = new_kind_pool_on(mapper, alignment);
    for (int is_reused = 0; is_reused <= 1; is_reused++) {
        for (size_t i = 0; i < COUNT(spans); i++) {
            test_context("alignment %zu, size %zu", alignment, sizes[i / 2]);
            CHECK_OK(jitmem_pool_reserve(pool, sizes[i / 2], &spans[i]));
            check_agreement(spans[i], alignment);
        }
        for (size_t i = 0; i < COUNT(spans); i++)
            CHECK_OK(jitmem_pool_commit(pool, &spans[i], 0, NULL));
    }
    jitmem_pool_free(pool);
}

SCRATCH_CASE(both_addresses_agree_modulo_the_alignment_and_64)
{
    jitmem_mapper *mapper = new_kind_mapper(0);
    check_alignment(mapper, 0);
    for (size_t alignment = 1; alignment <= PAGE; alignment *= 2)
        check_alignment(mapper, alignment);
    jitmem_mapper_free(mapper);
}

enum { OPEN = 600 };

static jitmem_span spans[OPEN];
static function made[OPEN];

static void *open_all(void *unused)
{
    uint64_t seed = 1;
    for (int i = 0; i < OPEN; i++) {
        spans[i] = open_span(pool, 2 * (CODE_SIZE + random_below(&seed, i % 50 ? 200 : 5000)), i);
        check_agreement(spans[i], 0);
    }
    return unused;
}

/* Each way to end a span, in another order than they were opened in. */
static void *close_all(void *unused)
{
    for (int step = 0; step < OPEN; step++) {
        const int i = step * 77 % OPEN;
        made[i] = (function){NULL, 0, 0};
        if (i % 4 == 0)
            CHECK_OK(jitmem_pool_release(pool, spans[i].exec));
        else if (i % 4 == 1)
            CHECK_OK(jitmem_pool_commit(pool, &spans[i], 0, NULL));
        else
            made[i] = commit_span(pool, &spans[i], spans[i].size / (i % 4 == 2 ? 2 : 1), i);
    }
    return unused;
}

static void run_here(void *(*work)(void *))
{
    work(NULL);
}

static void run_in_a_thread(void *(*work)(void *))
{
    pthread_t thread;
    CHECK_INT(pthread_create(&thread, NULL, work, NULL), 0);
    CHECK_INT(pthread_join(thread, NULL), 0);
}

typedef void runner(void *(*work)(void *));

static void open_and_close(runner *opener, runner *closer)
{
    pool = new_kind_pool();
    for (int round = 0; round < 2; round++) { /* the second gets what the first gave back */
        opener(open_all);
        CHECK_SIZE(pool_stats(pool).open_spans, OPEN);
        CHECK_OK(jitmem_pool_trim(pool));
        closer(close_all);
        CHECK_SIZE(pool_stats(pool).open_spans, 0);
        CHECK_SIZE(pool_stats(pool).live_functions, OPEN / 2);
        for (size_t i = 0; i < OPEN; i++)
            if (made[i].code)
                release_function(pool, &made[i]);
        CHECK_SIZE(pool_stats(pool).live_bytes, 0);
    }
    opener(open_all); /* a leak check would see these, if free did not */
    jitmem_pool_free(pool);
}

SCRATCH_CASE(many_spans_are_open_at_once)
{
    open_and_close(run_here, run_here);
}

SCRATCH_CASE(another_thread_commits_and_releases_them)
{
    open_and_close(run_here, run_in_a_thread);
}

SCRATCH_CASE(they_outlast_the_thread_that_opened_them)
{
    open_and_close(run_in_a_thread, run_here);
}

static const test_case cases[] = {
    CASE(both_addresses_agree_modulo_the_alignment_and_64),
    CASE(many_spans_are_open_at_once),
    CASE(another_thread_commits_and_releases_them),
    CASE(they_outlast_the_thread_that_opened_them),
};

TEST_MAIN(cases, VARIANTS(every_kind))
