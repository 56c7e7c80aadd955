/* A mapper's statistics, and jitmem_mapper_trim. */
#include "lib/test.h"

#include <string.h>

static void a_new_mapper_counts_nothing(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_mapper_stats stats;
    memset(&stats, 0xff, sizeof stats);
    stats.struct_size = sizeof stats;
    CHECK_OK(jitmem_mapper_get_stats(mapper, &stats));
    CHECK_SIZE(stats.struct_size, sizeof stats);
    CHECK_FILLED((char *)&stats + sizeof(size_t), sizeof stats - sizeof(size_t), 0);
    jitmem_mapper_free(mapper);
}

static void bytes_are_counted_by_purpose(void)
{
    jitmem_mapper *mapper = new_mapper();
    for (jitmem_purpose purpose = JITMEM_CODE; purpose <= JITMEM_RWDATA; purpose++) {
        jitmem_block kept;
        jitmem_block brief;
        CHECK_OK(jitmem_allocate(mapper, purpose, purpose * PAGE + 1, NULL, READ_WRITE, &kept));
        CHECK_OK(jitmem_allocate(mapper, purpose, 5 * PAGE, NULL, READ_WRITE, &brief));
        CHECK_OK(jitmem_protect(mapper, kept, READ_EXEC));
        CHECK_OK(jitmem_release(mapper, &brief));
    }
    const jitmem_mapper_stats stats = stats_of(mapper);
    for (size_t purpose = 0; purpose < COUNT(stats.live_bytes); purpose++) {
        CHECK_SIZE(stats.live_bytes[purpose], (purpose + 1) * PAGE);
        CHECK_SIZE(stats.peak_bytes[purpose], (purpose + 6) * PAGE);
    }
    CHECK_SIZE(stats.live_blocks, 3);
    CHECK_SIZE(stats.unnamed_blocks, backend_has_names() ? 0 : 6);
    jitmem_mapper_free(mapper);
}

static void a_smaller_struct_is_not_overrun(void)
{
    jitmem_mapper *mapper = new_mapper();
    new_block(mapper, PAGE);
    jitmem_mapper_stats stats = {.struct_size = offsetof(jitmem_mapper_stats, live_blocks),
                                 .live_blocks = 77};
    CHECK_RESULT(jitmem_mapper_get_stats(mapper, &stats), -EINVAL);
    CHECK_SIZE(stats.live_blocks, 77);
    jitmem_mapper_free(mapper);
}

static void cached_bytes_follow_release_and_reuse(void)
{
    jitmem_mapper *mapper = warmed(new_mapper());
    jitmem_block block = new_block(mapper, 2 * PAGE);
    CHECK_OK(jitmem_release(mapper, &block));
    CHECK_SIZE(stats_of(mapper).cached_bytes, 2 * PAGE);
    new_block(mapper, 2 * PAGE);
    CHECK_SIZE(stats_of(mapper).cached_bytes, 0);
    jitmem_mapper_free(mapper);
}

static void trim_keeps_only_live_blocks(void)
{
    need(for_code_in_place()); /* copies of code are not cached */
    jitmem_mapper *mapper = warmed(new_mapper());
    jitmem_block blocks[100];
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = new_function(mapper, (int)i);
    for (size_t i = 1; i < COUNT(blocks); i += 2)
        CHECK_OK(jitmem_release(mapper, &blocks[i]));
    CHECK_AT_LEAST(stats_of(mapper).cached_bytes, PAGE);
    CHECK_OK(jitmem_mapper_trim(mapper));
    CHECK_SIZE(stats_of(mapper).cached_bytes, 0);
    CHECK_SIZE(stats_of(mapper).peak_bytes[JITMEM_CODE], COUNT(blocks) * PAGE);
    if (backend_has_names())
        CHECK_SIZE(mapping_bytes(TEST_NAME), COUNT(blocks) / 2 * PAGE);
    for (size_t i = 0; i < COUNT(blocks); i += 2)
        CHECK_INT(code_run(blocks[i].base), (int)i);
    new_function(mapper, 1);
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {
    CASE(a_new_mapper_counts_nothing),     CASE(bytes_are_counted_by_purpose),
    CASE(a_smaller_struct_is_not_overrun), CASE(cached_bytes_follow_release_and_reuse),
    CASE(trim_keeps_only_live_blocks),
};

TEST_MAIN(cases)
