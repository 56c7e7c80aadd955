/* What forks cost a pool of functions of 32 to 1,024 bytes afterwards, in time and in memory. */
#include "../t/fixtures/storage/kinds.h"
#include "../t/fixtures/storage/peers.h"
#include "table.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SMALLEST = 32, LARGEST = 1024, WORKERS = 16 };
enum { GONE, ALIVE };

static jitmem_pool *pool;
static void **functions;
static size_t count;
static uint64_t seed = 1;

/* In shared memory, so that a fork does not copy the benchmark's own table. */
static void make_table(size_t size)
{
    count = size;
    functions =
        mmap(NULL, count * sizeof *functions, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    CHECK(functions != MAP_FAILED);
    for (size_t index = 0; index < count; index++)
        functions[index] = NULL;
}

static void replace(void **slot)
{
    static unsigned char code[LARGEST];
    const size_t size = SMALLEST + random_below(&seed, LARGEST - SMALLEST + 1);
    const int value = (int)(seed % CODE_VALUES);
    code_write(code, value);
    CHECK_OK(jitmem_pool_release(pool, *slot));
    CHECK_OK(jitmem_pool_add(pool, code, size, NULL, slot));
    CHECK(code_run(*slot) == value);
}

static void **any_function(void)
{
    return &functions[random_below(&seed, count)];
}

static void fill(void)
{
    pool = new_default_pool(new_mapper());
    for (size_t index = 0; index < count; index++)
        replace(&functions[index]);
}

/* The fork is timed from the call until both sides run. The end of the child counts for neither. */
static double changes_over_fork(size_t size, unsigned child)
{
    make_table(size);
    fill();
    double ratios[21];
    for (size_t round = 0; round < COUNT(ratios); round++) {
        const double start = seconds_now();
        const peer other = fork_peer();
        if (other.child == 0) {
            pass_turn(other);
            await_turn(other);
            _exit(EXIT_SUCCESS);
        }
        await_turn(other);
        const double forked = seconds_now();
        if (child == GONE)
            end_peer(other);
        const double resumed = seconds_now();
        replace(any_function());
        CHECK_OK(try_patch(pool, &(function){.code = *any_function()}, 1));
        ratios[round] = (seconds_now() - resumed) / (forked - start);
        if (child == ALIVE)
            end_peer(other);
    }
    return median_of(ratios, COUNT(ratios));
}

/*
 * Seconds for each replacement over three periods of 100 ms. With state, each period starts with a
 * fork whose child runs another program. The fork is timed too, and the churn goes on beside the
 * child, as in a server that does not wait for it.
 */
static double churn_round(void *state)
{
    enum { PERIODS = 3, BETWEEN_LOOKS = 100 };
    pid_t children[PERIODS] = {0};
    size_t steps = 0;
    const double start = seconds_now();
    for (int period = 0; period < PERIODS; period++) {
        if (state && (children[period] = test_fork()) == 0)
            CHECK_SYSTEM(execl("/bin/sh", "sh", "-c", "", (char *)NULL));
        do
            replace(any_function());
        while (++steps % BETWEEN_LOOKS || seconds_now() - start < 0.1 * (period + 1));
    }
    const double seconds = seconds_now() - start;
    for (int period = 0; state && period < PERIODS; period++)
        test_wait(children[period]);
    return seconds / (double)steps;
}

static double churn_over_quiet(size_t size, unsigned variant)
{
    (void)variant;
    make_table(size);
    fill();
    return times_faster((side){churn_round, NULL}, (side){churn_round, pool});
}

/* The deleted files that the processes map. Pss leaves out pages that none of them has touched. */
static struct file {
    dev_t device;
    ino_t inode;
} * files;
static size_t file_count;

enum { MOST_FILES = 1 << 16 };

static bool is_new_file(const struct stat *status)
{
    for (size_t index = file_count; index-- > 0;)
        if (files[index].inode == status->st_ino && files[index].device == status->st_dev)
            return false;
    CHECK(file_count < MOST_FILES);
    files[file_count++] = (struct file){status->st_dev, status->st_ino};
    return true;
}

static size_t bytes_of(pid_t process)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%ld/smaps_rollup", (long)process);
    size_t bytes = proc_bytes(path, "Pss_Anon:");
    (void)snprintf(path, sizeof path, "/proc/%ld/map_files", (long)process);
    DIR *directory = opendir(path);
    CHECK(directory);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        struct stat status;
        if (fstatat(dirfd(directory), entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode) &&
            status.st_nlink == 0 && is_new_file(&status))
            bytes += (size_t)status.st_blocks * 512;
    }
    closedir(directory);
    return bytes;
}

static double family_bytes(const peer *workers, size_t worker_count)
{
    files = map_foreign(MOST_FILES * sizeof *files).base;
    file_count = 0;
    size_t bytes = bytes_of(getpid());
    for (size_t index = 0; index < worker_count; index++)
        bytes += bytes_of(workers[index].child);
    CHECK_SYSTEM(munmap(files, MOST_FILES * sizeof *files));
    return (double)bytes;
}

static double workers_over_pool(size_t size, unsigned replacements)
{
    if (access("/proc/self/map_files", R_OK) != 0)
        return NO_FIGURE;
    make_table(size);
    const double without = family_bytes(NULL, 0);
    if (file_count == 0)
        return NO_FIGURE; /* not even the table's: looking at them takes privilege */
    fill();
    const double alone = family_bytes(NULL, 0) - without;
    peer workers[WORKERS];
    for (size_t index = 0; index < WORKERS; index++) {
        workers[index] = fork_idle_peer(NULL);
        for (unsigned step = 0; step < replacements; step++)
            replace(any_function());
    }
    const double together = family_bytes(workers, WORKERS) - without;
    for (size_t index = 0; index < WORKERS; index++)
        end_peer(workers[index]);
    return together / alone;
}

static const row rows[] = {
    {"Fork, 100,000 live: release, add and patch over it, child gone", "< 1", changes_over_fork,
     100000, GONE},
    {"Fork, 100,000 live: the same with the child alive", "< 1", changes_over_fork, 100000, ALIVE},
    {"Fork and exec every 100 ms: churn over none, 100,000 live", "<= 1.1", churn_over_quiet,
     100000, 0},
    {"Fork and exec every 100 ms: churn over none, 1,000,000 live", "<= 1.1", churn_over_quiet,
     1000000, 0},
    {"Fork 16 workers, 100 replacements apart: memory over pool", "<= 1.5", workers_over_pool,
     100000, 100},
    {"Fork 16 workers, 1,000 replacements apart: memory over pool", "<= 1.5", workers_over_pool,
     100000, 1000},
};

BENCH_MAIN(rows)
