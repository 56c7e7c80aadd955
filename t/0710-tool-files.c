/* The tools' files among threads, children, other writers, odd names and hostile settings. */
#include "fixtures/tools/files.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/mount.h>
#endif

#define TOOL (test_variant_value())

static jitmem_mapper *mapper;
static jitmem_pool *pool;

static void start(void)
{
    mapper = NEW_MAPPER(.flags = TOOL);
    pool = new_default_pool(mapper);
}

static size_t written(const char *text)
{
    return occurrences(tool_file(TOOL, "."), text);
}

static void append(const char *path, const char *text)
{
    FILE *file = fopen(path, "a");
    CHECK(file != NULL);
    CHECK_SYSTEM(fputs(text, file));
    CHECK_SYSTEM(fclose(file));
}

SCRATCH_CASE(files_are_private)
{
    umask(0);
    CHECK_SYSTEM(setenv("JITDUMPDIR", "made", 1));
    start();
    add_named(pool, "secret");
    char path[1024];
    CHECK(tool_file(TOOL, "made") != NULL);
    (void)snprintf(path, sizeof path, "%s", tool_file(TOOL, "made"));
    for (char *end = strchr(path, '\0'); end && strcmp(path, "/tmp") != 0;) {
        struct stat status;
        CHECK_SYSTEM(lstat(path, &status));
        CHECK_INT(status.st_mode & 0777, S_ISDIR(status.st_mode) ? 0700 : 0600);
        end = strrchr(path, '/');
        if (end)
            *end = '\0';
    }
}

enum { THREADS = 8, EACH = 20 };

static void *add_many(void *unused)
{
    for (int i = 0; i < EACH; i++) {
        CHECK_OK(jitmem_pool_release(pool, add_named(pool, "from_a_thread")));
        if (TOOL == JITMEM_TOOL_PERFMAP) {
            char path[64];
            (void)snprintf(path, sizeof path, "/tmp/perf-%ld.map", (long)getpid());
            append(path, "1000 10 foreign\n");
        }
    }
    return unused;
}

SCRATCH_CASE(threads_and_other_writers_lose_nothing)
{
    if (TOOL == JITMEM_TOOL_PERFMAP)
        append(map_path(getpid()), "2000 10 earlier\n");
    start();
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        CHECK_INT(pthread_create(&threads[i], NULL, add_many, NULL), 0);
    for (size_t i = 0; i < THREADS; i++)
        CHECK_INT(pthread_join(threads[i], NULL), 0);
    CHECK_SIZE(written("from_a_thread"), (size_t)THREADS * EACH);
    if (TOOL == JITMEM_TOOL_PERFMAP) {
        CHECK_SIZE(written("2000 10 earlier\n"), 1);
        CHECK_SIZE(written("\n1000 10 foreign\n"), (size_t)THREADS * EACH);
    }
}

SCRATCH_CASE(a_child_writes_files_of_its_own)
{
    if (TOOL == JITMEM_TOOL_JITDUMP && backend_is("shm"))
        need(ANONYMOUS_CODE); /* in shm's files, code is announced again at each remapping */
    start();
    const void *inherited = add_named(pool, "inherited");
    const pid_t child = test_fork();
    if (child == 0) {
        if (TOOL != JITMEM_TOOL_PERF) /* for a profiler that attaches to it now */
            CHECK_SIZE(written("inherited"), 1);
        add_named(pool, "in_child");
        CHECK_INT(code_run(inherited), 7);
        CHECK_SIZE(written("in_child"), 1);
        /* Under perf, inherited code goes on running from the parent's file. */
        CHECK_SIZE(written("inherited"), TOOL != JITMEM_TOOL_PERF);
        _exit(0);
    }
    test_wait(child);
    add_named(pool, "in_parent");
    CHECK_SIZE(written("in_child"), 0);
    CHECK_SIZE(written("in_parent"), 1);
}

SCRATCH_CASE(odd_names_break_no_file_and_leave_no_folder)
{
    static char name[10000];
    CHECK_OK(jitmem_mapper_new(
        "x/../../../a b\n",
        &(jitmem_mapper_options){.struct_size = sizeof(jitmem_mapper_options), .flags = TOOL},
        &mapper));
    pool = new_default_pool(mapper);
    add_named(pool, "../a b\n1000 10 forged\r\xff");
    CHECK_SIZE(written("../a b_1000 10 forged__"), 1);
    add_named(pool, memset(name, 'q', sizeof name - 1));
    name[4096] = '\0';
    CHECK_SIZE(written(name), 1);
    if (TOOL == JITMEM_TOOL_PERFMAP)
        CHECK_SIZE(written("\n"), 2);
    if (TOOL == JITMEM_TOOL_PERF)
        CHECK_CONTAINS(tool_file(TOOL, "."), "/x_.._.._.._a b_");
}

static int make_fifo(const char *unused, const char *path)
{
    (void)unused;
    return mkfifo(path, 0600);
}

/* The perf tool's directory is new and has a random name, so nothing can be planted there. */
static bool path_is_predictable(void)
{
    return TOOL != JITMEM_TOOL_PERF;
}

static void check_planted(int (*plant)(const char *, const char *))
{
    char victim[1024], dump[64];
    (void)snprintf(victim, sizeof victim, "%s/victim", getenv("JITDUMPDIR"));
    (void)snprintf(dump, sizeof dump, "jit-%ld.dump", (long)getpid());
    append(victim, "intact");
    CHECK_SYSTEM(plant(victim, TOOL == JITMEM_TOOL_PERFMAP ? map_path(getpid()) : dump));
    start();
    add_named(pool, "planted");
    CHECK_SIZE(occurrences(victim, "intact"), 1);
    CHECK_SIZE(occurrences(victim, "planted"), 0);
    CHECK_SIZE(stats_of(mapper).tool_failures, TOOL == JITMEM_TOOL_PERFMAP);
    if (TOOL == JITMEM_TOOL_JITDUMP)
        CHECK_SIZE(occurrences(tool_file(TOOL, "jitmem-*"), "planted"), 1);
}

SCRATCH_CASE(a_planted_symbolic_link_is_not_followed)
{
    check_planted(symlink);
}

SCRATCH_CASE(a_planted_hard_link_is_not_written)
{
    check_planted(link);
}

SCRATCH_CASE(a_planted_pipe_is_not_waited_for)
{
    check_planted(make_fifo);
}

/* Returns with all of them still working, and some of their names lost. */
static void add_past_the_room(void)
{
    static char name[1000];
    void *added[100];
    memset(name, 'q', sizeof name - 1);
    for (size_t i = 0; i < COUNT(added); i++)
        added[i] = add_named(pool, name);
    for (size_t i = 0; i < COUNT(added); i++)
        CHECK_INT(code_run(added[i]), 7);
    jitmem_block block = new_function(mapper, 1);
    CHECK_OK(jitmem_name_code(mapper, block, name));
    set_function(mapper, block, 2);
    CHECK_AT_LEAST(stats_of(mapper).tool_failures, 1);
}

static void check_recovery(void)
{
    add_named(pool, "recovered");
    CHECK_SIZE(written("recovered"), 1);
    if (TOOL == JITMEM_TOOL_PERFMAP) /* no line was cut short */
        CHECK_SIZE(written(" "), 2 * written("\n"));
}

static void check_file_size_limit(void)
{
    need(ANONYMOUS_CODE);
    const rlim_t old = set_limit(RLIMIT_FSIZE, 0);
    start();
    add_past_the_room();
    set_limit(RLIMIT_FSIZE, 50000);
    add_past_the_room();
    set_limit(RLIMIT_FSIZE, old);
    check_recovery();
}

SCRATCH_CASE(a_file_size_limit_loses_only_names)
{
    check_file_size_limit();
}

static void move_to_small_tmpfs(void)
{
    need(ANONYMOUS_CODE | FILE_CODE);
    private_shm(4 * MIB);
#ifdef __linux__
    CHECK_SYSTEM(mount("/dev/shm", "/tmp", NULL, MS_BIND, NULL));
#endif
    CHECK_SYSTEM(chdir("/tmp"));
    CHECK_SYSTEM(setenv("JITDUMPDIR", "/tmp", 1));
}

SCRATCH_CASE(a_file_size_limit_on_tmpfs_loses_only_names)
{
    move_to_small_tmpfs();
    check_file_size_limit();
}

SCRATCH_CASE(a_full_disk_loses_only_names)
{
    move_to_small_tmpfs();
    start();
    add_named(pool, "early");
    fill_private_shm();
    add_past_the_room();
    CHECK_SYSTEM(unlink("filler"));
    check_recovery();
    CHECK_SIZE(written("early"), 1);
}

SCRATCH_CASE(a_noexec_directory_is_passed_over)
{
    need(ANONYMOUS_CODE);
    private_noexec_shm();
    CHECK_SYSTEM(setenv("TMPDIR", ".", 1));
    CHECK_SYSTEM(setenv("JITDUMPDIR", "/dev/shm", 1));
    start();
    add_named(pool, "elsewhere");
    CHECK_SIZE(
        occurrences(tool_file(TOOL, TOOL == JITMEM_TOOL_PERF ? "." : "jitmem-*"), "elsewhere"), 1);
}

SCRATCH_CASE(descriptors_may_be_closed_and_reused)
{
    const descriptor_set before = descriptors_now();
    start();
    add_named(pool, "first_name");
    int opened[DESCRIPTOR_RANGE];
    const size_t count = descriptors_since(&before, opened);
    CHECK_AT_LEAST(count, 1);
    const int victim = open("victim", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    for (size_t i = 0; i < count; i++) {
        CHECK(fcntl(opened[i], F_GETFD) & FD_CLOEXEC);
        CHECK_SYSTEM(dup2(victim, opened[i]));
    }
    add_named(pool, "second_name");
    CHECK_INT(lseek(victim, 0, SEEK_END), 0);
    for (size_t i = 0; i < count; i++)
        CHECK_SYSTEM(close(opened[i]));
    CHECK_SIZE(written("first_name") + written("second_name"), 2);
}

SCRATCH_CASE(many_mappers_hold_at_most_eight_descriptors)
{
    enum { POOLS = 20, ADDITIONS = 2 * POOLS };
    static jitmem_pool *pools[POOLS];
    const descriptor_set before = descriptors_now();
    int opened[DESCRIPTOR_RANGE];
    CHECK_SYSTEM(setenv("JITMEM_TOOLS", "perfmap,jitdump", 1));
    for (size_t i = 0; i < ADDITIONS; i++) {
        if (i < POOLS) {
            start();
            pools[i] = pool;
        }
        add_named(pools[i % POOLS], "one_of_many");
        CHECK_AT_MOST(descriptors_since(&before, opened), 8);
    }
    CHECK_SIZE(stats_of(mapper).tool_failures, 0);
    CHECK_SIZE(occurrences(map_path(getpid()), "one_of_many"), ADDITIONS);
}

static const test_case cases[] = {
    CASE(files_are_private),
    CASE(threads_and_other_writers_lose_nothing),
    CASE(a_child_writes_files_of_its_own),
    CASE(odd_names_break_no_file_and_leave_no_folder),
    CASE_IF(a_planted_symbolic_link_is_not_followed, path_is_predictable),
    CASE_IF(a_planted_hard_link_is_not_written, path_is_predictable),
    CASE_IF(a_planted_pipe_is_not_waited_for, path_is_predictable),
    CASE(a_file_size_limit_loses_only_names),
    CASE(a_file_size_limit_on_tmpfs_loses_only_names),
    CASE(a_full_disk_loses_only_names),
    CASE(a_noexec_directory_is_passed_over),
    CASE(descriptors_may_be_closed_and_reused),
    CASE(many_mappers_hold_at_most_eight_descriptors),
};

TEST_MAIN(cases, VARIANTS(file_tools))
