/* Answers that only another kernel, file system or setting gives, from the stand-ins. */
#include "failing/sweep.h"
#include "lib/symbols.h"

#include <string.h>

static void refuse(const char *name, int error)
{
#ifndef __linux__
    test_skip("the stand-ins are written for Linux's calls");
#endif
    refuse_calls(name, error);
}

static void refuse_files(int error)
{
    refuse(backend_is("shm") ? "shm_open" : "memfd_create", error);
}

static int try_named_block(void)
{
    jitmem_mapper *mapper = NEW_MAPPER(.flags = JITMEM_REQUIRE_NAME);
    jitmem_block block;
    const int result = jitmem_allocate(mapper, JITMEM_CODE, PAGE, NULL, READ_WRITE, &block);
    jitmem_mapper_free(mapper);
    return result;
}

static void a_full_file_table_names_its_setting(void)
{
    refuse_files(ENFILE);
    CHECK_RESULT(try_named_block(), -ENFILE);
    CHECK_CONTAINS(jitmem_last_error(), "fs.file-max");
}

/* shm tries other names after each of the last two, and memfd other flags after the last. */
static void an_odd_error_is_passed_on_and_not_retried_for_ever(void)
{
    const int errors[] = {EIO, EEXIST, EINVAL};
    for (size_t i = 0; i < COUNT(errors); i++) {
        refuse_files(errors[i]);
        CHECK_RESULT(try_named_block(), -errors[i]);
        CHECK_CONTAINS(jitmem_last_error(), strerror(errors[i]));
    }
}

static bool is_shm(void)
{
    return backend_is("shm") && backend_has_names();
}

static void a_file_system_without_fallocate_still_gives_names(void)
{
    const int errors[] = {EOPNOTSUPP, ENODEV, EINVAL};
    for (size_t i = 0; i < COUNT(errors); i++) {
        refuse("posix_fallocate", errors[i]);
        jitmem_mapper *mapper = NEW_MAPPER(.flags = JITMEM_REQUIRE_NAME);
        CHECK(shows_name(new_function(mapper, 1).base, PAGE, TEST_NAME));
        jitmem_mapper_free(mapper);
    }
}

static void an_object_that_another_has_unlinked_is_no_failure(void)
{
    private_shm(MIB);
    refuse("shm_unlink", ENOENT);
    CHECK_OK(try_named_block());
}

/* The first is RLIMIT_MEMLOCK after mlockall, and the second an offset that does not fit. */
static void other_words_for_no_memory_become_enomem(void)
{
    const int errors[] = {EAGAIN, EOVERFLOW};
    jitmem_mapper *mapper = new_mapper();
    for (size_t i = 0; i < COUNT(errors); i++) {
        refuse("mmap", errors[i]);
        jitmem_block block;
        CHECK_RESULT(jitmem_allocate(mapper, JITMEM_CODE, PAGE, NULL, READ_WRITE, &block), -ENOMEM);
    }
    refuse("madvise", EAGAIN);
    const jitmem_block_options options = {.struct_size = sizeof options, .flags = JITMEM_FORK_OMIT};
    jitmem_block block;
    CHECK_RESULT(jitmem_allocate_with(mapper, JITMEM_CODE, 1, READ_WRITE, &options, &block),
                 -ENOMEM);
    CHECK_SIZE(stats_of(mapper).live_blocks, 0);
    jitmem_mapper_free(mapper);
}

static void strict_overcommit_is_named_when_memory_runs_out(void)
{
    pretend_strict_overcommit();
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block block = new_block(mapper, PAGE);
    faults_start(ONCE, 1);
    CHECK_RESULT(jitmem_protect(mapper, block, JITMEM_READ), -ENOMEM);
    if (!strstr(jitmem_last_error(), "RLIMIT_"))
        CHECK_CONTAINS(jitmem_last_error(), "vm.overcommit_memory=2");
    jitmem_mapper_free(mapper);
}

static const jitmem_block_options huge = {.struct_size = sizeof huge, .flags = JITMEM_HUGE_PAGES};

static void check_no_huge_block(const char *cause)
{
    if (PAGE != 4 * KIB)
        test_skip("with this page size, huge pages do not have 2 MiB");
    jitmem_mapper *mapper = new_mapper();
    const holdings before = holdings_now();
    jitmem_block block;
    CHECK_RESULT(jitmem_allocate_with(mapper, JITMEM_CODE, 1, READ_WRITE, &huge, &block), -ENOTSUP);
    if (!strstr(jitmem_last_error(), "PR_SET_THP_DISABLE"))
        CHECK_CONTAINS(jitmem_last_error(), cause);
    CHECK_POINTER(block.base, NULL);
    CHECK_SIZE(stats_of(mapper).live_blocks, 0);
    CHECK_SIZE(holdings_now().mapped_bytes, before.mapped_bytes);
    CHECK_OK(jitmem_allocate_with(mapper, JITMEM_CODE, 0, READ_WRITE, &huge, &block));
    jitmem_mapper_free(mapper);
}

static void huge_pages_that_are_off_name_their_setting(void)
{
    pretend_setting("/sys/kernel/mm/transparent_hugepage/enabled", "always madvise [never]\n");
    check_no_huge_block("transparent_hugepage/enabled to madvise");
}

static void a_block_that_gets_no_huge_pages_is_given_back(void)
{
    pretend_setting("/sys/kernel/mm/transparent_hugepage/enabled", "always [madvise] never\n");
    refuse("madvise", EINVAL);
    check_no_huge_block("the kernel has none to give");
}

static void a_dual_block_that_gets_no_huge_pages_is_given_back(void)
{
    if (!dual_can_work() || !disable_huge_pages())
        test_skip("this needs write views and PR_SET_THP_DISABLE");
    need(ANONYMOUS_CODE | FILE_CODE);
    jitmem_mapper *mapper = new_mapper();
    jitmem_span span;
    CHECK_RESULT(jitmem_allocate_dual(mapper, 1, &huge, &span), -ENOTSUP);
    CHECK_POINTER(span.write, NULL);
    CHECK_SIZE(stats_of(mapper).live_blocks, 0);
    CHECK_SIZE(mapping_count(TEST_NAME), 0);
    jitmem_mapper_free(mapper);
}

/* The pool keeps its strategy for good, so it must not take a slow one because of a shortage. */
static void no_shortage_of_files_decides_a_pools_strategy(void)
{
    const int errors[] = {EMFILE, ENFILE, ENOSPC};
    jitmem_mapper *mapper = NEW_MAPPER(.flags = JITMEM_REQUIRE_NAME);
    CHECK_SYSTEM(unsetenv("JITMEM_STRATEGY"));
    for (size_t i = 0; i < COUNT(errors); i++) {
        refuse_files(errors[i]);
        jitmem_pool *pool = NULL;
        CHECK_RESULT(jitmem_pool_new(mapper, NULL, &pool), -errors[i]);
        CHECK_POINTER(pool, NULL);
    }
    jitmem_mapper_free(mapper);
}

/* So many records fill several slabs, and the largest of those are mapped. */
static void check_names_without(const char *call)
{
    enum { NAMES = 400 };
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block block = new_block(mapper, NAMES);
    static char name[200];
    memset(name, 'n', sizeof name - 1);
    size_t failures = 0;
    for (size_t at = 0; at < NAMES; at++) {
        const jitmem_block range = part_of(block, at, 1);
        refuse(call, ENOMEM);
        const int result = jitmem_name_code(mapper, range, name);
        refuse(NULL, 0);
        if (result != 0) {
            failures++;
            CHECK_RESULT(result, -ENOMEM);
            CHECK_NOT_FOUND(range.base);
            CHECK_OK(jitmem_name_code(mapper, range, name));
        }
    }
    for (size_t at = 0; at < NAMES; at++)
        CHECK_FOUND(part_of(block, at, 1), name);
    if (PAGE == 4 * KIB)
        CHECK_AT_LEAST(failures, 1);
    jitmem_mapper_free(mapper);
}

static void a_name_that_finds_no_memory_leaves_the_others(void)
{
    check_names_without("heap");
    check_names_without("mmap");
}

static bool is_on_the_best_backend(void)
{
    return backend_is(backend_name(0));
}

static const test_case cases[] = {
    CASE_IF(a_full_file_table_names_its_setting, backend_has_names),
    CASE_IF(an_odd_error_is_passed_on_and_not_retried_for_ever, backend_has_names),
    CASE_IF(a_file_system_without_fallocate_still_gives_names, is_shm),
    CASE_IF(an_object_that_another_has_unlinked_is_no_failure, is_shm),
    CASE(other_words_for_no_memory_become_enomem),
    CASE(strict_overcommit_is_named_when_memory_runs_out),
    CASE_IF(a_name_that_finds_no_memory_leaves_the_others, is_on_the_best_backend),
    CASE(huge_pages_that_are_off_name_their_setting),
    CASE(a_block_that_gets_no_huge_pages_is_given_back),
    CASE(a_dual_block_that_gets_no_huge_pages_is_given_back),
    CASE_IF(no_shortage_of_files_decides_a_pools_strategy, backend_has_names),
};

TEST_MAIN(cases)
