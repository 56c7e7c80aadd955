/* What libgcc's own search finds, as many described functions and others' code come and go. */
#include "lib/engines.h"
#include "lib/symbols.h"

#include "frames/unwind.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__linux__) && defined(HAVE__UNWIND_FIND_FDE)
/* libgcc's */
void __register_frame(void *table);
void __deregister_frame(void *table);
void __register_frame_info(void *table, void *object);
void *__deregister_frame_info(void *table);

enum { GROUP = 4096, MANY = 3 * GROUP + 1000, BLOCKS = 400, SIZE = 40 };

static uint64_t seed = 1;
static jitmem_mapper *mapper;
static jitmem_block live[MANY];

static void check_unwound(jitmem_block range)
{
    CHECK_POINTER(unwound_at(range.base), range.base);
    CHECK_POINTER(unwound_at((char *)range.base + range.size - 1), range.base);
}

/* An entry of size 0 is a function that has gone, and whose address nothing has taken. */
static void check_all(size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (live[i].size)
            check_unwound(live[i]);
        else if (live[i].base)
            CHECK_POINTER(unwound_at(live[i].base), NULL);
}

static void shuffle(size_t count)
{
    for (size_t i = count; i > 1; i--) {
        const size_t other = random_below(&seed, i);
        const jitmem_block last = live[i - 1];
        live[i - 1] = live[other];
        live[other] = last;
    }
}

static void begin(unsigned flags)
{
    need_frames();
    mapper = NEW_MAPPER(.flags = flags);
}

static void many_functions_of_a_pool(void)
{
    begin(0);
    if (!dual_can_work())
        test_skip("without a second view, so many functions take too long");
    jitmem_pool *pool = NULL;
    CHECK_OK(jitmem_pool_new(mapper, NULL, &pool));
    for (size_t i = 0; i < MANY; i++)
        live[i] = add_described(pool, SIZE, DETAILS(LEAF_FRAME));
    shuffle(MANY);
    for (size_t i = 0; i < MANY; i++) {
        if (i % 2500 == 0)
            check_all(MANY);
        check_unwound(live[i]);
        CHECK_OK(jitmem_pool_release(pool, live[i].base));
        CHECK_POINTER(unwound_at(live[i].base), NULL);
        live[i].size = 0;
    }
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

static void describe(jitmem_block range)
{
    CHECK_OK(jitmem_describe_code(mapper, range, DETAILS(LEAF_FRAME)));
}

static void many_functions_of_a_block(void)
{
    begin(0);
    const jitmem_block block = new_block(mapper, (size_t)MANY * 64);
    for (size_t i = 0; i < MANY; i++)
        live[i] = part_of(block, i * 64, SIZE);
    shuffle(MANY);
    for (size_t i = 0; i < MANY; i++)
        describe(live[i]);
    check_all(MANY);

    /* This one takes the place of a whole group, and of parts of those beside it. */
    const jitmem_block large = part_of(block, (size_t)1000 * 64, (size_t)2 * GROUP * 64);
    describe(large);
    for (size_t i = 0; i < MANY; i++)
        if ((uintptr_t)live[i].base - (uintptr_t)large.base < large.size) {
            CHECK_POINTER(unwound_at(live[i].base), large.base);
            live[i] = large;
        }
    check_all(MANY);
    jitmem_mapper_free(mapper);
    for (size_t i = 0; i < MANY; i++)
        CHECK_POINTER(unwound_at(live[i].base), NULL);
}

/* Neighbours, each with one function at its start. */
static void make_blocks(size_t count)
{
    for (size_t i = 0; i < count; i++)
        describe(live[i] = part_of(new_block(mapper, PAGE), 0, SIZE));
}

static void *release(size_t i)
{
    jitmem_block block = {live[i].base, PAGE};
    void *base = block.base;
    live[i] = (jitmem_block){NULL, 0};
    CHECK_OK(jitmem_release(mapper, &block));
    CHECK_POINTER(unwound_at(base), NULL);
    return base;
}

static uintptr_t foreign_tables[BLOCKS][16];

static void write_leaf_table(void *table, jitmem_block function)
{
    jm_frame frame = {.start = (uintptr_t)function.base, .size = function.size};
    CHECK(jm_entry_cie(&frame.cie));
    jm_frame_write(&(jm_writer){table, 0}, &frame, false);
}

/* Puts a function in live that another JIT has registered. */
static void register_foreign(size_t i, void *address)
{
    live[i] = (jitmem_block){address, SIZE};
    write_leaf_table(foreign_tables[i], live[i]);
    __register_frame(foreign_tables[i]);
    check_unwound(live[i]);
}

static void end_with_foreign(size_t count)
{
    check_all(count);
    jitmem_mapper_free(mapper);
    for (size_t i = 0; i < count; i++)
        if (foreign_tables[i][0]) {
            check_unwound(live[i]);
            __deregister_frame(foreign_tables[i]);
        }
}

static void foreign_code_between_our_blocks(void)
{
    begin(0);
    for (size_t i = 0; i < 40; i++) {
        const jitmem_block block =
            part_of(i % 8 == 3 ? map_foreign(PAGE) : new_block(mapper, PAGE), 0, SIZE);
        if (i % 4 == 3)
            register_foreign(i, block.base);
        else
            describe(live[i] = block);
    }
    end_with_foreign(40);
}

static bool take_page(void *address)
{
    void *taken = mmap(address, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    CHECK(taken != MAP_FAILED);
    if (taken != address)
        CHECK_SYSTEM(munmap(taken, PAGE));
    return taken == address;
}

/* So many go that the library keeps some addresses, which new blocks then make it give up. */
static void foreign_code_in_addresses_that_we_released(void)
{
    begin(JITMEM_NO_CACHE);
    make_blocks(BLOCKS);
    shuffle(BLOCKS);
    void *released[BLOCKS / 2];
    for (size_t i = 0; i < COUNT(released); i++)
        released[i] = release(i);
    size_t taken = 0;
    for (size_t turn = 0; turn < 2; turn++) {
        for (size_t i = 0; i < COUNT(released); i++)
            if (!live[i].base && take_page(released[i])) {
                register_foreign(i, released[i]);
                taken++;
            }
        check_all(BLOCKS);
        for (size_t i = 0; i < 50; i++)
            new_block(mapper, 8 * PAGE);
    }
    if (!is_emulated()) /* an emulator may ignore the hint */
        CHECK_AT_LEAST(taken, 50);
    end_with_foreign(BLOCKS);
}

/* LLVM registers its own frames for the blocks that it gets from a mapper. */
static void foreign_code_in_a_block_from_the_cache(void)
{
    begin(0);
    warmed(mapper);
    make_blocks(40);
    void *released = release(30);
    CHECK_POINTER(new_block(mapper, PAGE).base, released);
    register_foreign(30, released);
    end_with_foreign(40);
}

static size_t watched, looks;

/* Another thread may search just before any call that takes the unwinder's lock. */
static void look(void)
{
    check_all(watched);
    looks++;
}

static void look_and_add(uintptr_t table, jm_libgcc_object *object)
{
    look();
    __register_frame_info((void *)table, object);
}

static jm_libgcc_object *look_and_remove(uintptr_t table)
{
    look();
    return __deregister_frame_info((void *)table);
}

static uintptr_t find(uintptr_t address, uintptr_t bases[3])
{
    return (uintptr_t)find_fde((void *)address, (void **)bases);
}

static void no_function_is_lost_for_a_moment_when_groups_split_and_join(void)
{
    static const jm_unwinder spy = {
        .find = find, .add_object = look_and_add, .remove_object = look_and_remove};
    begin(JITMEM_NO_CACHE);
    jm_unwinder_use(&spy);
    jm_resume_signals(&jm_unwinder_signals);
    if (!jm_libgcc_has_list())
        test_skip("this unwinder needs no groups");
    make_blocks(32);
    watched = 32;
    for (size_t round = 0; round < 100; round++) {
        const size_t i = random_below(&seed, watched);
        if (live[i].base) {
            release(i);
        } else {
            const jitmem_block range = part_of(new_block(mapper, PAGE), 0, SIZE);
            describe(range);
            live[i] = range;
        }
    }
    CHECK_AT_LEAST(looks, 200);
    watched = 0;
    jitmem_mapper_free(mapper);
}

static void a_child_keeps_the_frames_beside_omitted_code(void)
{
    begin(0);
    jitmem_block blocks[24];
    for (size_t i = 0; i < COUNT(blocks); i++) {
        const jitmem_block_options options = {.flags = i % 3 ? JITMEM_FORK_OMIT : 0};
        CHECK_OK(jitmem_allocate_with(mapper, JITMEM_CODE, 1, READ_WRITE, &options, &blocks[i]));
        describe(live[i] = part_of(blocks[i], 0, SIZE));
    }
    const pid_t child = test_fork();
    if (child == 0) {
        for (size_t i = 0; i < COUNT(blocks); i++)
            if (i % 3) {
                CHECK_INT(jitmem_find_code(live[i].base, &(jitmem_code_info){0}), -ENOENT);
                CHECK_OK(jitmem_release(mapper, &blocks[i]));
                live[i].size = 0;
            }
        check_all(COUNT(blocks));
        make_blocks(8);
        check_all(8);
        _exit(0);
    }
    test_wait(child);
    end_with_foreign(COUNT(blocks));
}

static jitmem_block hidden_table;
static atomic_bool is_search_stuck, has_forked;

static void stay_in_search(int signal)
{
    (void)signal;
    is_search_stuck = true;
    while (!has_forked)
        sched_yield();
    mprotect(hidden_table.base, hidden_table.size, PROT_READ);
}

/* Thread 1 faults on a table that libgcc reads under its lock, and stays there during the fork. */
static void *fork_or_search(void *index)
{
    if (*(size_t *)index == 1) {
        check_unwound(live[1]);
        return NULL;
    }
    while (!is_search_stuck)
        sched_yield();
    const pid_t child = test_fork();
    if (child == 0) {
        check_unwound(live[0]);
        release(0);
        make_blocks(8);
        check_all(8);
        _exit(0);
    }
    has_forked = true;
    test_wait(child);
    return NULL;
}

static void a_child_unwinds_although_a_thread_was_searching_at_the_fork(void)
{
#ifndef __GLIBC__
    test_skip("the library finds libgcc's lock only with glibc");
#endif
    begin(0);
    make_blocks(1);
    if (!jm_libgcc_has_list())
        test_skip("this unwinder searches without libgcc's lock");
    hidden_table = map_foreign(PAGE);
    live[1] = part_of(map_foreign(PAGE), 0, SIZE);
    write_leaf_table(hidden_table.base, live[1]);
    __register_frame(hidden_table.base);
    CHECK_SYSTEM(mprotect(hidden_table.base, PAGE, PROT_NONE));
    const struct sigaction once = {.sa_handler = stay_in_search, .sa_flags = (int)SA_RESETHAND};
    CHECK_SYSTEM(sigaction(SIGSEGV, &once, NULL));
    run_threads(2, fork_or_search);
    __deregister_frame(hidden_table.base);
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {
    CASE(many_functions_of_a_pool),
    CASE(many_functions_of_a_block),
    CASE(foreign_code_between_our_blocks),
    CASE(foreign_code_in_addresses_that_we_released),
    CASE(foreign_code_in_a_block_from_the_cache),
    CASE(no_function_is_lost_for_a_moment_when_groups_split_and_join),
    CASE(a_child_keeps_the_frames_beside_omitted_code),
    CASE(a_child_unwinds_although_a_thread_was_searching_at_the_fork),
};
#else
static void frames_are_found(void)
{
    test_skip("the test needs libgcc's search for DWARF frames");
}

static const test_case cases[] = {CASE(frames_are_found)};
#endif

TEST_MAIN(cases)
