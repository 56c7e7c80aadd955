/* What each tool adds to the cost of a pool's function, and how that grows with their number. */
#include "../t/fixtures/tools/files.h"
#include "table.h"

#include <stdio.h>
#include <sys/mman.h>

enum { FEW = 10000, MANY = 100000 };

/* Between the process that measures and the one that removes its files. */
static struct {
    size_t count;
    unsigned tool;
    double seconds;
} * job;

static void add_functions(void)
{
    jitmem_mapper *mapper = NEW_MAPPER(.flags = job->tool);
    jitmem_pool *pool = new_default_pool(mapper);
    unsigned char code[64] = {0};
    code_write(code, 1);
    const double start = seconds_now();
    for (size_t index = 0; index < job->count; index++) {
        char name[32];
        void *added = NULL;
        (void)snprintf(name, sizeof name, "function_%zu", index);
        CHECK_OK(jitmem_pool_add(pool, code, sizeof code, name, &added));
    }
    job->seconds = seconds_now() - start;
    CHECK_SIZE(stats_of(mapper).tool_failures, 0);
}

/* The best of a few runs, each with files of its own. */
static double seconds_for(size_t count, unsigned tool)
{
    if (!job)
        job = mmap(NULL, sizeof *job, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    CHECK(job != MAP_FAILED);
    job->count = count;
    job->tool = tool;
    double best = 0;
    for (int run = 0; run < 2; run++) {
        in_scratch(add_functions);
        best = run == 0 || job->seconds < best ? job->seconds : best;
    }
    return best;
}

static double microseconds(size_t count, unsigned tool)
{
    return seconds_for(count, tool) / (double)count * 1e6;
}

static double over_off(size_t count, unsigned tool)
{
    return seconds_for(count, tool) / seconds_for(count, 0);
}

static double over_few(size_t count, unsigned tool)
{
    return seconds_for(count, tool) / seconds_for(FEW, tool);
}

// clang-format off
#define TOOL_ROWS(word, tool) \
    {"Tool " word ": microseconds to add a function", "", microseconds, FEW, tool}, \
    {"Tool " word ": times the cost with none", "", over_off, FEW, tool}, \
    {"Tool " word ": 100,000 functions over 10,000", "about 10", over_few, MANY, tool}
// clang-format on

static const row rows[] = {
    {"Tools off: microseconds to add a function", "", microseconds, FEW, 0},
    TOOL_ROWS("perf", JITMEM_TOOL_PERF),
    TOOL_ROWS("perfmap", JITMEM_TOOL_PERFMAP),
    TOOL_ROWS("jitdump", JITMEM_TOOL_JITDUMP),
    TOOL_ROWS("gdb", JITMEM_TOOL_GDB),
};

BENCH_MAIN(rows)
