/* Kernels that forbid making written pages executable. */
#include "lib/test.h"

#include <string.h>

enum { MDWE, SECCOMP };

static void harden(void)
{
    if (test_variant_value() == MDWE)
        deny_exec_by_mdwe();
    else
        deny_exec_by_seccomp();
}

static jitmem_mapper *new_hardened_mapper(void)
{
    harden();
    return new_mapper();
}

static void check_policy_named(int result)
{
    CHECK_RESULT(result, result == -EACCES ? -EACCES : -EPERM);
    CHECK_CONTAINS(jitmem_last_error(), test_variant_value() == MDWE ? "PR_SET_MDWE" : "seccomp");
}

static void code_runs_on_every_backend(void)
{
    need(FILE_CODE);
    harden();
    jitmem_mapper *mapper = new_mapper();
    jitmem_block block = new_block(mapper, PAGE);
    code_write(block.base, 42);
    CHECK_OK(jitmem_protect(mapper, block, READ_EXEC));
    CHECK_INT(code_run(block.base), 42);
    CHECK_INT(shows_name(block.base, block.size, TEST_NAME), backend_has_names());
    CHECK(!can_write(block.base));
    CHECK_OK(jitmem_release(mapper, &block));
    jitmem_mapper_free(mapper);
}

static void code_is_rewritten_released_and_reused(void)
{
    jitmem_mapper *mapper = new_hardened_mapper();
    jitmem_block blocks[60];
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < COUNT(blocks); i++) {
            blocks[i] = new_block(mapper, PAGE);
            CHECK_FILLED(blocks[i].base, PAGE, 0);
            set_function(mapper, blocks[i], 1000);
            set_function(mapper, blocks[i], (int)i);
        }
        for (size_t i = 0; i < COUNT(blocks); i++) {
            const void *code = blocks[i].base;
            CHECK_INT(code_run(code), (int)i);
            CHECK_OK(jitmem_release(mapper, &blocks[i]));
            CHECK(!can_run(code));
        }
    }
    jitmem_mapper_free(mapper);
}

static void pages_of_mixed_protections_become_code(void)
{
    static const unsigned protections[] = {JITMEM_NONE, JITMEM_READ, READ_EXEC, READ_WRITE};
    jitmem_mapper *mapper = new_hardened_mapper();
    const jitmem_block block = new_block(mapper, 5 * PAGE);
    for (size_t page = 0; page < COUNT(protections); page++) {
        code_write(page_of(block, page).base, (int)page);
        CHECK_OK(jitmem_protect(mapper, page_of(block, page), protections[page]));
    }
    CHECK_OK(jitmem_protect(mapper, part_of(block, 1, 3 * PAGE), READ_EXEC));
    for (size_t page = 0; page < COUNT(protections); page++)
        CHECK_INT(code_run(page_of(block, page).base), (int)page);
    CHECK(can_write(page_of(block, 4).base));
    jitmem_mapper_free(mapper);
}

static void a_block_may_start_executable(void)
{
    jitmem_mapper *mapper = new_hardened_mapper();
    for (int round = 0; round < 40; round++) {
        jitmem_block block;
        CHECK_OK(jitmem_allocate(mapper, JITMEM_CODE, PAGE, NULL, READ_EXEC, &block));
        CHECK_FILLED(block.base, block.size, 0);
        set_function(mapper, block, round);
        if (round % 2)
            CHECK_OK(jitmem_release(mapper, &block));
    }
    jitmem_mapper_free(mapper);
}

static void the_policy_may_arrive_later(void)
{
    jitmem_mapper *early = new_mapper();
    const jitmem_block block = new_function(early, 1);
    jitmem_mapper_free(new_hardened_mapper());
    set_function(early, block, 2);
    new_function(early, 3);
    jitmem_mapper_free(early);
}

static void write_with_exec_is_refused_and_changes_nothing(void)
{
    harden();
    jitmem_mapper *mapper = NEW_MAPPER(.flags = JITMEM_ALLOW_WX);
    const jitmem_block block = new_block(mapper, 2 * PAGE);
    CHECK_OK(jitmem_protect(mapper, page_of(block, 0), JITMEM_NONE));
    check_policy_named(jitmem_protect(mapper, block, READ_WRITE | JITMEM_EXEC));
    CHECK(!can_read(page_of(block, 0).base));
    CHECK(can_write(page_of(block, 1).base));
    jitmem_mapper_free(mapper);
}

/* With no file to put the code in, there is no way left. */
static void a_file_size_limit_too_gives_an_error(void)
{
    jitmem_mapper *mapper = new_hardened_mapper();
    const jitmem_block block = new_block(mapper, 2 * PAGE);
    memset(block.base, 7, block.size);
    CHECK_OK(jitmem_protect(mapper, page_of(block, 0), JITMEM_NONE));
    const rlim_t old = set_limit(RLIMIT_FSIZE, 0);
    const int result = jitmem_protect(mapper, block, READ_EXEC);
    set_limit(RLIMIT_FSIZE, old);
    CHECK(result < 0);
    CHECK_CONTAINS(jitmem_last_error(), "RLIMIT_FSIZE");
    CHECK(!can_read(page_of(block, 0).base));
    CHECK(can_write(page_of(block, 1).base));
    CHECK_OK(jitmem_protect(mapper, block, READ_EXEC));
    CHECK_FILLED(block.base, block.size, 7);
    jitmem_mapper_free(mapper);
}

static const test_variant variants[] = {{"mdwe", MDWE}, {"seccomp", SECCOMP}};

static const test_case cases[] = {
    CASE(code_runs_on_every_backend),
    CASE_IF(code_is_rewritten_released_and_reused, backend_survives_hardening),
    CASE_IF(pages_of_mixed_protections_become_code, backend_survives_hardening),
    CASE_IF(a_block_may_start_executable, backend_survives_hardening),
    CASE_IF(the_policy_may_arrive_later, backend_survives_hardening),
    CASE(write_with_exec_is_refused_and_changes_nothing),
    CASE_IF(a_file_size_limit_too_gives_an_error, backend_survives_hardening),
};

TEST_MAIN(cases, VARIANTS(variants))
