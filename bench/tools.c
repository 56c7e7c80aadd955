/* The time that each tool adds to making a pool's functions, and to calling them. */
#include "named.h"
#include "table.h"

#include "code/root.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FEW = 10000, CALLED = 20000, MANY = 100000, PASSES = 50 };

/* It includes formatting each name, and making the pool and the tool's files. */
static double time_adds(size_t count, unsigned tools)
{
    const double start = seconds_now();
    jitmem_pool *pool = new_tool_pool(tools);
    for (size_t index = 0; index < count; index++)
        add_numbered(pool, index);
    const double seconds = seconds_now() - start;
    check_tools_kept_up();
    return seconds;
}

typedef struct fill {
    size_t count;
    unsigned tools;
} fill;

static double fill_round(void *state)
{
    const fill *self = state;
    return with_files(time_adds, self->count, self->tools);
}

static double microseconds(size_t count, unsigned tools)
{
    double seconds[3];
    for (size_t round = 0; round < COUNT(seconds); round++)
        seconds[round] = with_files(time_adds, count, tools);
    return median_of(seconds, COUNT(seconds)) / (double)count * 1e6;
}

static double over_off(size_t count, unsigned tools)
{
    return times_faster((side){fill_round, &(fill){count, 0}},
                        (side){fill_round, &(fill){count, tools}});
}

static double over_few(size_t count, unsigned tools)
{
    return times_faster((side){fill_round, &(fill){FEW, tools}},
                        (side){fill_round, &(fill){count, tools}});
}

static char *command;

/* Returns once the recorder has switched this process's journal on. */
static pid_t start_recorder(void)
{
    char own[16];
    (void)snprintf(own, sizeof own, "%ld", (long)getpid());
    const pid_t recorder = test_fork();
    if (recorder == 0) {
        execl(command, command, "record", "-q", "-BN", "-ecpu-clock:u", "-F99", "-p", own, NULL);
        _exit(EXIT_FAILURE);
    }
    while (!jm_is_recorded()) {
        CHECK_INT(waitpid(recorder, NULL, WNOHANG), 0);
        usleep(1000);
    }
    return recorder;
}

static double time_recorded_adds(size_t count, unsigned tools)
{
    const pid_t recorder = start_recorder();
    usleep(500000); /* perf is busy as it starts */
    const double seconds = time_adds(count, tools);
    CHECK_SIZE(jm_root.journal.losses, 0);
    CHECK_SYSTEM(kill(recorder, SIGINT));
    test_wait(recorder);
    return seconds;
}

static double recorded_round(void *state)
{
    return with_files(time_recorded_adds, ((const fill *)state)->count, 0);
}

static double recorded_over(size_t count, unsigned tools)
{
    command = realpath("jitmem", NULL);
    CHECK(command);
    const double ratio = times_faster((side){fill_round, &(fill){count, tools}},
                                      (side){recorded_round, &(fill){count, 0}});
    free(command);
    return ratio;
}

/* In an order that no prefetcher can follow, and that is the same for every pool. */
static void **shuffled_functions(size_t count, unsigned tools)
{
    jitmem_pool *pool = new_tool_pool(tools);
    void **functions = calloc(count + 1, sizeof *functions);
    CHECK(functions);
    uint64_t seed = 1;
    for (size_t index = 0; index < count; index++) {
        const size_t place = random_below(&seed, index + 1);
        functions[index] = functions[place];
        functions[place] = add_numbered(pool, index).code;
    }
    check_tools_kept_up();
    return functions;
}

static double time_calls(size_t count, unsigned tools)
{
    void **functions = shuffled_functions(count, tools);
    double start = 0;
    for (size_t pass = 0; pass <= PASSES; pass++) {
        for (void **next = functions; *next; next++)
            CHECK(code_run(*next) == 1);
        start = pass == 0 ? seconds_now() : start;
    }
    const double seconds = seconds_now() - start;
    free(functions);
    return seconds;
}

/* Each in a process of its own: of two equal pools in one, the second is often a tenth slower. */
static double call_round(void *state)
{
    const fill *self = state;
    return with_files(time_calls, self->count, self->tools);
}

static double calls(size_t count, unsigned tools)
{
    return times_faster((side){call_round, &(fill){count, 0}},
                        (side){call_round, &(fill){count, tools}});
}

// clang-format off
#define TOOL_ROWS(word, tool, most) \
    {"Tool " word ": calls across 20,000, over those with none", "<= 1.10", calls, CALLED, tool}, \
    {"Tool " word ": microseconds to add a function", "", microseconds, FEW, tool}, \
    {"Tool " word ": times the cost with none", most, over_off, FEW, tool}, \
    {"Tool " word ": 100,000 functions over 10,000", "about 10", over_few, MANY, tool}
// clang-format on

static const row rows[] = {
    {"Tools off: microseconds to add a function", "", microseconds, FEW, 0},
    {"Tools off: calls across 20,000, over those in a second pool", "about 1", calls, CALLED, 0},
    TOOL_ROWS("perf", JITMEM_TOOL_PERF, "<= 8"),
    TOOL_ROWS("perfmap", JITMEM_TOOL_PERFMAP, "<= 20"),
    TOOL_ROWS("jitdump", JITMEM_TOOL_JITDUMP, "<= 20"),
    TOOL_ROWS("gdb", JITMEM_TOOL_GDB, ""),
    {"jitmem record: adding a function, over that with jitdump", "<= 2", recorded_over, MANY,
     JITMEM_TOOL_JITDUMP},
};

BENCH_MAIN(rows)
