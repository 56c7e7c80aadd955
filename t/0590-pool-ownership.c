/* What is the user's and what is the pool's: the fields of a span, a mapper's blocks, and chunks.
 */
#include "lib/pools.h"

#include <unistd.h>

static void a_span_that_was_used_as_a_cursor(void)
{
    jitmem_pool *pool = new_pool();
    jitmem_span span = open_span(pool, 100, 1), moved = span;
    moved.write = (char *)span.write + 10;
    CHECK_RESULT(jitmem_pool_commit(pool, &moved, 100, NULL), -EINVAL);
    CHECK_CONTAINS(jitmem_last_error(), "leave exec and write as jitmem_pool_reserve set them");
    commit_span(pool, &span, 100, 1);
    jitmem_pool_free(pool);
}

static void tools_belong_to_the_mapper(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_pool *pool = NULL;
    const jitmem_pool_options options = {.struct_size = sizeof options, .flags = JITMEM_TOOL_GDB};
    CHECK_RESULT(jitmem_pool_new(mapper, &options, &pool), -EINVAL);
    CHECK_CONTAINS(jitmem_last_error(), "flags to the mapper");
    jitmem_mapper_free(mapper);
}

static void a_mapper_that_is_freed_first_takes_only_the_users_blocks(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_pool *pool = new_pool_on(mapper);
    const jitmem_block block = new_function(mapper, 1);
    function pooled = add_function(pool, 100, 2);
    jitmem_mapper_free(mapper);
    CHECK(!can_read(block.base));
    patch_function(pool, &pooled, 3);
    jitmem_pool_free(pool);
}

static void a_required_name_is_not_given_up_for_a_chunk(void)
{
    jitmem_mapper *mapper = NEW_MAPPER(.flags = JITMEM_REQUIRE_NAME);
    jitmem_pool *pool = new_pool_on(mapper);
    function added;
    CHECK_OK(jitmem_pool_trim(pool)); /* so that it has no chunk */
    const rlim_t old = set_limit(RLIMIT_FSIZE, 0);
    CHECK_RESULT(try_add(pool, 100, 1, &added), -EFBIG);
    CHECK_CONTAINS(jitmem_last_error(), "RLIMIT_FSIZE");
    set_limit(RLIMIT_FSIZE, old);
    added = add_function(pool, 100, 1);
    CHECK(shows_name(added.code, added.size, TEST_NAME));
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

/* The parent drops the chunk instead of copying it, and the child's function must not suffer. */
static void the_last_large_function_of_a_shared_chunk(void)
{
    jitmem_pool *pool = new_pool();
    function large = add_function(pool, MIB, 1);
    const void *code = large.code;
    /* Only a file can be sealed. Of other shared pages the child gets a copy at once. */
    const bool is_shared = on_dual() && system_has(FILE_CODE | FUTURE_SEAL);
    int released[2];
    CHECK_SYSTEM(pipe(released));
    const pid_t child = test_fork();
    if (child == 0) {
        char byte;
        CHECK_INT(read(released[0], &byte, 1), 1);
        check_function(large);
        patch_function(pool, &large, 2);
        _exit(0);
    }
    release_function(pool, &large);
    CHECK(!is_shared || !can_read(code));
    CHECK_INT(write(released[1], "", 1), 1);
    test_wait(child);
    if (is_shared)
        CHECK_SIZE(pool_stats(pool).mapped_bytes, 0);
    jitmem_pool_free(pool);
}

/* A leak checker does not look into the pool's mappings, so no heap block may hang on those. */
static void pools_that_live_until_exit_are_no_leak(void)
{
    if (!is_sanitized())
        test_skip("it takes LeakSanitizer to see this");
    static jitmem_pool *volatile pools[12];
    for (size_t i = 0; i < COUNT(pools); i++) {
        pools[i] = new_pool();
        check_function(add_function(pools[i], 100, (int)i));
    }
}

static const test_case cases[] = {
    CASE(a_span_that_was_used_as_a_cursor),
    CASE(tools_belong_to_the_mapper),
    CASE(a_mapper_that_is_freed_first_takes_only_the_users_blocks),
    CASE_IF(a_required_name_is_not_given_up_for_a_chunk, backend_has_names),
    CASE(the_last_large_function_of_a_shared_chunk),
    CASE(pools_that_live_until_exit_are_no_leak),
};

TEST_MAIN(cases, VARIANTS(strategies))
