/* Searches for frames and names, beside edits at the worst moments and at a large scale. */
#include "lib/symbols.h"

#include "frames/unwind.h"

#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

enum { NEIGHBOURS = 40, LARGEST = 700 };

static jitmem_pool *pool;

static jitmem_block add_with(size_t size, const jitmem_code_details *details)
{
    static const unsigned char zeros[16 * KIB];
    jitmem_block added = {NULL, size};
    CHECK_OK(jitmem_pool_add_with(pool, zeros, size, details, &added.base));
    return added;
}

static void check_whole(jitmem_block function)
{
    CHECK_POINTER(unwound_at(function.base), function.base);
    CHECK_POINTER(unwound_at((char *)function.base + function.size - 1), function.base);
}

static void an_add_takes_details_of_any_size(void)
{
    static const unsigned char no_ops[5000];
    need_frames();
    pool = new_automatic_pool();
    for (size_t cfi_size = 0; cfi_size < sizeof no_ops; cfi_size += 97)
        for (size_t size = 1; size < 16 * KIB; size *= 9) {
            const jitmem_block added =
                add_with(size, DETAILS(.symbol = "f", .cfi = no_ops, .cfi_size = cfi_size));
            CHECK_FOUND(added, "f");
            check_whole(added);
            CHECK_OK(jitmem_pool_release(pool, added.base));
            CHECK_POINTER(unwound_at(added.base), NULL);
        }
    void *exec = &exec;
    CHECK_RESULT(jitmem_pool_add_with(pool, no_ops, 0, NULL, &exec), -EINVAL);
    CHECK_POINTER(exec, NULL);
    CHECK_RESULT(jitmem_pool_add_with(pool, no_ops, 1, DETAILS(.cfi = "\1", .cfi_size = 1), &exec),
                 -EINVAL);
    CHECK_SIZE(pool_stats(pool).live_functions, 0);
    jitmem_pool_free(pool);
}

#if defined __x86_64__ && defined __linux__
static jitmem_block neighbours[NEIGHBOURS];
static volatile size_t steps, spared;
static uint64_t seed = 1;

static void replace_neighbour(jitmem_block *old)
{
    CHECK_OK(jitmem_pool_release(pool, old->base));
    *old = add_with(1 + random_below(&seed, LARGEST), full_details("neighbour"));
}

static void edit_at_step(int number)
{
    (void)number;
    const size_t index = random_below(&seed, NEIGHBOURS);
    if (index != spared)
        replace_neighbour(&neighbours[index]);
    steps++;
}

/* With the trap flag, the processor raises SIGTRAP after each instruction. */
__attribute__((noinline)) static void flip_trap_flag(void)
{
    __asm__ volatile("lea -128(%%rsp), %%rsp; pushf; xorl $0x100, (%%rsp); popf;"
                     "lea 128(%%rsp), %%rsp" ::
                         : "memory", "cc");
}

static void a_search_survives_an_edit_between_each_two_instructions(void)
{
    enum { SEARCHES = 300 };
    skip_under_sanitizer("its runtime cannot be entered between any two instructions");
    pool = new_automatic_pool();
    /* So that the table has grown, and an edit has no reason to call the unwinder. */
    for (size_t i = 0; i < NEIGHBOURS; i++)
        neighbours[i] = add_with(4 * KIB, full_details("neighbour"));
    for (size_t i = 0; i < NEIGHBOURS; i++)
        replace_neighbour(&neighbours[i]);
    if (jm_has_other_unwinders)
        test_skip("this unwinder is called for each function, and the search holds its lock");
    check_whole(neighbours[0]);
    CHECK_SYSTEM(sigaction(SIGTRAP, &(struct sigaction){.sa_handler = edit_at_step}, NULL));
    for (size_t round = 0; round < affordable(SEARCHES); round++) {
        spared = random_below(&seed, NEIGHBOURS);
        const jitmem_block wanted = neighbours[spared];
        char *address = (char *)wanted.base + random_below(&seed, wanted.size);
        flip_trap_flag();
        void *found = unwound_at(address);
        flip_trap_flag();
        CHECK_POINTER(found, wanted.base);
    }
    CHECK_AT_LEAST(steps, affordable(SEARCHES) * 100);
    jitmem_pool_free(pool);
}
#else
static void a_search_survives_an_edit_between_each_two_instructions(void)
{
    test_skip("the test steps through a search only on x86-64 Linux");
}
#endif

static sigjmp_buf timed_out;

static void jump_out(int number)
{
    siglongjmp(timed_out, number);
}

static void find_until_timed_out(const void *address)
{
    if (sigsetjmp(timed_out, 1))
        return;
    CHECK_SYSTEM(setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = 200}, NULL));
    for (jitmem_code_info info = {0};;)
        jitmem_find_code(address, &info);
}

/* A chunk's tags are a mapping, which goes only when no reader can be in it. */
static void a_handler_may_jump_out_of_a_search(void)
{
    skip_under_sanitizer("its runtime delays signals, and takes mappings of its own");
    pool = new_automatic_pool();
    const jitmem_block function = add_zeros(pool, 64, "f");
    CHECK_SYSTEM(sigaction(SIGPROF, &(struct sigaction){.sa_handler = jump_out}, NULL));
    for (int round = 0; round < 20; round++)
        find_until_timed_out(function.base);
    const size_t before = mapping_bytes("");
    for (int round = 0; round < 200; round++) {
        jitmem_pool *other = new_automatic_pool();
        add_zeros(other, 64, "g");
        jitmem_pool_free(other);
    }
    CHECK_AT_MOST(mapping_bytes(""), before + MIB);
    jitmem_pool_free(pool);
}

static void released_blocks_take_no_more_mappings_than_holes(void)
{
    enum { BLOCKS = 16000, SPARE = 2000 };
    static jitmem_block blocks[BLOCKS];
    need_frames();
    need(for_code_in_place() | CHECKED_ADVICE);
    jitmem_mapper *mapper = NEW_MAPPER(.flags = JITMEM_NO_CACHE);
    for (size_t i = 0; i < BLOCKS; i++) {
        blocks[i] = new_block(mapper, PAGE);
        CHECK_OK(jitmem_describe_code(mapper, blocks[i], DETAILS(LEAF_FRAME)));
    }
    const size_t before = mapping_count("");
    for (size_t i = 0; i < BLOCKS; i += 4)
        CHECK_OK(jitmem_release(mapper, &blocks[i]));
    CHECK_AT_MOST(mapping_count(""), before + BLOCKS / 4 + SPARE);
    for (size_t i = 1; i < BLOCKS; i += 4)
        check_whole(blocks[i]);
    jitmem_mapper_free(mapper);
}

static void many_pools_all_have_their_frames(void)
{
    enum { POOLS = 300 };
    jitmem_pool *pools[POOLS];
    jitmem_block functions[POOLS];
    need_frames();
    jitmem_mapper *mapper = new_mapper();
    for (size_t i = 0; i < POOLS; i++) {
        CHECK_OK(jitmem_pool_new(mapper, NULL, &pool));
        pools[i] = pool;
        functions[i] = add_with(64, full_details("tenant"));
    }
    for (size_t i = 0; i < POOLS; i += 2) {
        jitmem_pool_free(pools[i]);
        CHECK_POINTER(unwound_at(functions[i].base), NULL);
    }
    for (size_t i = 1; i < POOLS; i += 2) {
        check_whole(functions[i]);
        jitmem_pool_free(pools[i]);
    }
    jitmem_mapper_free(mapper);
}

static bool is_not_emulated(void)
{
    return !is_emulated();
}

static const test_case cases[] = {
    CASE(an_add_takes_details_of_any_size),
    CASE_IF(a_search_survives_an_edit_between_each_two_instructions, is_not_emulated),
    CASE(a_handler_may_jump_out_of_a_search),
    CASE_IF(released_blocks_take_no_more_mappings_than_holes, is_not_emulated),
    CASE(many_pools_all_have_their_frames),
};

TEST_MAIN(cases)
