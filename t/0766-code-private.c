/* Under PR_SET_MDWE code runs from a file, and fork must still give each side its own. */
#include "lib/test.h"

#include <unistd.h>

static jitmem_mapper *mapper;
static jitmem_block block;

/* What the first two pages go through before they are written again. */
static const test_variant detours[] = {
    {"executable", READ_EXEC}, {"read-only", JITMEM_READ}, {"inaccessible", JITMEM_NONE}};

static void begin(void)
{
    deny_exec_by_mdwe();
    mapper = new_mapper();
    block = new_block(mapper, 3 * PAGE);
    for (size_t i = 0; i < 3; i++)
        code_write(page_of(block, i).base, (int)i);
    CHECK_OK(jitmem_protect(mapper, block, READ_EXEC));
    CHECK_OK(jitmem_protect(mapper, part_of(block, 0, 2 * PAGE), test_variant_value()));
}

static void make_writable(void)
{
    CHECK_OK(jitmem_protect(mapper, page_of(block, 1), READ_WRITE));
}

static void check_values(int middle)
{
    CHECK_OK(jitmem_protect(mapper, block, READ_EXEC));
    for (size_t i = 0; i < 3; i++)
        CHECK_INT(code_run(page_of(block, i).base), i == 1 ? middle : (int)i);
}

/* One side rewrites the middle page, and then the other looks at its own. */
static void rewrite_on_one_side(bool is_writable, bool child_writes)
{
    int ends[2];
    char byte = 0;
    CHECK_SYSTEM(pipe(ends));
    const pid_t child = test_fork();
    if ((child == 0) == child_writes) {
        if (!is_writable)
            make_writable();
        code_write(page_of(block, 1).base, 77);
        check_values(77);
        CHECK_INT(write(ends[1], &byte, 1), 1);
    } else {
        CHECK_SYSTEM(close(ends[1]));
        CHECK_INT(read(ends[0], &byte, 1), 1);
        check_values(1);
    }
    if (child == 0)
        _exit(0);
    test_wait(child);
    jitmem_mapper_free(mapper);
}

static void made_writable_before_fork(void)
{
    for (int child_writes = 0; child_writes < 2; child_writes++) {
        begin();
        make_writable();
        rewrite_on_one_side(true, child_writes);
    }
}

static void made_writable_after_fork(void)
{
    for (int child_writes = 0; child_writes < 2; child_writes++) {
        begin();
        rewrite_on_one_side(false, child_writes);
    }
}

static void a_released_block_is_reused_on_one_side(void)
{
    begin();
    warmed(mapper);
    const pid_t child = test_fork();
    if (child == 0) {
        CHECK_OK(jitmem_release(mapper, &block));
        block = new_block(mapper, 3 * PAGE);
        CHECK_FILLED(block.base, block.size, 0);
        set_function(mapper, page_of(block, 1), 77);
        _exit(0);
    }
    test_wait(child);
    check_values(1);
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {
    CASE_IF(made_writable_before_fork, backend_survives_hardening),
    CASE_IF(made_writable_after_fork, backend_survives_hardening),
    CASE_IF(a_released_block_is_reused_on_one_side, backend_survives_hardening),
};

TEST_MAIN(cases, VARIANTS(detours))
