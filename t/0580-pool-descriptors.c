/* The descriptors behind pools: few, and never trusted. */
#include "lib/pools.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { POOLS = 40 };

static int opened[DESCRIPTOR_RANGE];

static void many_pools_hold_few_descriptors(void)
{
    const descriptor_set before = descriptors_now();
    jitmem_pool *pools[POOLS];
    function first[POOLS];
    for (size_t i = 0; i < POOLS; i++) {
        pools[i] = new_pool();
        first[i] = add_function(pools[i], 64, (int)i);
        CHECK_AT_MOST(descriptors_since(&before, opened), 8);
    }
    for (size_t count = descriptors_since(&before, opened); count > 0; count--)
        CHECK_INT(fcntl(opened[count - 1], F_GETFD), FD_CLOEXEC);
    for (size_t i = 0; i < POOLS; i++) {
        const function next = add_function(pools[i], 5 * PAGE, 1);
        check_function(next);
        CHECK_INT(shows_name(next.code, next.size, TEST_NAME), backend_has_names());
        check_function(first[i]);
        jitmem_pool_free(pools[i]);
    }
    CHECK_SIZE(descriptors_since(&before, opened), 0);
}

static void the_host_may_close_them(void)
{
    const descriptor_set before = descriptors_now();
    jitmem_pool *pool = new_pool();
    function early = add_function(pool, 64, 1);
    for (int round = 0; round < 3; round++) {
        for (size_t count = descriptors_since(&before, opened); count > 0; count--)
            CHECK_SYSTEM(close(opened[count - 1]));
        exercise_pool(pool);
        patch_function(pool, &early, round);
        CHECK_INT(shows_name(early.code, early.size, TEST_NAME), backend_has_names());
    }
    jitmem_pool_free(pool);
}

static void the_host_may_reuse_them(void)
{
    FILE *file = tmpfile();
    CHECK(file != NULL);
    const descriptor_set before = descriptors_now();
    jitmem_pool *pool = new_pool();
    const function early = add_function(pool, 64, 1);
    const size_t count = descriptors_since(&before, opened);
    CHECK_INT(count > 0, backend_has_names() && !on_dual());
    for (size_t i = 0; i < count; i++)
        CHECK_SYSTEM(dup2(fileno(file), opened[i]));
    exercise_pool(pool);
    check_function(early);
    jitmem_pool_free(pool);
    for (size_t i = 0; i < count; i++) {
        struct stat status;
        CHECK_SYSTEM(fstat(opened[i], &status));
        CHECK_INT(status.st_size, 0);
    }
    CHECK_SYSTEM(fclose(file));
}

static const test_case cases[] = {
    CASE(many_pools_hold_few_descriptors),
    CASE(the_host_may_close_them),
    CASE(the_host_may_reuse_them),
};

TEST_MAIN(cases, VARIANTS(strategies))
