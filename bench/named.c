/* Named functions, and the process that they live in. */
#include "named.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static jitmem_mapper *latest_mapper;
static unsigned char code[NAMED_SIZE];

jitmem_pool *new_tool_pool(unsigned tools)
{
    code_write(code, 1);
    latest_mapper = NEW_MAPPER(.flags = tools);
    return new_default_pool(latest_mapper);
}

function add_numbered(jitmem_pool *pool, size_t number)
{
    char name[32];
    (void)snprintf(name, sizeof name, "function_%zu", number);
    void *exec = NULL;
    CHECK_OK(jitmem_pool_add(pool, code, sizeof code, name, &exec));
    return (function){exec, sizeof code, 1};
}

void check_tools_kept_up(void)
{
    CHECK_SIZE(stats_of(latest_mapper).tool_failures, 0);
}

/* Between the process that measures and the one that removes its files. */
static struct {
    double (*measure)(size_t count, unsigned tools);
    size_t count;
    unsigned tools;
    double figure;
} * job;

static void do_job(void)
{
    alarm(0); /* a row may take longer than a test */
    job->figure = job->measure(job->count, job->tools);
}

double with_files(double (*measure)(size_t count, unsigned tools), size_t count, unsigned tools)
{
    if (!job)
        job = mmap(NULL, sizeof *job, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    CHECK(job != MAP_FAILED);
    job->measure = measure;
    job->count = count;
    job->tools = tools;
    in_scratch(do_job);
    return job->figure;
}
