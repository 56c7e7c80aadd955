/* The memory and the mappings that a host gets back, or never loses. */
#include "fixtures/views/settings.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static void discard_frees_code_that_had_to_be_copied(void)
{
    enum { SIZE = 16 << 20 };
    need(SMALL_FILE_PAGES);
    deny_exec_by_mdwe();
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block block = new_block(mapper, SIZE);
    memset(block.base, 1, SIZE);
    set_function(mapper, block, 1);
    mapping before, after;
    CHECK(mapping_find(block.base, &before));
    CHECK_OK(jitmem_discard(mapper, part_of(block, PAGE, SIZE - PAGE)));
    CHECK_INT(code_run(block.base), 1);
    /* The file that held all of it goes with its last mapping. */
    CHECK(mapping_find(block.base, &after));
    CHECK(after.inode != before.inode && after.end - after.start == PAGE);
    jitmem_mapper_free(mapper);
}

static void a_released_block_has_no_code(void)
{
    jitmem_mapper *mapper = new_mapper();
    for (size_t pages = 1; pages <= 256; pages *= 4) {
        jitmem_block block = new_block(mapper, pages * PAGE);
        memset(block.base, FILLER, block.size);
        set_function(mapper, block, 1);
        const function released = {block.base, block.size, 1};
        CHECK_OK(jitmem_release(mapper, &block));
        CHECK(is_gone(released));
    }
    jitmem_mapper_free(mapper);
}

#ifdef __GLIBC__
static void placement_leaves_the_heap_room_to_grow(void)
{
    enum { GROWTH = 256 << 20 };
    skip_under_sanitizer("its allocator has no brk heap");
    char *top = sbrk(0);
    if (brk(top + GROWTH) != 0)
        test_skip("the heap cannot grow that far anyway");
    CHECK_SYSTEM(brk(top));
    jitmem_mapper *mapper = NEW_MAPPER(.anchor = top, .reach = 2047 * MIB);
    for (int i = 0; i < 20; i++) {
        jitmem_block block;
        CHECK_OK(jitmem_allocate(mapper, JITMEM_CODE, MIB, top, READ_WRITE, &block));
    }
    top = sbrk(0);
    CHECK_SYSTEM(brk(top + GROWTH));
    CHECK_SYSTEM(brk(top));
    jitmem_mapper_free(mapper);
}
#endif

static void names_take_few_mappings(void)
{
    enum { COUNT_OF_NAMES = 100000 };
    static void *added[COUNT_OF_NAMES];
    static char name[200];
    skip_under_sanitizer("its allocator takes mappings of its own");
    jitmem_pool *pool = new_automatic_pool();
    const size_t before = mapping_count("");
    memset(name, 'n', sizeof name - 1);
    for (size_t i = 0; i < COUNT(added); i++)
        CHECK_OK(jitmem_pool_add(pool, name, 16, name, &added[i]));
    /* Every other run of them goes, which empties every other slab. */
    for (size_t i = 0; i < COUNT(added); i++)
        if (i / 200 % 2)
            CHECK_OK(jitmem_pool_release(pool, added[i]));
    CHECK_OK(jitmem_pool_trim(pool));
    CHECK_AT_MOST(mapping_count(""), before + 60);
    jitmem_pool_free(pool);
}

static void a_trimmed_pool_counts_once_in_the_resident_size(void)
{
    static function held[4096];
    need(SMALL_FILE_PAGES);
    jitmem_pool *pool = new_automatic_pool();
    const size_t before = proc_bytes("/proc/self/status", "RssShmem:");
    add_functions(pool, held, COUNT(held), 4 * KIB);
    CHECK_OK(jitmem_pool_trim(pool));
    check_functions(held, COUNT(held));
    const size_t counted = proc_bytes("/proc/self/status", "RssShmem:") - before;
    CHECK_AT_MOST(counted, COUNT(held) * 4 * KIB / 100 * 115);
    jitmem_pool_free(pool);
}

static bool can_be_hardened(void)
{
    return runs_natively_on_linux() && backend_survives_hardening();
}

static const test_case cases[] = {
    CASE_IF(discard_frees_code_that_had_to_be_copied, can_be_hardened),
    CASE(a_released_block_has_no_code),
#ifdef __GLIBC__
    CASE_IF(placement_leaves_the_heap_room_to_grow, runs_natively_on_linux),
#endif
    CASE_IF(names_take_few_mappings, runs_natively_on_linux),
    CASE_IF(a_trimmed_pool_counts_once_in_the_resident_size, runs_natively_on_linux),
};

TEST_MAIN(cases)
