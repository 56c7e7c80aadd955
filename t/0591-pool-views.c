/* Pools with a write view, and the calls that find functions and patch many at once. */
#include "fixtures/views/settings.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

static void check_found(jitmem_pool *pool, const void *address, jitmem_span expected)
{
    jitmem_span span;
    CHECK_OK(jitmem_pool_find(pool, address, &span));
    CHECK_POINTER(span.exec, expected.exec);
    CHECK_POINTER(span.write, expected.write);
    CHECK_SIZE(span.size, expected.size);
}

static void check_not_found(jitmem_pool *pool, const void *address)
{
    jitmem_span span = {&span, &span, 1};
    CHECK_RESULT(jitmem_pool_find(pool, address, &span), -EINVAL);
    CHECK(!span.exec && !span.write && !span.size);
}

static const size_t sizes[] = {CODE_SIZE, 100, 5000, 40001, 300001};

SCRATCH_CASE(the_view_lasts_until_release)
{
    jitmem_mapper *mapper = new_setting_mapper(0);
    jitmem_pool *pool = new_view_pool(mapper, 0);
    jitmem_span spans[COUNT(sizes)];
    for (size_t i = 0; i < COUNT(sizes); i++)
        spans[i] = new_view_function(pool, sizes[i], 1);
    exercise_pool(pool);
    for (size_t i = 0; i < COUNT(sizes); i++) {
        store_function(spans[i], 0, 2);
        function made = {spans[i].exec, sizes[i], 2};
        patch_function(pool, &made, 3);
        CHECK_INT(memcmp(spans[i].write, spans[i].exec, sizes[i]), 0);
        store_function(spans[i], 0, 4);
        CHECK(!can_write(spans[i].exec) && !can_run(spans[i].write));
        check_found(pool, spans[i].write, spans[i]);
        check_found(pool, (char *)spans[i].write + sizes[i] - 1, spans[i]);
        check_found(pool, (char *)spans[i].exec + sizes[i] - 1, spans[i]);
        check_not_found(pool, (char *)spans[i].write + sizes[i]);
        CHECK_RESULT(jitmem_pool_release(pool, spans[i].write), -EINVAL);
        CHECK_OK(jitmem_pool_release(pool, made.code));
        CHECK(is_gone(made));
        check_not_found(pool, spans[i].write);
    }
    CHECK_SIZE(stats_of(mapper).tool_failures, 0);
    jitmem_pool_free(pool);
    CHECK_SIZE(stats_of(mapper).live_blocks, 0);
    jitmem_mapper_free(mapper);
}

SCRATCH_CASE(a_span_that_is_given_up_leaves_no_code)
{
    jitmem_mapper *mapper = new_setting_mapper(0);
    jitmem_pool *pool = new_view_pool(mapper, 0);
    for (size_t i = 0; i < COUNT(sizes); i++) {
        jitmem_span span = open_span(pool, sizes[i], 1);
        const function written = {span.exec, span.size, 1};
        check_found(pool, (char *)span.write + 1, span);
        CHECK_OK(i % 2 ? jitmem_pool_release(pool, span.exec)
                       : jitmem_pool_commit(pool, &span, 0, NULL));
        CHECK(is_gone(written));
    }
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

/* Runs check on a pool of each kind that can be had. */
static void on_every_pool(size_t alignment, void (*check)(jitmem_pool *pool, size_t alignment))
{
    jitmem_mapper *mapper = new_setting_mapper(0);
    const jitmem_pool_options *kinds[] = {
        POOL_OPTIONS(.alignment = alignment),
        POOL_OPTIONS(.alignment = alignment, .strategy = JITMEM_STRATEGY_FLIP),
        POOL_OPTIONS(.alignment = alignment, .flags = JITMEM_POOL_WRITE_VIEW)};
    for (size_t kind = 0; kind < COUNT(kinds) - !runs_natively_on_linux(); kind++) {
        test_context("pool %zu", kind);
        jitmem_pool *pool = NULL;
        CHECK_OK(jitmem_pool_new(mapper, kinds[kind], &pool));
        check(pool, alignment);
        jitmem_pool_free(pool);
    }
    jitmem_mapper_free(mapper);
}

static void check_finding(jitmem_pool *pool, size_t alignment)
{
    check_not_found(pool, NULL);
    for (size_t i = 0; i < COUNT(sizes); i++) {
        jitmem_span span = open_span(pool, sizes[i], 1);
        const uintptr_t distance = (uintptr_t)span.write - (uintptr_t)span.exec;
        CHECK_SIZE(distance % (alignment < 64 ? 64 : alignment), 0);
        check_found(pool, (char *)span.exec + span.size - 1, span);
        CHECK_OK(jitmem_pool_commit(pool, &span, span.size - 1, NULL));
        check_found(pool, span.exec, span);
        check_found(pool, (char *)span.exec + span.size - 1, span);
        check_not_found(pool, (char *)span.exec + span.size);
        check_not_found(pool, &span);
        check_not_found(NULL, span.exec);
        CHECK_RESULT(jitmem_pool_find(pool, span.exec, NULL), -EINVAL);
    }
}

SCRATCH_CASE(spans_are_found_and_their_addresses_agree)
{
    on_every_pool(16, check_finding);
    on_every_pool(1024, check_finding);
}

static _Atomic(void *) sought;
static atomic_bool has_begun, is_finished;

static void *keep_finding(void *pool)
{
    for (jitmem_span span; !is_finished; has_begun = true)
        CHECK_OK(jitmem_pool_find(pool, sought, &span));
    return NULL;
}

static void check_finding_during_commits(jitmem_pool *pool, size_t alignment)
{
    (void)alignment;
    sought = add_function(pool, 64, 1).code;
    has_begun = is_finished = false;
    pthread_t finder;
    CHECK_INT(pthread_create(&finder, NULL, keep_finding, pool), 0);
    while (!has_begun)
        sched_yield();
    for (size_t round = 0; round < affordable(300); round++) {
        jitmem_span span = open_span(pool, 40 * KIB, 1);
        sought = span.exec;
        CHECK_OK(jitmem_pool_commit(pool, &span, span.size, NULL));
    }
    is_finished = true;
    CHECK_INT(pthread_join(finder, NULL), 0);
}

static void a_span_is_found_while_it_is_committed(void)
{
    on_every_pool(0, check_finding_during_commits);
}

static void check_patching(jitmem_pool *pool, size_t alignment)
{
    (void)alignment;
    function functions[4];
    unsigned char code[COUNT(functions) + 1][CODE_SIZE];
    jitmem_patch patches[COUNT(code)];
    add_functions(pool, functions, COUNT(functions), 3000);
    for (size_t i = 0; i < COUNT(patches); i++)
        patches[i] = (jitmem_patch){functions[i % COUNT(functions)].code, code[i],
                                    code_write(code[i], 100 + (int)i)};
    const jitmem_patch last = patches[4];
    const jitmem_patch bad[] = {
        {code, code, 1}, {functions[0].code + 2999, code, 2}, {last.at, NULL, 1}};
    for (size_t i = 0; i < COUNT(bad); i++) {
        patches[4] = bad[i];
        CHECK_RESULT(jitmem_pool_patch_many(pool, patches, COUNT(patches)), -EINVAL);
    }
    CHECK_RESULT(jitmem_pool_patch_many(NULL, patches, 1), -EINVAL);
    CHECK_RESULT(jitmem_pool_patch_many(pool, NULL, 1), -EINVAL);
    CHECK_OK(jitmem_pool_patch_many(pool, NULL, 0));
    CHECK_OK(jitmem_pool_patch_many(pool, &(jitmem_patch){NULL, NULL, 0}, 1));
    check_functions(functions, COUNT(functions));
    patches[4] = last;
    CHECK_OK(jitmem_pool_patch_many(pool, patches, COUNT(patches)));
    for (size_t i = 0; i < COUNT(patches); i++)
        functions[i % COUNT(functions)].value = 100 + (int)i;
    check_functions(functions, COUNT(functions));
}

SCRATCH_CASE(patches_are_made_in_order_or_not_at_all)
{
    on_every_pool(0, check_patching);
}

static void flip_has_no_view(void)
{
    jitmem_mapper *mapper = new_setting_mapper(0);
    jitmem_pool_options *options =
        POOL_OPTIONS(.flags = JITMEM_POOL_WRITE_VIEW, .strategy = JITMEM_STRATEGY_FLIP);
    jitmem_pool *pool = NULL;
    CHECK_RESULT(jitmem_pool_new(mapper, options, &pool), -EINVAL);
    options->strategy = JITMEM_STRATEGY_AUTO;
    CHECK_SYSTEM(setenv("JITMEM_STRATEGY", "flip", 1));
    CHECK_RESULT(jitmem_pool_new(mapper, options, &pool), -ENOTSUP);
    CHECK_CONTAINS(jitmem_last_error(), "JITMEM_STRATEGY asks for flip");
    CHECK_SYSTEM(setenv("JITMEM_STRATEGY", "replace", 1));
    CHECK_RESULT(jitmem_pool_new(mapper, options, &pool), -ENOTSUP);
    CHECK_CONTAINS(jitmem_last_error(), "JITMEM_STRATEGY asks for replace");
    CHECK_POINTER(pool, NULL);
    jitmem_mapper_free(mapper);
}

static void a_view_that_would_go_stale_is_refused(void)
{
    jitmem_mapper *mapper = new_setting_mapper(0);
    jitmem_pool *pool = NULL;
    jitmem_span span;
    CHECK_RESULT(jitmem_pool_new(mapper, POOL_OPTIONS(.flags = JITMEM_POOL_WRITE_VIEW), &pool),
                 -ENOTSUP);
    CHECK_RESULT(jitmem_allocate_dual(mapper, 1, NULL, &span), -ENOTSUP);
    CHECK_CONTAINS(jitmem_last_error(), "write view");
    jitmem_mapper_free(mapper);
}

static bool has_no_views(void)
{
    return is_plain() && !runs_natively_on_linux() && !dual_can_work();
}

static const test_case cases[] = {
    CASE(the_view_lasts_until_release),
    CASE(a_span_that_is_given_up_leaves_no_code),
    CASE_IF(spans_are_found_and_their_addresses_agree, can_protect),
    CASE_IF(a_span_is_found_while_it_is_committed, is_plain),
    CASE_IF(patches_are_made_in_order_or_not_at_all, can_protect),
    CASE_IF(flip_has_no_view, is_plain),
    CASE_IF(a_view_that_would_go_stale_is_refused, has_no_views),
};

TEST_MAIN(cases, VARIANTS(settings))
