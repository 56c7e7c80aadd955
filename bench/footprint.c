/* The pages, mappings and files that functions of 64 bytes take under each tool. */
#include "named.h"
#include "table.h"

#include <stdlib.h>

enum { FEW = 20000, MANY = 100000, MILLION = 1000000, LOOK_EVERY = 10000 };

static jitmem_pool *pool;
static function *held;

static void fill(size_t count, unsigned tools)
{
    pool = new_tool_pool(tools);
    held = malloc(count * sizeof *held);
    CHECK(held);
    for (size_t index = 0; index < count; index++)
        held[index] = add_numbered(pool, index);
    check_tools_kept_up();
}

static double measure_pages(size_t count, unsigned tools)
{
    fill(count, tools);
    return (double)page_bytes_under(held, count) / (double)(count * NAMED_SIZE);
}

static double measure_files(size_t count, unsigned tools)
{
    fill(count, tools);
    return (double)tool_file_bytes() / (double)(count * NAMED_SIZE);
}

static double measure_live(size_t count, unsigned tools)
{
    fill(count, tools);
    return (double)mapping_count("");
}

/* The most mappings that the process has during a million changes to random functions. */
static double measure_changes(size_t count, unsigned tools, bool replaces)
{
    fill(count, tools);
    size_t most = 0;
    uint64_t seed = 1;
    for (size_t step = 1; step <= MILLION; step++) {
        function *target = &held[random_below(&seed, count)];
        if (replaces) {
            CHECK_OK(jitmem_pool_release(pool, target->code));
            *target = add_numbered(pool, count + step);
        } else {
            CHECK_OK(try_patch(pool, target, (int)step));
        }
        CHECK_INT(code_run(target->code), target->value);
        const size_t now = step % LOOK_EVERY ? 0 : mapping_count("");
        most = now > most ? now : most;
    }
    check_tools_kept_up();
    return (double)most;
}

static double measure_patches(size_t count, unsigned tools)
{
    return measure_changes(count, tools, false);
}

static double measure_replacements(size_t count, unsigned tools)
{
    return measure_changes(count, tools, true);
}

static double pages(size_t count, unsigned tools)
{
    return with_files(measure_pages, count, tools);
}

static double files(size_t count, unsigned tools)
{
    return with_files(measure_files, count, tools);
}

static double live(size_t count, unsigned tools)
{
    return with_files(measure_live, count, tools);
}

static double patches(size_t count, unsigned tools)
{
    return with_files(measure_patches, count, tools);
}

static double replacements(size_t count, unsigned tools)
{
    return with_files(measure_replacements, count, tools);
}

/* Half a million functions lie on more pages than the process may have mappings. */
// clang-format off
#define MEMORY_ROWS(start, tool) \
    {start ": pages over payload, 20,000 functions", "<= 1.25", pages, FEW, tool}, \
    {start ": mappings with 1,000,000 live", "< 5000", live, MILLION, tool}, \
    {start ": mappings in 1,000,000 patches", "< 5000", patches, MILLION / 2, tool}, \
    {start ": mappings in 1,000,000 replacements", "< 5000", replacements, MILLION / 2, tool}
#define FILE_ROWS(start, tool) \
    MEMORY_ROWS(start, tool), \
    {start ": bytes of files over bytes of code", "", files, MANY, tool}
// clang-format on

static const row rows[] = {
    MEMORY_ROWS("Tools off", 0),
    FILE_ROWS("Tool perf", JITMEM_TOOL_PERF),
    FILE_ROWS("Tool perfmap", JITMEM_TOOL_PERFMAP),
    FILE_ROWS("Tool jitdump", JITMEM_TOOL_JITDUMP),
    MEMORY_ROWS("Tool gdb", JITMEM_TOOL_GDB),
};

BENCH_MAIN(rows)
