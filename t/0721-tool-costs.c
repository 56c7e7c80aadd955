/* A program that runs without a tool runs with one, and what a tool costs follows the code. */
#include "fixtures/tools/files.h"
#include "lib/symbols.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static jitmem_mapper *new_watched_mapper(void)
{
    return NEW_MAPPER(.flags = test_variant_value());
}

SCRATCH_CASE(a_described_function_takes_few_addresses)
{
    need_frames();
    skip_under_sanitizer("its allocator takes addresses of its own");
    add_described(new_default_pool(new_mapper()), 64, full_details("unwatched"));
    const size_t before = mapping_bytes("");
    jitmem_mapper *mapper = new_watched_mapper();
    add_described(new_default_pool(mapper), 64, full_details("watched"));
    CHECK_SIZE(stats_of(mapper).tool_failures, 0);
    /* The mapper's own arena is the same with no tool. */
    const size_t between = mapping_bytes("");
    add_described(new_default_pool(new_mapper()), 64, full_details("unwatched"));
    CHECK_AT_MOST(between - before, mapping_bytes("") - between + 8 * MIB);
}

static size_t total_length;

static int add_length(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)path;
    (void)place;
    total_length += kind == FTW_F ? (size_t)status->st_size : 0;
    return 0;
}

/* Holes count, because an archive writes them out. */
static size_t length_of_files(void)
{
    total_length = 0;
    CHECK_SYSTEM(nftw(".", add_length, 8, FTW_PHYS));
    return total_length;
}

static void serve_tenant(const char *name)
{
    const jitmem_mapper_options options = {.struct_size = sizeof options,
                                           .flags = test_variant_value()};
    jitmem_mapper *mapper = NULL;
    CHECK_OK(jitmem_mapper_new(name, &options, &mapper));
    jitmem_pool *pool = new_default_pool(mapper);
    add_named(pool, "function");
    CHECK_SIZE(stats_of(mapper).tool_failures, 0);
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

static void serve_same_name(size_t index)
{
    (void)index;
    serve_tenant("tenant");
}

static void serve_new_name(size_t index)
{
    char name[32];
    (void)snprintf(name, sizeof name, "tenant-%zu", index);
    serve_tenant(name);
}

static void serve_in_child(size_t index)
{
    const pid_t child = test_fork();
    if (child == 0) {
        serve_same_name(index);
        _exit(0);
    }
    test_wait(child);
    serve_same_name(index);
}

static void check_lengths_are_linear(void (*serve)(size_t index))
{
    enum { FEW = 10 };
    size_t index = 0;
    while (index < FEW)
        serve(index++);
    const size_t first = length_of_files();
    CHECK_AT_LEAST(first, 1);
    while (index < 4 * (size_t)FEW)
        serve(index++);
    CHECK_AT_MOST(length_of_files(), 5 * first);
}

SCRATCH_CASE(files_grow_with_the_mappers_of_one_name)
{
    check_lengths_are_linear(serve_same_name);
}

SCRATCH_CASE(files_grow_with_the_mappers_of_many_names)
{
    check_lengths_are_linear(serve_new_name);
}

SCRATCH_CASE(files_grow_with_the_children)
{
    check_lengths_are_linear(serve_in_child);
}

SCRATCH_CASE(a_flip_tells_of_its_new_functions_alone)
{
    enum { STRIDE = 16, FUNCTIONS = 500 };
    need(test_variant_value() == JITMEM_TOOL_PERF ? FILE_HOLES : 0); /* or old tables stay */
    jitmem_mapper *mapper = new_watched_mapper();
    const jitmem_block buffer = new_block(mapper, MIB);
    for (size_t index = 0; index < FUNCTIONS; index++) {
        const jitmem_block own = part_of(buffer, STRIDE * index, CODE_SIZE);
        CHECK_OK(jitmem_protect(mapper, buffer, READ_WRITE));
        code_write(own.base, (int)index);
        CHECK_OK(jitmem_name_code(mapper, own, "flipped_function"));
        CHECK_OK(jitmem_protect(mapper, buffer, READ_EXEC));
        CHECK_INT(code_run(own.base), (int)index);
    }
    CHECK_SIZE(stats_of(mapper).tool_failures, 0);
    CHECK_SIZE(occurrences(tool_file(test_variant_value(), "."), "flipped_function"), FUNCTIONS);
}

static jitmem_mapper *new_mapper_on_small_disk(void)
{
    private_shm(16 * MIB);
    CHECK_SYSTEM(setenv("JITDUMPDIR", "/dev/shm", 1));
    return new_watched_mapper();
}

static void fill_and_run(jitmem_span span)
{
    for (size_t offset = 0; offset < span.size; offset += PAGE) {
        code_write((char *)span.write + offset, 7);
        CHECK_OK(jitmem_sync((jitmem_block){(char *)span.exec + offset, CODE_SIZE}));
        CHECK_INT(code_run((char *)span.exec + offset), 7);
    }
}

SCRATCH_CASE(discarded_pages_can_be_written_when_the_disk_is_full)
{
    jitmem_mapper *mapper = new_mapper_on_small_disk();
    jitmem_span span;
    CHECK_OK(jitmem_allocate_dual(mapper, MIB, NULL, &span));
    fill_and_run(span);
    for (int round = 0; round < 2; round++) {
        fill_private_shm();
        CHECK_OK(jitmem_discard(mapper, (jitmem_block){span.exec, span.size}));
        fill_private_shm();
        CHECK_FILLED(span.exec, span.size, 0);
        fill_and_run(span);
    }
}

SCRATCH_CASE(a_write_view_goes_on_when_the_disk_is_full)
{
    jitmem_mapper *mapper = new_mapper_on_small_disk();
    const jitmem_pool_options options = {.struct_size = sizeof options,
                                         .flags = JITMEM_POOL_WRITE_VIEW};
    jitmem_pool *pool = NULL;
    CHECK_OK(jitmem_pool_new(mapper, &options, &pool));
    add_named(pool, "first");
    fill_private_shm();
    for (int round = 0; round < 3; round++) {
        function large = add_function(pool, 4 * MIB, round);
        release_function(pool, &large);
        CHECK_OK(jitmem_pool_trim(pool));
        fill_private_shm();
    }
}

/* With the shm backend, /dev/shm is not only the tool's disk. */
static bool has_disk_to_itself(void)
{
    return dual_can_work() && !backend_is("shm");
}

static const test_variant tools[] = {{"perf", JITMEM_TOOL_PERF}, {"jitdump", JITMEM_TOOL_JITDUMP}};

static const test_case cases[] = {
    CASE(a_described_function_takes_few_addresses),
    CASE(files_grow_with_the_mappers_of_one_name),
    CASE(files_grow_with_the_mappers_of_many_names),
    CASE(files_grow_with_the_children),
    CASE(a_flip_tells_of_its_new_functions_alone),
    CASE_IF(discarded_pages_can_be_written_when_the_disk_is_full, has_disk_to_itself),
    CASE_IF(a_write_view_goes_on_when_the_disk_is_full, has_disk_to_itself),
};

TEST_MAIN(cases, VARIANTS(tools))
