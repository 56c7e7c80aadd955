/* The contract of jitmem_release, and the cache behind it. */
#include "lib/test.h"

static void released_code_cannot_run(void)
{
    jitmem_mapper *mapper = warmed(new_mapper());
    jitmem_block blocks[100]; /* more than the cache takes */
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = new_function(mapper, (int)i);
    for (size_t i = 0; i < COUNT(blocks); i++) {
        const void *code = blocks[i].base;
        CHECK_INT(code_run(code), (int)i);
        CHECK_OK(jitmem_release(mapper, &blocks[i]));
        CHECK_POINTER(blocks[i].base, NULL);
        CHECK_SIZE(blocks[i].size, 0);
        CHECK(!can_run(code));
    }
    jitmem_mapper_free(mapper);
}

static void an_empty_block_is_released_quietly(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_block block = new_block(mapper, PAGE);
    CHECK_OK(jitmem_release(mapper, &block));
    CHECK_OK(jitmem_release(mapper, &block));
    CHECK_SIZE(stats_of(mapper).live_blocks, 0);
    jitmem_mapper_free(mapper);
}

static void only_whole_live_blocks_are_released(void)
{
    jitmem_mapper *mapper = warmed(new_mapper());
    jitmem_mapper *other = new_mapper();
    const jitmem_block live = new_block(mapper, 2 * PAGE);
    jitmem_block released = new_block(mapper, PAGE);
    const jitmem_block bad[] = {
        page_of(live, 0),
        page_of(live, 1),
        part_of(live, 1, 2 * PAGE),
        part_of(live, 0, 3 * PAGE),
        part_of(live, 0, 2 * PAGE - 1),
        new_block(other, PAGE),
        map_foreign(PAGE),
        {NULL, PAGE},
        released,
    };
    CHECK_OK(jitmem_release(mapper, &released));
    for (size_t i = 0; i < COUNT(bad); i++) {
        jitmem_block block = bad[i];
        test_context("bad block %zu", i);
        CHECK_RESULT(jitmem_release(mapper, &block), -EINVAL);
        CHECK_POINTER(block.base, bad[i].base);
        CHECK_SIZE(block.size, bad[i].size);
        if (i < COUNT(bad) - 2)
            CHECK(can_write(block.base));
    }
    CHECK_SIZE(stats_of(mapper).live_bytes[JITMEM_CODE], live.size);
    jitmem_mapper_free(other);
    jitmem_mapper_free(mapper);
}

static void no_cache_unmaps_at_once(void)
{
    jitmem_mapper *mapper = warmed(NEW_MAPPER(.flags = JITMEM_NO_CACHE));
    jitmem_block blocks[64];
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = new_function(mapper, 1);
    for (size_t i = 0; i < COUNT(blocks); i++) {
        const void *base = blocks[i].base;
        CHECK_OK(jitmem_release(mapper, &blocks[i]));
        CHECK(!can_read(base));
        CHECK_SIZE(stats_of(mapper).cached_bytes, 0);
    }
    CHECK_SIZE(mapping_count(TEST_NAME), 0);
    jitmem_mapper_free(mapper);
}

static void only_a_mapper_that_allocates_again_has_a_cache(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_block block = new_block(mapper, PAGE);
    const void *first = block.base;
    CHECK_OK(jitmem_release(mapper, &block));
    CHECK(!can_read(first));
    block = new_block(mapper, PAGE);
    CHECK_OK(jitmem_release(mapper, &block));
    CHECK_SIZE(stats_of(mapper).cached_bytes, PAGE);
    jitmem_mapper_free(mapper);
}

static void the_cache_is_bounded(void)
{
    const size_t sizes[] = {PAGE, 256 * KIB, MIB, 5 * MIB};
    for (size_t size = 0; size < COUNT(sizes); size++) {
        jitmem_mapper *mapper = warmed(new_mapper());
        jitmem_block blocks[48];
        for (size_t i = 0; i < COUNT(blocks); i++)
            blocks[i] = new_block(mapper, sizes[size]);
        for (size_t i = 0; i < COUNT(blocks); i++) {
            CHECK_OK(jitmem_release(mapper, &blocks[i]));
            CHECK_AT_MOST(stats_of(mapper).cached_bytes, 4 * MIB);
            CHECK_AT_MOST(stats_of(mapper).cached_bytes, 32 * sizes[size]);
        }
        jitmem_mapper_free(mapper);
    }
}

static void freeing_a_mapper_releases_its_blocks_only(void)
{
    jitmem_mapper *mapper = warmed(new_mapper());
    jitmem_mapper *other = new_named_mapper("survivor");
    jitmem_block blocks[100];
    jitmem_block survivors[COUNT(blocks)];
    for (size_t i = 0; i < COUNT(blocks); i++) {
        blocks[i] = new_function(mapper, 1);
        survivors[i] = new_function(other, 2);
    }
    for (size_t i = 0; i < COUNT(blocks); i += 3) {
        jitmem_block copy = blocks[i];
        CHECK_OK(jitmem_release(mapper, &copy));
    }
    jitmem_mapper_free(mapper);
    for (size_t i = 0; i < COUNT(blocks); i++) {
        CHECK(!can_read(blocks[i].base));
        CHECK_INT(code_run(survivors[i].base), 2);
    }
    CHECK_SIZE(mapping_count(TEST_NAME), 0);
    jitmem_mapper_free(other);
}

static const test_case cases[] = {
    CASE(released_code_cannot_run),
    CASE(an_empty_block_is_released_quietly),
    CASE(only_whole_live_blocks_are_released),
    CASE(no_cache_unmaps_at_once),
    CASE(only_a_mapper_that_allocates_again_has_a_cache),
    CASE(the_cache_is_bounded),
    CASE(freeing_a_mapper_releases_its_blocks_only),
};

TEST_MAIN(cases)
