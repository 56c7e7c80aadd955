/* jitmem_adopt and jitmem_disown: names and frames in memory that the host has mapped. */
#include "fixtures/tools/files.h"
#include "lib/symbols.h"

#include <sys/mman.h>
#include <unistd.h>

/* Pages of the host, with a function that returns 7 at the start of each. */
static jitmem_block map_code(size_t pages)
{
    need(ANONYMOUS_CODE);
    const jitmem_block own = map_foreign(pages * PAGE);
    for (size_t index = 0; index < pages; index++)
        code_write(page_of(own, index).base, 7);
    CHECK_SYSTEM(mprotect(own.base, own.size, PROT_READ | PROT_EXEC));
    CHECK_OK(jitmem_sync(own));
    return own;
}

static jitmem_block adopt_code(jitmem_mapper *mapper, size_t pages)
{
    const jitmem_block own = map_code(pages);
    CHECK_OK(jitmem_adopt(mapper, own));
    return own;
}

static void names_last_until_it_is_disowned(void)
{
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block own = map_code(2), first = part_of(own, 0, CODE_SIZE);
    CHECK_RESULT(jitmem_name_code(mapper, first, "first"), -EINVAL);
    CHECK_OK(jitmem_adopt(mapper, own));
    CHECK_OK(jitmem_name_code(mapper, first, "first"));
    CHECK_FOUND(first, "first");
    CHECK_OK(jitmem_disown(mapper, own));
    CHECK_NOT_FOUND(first.base);
    CHECK_INT(code_run(first.base), 7);
    CHECK_RESULT(jitmem_name_code(mapper, first, "first"), -EINVAL);
    CHECK_OK(jitmem_adopt(mapper, own));
    CHECK_NOT_FOUND(first.base);
    jitmem_mapper_free(mapper);
}

static void frames_last_as_long_as_the_mapper(void)
{
    need_frames();
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block own = adopt_code(mapper, 1);
    CHECK_OK(jitmem_describe_code(mapper, part_of(own, 0, CODE_SIZE), full_details("described")));
    CHECK_DESCRIBED(own.base, "described");
    jitmem_mapper_free(mapper);
    CHECK_NOT_FOUND(own.base);
    CHECK_POINTER(unwound_at(own.base), NULL);
    CHECK_INT(code_run(own.base), 7);
}

static void ranges_need_not_be_whole_pages(void)
{
    jitmem_mapper *one = new_mapper(), *other = new_mapper();
    const jitmem_block own = map_code(1), low = part_of(own, 0, 40), high = part_of(own, 40, 24);
    CHECK_OK(jitmem_adopt(one, low));
    CHECK_OK(jitmem_adopt(other, high));
    CHECK_OK(jitmem_name_code(one, low, "low"));
    CHECK_OK(jitmem_name_code(other, high, "high"));
    CHECK_RESULT(jitmem_name_code(one, part_of(own, 0, 41), "too_long"), -EINVAL);
    CHECK_OK(jitmem_disown(one, low));
    CHECK_FOUND(high, "high");
    jitmem_mapper_free(one);
    jitmem_mapper_free(other);
}

static void its_pages_stay_the_hosts(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_block own = adopt_code(mapper, 1);
    CHECK_RESULT(jitmem_protect(mapper, own, READ_WRITE), -EINVAL);
    CHECK_RESULT(jitmem_discard(mapper, own), -EINVAL);
    CHECK_RESULT(jitmem_release(mapper, &own), -EINVAL);
    CHECK(!can_write(own.base));
    CHECK_INT(code_run(own.base), 7);
    CHECK_SIZE(stats_of(mapper).live_blocks, 0);
    jitmem_mapper_free(mapper);
}

static void wrong_ranges_are_refused(void)
{
    jitmem_mapper *mapper = new_mapper(), *other = new_mapper();
    const jitmem_block own = adopt_code(mapper, 2);
    CHECK_RESULT(jitmem_adopt(NULL, own), -EINVAL);
    CHECK_RESULT(jitmem_disown(NULL, own), -EINVAL);
    CHECK_RESULT(jitmem_adopt(mapper, (jitmem_block){NULL, PAGE}), -EINVAL);
    CHECK_RESULT(jitmem_adopt(mapper, (jitmem_block){own.base, SIZE_MAX}), -EINVAL);
    CHECK_RESULT(jitmem_adopt(mapper, (jitmem_block){MAP_FAILED, PAGE}), -EINVAL);
    CHECK_RESULT(jitmem_disown(mapper, (jitmem_block){own.base, SIZE_MAX}), -EINVAL);
    CHECK_RESULT(jitmem_adopt(other, part_of(own, own.size - 1, 1)), -EEXIST);
    CHECK_RESULT(jitmem_adopt(mapper, new_block(other, PAGE)), -EEXIST);
    CHECK_RESULT(jitmem_disown(mapper, page_of(own, 0)), -EINVAL);
    CHECK_RESULT(jitmem_disown(mapper, page_of(own, 1)), -EINVAL);
    CHECK_RESULT(jitmem_disown(other, own), -EINVAL);
    CHECK_OK(jitmem_adopt(mapper, (jitmem_block){NULL, 0}));
    CHECK_OK(jitmem_disown(mapper, (jitmem_block){NULL, 0}));
    CHECK_OK(jitmem_disown(mapper, own));
    jitmem_mapper_free(mapper);
    jitmem_mapper_free(other);
}

static void a_range_with_a_hole_is_refused(void)
{
    need(VISIBLE_HOLES);
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block own = map_code(3);
    CHECK_SYSTEM(munmap(page_of(own, 1).base, PAGE));
    CHECK_RESULT(jitmem_adopt(mapper, own), -EINVAL);
    CHECK_CONTAINS(jitmem_last_error(), "not all mapped");
    jitmem_mapper_free(mapper);
}

static void a_child_has_names_of_its_own(void)
{
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block own = adopt_code(mapper, 1), first = part_of(own, 0, CODE_SIZE);
    CHECK_OK(jitmem_name_code(mapper, first, "inherited"));
    const pid_t child = test_fork();
    if (child == 0) {
        CHECK_FOUND(first, "inherited");
        CHECK_OK(jitmem_disown(mapper, own));
        _exit(0);
    }
    test_wait(child);
    CHECK_FOUND(first, "inherited");
    jitmem_mapper_free(mapper);
}

SCRATCH_CASE(the_tools_that_need_no_pages_of_their_own_serve_it)
{
    jitmem_mapper *mapper =
        NEW_MAPPER(.flags = JITMEM_TOOL_PERF | JITMEM_TOOL_PERFMAP | JITMEM_TOOL_JITDUMP);
    const jitmem_block own = adopt_code(mapper, 1);
    CHECK_OK(jitmem_name_code(mapper, part_of(own, 0, CODE_SIZE), "hosts_function"));
    CHECK_SIZE(occurrences(tool_file(JITMEM_TOOL_PERFMAP, "."), "hosts_function"), 1);
    CHECK_SIZE(occurrences(tool_file(JITMEM_TOOL_JITDUMP, "."), "hosts_function"), 1);
    CHECK_SIZE(stats_of(mapper).tool_failures, 0);
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {
    CASE(names_last_until_it_is_disowned), CASE(frames_last_as_long_as_the_mapper),
    CASE(ranges_need_not_be_whole_pages),  CASE(its_pages_stay_the_hosts),
    CASE(wrong_ranges_are_refused),        CASE(a_range_with_a_hole_is_refused),
    CASE(a_child_has_names_of_its_own),    CASE(the_tools_that_need_no_pages_of_their_own_serve_it),
};

TEST_MAIN(cases)
