/* While a call that the tools need is refused, only names are lost, and afterwards nothing is. */
#include "dwarf/frames.h"
#include "failing/sweep.h"
#include "fixtures/tools/files.h"
#include "lib/symbols.h"
#include "tools/perf/search.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#define TOOL (test_variant_value())

enum { SIZE = 64 };

static jitmem_mapper *mapper;
static jitmem_pool *pool;

static void start(void)
{
#ifndef __linux__
    test_skip("the stand-ins are written for Linux's calls");
#endif
    need_frames();
    need(ANONYMOUS_CODE | FILE_CODE);
    mapper = NEW_MAPPER(.flags = TOOL);
    pool = new_default_pool(mapper);
}

static size_t written(const char *text)
{
    return occurrences(tool_file(TOOL, "."), text);
}

static void *add_with_frame(const char *symbol)
{
    unsigned char code[SIZE] = {0};
    code_write(code, 7);
    void *added = NULL;
    CHECK_OK(jitmem_pool_add_with(pool, code, sizeof code, full_details(symbol), &added));
    CHECK_INT(code_run(added), 7);
    return added;
}

static void check_refusal(const char *call, int error, const char *later_name)
{
    test_context("refusing %s with %s", call, strerror(error));
    refuse_calls(call, error);
    for (size_t i = 0; i < 300; i++)
        add_with_frame("meanwhile");
    refuse_calls(NULL, 0);
    add_with_frame(later_name);
    CHECK_AT_LEAST(written(later_name), 1);
}

SCRATCH_CASE(a_quota_loses_only_names)
{
    start();
    add_with_frame("early");
    check_refusal("posix_fallocate", EDQUOT, "after_reserving");
    check_refusal("fallocate", EDQUOT, "after_appending");
    if (TOOL != JITMEM_TOOL_PERF) /* with large pages, that one has had room enough */
        CHECK_AT_LEAST(stats_of(mapper).tool_failures, 1);
}

SCRATCH_CASE(a_file_system_without_fallocate_loses_nothing)
{
    start();
    check_refusal("posix_fallocate", EOPNOTSUPP, "after_reserving");
    check_refusal("fallocate", EOPNOTSUPP, "after_appending");
    CHECK_SIZE(stats_of(mapper).tool_failures, 0);
}

SCRATCH_CASE(files_that_cannot_be_opened_again_lose_only_names)
{
    const descriptor_set before = descriptors_now();
    start();
    add_with_frame("early");
    int opened[DESCRIPTOR_RANGE];
    for (size_t count = descriptors_since(&before, opened); count > 0; count--)
        CHECK_SYSTEM(close(opened[count - 1]));
    check_refusal("open", EMFILE, "later");
    CHECK_AT_LEAST(stats_of(mapper).tool_failures, 1);
}

/* The write then passes the limit, although the library has looked at the file's size before. */
SCRATCH_CASE(another_writer_that_reaches_the_size_limit_does_not_kill_the_process)
{
    start();
    add_with_frame("early");
    const rlim_t old = set_limit(RLIMIT_FSIZE, 100 * MIB);
    check_refusal("pwrite", EFBIG, "later");
    set_limit(RLIMIT_FSIZE, old);
    CHECK_SIZE(stats_of(mapper).tool_failures, 300);
}

SCRATCH_CASE(a_map_is_kept_if_the_age_of_the_process_is_not_known)
{
    FILE *map = fopen(map_path(getpid()), "w");
    CHECK(map != NULL);
    CHECK_SYSTEM(fputs("1000 10 earlier\n", map));
    CHECK_SYSTEM(fclose(map));
    const struct timespec long_ago[2] = {{.tv_sec = 1}, {.tv_sec = 1}};
    CHECK_SYSTEM(utimensat(AT_FDCWD, map_path(getpid()), long_ago, 0));
    refuse_calls("pread", EACCES);
    start();
    add_with_frame("later");
    CHECK_SIZE(written("earlier") + written("later"), 2);
}

/* Searches the table as perf's libunwind does, and gives the start of the frame that it finds. */
static void *start_for_perf(const void *code)
{
    const uintptr_t header = jm_search_header_address();
    const int32_t(*entries)[2] = jm_pointer(header + JM_SEARCH_HEADER_SIZE);
    const int32_t key = (int32_t)((uintptr_t)code - header);
    size_t low = 0, high = JM_SEARCH_ENTRIES;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (key < entries[middle][0])
            high = middle;
        else
            low = middle + 1;
    }
    const uintptr_t fde = header + (uintptr_t)entries[high - 1][1];
    const bool has_frame = entries[high - 1][0] == key && *(const uint32_t *)jm_pointer(fde) != 0;
    return has_frame ? jm_pointer(jm_frame_at(fde).start) : NULL;
}

static void come_and_go(size_t count)
{
    for (size_t i = 0; i < count; i++)
        CHECK_OK(jitmem_pool_release(pool, add_with_frame("brief")));
}

SCRATCH_CASE(a_frame_is_still_found_after_a_thousand_others_have_gone)
{
    start();
    void *kept = add_with_frame("kept");
    come_and_go(1100);
    void *last = add_with_frame("last");
    CHECK_POINTER(start_for_perf(kept), kept);
    CHECK_POINTER(start_for_perf(last), last);
    CHECK_SIZE(stats_of(mapper).tool_failures, 0);
}

SCRATCH_CASE(a_quota_leaves_no_wrong_frame_in_the_table)
{
    start();
    void *kept = add_with_frame("kept");
    come_and_go(1000);
    refuse_calls("posix_fallocate", EDQUOT);
    come_and_go(100);
    refuse_calls(NULL, 0);
    void *last = add_with_frame("last");
    CHECK_POINTER(start_for_perf(last), last);
    if (start_for_perf(kept))
        CHECK_POINTER(start_for_perf(kept), kept);
    CHECK_AT_LEAST(stats_of(mapper).tool_failures, 1);
}

SCRATCH_CASE(the_table_of_frames_avoids_the_hosts_mappings)
{
    /* Just above the first address that the table tries. */
    void *wanted = (void *)(uintptr_t)((UINT64_C(1) << (sizeof(void *) > 4 ? 35 : 29)) + PAGE);
    void *hosts = mmap(wanted, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (hosts != wanted)
        test_skip("the address %p is not free", wanted);
    memset(hosts, FILLER, PAGE);
    start();
    void *added = add_with_frame("framed");
    CHECK_POINTER(start_for_perf(added), added);
    CHECK_FILLED(hosts, PAGE, FILLER);
}

static bool is_perf(void)
{
    return TOOL == JITMEM_TOOL_PERF;
}

static bool is_perfmap(void)
{
    return TOOL == JITMEM_TOOL_PERFMAP;
}

static const test_case cases[] = {
    CASE(a_quota_loses_only_names),
    CASE(a_file_system_without_fallocate_loses_nothing),
    CASE(files_that_cannot_be_opened_again_lose_only_names),
    CASE_IF(another_writer_that_reaches_the_size_limit_does_not_kill_the_process, is_perfmap),
    CASE_IF(a_map_is_kept_if_the_age_of_the_process_is_not_known, is_perfmap),
    CASE_IF(a_frame_is_still_found_after_a_thousand_others_have_gone, is_perf),
    CASE_IF(a_quota_leaves_no_wrong_frame_in_the_table, is_perf),
    CASE_IF(the_table_of_frames_avoids_the_hosts_mappings, is_perf),
};

TEST_MAIN(cases, VARIANTS(file_tools), .ignores_backend = true)
