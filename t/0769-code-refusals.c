/* Rules for a frame and arguments at the edge of what is accepted. t/0765 has the plain cases. */
#include "lib/symbols.h"

enum { SIZE = 64 };

#if defined __aarch64__
enum { STACK_POINTER = 31, FRAME_POINTER = 29 };
#elif defined __i386__
enum { STACK_POINTER = 4, FRAME_POINTER = 5 };
#else
enum { STACK_POINTER = 7, FRAME_POINTER = JITMEM_X86_64_RBP };
#endif

static int result_of(const jitmem_code_details *details)
{
    need_frames();
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block range = part_of(new_block(mapper, PAGE), 0, SIZE);
    const int result = jitmem_describe_code(mapper, range, details);
    CHECK_POINTER(unwound_at((char *)range.base + 1), result == 0 ? range.base : NULL);
    jitmem_mapper_free(mapper);
    return result;
}

static int result_of_step(jitmem_frame_change change, uint32_t bytes, uint32_t reg)
{
    const jitmem_frame_step step = {0, change, bytes, reg};
    return result_of(DETAILS(.steps = &step, .step_count = 1));
}

static bool has_usual_prologue(void)
{
#ifdef __riscv
    return false;
#else
    return true;
#endif
}

static void only_the_extensions_that_this_processors_unwinders_know_are_accepted(void)
{
    CHECK_OK(result_of(DETAILS(.cfi = "\x2e\x10", .cfi_size = 2))); /* DW_CFA_GNU_args_size */
#ifdef __aarch64__
    CHECK_OK(result_of(DETAILS(.cfi = "\x2d", .cfi_size = 1))); /* the return address is signed */
#else
    CHECK_RESULT(result_of(DETAILS(.cfi = "\x2d", .cfi_size = 1)), -EINVAL);
#endif
}

static void a_step_may_name_the_register_that_it_is_about(void)
{
    CHECK_OK(result_of_step(JITMEM_FRAME_SIZE, 16, STACK_POINTER));
    CHECK_OK(result_of_step(JITMEM_FRAME_POINTER, 0, FRAME_POINTER));
}

static void the_usual_prologue_stores_whole_pointers(void)
{
    CHECK_RESULT(result_of_step(JITMEM_FRAME_POINTER, 1, 0), -EINVAL);
    CHECK_CONTAINS(jitmem_last_error(), "prologue");
    CHECK_RESULT(result_of_step(JITMEM_FRAME_POINTER, 17, 0), -EINVAL);
    CHECK_CONTAINS(jitmem_last_error(), "prologue");
}

static void adding_with_details_names_the_argument_that_is_missing(void)
{
    jitmem_pool *pool = new_automatic_pool();
    void *exec = &exec;
    CHECK_RESULT(jitmem_pool_add_with(NULL, "", 1, NULL, &exec), -EINVAL);
    CHECK_CONTAINS(jitmem_last_error(), "pool");
    CHECK_POINTER(exec, NULL);
    CHECK_RESULT(jitmem_pool_add_with(pool, NULL, 1, NULL, &exec), -EINVAL);
    CHECK_CONTAINS(jitmem_last_error(), "code");
    CHECK_RESULT(jitmem_pool_add_with(pool, "", 1, NULL, NULL), -EINVAL);
    CHECK_CONTAINS(jitmem_last_error(), "exec");
    jitmem_pool_free(pool);
}

static const test_case cases[] = {
    CASE(only_the_extensions_that_this_processors_unwinders_know_are_accepted),
    CASE_IF(a_step_may_name_the_register_that_it_is_about, has_usual_prologue),
    CASE_IF(the_usual_prologue_stores_whole_pointers, has_usual_prologue),
    CASE(adding_with_details_names_the_argument_that_is_missing),
};

TEST_MAIN(cases, .ignores_backend = true)
