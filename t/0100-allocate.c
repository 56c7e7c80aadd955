/* The contract of jitmem_allocate. */
#include "lib/test.h"

#include <string.h>

static void blocks_are_whole_zeroed_pages(void)
{
    const size_t sizes[] = {1, PAGE - 1, PAGE, PAGE + 1, 17 * PAGE, MIB + 1, 5 * MIB};
    jitmem_mapper *mapper = new_mapper();
    for (jitmem_purpose purpose = JITMEM_CODE; purpose <= JITMEM_RWDATA; purpose++) {
        for (size_t i = 0; i < COUNT(sizes); i++) {
            jitmem_block block;
            test_context("purpose %d, size %zu", (int)purpose, sizes[i]);
            CHECK_OK(jitmem_allocate(mapper, purpose, sizes[i], NULL, READ_WRITE, &block));
            CHECK_SIZE((uintptr_t)block.base % PAGE, 0);
            CHECK_SIZE(block.size, (sizes[i] + PAGE - 1) / PAGE * PAGE);
            CHECK_FILLED(block.base, block.size, 0);
            memset(block.base, 0xa5, block.size);
        }
    }
    jitmem_mapper_free(mapper);
}

/* Backends may map one file range many times, which must never show. */
static void no_two_pages_are_aliases(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_block blocks[200];
    for (size_t i = 0; i < COUNT(blocks); i++) {
        blocks[i] = new_block(mapper, i % 100 ? PAGE : 3 * MIB);
        for (size_t page = 0; page < blocks[i].size / PAGE; page++)
            *(size_t *)page_of(blocks[i], page).base = i << 16 | page;
    }
    for (size_t i = 0; i < COUNT(blocks); i++)
        for (size_t page = 0; page < blocks[i].size / PAGE; page++)
            CHECK_SIZE(*(size_t *)page_of(blocks[i], page).base, i << 16 | page);
    jitmem_mapper_free(mapper);
}

static void blocks_get_the_protection_asked_for(void)
{
    jitmem_mapper *mapper = new_mapper();
    for (unsigned prot = 0; prot < (JITMEM_WRITE | JITMEM_EXEC); prot++) {
        jitmem_block block;
        mapping line;
        test_context("protection %u", prot);
        CHECK_OK(jitmem_allocate(mapper, JITMEM_RODATA, PAGE, NULL, prot, &block));
        CHECK_INT(can_read(block.base), prot != JITMEM_NONE);
        CHECK_INT(can_write(block.base), (prot & JITMEM_WRITE) != 0);
        CHECK(mapping_find(block.base, &line));
        CHECK_INT(line.permissions[2], prot & JITMEM_EXEC ? 'x' : '-');
        CHECK_OK(jitmem_release(mapper, &block));
    }
    jitmem_mapper_free(mapper);
}

/* The pages after one that is still zero may have been written too. */
static void a_large_block_that_was_little_used_is_zero_again(void)
{
    jitmem_mapper *mapper = new_mapper();
    const size_t size = 2 * MIB;
    for (size_t place = 0; place < size; place = 2 * place + PAGE) {
        jitmem_block block = new_block(mapper, size);
        unsigned char *bytes = block.base;
        CHECK(bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
        bytes[0] = bytes[place] = 1;
        CHECK_OK(jitmem_release(mapper, &block));
    }
    jitmem_mapper_free(mapper);
}

static void reused_pages_are_zero_again(void)
{
    static const unsigned last_protections[] = {JITMEM_NONE, JITMEM_READ, READ_WRITE, READ_EXEC};
    jitmem_mapper *mapper = new_mapper();
    for (size_t round = 0; round < 64; round++) {
        jitmem_block block;
        CHECK_OK(jitmem_allocate(mapper, JITMEM_CODE, 3 * PAGE, NULL, JITMEM_READ, &block));
        CHECK_FILLED(block.base, block.size, 0);
        CHECK(!can_write(block.base));
        CHECK_OK(jitmem_protect(mapper, block, READ_WRITE));
        memset(block.base, 0xff, block.size);
        CHECK_OK(jitmem_protect(mapper, page_of(block, round % 3), last_protections[round % 4]));
        CHECK_OK(jitmem_release(mapper, &block));
    }
    jitmem_mapper_free(mapper);
}

static void size_zero_gives_an_empty_block(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_block block = {mapper, 1};
    CHECK_OK(jitmem_allocate(mapper, JITMEM_CODE, 0, NULL, READ_WRITE, &block));
    CHECK_POINTER(block.base, NULL);
    CHECK_SIZE(block.size, 0);
    CHECK_SIZE(stats_of(mapper).live_blocks, 0);
    jitmem_mapper_free(mapper);
}

static void impossible_sizes_are_out_of_memory(void)
{
    const size_t sizes[] = {SIZE_MAX, SIZE_MAX - PAGE + 2, SIZE_MAX - PAGE + 1, SIZE_MAX - MIB};
    jitmem_mapper *mapper = new_mapper();
    for (size_t i = 0; i < COUNT(sizes); i++) {
        jitmem_block block = {mapper, 1};
        test_context("size %#zx", sizes[i]);
        CHECK_RESULT(jitmem_allocate(mapper, JITMEM_CODE, sizes[i], NULL, 0, &block), -ENOMEM);
        CHECK_POINTER(block.base, NULL);
        CHECK_SIZE(block.size, 0);
    }
    CHECK_SIZE(stats_of(mapper).peak_bytes[JITMEM_CODE], 0);
    new_function(mapper, 1);
    jitmem_mapper_free(mapper);
}

static void limit_counts_live_pages_of_all_purposes(void)
{
    jitmem_mapper *mapper = NEW_MAPPER(.limit = 4 * PAGE + 1);
    jitmem_block first = new_block(mapper, 2 * PAGE + 1);
    jitmem_block block;
    CHECK_RESULT(jitmem_allocate(mapper, JITMEM_RWDATA, PAGE + 1, NULL, 0, &block), -ENOMEM);
    CHECK_CONTAINS(jitmem_last_error(), "limit");
    CHECK_OK(jitmem_allocate(mapper, JITMEM_RWDATA, PAGE, NULL, 0, &block));
    CHECK_RESULT(jitmem_allocate(mapper, JITMEM_RODATA, 1, NULL, 0, &block), -ENOMEM);
    CHECK_OK(jitmem_allocate(mapper, JITMEM_RODATA, 0, NULL, 0, &block));
    CHECK_OK(jitmem_release(mapper, &first));
    new_block(mapper, PAGE);
    new_block(mapper, 2 * PAGE);
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {
    CASE(blocks_are_whole_zeroed_pages),
    CASE(no_two_pages_are_aliases),
    CASE(blocks_get_the_protection_asked_for),
    CASE(reused_pages_are_zero_again),
    CASE(a_large_block_that_was_little_used_is_zero_again),
    CASE(size_zero_gives_an_empty_block),
    CASE(impossible_sizes_are_out_of_memory),
    CASE(limit_counts_live_pages_of_all_purposes),
};

TEST_MAIN(cases)
