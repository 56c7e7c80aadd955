/* Alignment and huge pages, and what the calls that take block options refuse. */
#include "fixtures/views/settings.h"

#include <stdio.h>
#include <sys/mman.h>

#define HUGE_PAGE (2 * MIB)

SCRATCH_CASE(blocks_are_aligned)
{
    jitmem_mapper *mapper = new_setting_mapper(0);
    for (size_t alignment = 1; alignment <= 16 * MIB; alignment *= 16) {
        jitmem_block block = new_block(mapper, PAGE);
        CHECK_OK(jitmem_release(mapper, &block)); /* the cache must not offer it */
        const void *hint = alignment == MIB ? mapper : NULL;
        CHECK_OK(jitmem_allocate_with(mapper, JITMEM_CODE, 1, READ_WRITE,
                                      BLOCK_OPTIONS(.alignment = alignment, .hint = hint), &block));
        CHECK_SIZE((uintptr_t)block.base % alignment, 0);
        CHECK_SIZE(block.size, PAGE);
        CHECK_SIZE(stats_of(mapper).live_bytes[JITMEM_CODE], PAGE);
        CHECK_FILLED(block.base, block.size, 0);
        set_function(mapper, block, 1);
        CHECK_OK(jitmem_release(mapper, &block));
    }
    jitmem_mapper_free(mapper);
}

static void check_refused(jitmem_mapper *mapper, size_t size, const jitmem_block_options *options,
                          int error)
{
    jitmem_block block = {&block, 1};
    jitmem_span span = {&span, &span, 1};
    CHECK_RESULT(jitmem_allocate_with(mapper, JITMEM_CODE, size, READ_WRITE, options, &block),
                 error);
    CHECK_RESULT(jitmem_allocate_dual(mapper, size, options, &span), error);
    CHECK(!block.base && !block.size && !span.exec && !span.write && !span.size);
}

static void misuse_changes_nothing(void)
{
    jitmem_mapper *mapper = new_setting_mapper(0);
    check_refused(NULL, PAGE, NULL, -EINVAL);
    check_refused(mapper, PAGE, BLOCK_OPTIONS(.alignment = 3 * PAGE), -EINVAL);
    check_refused(mapper, 0, BLOCK_OPTIONS(.alignment = 3), -EINVAL);
    check_refused(mapper, PAGE, BLOCK_OPTIONS(.flags = JITMEM_POOL_WRITE_VIEW), -EINVAL);
    check_refused(mapper, PAGE, BLOCK_OPTIONS(.flags = 8), -EINVAL);
    check_refused(mapper, PAGE, &(jitmem_block_options){.struct_size = 1}, -EINVAL);
    check_refused(mapper, SIZE_MAX, NULL, -ENOMEM);
    check_refused(mapper, PAGE, BLOCK_OPTIONS(.alignment = SIZE_MAX / 2 + 1), -ENOMEM);
    check_refused(mapper, 0, NULL, 0);
    CHECK_RESULT(jitmem_allocate_with(mapper, JITMEM_CODE, 1, READ_WRITE, NULL, NULL), -EINVAL);
    CHECK_RESULT(jitmem_allocate_dual(mapper, 1, NULL, NULL), -EINVAL);
    CHECK_RESULT(jitmem_sync((jitmem_block){NULL, 1}), -EINVAL);
    CHECK_RESULT(jitmem_sync((jitmem_block){mapper, SIZE_MAX}), -EINVAL);
    CHECK_OK(jitmem_sync((jitmem_block){NULL, 0}));
    CHECK_SIZE(stats_of(mapper).peak_bytes[JITMEM_CODE], 0);
    jitmem_mapper_free(mapper);
}

static void skip_without_huge_pages(jitmem_mapper *mapper, int result)
{
    if (result == -ENOTSUP) {
        CHECK_CONTAINS(jitmem_last_error(), "huge pages");
        CHECK_SIZE(stats_of(mapper).live_blocks, 0);
        test_skip("%s", jitmem_last_error());
    }
    CHECK_OK(result);
}

/* Whether the kernel has one to give at a fault is a matter of luck, so this looks at the wish. */
static bool asks_for_huge_pages(const void *address)
{
    FILE *smaps = fopen("/proc/self/smaps", "r");
    CHECK(smaps != NULL);
    bool is_inside = false, asks = false;
    for (char line[1024], *rest; fgets(line, sizeof line, smaps);) {
        const uintptr_t start = (uintptr_t)strtoull(line, &rest, 16);
        if (*rest == '-')
            is_inside =
                start <= (uintptr_t)address && (uintptr_t)address < strtoull(rest + 1, NULL, 16);
        asks |= is_inside && strstr(line, "VmFlags:") && strstr(line, " hg");
    }
    CHECK_SYSTEM(fclose(smaps));
    return asks;
}

SCRATCH_CASE(a_private_block_gets_huge_pages)
{
    if (is_emulated())
        test_skip("an emulator does not pass the advice on");
    enum { ADVISE_HUGE = 14 }; /* Linux's MADV_HUGEPAGE */
    const jitmem_block foreign = map_foreign(2 * HUGE_PAGE);
    if (madvise(foreign.base, foreign.size, ADVISE_HUGE) == 0 && !asks_for_huge_pages(foreign.base))
        test_skip("this system does not show MADV_HUGEPAGE in smaps");
    CHECK_SYSTEM(munmap(foreign.base, foreign.size));
    jitmem_mapper *mapper = new_setting_mapper(0);
    jitmem_block block;
    skip_without_huge_pages(mapper, jitmem_allocate_with(mapper, JITMEM_CODE, 1, READ_WRITE,
                                                         BLOCK_OPTIONS(.flags = JITMEM_HUGE_PAGES),
                                                         &block));
    CHECK_SIZE(block.size, HUGE_PAGE);
    CHECK_SIZE((uintptr_t)block.base % HUGE_PAGE, 0);
    CHECK(asks_for_huge_pages(block.base));
    CHECK_SIZE(stats_of(mapper).unnamed_blocks, 1);
    set_function(mapper, block, 1);
    CHECK_OK(jitmem_discard(mapper, block));
    CHECK_FILLED(block.base, PAGE, 0);
    jitmem_mapper_free(mapper);
}

SCRATCH_CASE(a_dual_block_gets_huge_pages)
{
    need_views();
    jitmem_mapper *mapper = new_setting_mapper(0);
    jitmem_span span;
    skip_without_huge_pages(
        mapper, jitmem_allocate_dual(mapper, 1, BLOCK_OPTIONS(.flags = JITMEM_HUGE_PAGES), &span));
    CHECK_SIZE(span.size, HUGE_PAGE);
    CHECK_SIZE((uintptr_t)span.exec % HUGE_PAGE, 0);
    store_function(span, PAGE, 1);
    CHECK_AT_LEAST(proc_bytes("/proc/self/smaps", "ShmemPmdMapped:"), 2 * HUGE_PAGE);
    jitmem_mapper_free(mapper);
}

static bool is_not_under_perf(void)
{
    return !is_under_perf();
}

static void check_no_huge_pages(unsigned flags, const char *cause)
{
    jitmem_mapper *mapper = new_setting_mapper(flags);
    jitmem_block block;
    CHECK_RESULT(jitmem_allocate_with(mapper, JITMEM_CODE, 1, READ_WRITE,
                                      BLOCK_OPTIONS(.flags = JITMEM_HUGE_PAGES), &block),
                 -ENOTSUP);
    CHECK_CONTAINS(jitmem_last_error(), cause);
    CHECK_SIZE(stats_of(mapper).peak_bytes[JITMEM_CODE], 0);
    jitmem_mapper_free(mapper);
}

static void refused_huge_pages_say_why(void)
{
    check_no_huge_pages(JITMEM_REQUIRE_NAME, "JITMEM_REQUIRE_NAME");
    if (disable_huge_pages())
        check_no_huge_pages(0, PAGE == 4 * KIB ? "PR_SET_THP_DISABLE" : "page size");
}

static const test_case cases[] = {
    CASE_IF(blocks_are_aligned, can_protect),
    CASE_IF(misuse_changes_nothing, is_plain),
    CASE_IF(a_private_block_gets_huge_pages, can_protect),
    CASE_IF(a_dual_block_gets_huge_pages, is_not_under_perf),
    CASE_IF(refused_huge_pages_say_why, is_plain),
};

TEST_MAIN(cases, VARIANTS(settings))
