/* A tool may replace pages, but they lose neither a required name nor another thread's stores. */
#include "fixtures/storage/kinds.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>

static void check_named(function target)
{
    check_function(target);
    CHECK(shows_name(target.code, target.size, TEST_NAME));
}

SCRATCH_CASE(a_required_name_survives_patch_release_and_trim)
{
    const size_t sizes[] = {64, PAGE, 3 * PAGE};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        jitmem_mapper *mapper = new_kind_mapper(JITMEM_REQUIRE_NAME);
        jitmem_pool *pool = new_kind_pool_on(mapper, 0);
        function patched = add_function(pool, sizes[i], 1);
        function released = add_function(pool, sizes[i], 2);
        patch_function(pool, &patched, 3);
        check_named(released);
        release_function(pool, &released);
        CHECK_OK(jitmem_pool_trim(pool));
        for (int value = 4; value < 8; value++)
            check_named(add_function(pool, sizes[i], value));
        check_named(patched);
        CHECK_SIZE(stats_of(mapper).unnamed_blocks, 0);
        jitmem_pool_free(pool);
        jitmem_mapper_free(mapper);
    }
}

/* Under perf the name is that of a file on disk, which t/0930-tool-perf.t looks at. */
static bool shows_the_backends_name(void)
{
    return backend_has_names() && kind_tools() != JITMEM_TOOL_PERF;
}

static atomic_bool is_finished;
static atomic_uint stores;

static void *count_in(void *place)
{
    volatile unsigned *cell = place;
    for (unsigned value = 0; !is_finished; stores = ++value) {
        CHECK_INT(*cell, value);
        *cell = value + 1;
    }
    return NULL;
}

SCRATCH_CASE(naming_writable_code_loses_no_store)
{
    need(WRITABLE_CODE);
    jitmem_mapper *mapper = new_kind_mapper(JITMEM_ALLOW_WX);
    jitmem_block block;
    CHECK_OK(jitmem_allocate(mapper, JITMEM_CODE, PAGE, NULL, READ_WRITE | JITMEM_EXEC, &block));
    const jitmem_block code = part_of(block, 0, code_write(block.base, 1));
    CHECK_OK(jitmem_protect(mapper, block, READ_WRITE | JITMEM_EXEC));
    unsigned *cell = part_of(block, PAGE / 2, sizeof *cell).base;
    pthread_t counter;
    CHECK_INT(pthread_create(&counter, NULL, count_in, cell), 0);
    while (stores == 0)
        sched_yield();
    /* Only a round during which the other thread ran could lose anything. */
    for (size_t round = 0, raced = 0; round < affordable(5000) && raced < 200; round++) {
        char name[32];
        (void)snprintf(name, sizeof name, "version_%zu", round);
        const unsigned before = stores;
        CHECK_OK(jitmem_name_code(mapper, code, name));
        raced += stores != before;
    }
    is_finished = true;
    CHECK_INT(pthread_join(counter, NULL), 0);
    CHECK_INT(*cell, stores);
    CHECK_INT(code_run(block.base), 1);
    jitmem_mapper_free(mapper);
}

static bool has_a_tool(void)
{
    return kind_tools() != 0;
}

SCRATCH_CASE(a_released_block_of_writable_code_leaves_the_disk)
{
    need(WRITABLE_CODE | FILE_HOLES);
    jitmem_mapper *mapper = new_kind_mapper(JITMEM_ALLOW_WX);
    for (int value = 0; value < 20; value++) {
        jitmem_block block;
        CHECK_OK(jitmem_allocate(mapper, JITMEM_CODE, MIB, NULL, READ_WRITE | JITMEM_EXEC, &block));
        CHECK_OK(jitmem_name_code(mapper, part_of(block, 0, code_write(block.base, value)), "f"));
        CHECK_OK(jitmem_release(mapper, &block));
    }
    struct stat status;
    CHECK_SYSTEM(stat(tool_file(JITMEM_TOOL_PERF, "."), &status));
    CHECK_AT_MOST((size_t)status.st_blocks * 512, 4 * MIB);
    jitmem_mapper_free(mapper);
}

static bool is_under_perf(void)
{
    return kind_tools() == JITMEM_TOOL_PERF;
}

static const test_case cases[] = {
    CASE_IF(a_released_block_of_writable_code_leaves_the_disk, is_under_perf),
    CASE_IF(a_required_name_survives_patch_release_and_trim, shows_the_backends_name),
    CASE_IF(naming_writable_code_loses_no_store, has_a_tool),
};

TEST_MAIN(cases, VARIANTS(every_kind))
