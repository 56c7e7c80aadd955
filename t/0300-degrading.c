/* Where named memory cannot be had: working code or a clear error, and never a signal. */
#include "lib/test.h"

#include <string.h>
#include <sys/mman.h>

/* Writes every page, because a full file system only shows as SIGBUS on first touch. */
static size_t use_blocks(jitmem_mapper *mapper)
{
    const size_t count = 40;
    for (size_t i = 0; i < count; i++) {
        const jitmem_block block = new_block(mapper, i % 20 == 19 ? 3 * MIB : PAGE);
        CHECK_FILLED(block.base, block.size, 0);
        memset(block.base, 1, block.size);
        set_function(mapper, block, (int)i);
    }
    return count;
}

/* If affected, the backend can get no name at all, for the given cause. */
static void check_degrading(bool affected, int cause)
{
    const bool named = backend_has_names() && !affected;
    if (!named)
        need(ANONYMOUS_CODE);
    jitmem_mapper *mapper = new_mapper();
    const size_t count = use_blocks(mapper);
    CHECK_SIZE(stats_of(mapper).unnamed_blocks, named ? 0 : count);
    jitmem_mapper_free(mapper);

    const int refusal = backend_is("anon") ? -ENOTSUP : affected ? -cause : -EACCES;
    jitmem_block block;
    mapper = NEW_MAPPER(.flags = JITMEM_REQUIRE_NAME);
    CHECK_RESULT(jitmem_allocate(mapper, JITMEM_CODE, 1, NULL, READ_WRITE, &block),
                 named ? 0 : refusal);
    CHECK_SIZE(stats_of(mapper).live_blocks, named ? 1 : 0);
    jitmem_mapper_free(mapper);
}

static void check_still_works(void)
{
    jitmem_mapper *mapper = new_mapper();
    use_blocks(mapper);
    jitmem_mapper_free(mapper);
}

static void no_file_size_is_allowed(void)
{
    const rlim_t old = set_limit(RLIMIT_FSIZE, 0);
    check_degrading(true, EFBIG);
    set_limit(RLIMIT_FSIZE, old);
}

static void the_file_size_limit_is_small(void)
{
    need(ANONYMOUS_CODE);
    const size_t limits[] = {1, PAGE, PAGE + 1, 100 * KIB, MIB};
    for (size_t i = 0; i < COUNT(limits); i++) {
        test_context("limit %zu", limits[i]);
        const rlim_t old = set_limit(RLIMIT_FSIZE, limits[i]);
        check_still_works();
        set_limit(RLIMIT_FSIZE, old);
    }
}

static void the_file_size_limit_drops_later(void)
{
    need(ANONYMOUS_CODE);
    jitmem_mapper *mapper = new_mapper();
    new_function(mapper, 1);
    const rlim_t old = set_limit(RLIMIT_FSIZE, 0);
    use_blocks(mapper);
    set_limit(RLIMIT_FSIZE, old);
    jitmem_mapper_free(mapper);
}

static void no_descriptor_is_left(void)
{
    const rlim_t old = set_limit(RLIMIT_NOFILE, 0);
    check_degrading(true, EMFILE);
    set_limit(RLIMIT_NOFILE, old);
}

static void names_return_with_the_descriptors(void)
{
    need(ANONYMOUS_CODE);
    jitmem_mapper *mapper = new_mapper();
    const rlim_t old = set_limit(RLIMIT_NOFILE, 0);
    new_function(mapper, 1);
    set_limit(RLIMIT_NOFILE, old);
    const jitmem_block block = new_function(mapper, 2);
    CHECK_INT(shows_name(block.base, block.size, TEST_NAME), backend_has_names());
    CHECK_SIZE(stats_of(mapper).unnamed_blocks, backend_has_names() ? 1 : 2);
    jitmem_mapper_free(mapper);
}

static void seccomp_denies_memfd(void)
{
    deny_memfd(EPERM);
    check_degrading(backend_is("memfd"), EPERM);
}

static void blocks_are_reused_where_names_are_refused(void)
{
    need(ANONYMOUS_CODE);
    deny_memfd(EPERM);
    jitmem_mapper *mapper = warmed(new_mapper());
    jitmem_block block = new_block(mapper, PAGE);
    CHECK_OK(jitmem_release(mapper, &block));
    CHECK_SIZE(stats_of(mapper).cached_bytes, PAGE);
    jitmem_mapper_free(mapper);
}

static void the_kernel_lacks_memfd(void)
{
    deny_memfd(ENOSYS);
    check_degrading(backend_is("memfd"), ENOSYS);
}

static void dev_shm_is_full(void)
{
    private_shm(PAGE);
    fill_private_shm();
    check_degrading(backend_is("shm"), ENOSPC);
}

static void dev_shm_is_small(void)
{
    need(ANONYMOUS_CODE);
    private_shm(128 * KIB);
    check_still_works();
}

static void dev_shm_fills_up_later(void)
{
    private_shm(2 * MIB);
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block early = new_block(mapper, 4 * MIB);
    fill_private_shm();
    memset(early.base, 1, early.size);
    use_blocks(mapper);
    jitmem_mapper_free(mapper);
}

static void dev_shm_is_noexec(void)
{
    need(FILE_CODE);
    private_noexec_shm();
    check_degrading(backend_is("shm"), EPERM);
}

static void placement_does_without_mincore(void)
{
    kill_at_mincore();
    const jitmem_block crowd = map_foreign(4 * MIB);
    const void *anchor = part_of(crowd, 2 * MIB, 0).base;
    CHECK_SYSTEM(munmap(crowd.base, PAGE));
    jitmem_mapper *mapper = NEW_MAPPER(.anchor = anchor, .reach = 2 * MIB);
    CHECK_POINTER(new_function(mapper, 1).base, crowd.base);
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {
    CASE(placement_does_without_mincore),
    CASE(no_file_size_is_allowed),
    CASE(the_file_size_limit_is_small),
    CASE(the_file_size_limit_drops_later),
    CASE(no_descriptor_is_left),
    CASE(names_return_with_the_descriptors),
    CASE(seccomp_denies_memfd),
    CASE(blocks_are_reused_where_names_are_refused),
    CASE(the_kernel_lacks_memfd),
    CASE(dev_shm_is_full),
    CASE(dev_shm_is_small),
    CASE(dev_shm_fills_up_later),
    CASE(dev_shm_is_noexec),
};

TEST_MAIN(cases)
