/* Limits and policies that are there before a pool is made, or arrive after it. */
#include "lib/pools.h"

#include <unistd.h>

enum { FILE_SIZE, DESCRIPTORS, MDWE, SECCOMP, NO_MEMFD, FULL_SHM, NOEXEC_SHM };

static rlim_t old_limit;

static bool is(unsigned setting)
{
    return test_variant_value() == setting;
}

static bool takes_files_away(void)
{
    return is(FILE_SIZE) || is(DESCRIPTORS) || (is(NO_MEMFD) && backend_is("memfd")) ||
           ((is(FULL_SHM) || is(NOEXEC_SHM)) && backend_is("shm"));
}

/* What has to be in place before the library opens anything. */
static void prepare(void)
{
    if (takes_files_away() || !backend_has_names())
        need(ANONYMOUS_CODE);
    if (is(FULL_SHM))
        private_shm(16 * MIB);
}

static void impose(void)
{
    if (is(FILE_SIZE))
        old_limit = set_limit(RLIMIT_FSIZE, 0);
    else if (is(DESCRIPTORS))
        old_limit = set_limit(RLIMIT_NOFILE, 0);
    else if (is(MDWE))
        deny_exec_by_mdwe();
    else if (is(SECCOMP))
        deny_exec_by_seccomp();
    else if (is(NO_MEMFD))
        deny_memfd(EPERM);
    else if (is(FULL_SHM))
        fill_private_shm();
    else
        private_noexec_shm();
}

/* Lets the test look at /proc again. */
static void lift(void)
{
    if (is(FILE_SIZE) || is(DESCRIPTORS))
        set_limit(is(FILE_SIZE) ? RLIMIT_FSIZE : RLIMIT_NOFILE, old_limit);
}

static int try_pool(jitmem_strategy strategy, jitmem_pool **pool)
{
    if (strategy == JITMEM_STRATEGY_FLIP && (is(MDWE) || is(SECCOMP)))
        need(FILE_CODE); /* such a pool then runs copies from a file */
    const jitmem_pool_options options = {.struct_size = sizeof options, .strategy = strategy};
    jitmem_mapper *mapper = new_mapper();
    const int result = jitmem_pool_new(mapper, &options, pool);
    jitmem_mapper_free(mapper);
    return result;
}

static void before_the_pool_dual_works(void)
{
    const bool is_dual = dual_can_work();
    prepare();
    impose();
    jitmem_pool *pool = NULL;
    CHECK_INT(try_pool(JITMEM_STRATEGY_DUAL, &pool) == 0, is_dual);
    jitmem_pool_free(pool);
    pool = new_automatic_pool();
    CHECK_INT(jitmem_pool_strategy(pool), is_dual ? JITMEM_STRATEGY_DUAL : JITMEM_STRATEGY_REPLACE);
    exercise_pool(pool);
    lift();
    jitmem_pool_free(pool);
}

static void before_the_pool_flip_works(void)
{
    prepare();
    impose();
    jitmem_pool *pool = NULL;
    CHECK_OK(try_pool(JITMEM_STRATEGY_FLIP, &pool));
    exercise_pool(pool);
    lift();
    jitmem_pool_free(pool);
}

static void carry_on(jitmem_pool *pool, function early, bool has_forked)
{
    const jitmem_strategy strategy = jitmem_pool_strategy(pool);
    impose();
    exercise_pool(pool);
    check_function(early);
    patch_function(pool, &early, 2);
    function late = add_function(pool, 2 * MIB, 3);
    check_function(late);
    lift();
    CHECK_INT(jitmem_pool_strategy(pool), strategy);
    /* Once a process has forked, the pools of the shm backend take memfds. */
    const bool keeps_files =
        !takes_files_away() || (has_forked && (is(FULL_SHM) || is(NOEXEC_SHM)));
    if (strategy == JITMEM_STRATEGY_DUAL)
        CHECK_INT(shows_name(late.code, late.size, TEST_NAME), backend_has_names() && keeps_files);
}

static void check_late_arrival(jitmem_strategy strategy, bool in_child)
{
    if (strategy == JITMEM_STRATEGY_DUAL && !dual_can_work())
        test_skip("dual is refused under an emulator");
    prepare();
    jitmem_pool *pool = NULL;
    CHECK_OK(try_pool(strategy, &pool));
    const function early = add_function(pool, 64, 1);
    const pid_t child = in_child ? test_fork() : 0;
    if (child == 0) {
        carry_on(pool, early, in_child);
        if (in_child)
            _exit(0);
    } else {
        test_wait(child);
        check_function(early);
        exercise_pool(pool);
    }
    jitmem_pool_free(pool);
}

static void after_a_dual_pool(void)
{
    check_late_arrival(JITMEM_STRATEGY_DUAL, false);
}

static void after_a_flip_pool(void)
{
    check_late_arrival(JITMEM_STRATEGY_FLIP, false);
}

static void in_the_child_of_a_dual_pool(void)
{
    check_late_arrival(JITMEM_STRATEGY_DUAL, true);
}

static void in_the_child_of_a_flip_pool(void)
{
    check_late_arrival(JITMEM_STRATEGY_FLIP, true);
}

static void a_patch_works_or_leaves_the_old_code_running(void)
{
    prepare();
    jitmem_pool *pool = new_automatic_pool();
    function early = add_function(pool, 64, 1);
    impose();
    CHECK_OK(try_patch(pool, &early, 2));
    lift();
    CHECK(can_run(early.code));
    release_function(pool, &early);
    jitmem_pool_free(pool);
}

static const test_variant settings[] = {
    {"file size", FILE_SIZE},   {"descriptors", DESCRIPTORS}, {"mdwe", MDWE},
    {"seccomp", SECCOMP},       {"no memfd", NO_MEMFD},       {"full shm", FULL_SHM},
    {"noexec shm", NOEXEC_SHM},
};

static const test_case cases[] = {
    CASE(before_the_pool_dual_works),
    CASE(before_the_pool_flip_works),
    CASE(after_a_dual_pool),
    CASE(after_a_flip_pool),
    CASE(in_the_child_of_a_dual_pool),
    CASE(in_the_child_of_a_flip_pool),
    CASE(a_patch_works_or_leaves_the_old_code_running),
};

TEST_MAIN(cases, VARIANTS(settings))
