/* How tools are switched on, and what jitmem_name_code accepts. */
#include "fixtures/tools/files.h"

#include <stdlib.h>
#include <unistd.h>

/* The tools that have a file after one function was added. */
static unsigned tools_heard(jitmem_mapper *mapper)
{
    jitmem_pool *pool = new_default_pool(mapper);
    add_named(pool, "heard");
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
    unsigned tools = 0;
    for (size_t i = 0; i < COUNT(file_tools); i++)
        tools |= tool_file(file_tools[i].value, ".") ? file_tools[i].value : 0;
    return tools;
}

SCRATCH_CASE(the_variable_takes_any_case_and_adds_to_the_flags)
{
    CHECK_SYSTEM(setenv("JITMEM_TOOLS", "", 1));
    CHECK_INT(tools_heard(new_mapper()), 0);
    CHECK_SYSTEM(setenv("JITMEM_TOOLS", "PerfMap", 1));
    CHECK_INT(tools_heard(new_mapper()), JITMEM_TOOL_PERFMAP);
    CHECK_SYSTEM(setenv("JITMEM_TOOLS", ",GDB, jitdump,,gdb ", 1));
    CHECK_INT(tools_heard(NEW_MAPPER(.flags = JITMEM_TOOL_PERF)),
              JITMEM_TOOL_PERF | JITMEM_TOOL_PERFMAP | JITMEM_TOOL_JITDUMP);
}

static void an_unknown_word_is_an_error_that_lists_the_known(void)
{
    static const char *const lists[] = {"perf,per", "perfmaps", "1", "perf;gdb"};
    static const char *const words[] = {"\"per\"", "\"perfmaps\"", "\"1\"", "\"perf;gdb\""};
    for (size_t i = 0; i < COUNT(lists); i++) {
        jitmem_mapper *mapper = NULL;
        CHECK_SYSTEM(setenv("JITMEM_TOOLS", lists[i], 1));
        CHECK_RESULT(jitmem_mapper_new(TEST_NAME, NULL, &mapper), -EINVAL);
        CHECK_CONTAINS(jitmem_last_error(), words[i]);
        CHECK_CONTAINS(jitmem_last_error(), "perf, perfmap, jitdump and gdb");
    }
}

SCRATCH_CASE(a_flag_holds_for_its_own_mapper_only)
{
    jitmem_mapper *watched = NEW_MAPPER(.flags = JITMEM_TOOL_PERFMAP);
    CHECK_INT(tools_heard(new_mapper()), JITMEM_TOOL_PERFMAP);
    CHECK_SIZE(occurrences(map_path(getpid()), "heard"), 0);
    CHECK_INT(tools_heard(watched), JITMEM_TOOL_PERFMAP);
    CHECK_INT(tools_heard(new_mapper()), JITMEM_TOOL_PERFMAP);
    CHECK_SIZE(occurrences(map_path(getpid()), "heard"), 1);
}

SCRATCH_CASE(only_a_range_in_a_live_block_can_be_named)
{
    jitmem_mapper *mapper = NEW_MAPPER(.flags = JITMEM_TOOL_PERFMAP);
    jitmem_block block = new_function(mapper, 1);
    const jitmem_block stale = block;
    CHECK_RESULT(jitmem_name_code(NULL, block, "refused"), -EINVAL);
    CHECK_RESULT(jitmem_name_code(mapper, part_of(block, 1, PAGE), "refused"), -EINVAL);
    CHECK_OK(jitmem_name_code(mapper, part_of(block, 0, 0), "refused"));
    CHECK_OK(jitmem_name_code(mapper, block, NULL));
    CHECK_OK(jitmem_release(mapper, &block));
    CHECK_RESULT(jitmem_name_code(mapper, stale, "refused"), -EINVAL);
    CHECK_SIZE(occurrences(map_path(getpid()), "\n"), 1);
    CHECK_SIZE(occurrences(map_path(getpid()), " " TEST_NAME "\n"), 1);
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {
    CASE(the_variable_takes_any_case_and_adds_to_the_flags),
    CASE(an_unknown_word_is_an_error_that_lists_the_known),
    CASE(a_flag_holds_for_its_own_mapper_only),
    CASE(only_a_range_in_a_live_block_can_be_named),
};

TEST_MAIN(cases)
