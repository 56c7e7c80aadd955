/* Where the tools' files go, which names get into them, and what happens when one is removed. */
#include "fixtures/tools/files.h"
#include "lib/symbols.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define TOOL (test_variant_value())

static bool is_perf(void)
{
    return TOOL == JITMEM_TOOL_PERF;
}

static bool is_jitdump(void)
{
    return TOOL == JITMEM_TOOL_JITDUMP;
}

static bool is_perfmap(void)
{
    return TOOL == JITMEM_TOOL_PERFMAP;
}

static bool has_a_directory(void)
{
    return !is_perfmap();
}

static jitmem_mapper *new_tool_mapper(const char *name)
{
    const jitmem_mapper_options options = {.struct_size = sizeof options, .flags = TOOL};
    jitmem_mapper *mapper = NULL;
    CHECK_OK(jitmem_mapper_new(name, &options, &mapper));
    return mapper;
}

static void name_new_function(jitmem_mapper *mapper, const char *symbol)
{
    CHECK_OK(jitmem_name_code(mapper, new_function(mapper, 1), symbol));
}

static size_t written(const char *text)
{
    return occurrences(tool_file(TOOL, "."), text);
}

/* The one file in the perf tool's directory whose name starts so. */
static const char *perf_file(const char *name)
{
    static char path[1024];
    glob_t found;
    (void)snprintf(path, sizeof path, "jitmem-%ld-*/%s*", (long)getpid(), name);
    CHECK_INT(glob(path, 0, NULL, &found), 0);
    CHECK_SIZE(found.gl_pathc, 1);
    (void)snprintf(path, sizeof path, "%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

static void make_empty_file(const char *path)
{
    const int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    CHECK_SYSTEM(file);
    CHECK_SYSTEM(close(file));
}

static void check_passed_over(const char *directory)
{
    const pid_t child = test_fork();
    if (child == 0) {
        test_context("JITDUMPDIR is %.40s", directory ? directory : "not set");
        CHECK_SYSTEM(directory ? setenv("JITDUMPDIR", directory, 1) : unsetenv("JITDUMPDIR"));
        name_new_function(new_tool_mapper(TEST_NAME), "elsewhere");
        CHECK_SIZE(occurrences(tool_file(TOOL, is_perf() ? "." : "jitmem-*"), "elsewhere"), 1);
        _exit(0);
    }
    test_wait(child);
}

SCRATCH_CASE(tmpdir_stands_in_for_a_directory_that_cannot_be_used)
{
    check_passed_over(NULL);
    check_passed_over("");
    check_passed_over("missing/parent");
    make_empty_file("file");
    check_passed_over("file");
}

SCRATCH_CASE(a_directory_whose_path_leaves_no_room_is_passed_over)
{
#ifndef __linux__
    test_skip("only Linux has paths of this length");
#endif
    static char path[2200];
    for (size_t length = 0; length < sizeof path - 100; length += 100) {
        memset(path + length, 'd', 99);
        path[length + 99] = '/';
        CHECK_SYSTEM(mkdir(path, 0700));
    }
    check_passed_over(path);
    /* musl's nftw does not go this deep. */
    for (size_t length = strlen(path); length > 0; length -= 100) {
        path[length] = '\0';
        CHECK_SYSTEM(rmdir(path));
    }
}

SCRATCH_CASE(a_mapper_with_a_directorys_name_gets_a_file)
{
    name_new_function(new_tool_mapper("."), "in_dot");
    name_new_function(new_tool_mapper(".."), "in_dots");
    CHECK_SIZE(occurrences(perf_file("._"), "in_dot"), 1);
    CHECK_SIZE(occurrences(perf_file(".._"), "in_dots"), 1);
}

SCRATCH_CASE(names_with_the_same_hash_keep_their_own_files)
{
    const char *const names[] = {"jaeaaakabaalba", "abafdkaaadiaac"};
    jitmem_mapper *first = new_tool_mapper(names[0]);
    jitmem_mapper_free(new_tool_mapper(names[1]));
    name_new_function(first, "of_first");
    name_new_function(new_tool_mapper(names[1]), "of_second");
    name_new_function(new_tool_mapper(names[0]), "of_first");
    CHECK_SIZE(occurrences(perf_file(names[0]), "of_first"), 2);
    CHECK_SIZE(occurrences(perf_file(names[0]), "of_second"), 0);
    CHECK_SIZE(occurrences(perf_file(names[1]), "of_second"), 1);
}

SCRATCH_CASE(a_file_that_was_removed_between_two_mappers_is_made_again)
{
    jitmem_mapper *mapper = new_tool_mapper(TEST_NAME);
    name_new_function(mapper, "early");
    jitmem_mapper_free(mapper);
    CHECK_SYSTEM(unlink(tool_file(TOOL, ".")));
    mapper = new_tool_mapper(TEST_NAME);
    name_new_function(mapper, "later");
    CHECK_SIZE(written("later"), 1);
    CHECK_SIZE(stats_of(mapper).tool_failures, 0);
}

SCRATCH_CASE(another_file_at_the_same_path_is_not_written)
{
    const descriptor_set before = descriptors_now();
    jitmem_mapper *mapper = new_tool_mapper(TEST_NAME);
    name_new_function(mapper, "early");
    int opened[DESCRIPTOR_RANGE];
    for (size_t count = descriptors_since(&before, opened); count > 0; count--)
        CHECK_SYSTEM(close(opened[count - 1]));
    const char *path = tool_file(TOOL, ".");
    CHECK_SYSTEM(rename(path, "moved"));
    make_empty_file(path);
    name_new_function(mapper, "later");
    struct stat status;
    CHECK_SYSTEM(stat(path, &status));
    CHECK_INT(status.st_size, 0);
    CHECK_AT_LEAST(stats_of(mapper).tool_failures, 1);
}

SCRATCH_CASE(another_users_map_is_not_taken_over)
{
    make_empty_file(map_path(getpid()));
    if (chown(map_path(getpid()), geteuid() + 1, (gid_t)-1) != 0)
        test_skip("cannot give a file to another user: %s", strerror(errno));
    jitmem_mapper *mapper = new_tool_mapper(TEST_NAME);
    name_new_function(mapper, "secret");
    CHECK_SIZE(written("secret"), 0);
    CHECK_SIZE(stats_of(mapper).tool_failures, 1);
}

enum { NAMES = 6 };

static void name_in_each(jitmem_mapper *const *mappers, const char *symbol)
{
    for (size_t i = 0; i < NAMES; i++) {
        name_new_function(mappers[i], symbol);
        CHECK_SIZE(stats_of(mappers[i]).tool_failures, 0);
    }
}

SCRATCH_CASE(mappers_of_many_names_take_turns_with_the_descriptors)
{
    const descriptor_set before = descriptors_now();
    int opened[DESCRIPTOR_RANGE];
    jitmem_mapper *mappers[NAMES];
    CHECK_SYSTEM(setenv("JITMEM_TOOLS", "perfmap", 1));
    for (size_t i = 0; i < NAMES; i++)
        mappers[i] = new_tool_mapper((char[]){(char)('0' + i), '\0'});
    name_in_each(mappers, "first_round");
    const pid_t child = test_fork();
    if (child == 0) {
        name_in_each(mappers, "in_child");
        CHECK_AT_MOST(descriptors_since(&before, opened), 8);
        _exit(0);
    }
    test_wait(child);
    /* The latest still has its descriptor, which is now the only way to its file. */
    CHECK_SYSTEM(rename(perf_file("5"), "out-of-reach"));
    name_in_each(mappers, "second_round");
    CHECK_AT_MOST(descriptors_since(&before, opened), 8);
    CHECK_SIZE(occurrences("out-of-reach", "second_round"), 1);
    for (size_t i = 0; i + 1 < NAMES; i++)
        CHECK_SIZE(occurrences(perf_file((char[]){(char)('0' + i), '\0'}), "_round"), 2);
}

SCRATCH_CASE(a_tool_that_comes_late_keeps_to_eight_descriptors)
{
    const descriptor_set before = descriptors_now();
    int opened[DESCRIPTOR_RANGE];
    for (int i = 0; i < 8; i++)
        new_function(new_mapper(), i);
    CHECK_SYSTEM(setenv("JITMEM_TOOLS", "perfmap,jitdump", 1));
    name_new_function(new_tool_mapper(TEST_NAME), "late");
    CHECK_AT_MOST(descriptors_since(&before, opened), 8);
}

SCRATCH_CASE(a_function_with_an_empty_name_gets_its_mappers)
{
    name_new_function(new_tool_mapper(TEST_NAME), "");
    CHECK_SIZE(written(" " TEST_NAME "\n"), 1);
}

SCRATCH_CASE(a_name_waits_until_its_own_pages_can_run)
{
    jitmem_mapper *mapper = new_tool_mapper(TEST_NAME);
    const jitmem_block block = new_block(mapper, 5 * PAGE);
    const char *const names[] = {"page_0", "page_1", "page_2", "page_3", "page_4"};
    for (size_t page = 0; page < COUNT(names); page++) {
        code_write(page_of(block, page).base, 1);
        CHECK_OK(jitmem_name_code(mapper, page_of(block, page), names[page]));
    }
    const pid_t child = test_fork();
    if (child == 0) {
        name_new_function(mapper, "in_child");
        CHECK_SIZE(written("page_"), 0);
        _exit(0);
    }
    test_wait(child);
    const size_t order[] = {4, 1, 0, 3, 2};
    for (size_t done = 0; done < COUNT(order); done++) {
        CHECK_OK(jitmem_protect(mapper, page_of(block, order[done]), READ_EXEC));
        CHECK_SIZE(written(names[order[done]]), 1);
        CHECK_SIZE(written("page_"), done + 1);
    }
}

SCRATCH_CASE(many_functions_between_older_code_all_get_their_names)
{
    enum { NEW = 20 };
    jitmem_mapper *mapper = new_tool_mapper(TEST_NAME);
    const jitmem_block block = new_block(mapper, PAGE * 2 * NEW);
    for (size_t i = 0; i < NEW; i++) {
        code_write(page_of(block, 2 * i).base, 2);
        CHECK_OK(jitmem_name_code(mapper, page_of(block, 2 * i), "between"));
        code_write(page_of(block, 2 * i + 1).base, 1);
        CHECK_OK(jitmem_protect(mapper, page_of(block, 2 * i + 1), READ_EXEC));
    }
    CHECK_OK(jitmem_protect(mapper, block, READ_EXEC));
    CHECK_SIZE(written("between"), NEW);
}

static void check_left_out_of_the_dump(size_t size)
{
    jitmem_mapper *mapper = new_tool_mapper(TEST_NAME);
    const jitmem_block hosts = {mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0), size};
    if (hosts.base == MAP_FAILED)
        test_skip("cannot map %zu bytes: %s", size, strerror(errno));
    CHECK_OK(jitmem_adopt(mapper, hosts));
    CHECK_OK(jitmem_name_code(mapper, hosts, "left_out"));
    CHECK_FOUND(hosts, "left_out");
    CHECK_SIZE(stats_of(mapper).tool_failures, 1);
    name_new_function(mapper, "next");
    CHECK_SIZE(written("left_out"), 0);
    CHECK_SIZE(written("next"), 1);
}

SCRATCH_CASE(code_that_cannot_be_read_leaves_no_half_entry)
{
    check_left_out_of_the_dump(PAGE);
}

SCRATCH_CASE(a_function_over_a_gibibyte_gets_no_entry)
{
    skip_under_sanitizer("its shadow of the mapping may be too large");
    check_left_out_of_the_dump(1024 * MIB + PAGE);
}

SCRATCH_CASE(a_full_pool_with_a_write_view_reuses_addresses_and_counts_it)
{
    if (!dual_can_work())
        test_skip("write views are refused under an emulator");
    jitmem_mapper *mapper = NEW_MAPPER(.flags = TOOL, .limit = MIB);
    const jitmem_pool_options options = {.struct_size = sizeof options,
                                         .flags = JITMEM_POOL_WRITE_VIEW};
    jitmem_pool *pool = NULL;
    CHECK_OK(jitmem_pool_new(mapper, &options, &pool));
    function held[64];
    size_t count = 0;
    while (try_add(pool, 32 * KIB, (int)count, &held[count]) == 0)
        CHECK_AT_MOST(++count, COUNT(held) - 1);
    CHECK_SIZE(stats_of(mapper).tool_failures, 0);
    release_function(pool, &held[count - 1]);
    check_function(add_function(pool, 32 * KIB, 100));
    CHECK_AT_LEAST(stats_of(mapper).tool_failures, 1);
}

SCRATCH_CASE(a_vast_block_of_writable_code_takes_no_room_on_the_disk)
{
    need(WRITABLE_CODE | OVERCOMMIT);
    jitmem_mapper *mapper = NEW_MAPPER(.flags = TOOL | JITMEM_ALLOW_WX);
    jitmem_block block;
    CHECK_OK(
        jitmem_allocate(mapper, JITMEM_RWDATA, 257 * MIB, NULL, READ_WRITE | JITMEM_EXEC, &block));
    const jitmem_block code = part_of(block, 0, code_write(block.base, 1));
    CHECK_OK(jitmem_sync(code));
    CHECK_OK(jitmem_name_code(mapper, code, "in_vast_block"));
    CHECK_INT(code_run(code.base), 1);
    CHECK(written("in_vast_block") == 1 || stats_of(mapper).tool_failures > 0);
    struct stat status;
    CHECK_SYSTEM(stat(tool_file(TOOL, "."), &status));
    CHECK_AT_MOST((size_t)status.st_size, 16 * MIB);
}

static const test_case cases[] = {
    CASE_IF(tmpdir_stands_in_for_a_directory_that_cannot_be_used, has_a_directory),
    CASE_IF(a_directory_whose_path_leaves_no_room_is_passed_over, has_a_directory),
    CASE_IF(a_mapper_with_a_directorys_name_gets_a_file, is_perf),
    CASE_IF(names_with_the_same_hash_keep_their_own_files, is_perf),
    CASE_IF(a_file_that_was_removed_between_two_mappers_is_made_again, is_perf),
    CASE_IF(another_file_at_the_same_path_is_not_written, has_a_directory),
    CASE_IF(another_users_map_is_not_taken_over, is_perfmap),
    CASE_IF(mappers_of_many_names_take_turns_with_the_descriptors, is_perf),
    CASE(a_tool_that_comes_late_keeps_to_eight_descriptors),
    CASE_IF(a_function_with_an_empty_name_gets_its_mappers, is_perfmap),
    CASE_IF(a_name_waits_until_its_own_pages_can_run, is_perfmap),
    CASE(many_functions_between_older_code_all_get_their_names),
    CASE_IF(code_that_cannot_be_read_leaves_no_half_entry, is_jitdump),
    CASE_IF(a_function_over_a_gibibyte_gets_no_entry, is_jitdump),
    CASE_IF(a_full_pool_with_a_write_view_reuses_addresses_and_counts_it, is_perf),
    CASE_IF(a_vast_block_of_writable_code_takes_no_room_on_the_disk, is_perf),
};

TEST_MAIN(cases, VARIANTS(file_tools), .ignores_backend = true)
