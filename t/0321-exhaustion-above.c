/*
 * Pools and engines run out of mappings and of address space. Room is given back a little at a
 * time, so that each of their system calls is the first to fail at some point.
 */
#include "lib/engines.h"
#include "lib/pools.h"

#include <sys/mman.h>
#include <unistd.h>

static jitmem_pool *pool;
static function early[3];
static jitmem_engine *early_engine;

static bool worked(int result, const char *cause)
{
    if (result != 0) {
        CHECK_RESULT(result, -ENOMEM);
        CHECK_CONTAINS(jitmem_last_error(), cause);
    }
    for (size_t i = 0; i < COUNT(early); i++)
        check_function(early[i]);
    if (early_engine)
        CHECK_INT(call(early_engine, "answer"), 42);
    return result == 0;
}

/* Whether every call worked. */
static bool use_everything(const char *cause)
{
    bool all = true;
    for (size_t i = 0; i < COUNT(early); i++)
        all &= worked(try_patch(pool, &early[i], early[i].value + 1), cause);
    static unsigned char code[300 * KIB]; /* it needs a new chunk */
    code_write(code, 7);
    void *exec = NULL;
    if (worked(jitmem_pool_add(pool, code, sizeof code, NULL, &exec), cause)) {
        CHECK_INT(code_run(exec), 7);
        all &= worked(jitmem_pool_release(pool, exec), cause);
    }
    all &= exec != NULL && worked(jitmem_pool_trim(pool), cause);
    if (early_engine)
        all &= worked(LOAD_RESULT("parts.o", .flags = 0), cause);
    return all;
}

static void prepare(void)
{
    pool = new_pool();
    for (size_t i = 0; i < COUNT(early); i++)
        early[i] = add_function(pool, 100, (int)i);
    if (engine_is_supported()) {
        early_engine = load("tiny.o");
        fixture("parts.o");
    }
    const pid_t child = test_fork(); /* so that a patch has to move the chunk */
    if (child == 0)
        _exit(0);
    test_wait(child);
}

static void end(size_t failed_rounds)
{
    CHECK_AT_LEAST(failed_rounds, 1);
    jitmem_pool_free(pool);
    if (early_engine)
        finish(early_engine);
    CHECK_SIZE(mapping_count(TEST_NAME), 0);
}

static void mappings_run_out(void)
{
    if (is_emulated())
        test_skip("the emulator needs mappings of its own to run new code");
    prepare();
    const jitmem_block filler = use_up_mappings();
    size_t rounds = 0;
    for (; !use_everything("max_map_count"); rounds++) {
        CHECK_AT_MOST(rounds, 100);
        CHECK_SYSTEM(munmap(page_of(filler, rounds).base, PAGE));
    }
    CHECK_SYSTEM(munmap(page_of(filler, rounds).base, filler.size - rounds * PAGE));
    end(rounds);
}

/* The cause is then the want of a mapping for the copy, which the user can mend, not the policy. */
static void mappings_run_out_where_code_is_copied(void)
{
    deny_exec_by_mdwe();
    mappings_run_out();
}

/* mmap allows one mapping more than a split does, so what merges then cannot be split again. */
static void a_patch_between_writable_pages_gets_back(void)
{
    if (!on_dual())
        need(for_code_in_place());
    pool = new_pool();
    function only = add_function(pool, 100, 1);
    const jitmem_block filler = use_up_mappings();
    for (size_t i = 0; i < 3; i++)
        if (mmap(NULL, PAGE, PROT_NONE, MAP_SHARED | MAP_ANON, -1, 0) == MAP_FAILED)
            break;
    patch_function(pool, &only, 2);
    CHECK_SYSTEM(munmap(filler.base, filler.size));
    jitmem_pool_free(pool);
}

static void address_space_runs_out(void)
{
    skip_under_sanitizer("the sanitizer needs unlimited address space");
    prepare();
    const size_t used = mapping_bytes("") - MIB / 8;
    const rlim_t old = set_limit(RLIMIT_AS, used);
    size_t rounds = 0;
    for (; !use_everything("RLIMIT_AS"); rounds++) {
        CHECK_AT_MOST(rounds, 16 * MIB / PAGE);
        set_limit(RLIMIT_AS, used + rounds * PAGE);
    }
    set_limit(RLIMIT_AS, old);
    end(rounds);
}

static const test_case cases[] = {
    CASE(mappings_run_out),
    CASE_IF(mappings_run_out_where_code_is_copied, backend_survives_hardening),
    CASE(a_patch_between_writable_pages_gets_back),
    CASE(address_space_runs_out),
};

TEST_MAIN(cases, VARIANTS(strategies))
