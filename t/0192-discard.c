/* Discarded pages give their memory back, and their code is gone for good. */
#include "fixtures/views/settings.h"

#include <sys/mman.h>
#include <sys/stat.h>

enum { WX = READ_WRITE | JITMEM_EXEC };

static void fill_with_code(jitmem_block block)
{
    memset(block.base, FILLER, block.size);
    for (size_t page = 0; page < block.size / PAGE; page++)
        code_write(page_of(block, page).base, (int)page);
}

SCRATCH_CASE(whole_pages_become_zeros_and_keep_their_protection)
{
    static const unsigned prots[] = {READ_EXEC,   READ_EXEC, READ_WRITE, JITMEM_READ,
                                     JITMEM_NONE, READ_EXEC, READ_EXEC};
    jitmem_mapper *mapper = new_setting_mapper(0);
    const jitmem_block block = new_block(mapper, COUNT(prots) * PAGE);
    fill_with_code(block);
    CHECK_OK(jitmem_name_code(mapper, block, "old"));
    CHECK_OK(jitmem_protect(mapper, block, READ_EXEC));
    for (size_t page = 2; page < 5; page++)
        CHECK_OK(jitmem_protect(mapper, page_of(block, page), prots[page]));
    CHECK_OK(jitmem_discard(mapper, part_of(block, 1, PAGE)));
    CHECK_INT(code_run(page_of(block, 1).base), 1);
    CHECK_OK(jitmem_discard(mapper, part_of(block, 1, block.size - 2)));
    for (size_t page = 1; page < 6; page++) {
        mapping found;
        CHECK(mapping_find(page_of(block, page).base, &found));
        CHECK_INT(found.permissions[0] == 'r', prots[page] != JITMEM_NONE);
        CHECK_INT(found.permissions[1] == 'w', prots[page] == READ_WRITE);
        CHECK(is_emulated() || (found.permissions[2] == 'x') == (prots[page] == READ_EXEC));
    }
    const jitmem_block gone = part_of(block, PAGE, 5 * PAGE);
    for (size_t turn = 0; turn < 3; turn++) {
        CHECK_OK(jitmem_protect(mapper, gone, turn % 2 ? READ_WRITE : READ_EXEC));
        CHECK_FILLED(gone.base, gone.size, 0);
    }
    CHECK_INT(code_run(block.base), 0);
    CHECK_INT(code_run(page_of(block, 6).base), 6);
    set_function(mapper, page_of(block, 1), 100);
    CHECK_FILLED(page_of(block, 2).base, PAGE, 0);
    if (backend_has_names() && !kind_tools())
        CHECK(shows_name(block.base, block.size, TEST_NAME));
    jitmem_mapper_free(mapper);
}

static void check_memory_goes_back(jitmem_mapper *mapper, jitmem_block block)
{
    const jitmem_block gone = part_of(block, PAGE, block.size - PAGE);
    for (size_t page = 0; page < block.size / PAGE; page++)
        CHECK_INT(((unsigned char *)page_of(block, page).base)[CODE_SIZE], FILLER);
    const size_t before = proc_bytes("/proc/self/smaps", "Rss:");
    CHECK_OK(jitmem_discard(mapper, gone));
    if (runs_natively_on_linux() && !is_sanitized() && system_has(EXACT_RSS))
        CHECK_AT_MOST(proc_bytes("/proc/self/smaps", "Rss:"), before - block.size / 2);
    CHECK_FILLED(gone.base, gone.size, 0);
    CHECK_INT(code_run(block.base), 0);
}

SCRATCH_CASE(code_gives_its_memory_back)
{
    jitmem_mapper *mapper = new_setting_mapper(0);
    const jitmem_block block = new_block(mapper, MIB);
    fill_with_code(block);
    CHECK_OK(jitmem_protect(mapper, block, READ_EXEC));
    check_memory_goes_back(mapper, block);
    jitmem_mapper_free(mapper);
}

SCRATCH_CASE(writable_code_never_comes_back)
{
    need(for_writable_code());
    jitmem_mapper *mapper = new_setting_mapper(JITMEM_ALLOW_WX);
    jitmem_block block;
    CHECK_OK(jitmem_allocate(mapper, JITMEM_CODE, MIB, NULL, WX, &block));
    for (size_t round = 0; round < 2; round++) {
        fill_with_code(block);
        CHECK_OK(jitmem_protect(mapper, block, round ? READ_EXEC : WX));
        CHECK_OK(jitmem_name_code(mapper, page_of(block, 1), "old"));
        CHECK_OK(jitmem_protect(mapper, block, WX));
        check_memory_goes_back(mapper, block);
        CHECK(can_write(page_of(block, 1).base));
    }
    CHECK_SIZE(stats_of(mapper).tool_failures, 0);
    jitmem_mapper_free(mapper);
}

static size_t room_of_image(void)
{
    struct stat status;
    CHECK_SYSTEM(stat(tool_file(JITMEM_TOOL_PERF, "."), &status));
    return (size_t)status.st_blocks * 512;
}

SCRATCH_CASE(discarded_writable_code_leaves_the_disk)
{
    need(WRITABLE_CODE | FILE_HOLES);
    jitmem_mapper *mapper = new_setting_mapper(JITMEM_ALLOW_WX);
    jitmem_block block;
    CHECK_OK(jitmem_allocate(mapper, JITMEM_CODE, 4 * MIB, NULL, WX, &block));
    for (int round = 0; round < 5; round++)
        CHECK_OK(jitmem_discard(mapper, block));
    CHECK_AT_MOST(room_of_image(), 2 * block.size);
    CHECK_OK(jitmem_release(mapper, &block));
    CHECK_AT_MOST(room_of_image(), 2 * MIB);
    jitmem_mapper_free(mapper);
}

static bool has_wx_under_perf(void)
{
    return has_no_policy() && is_under_perf();
}

static void check_dual_discard(jitmem_mapper *mapper)
{
    const jitmem_span span = new_dual(mapper, MIB, 0);
    fill_with_code((jitmem_block){span.write, span.size});
    CHECK_OK(jitmem_sync(block_of(span)));
    CHECK_OK(jitmem_discard(mapper, part_of(block_of(span), 1, span.size - 1)));
    /* In perf's file the pages keep their room on the disk, and the kernel may keep them cached. */
    if (system_has(EXACT_RESIDENCE | OVERCOMMIT) && !is_under_perf())
        CHECK_AT_MOST(resident_bytes(span), span.size / 2);
    CHECK_FILLED((char *)span.exec + PAGE, span.size - PAGE, 0);
    CHECK_FILLED((char *)span.write + PAGE, span.size - PAGE, 0);
    CHECK_INT(run_at(span, 0), 0);
    store_function(span, PAGE, 100);
}

SCRATCH_CASE(a_dual_block_gives_its_memory_back)
{
    jitmem_mapper *mapper = new_setting_mapper(0);
    check_dual_discard(mapper);
    jitmem_mapper_free(mapper);
}

SCRATCH_CASE(locked_code_never_comes_back)
{
    skip_under_sanitizer("the sanitizer ignores mlockall");
    jitmem_mapper *mapper = new_setting_mapper(0);
    struct rlimit limit;
    CHECK_SYSTEM(getrlimit(RLIMIT_MEMLOCK, &limit));
    if (limit.rlim_cur < (rlim_t)(6 * MIB) || mlockall(MCL_FUTURE) != 0)
        test_skip("this process may not lock enough memory");
    const jitmem_block block = new_block(mapper, 2 * PAGE);
    fill_with_code(block);
    CHECK_OK(jitmem_protect(mapper, page_of(block, 0), READ_EXEC));
    CHECK_OK(jitmem_discard(mapper, block));
    CHECK_FILLED(block.base, block.size, 0);
    if (runs_natively_on_linux())
        check_dual_discard(mapper);
    jitmem_mapper_free(mapper);
}

SCRATCH_CASE(the_other_side_of_a_fork_keeps_its_code)
{
    jitmem_mapper *mapper = new_setting_mapper(0);
    const jitmem_block block = new_block(mapper, 2 * PAGE);
    fill_with_code(block);
    CHECK_OK(jitmem_protect(mapper, block, READ_EXEC));
    const peer other = fork_peer();
    const size_t own = other.child != 0;
    CHECK_OK(jitmem_discard(mapper, page_of(block, own)));
    pass_turn(other);
    await_turn(other);
    CHECK_FILLED(page_of(block, own).base, PAGE, 0);
    CHECK_INT(code_run(page_of(block, !own).base), !own);
    if (!other.child)
        leave_as_child();
    test_wait(other.child);
    jitmem_mapper_free(mapper);
}

/* GDB's list, whose layout is its published interface. */
extern struct {
    uint32_t version, action;
    const void *relevant, *first;
} __jit_debug_descriptor; // NOLINT

SCRATCH_CASE(names_end)
{
    jitmem_mapper *mapper = new_setting_mapper(0);
    const jitmem_block blocks[] = {new_function(mapper, 1), block_of(new_dual(mapper, PAGE, 0))};
    for (size_t i = 0; i < COUNT(blocks); i++) {
        CHECK_OK(jitmem_name_code(mapper, part_of(blocks[i], 0, CODE_SIZE), "old"));
        CHECK_OK(jitmem_discard(mapper, part_of(blocks[i], 0, PAGE - 1)));
        CHECK(__jit_debug_descriptor.first != NULL);
        CHECK_OK(jitmem_discard(mapper, blocks[i]));
        CHECK_POINTER(__jit_debug_descriptor.first, NULL);
    }
    jitmem_mapper_free(mapper);
}

static bool is_under_gdb(void)
{
    return kind_tools() == JITMEM_TOOL_GDB;
}

static void misuse_changes_nothing(void)
{
    jitmem_mapper *mapper = new_setting_mapper(0), *other = new_mapper();
    jitmem_pool *pool = new_default_pool(mapper);
    const function pooled = add_function(pool, 3 * PAGE, 2);
    jitmem_block block = new_function(mapper, 1), released = block;
    CHECK_RESULT(jitmem_discard(NULL, block), -EINVAL);
    CHECK_RESULT(jitmem_discard(other, block), -EINVAL);
    CHECK_RESULT(jitmem_discard(mapper, part_of(block, 0, PAGE + 1)), -EINVAL);
    CHECK_RESULT(jitmem_discard(mapper, part_of(block, 0, SIZE_MAX)), -EINVAL);
    CHECK_RESULT(jitmem_discard(mapper, map_foreign(PAGE)), -EINVAL);
    CHECK_RESULT(jitmem_discard(mapper, (jitmem_block){pooled.code, pooled.size}), -EINVAL);
    CHECK_OK(jitmem_discard(mapper, (jitmem_block){NULL, 0}));
    CHECK_INT(code_run(block.base), 1);
    check_function(pooled);
    CHECK_OK(jitmem_release(mapper, &block));
    CHECK_RESULT(jitmem_discard(mapper, released), -EINVAL);
    jitmem_pool_free(pool);
    jitmem_mapper_free(other);
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {
    CASE_IF(whole_pages_become_zeros_and_keep_their_protection, can_protect),
    CASE_IF(code_gives_its_memory_back, can_protect),
    CASE_IF(writable_code_never_comes_back, has_no_policy),
    CASE_IF(discarded_writable_code_leaves_the_disk, has_wx_under_perf),
    CASE(a_dual_block_gives_its_memory_back),
    CASE_IF(locked_code_never_comes_back, can_protect),
    CASE_IF(the_other_side_of_a_fork_keeps_its_code, can_protect),
    CASE_IF(names_end, is_under_gdb),
    CASE_IF(misuse_changes_nothing, is_plain),
};

TEST_MAIN(cases, VARIANTS(settings))
