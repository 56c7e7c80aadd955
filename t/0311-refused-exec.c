/* A policy may log each mprotect that it refuses, so the library remembers the first. */
#include "fixtures/storage/kinds.h"

#include <sys/mman.h>

enum { ROUNDS = 100 };

static volatile size_t refusals;

#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>

/* The library is linked into this program, and so calls this one. A sanitizer calls it early. */
__attribute__((no_sanitize("address", "thread"))) int mprotect(void *address, size_t size, int prot)
{
    const int result = (int)syscall(SYS_mprotect, address, size, prot);
    if (result != 0 && (prot & PROT_EXEC))
        refusals++;
    return result;
}
#endif

static void impose_policy(void)
{
    if (test_variant_value())
        deny_exec_by_mdwe();
    else
        deny_exec_by_seccomp();
    const jitmem_block page = map_foreign(PAGE);
    refusals = 0;
    CHECK(mprotect(page.base, page.size, PROT_READ | PROT_EXEC) != 0);
    CHECK_SIZE(refusals, 1);
    refusals = 0;
}

/* A policy may tell kinds of memory apart, so each kind may be tried once. */
static void check_few_refusals(void)
{
    CHECK_AT_MOST(refusals, 4);
}

static void new_blocks_do_not_ask_again(void)
{
    impose_policy();
    jitmem_mapper *mapper = new_mapper();
    for (int i = 0; i < ROUNDS; i++)
        new_function(mapper, i);
    check_few_refusals();
    jitmem_mapper_free(mapper);
}

static void a_rewritten_block_does_not_ask_again(void)
{
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block block = new_function(mapper, 0);
    impose_policy();
    for (int i = 0; i < ROUNDS; i++)
        set_function(mapper, block, i);
    check_few_refusals();
    jitmem_mapper_free(mapper);
}

static void a_flip_pool_does_not_ask_again(void)
{
    impose_policy();
    const jitmem_pool_options options = {.struct_size = sizeof options,
                                         .strategy = JITMEM_STRATEGY_FLIP};
    jitmem_mapper *mapper = new_mapper();
    jitmem_pool *pool = NULL;
    CHECK_OK(jitmem_pool_new(mapper, &options, &pool));
    exercise_pool(pool);
    check_few_refusals();
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

static bool can_map_code_from_files(void)
{
    return runs_natively_on_linux() && backend_has_names();
}

static const test_variant policies[] = {{"seccomp", 0}, {"mdwe", 1}};

static const test_case cases[] = {
    CASE_IF(new_blocks_do_not_ask_again, can_map_code_from_files),
    CASE_IF(a_rewritten_block_does_not_ask_again, can_map_code_from_files),
    CASE_IF(a_flip_pool_does_not_ask_again, can_map_code_from_files),
};

TEST_MAIN(cases, VARIANTS(policies))
