/* Nothing that a child of fork inherits lets it change its parent's code, or see later code. */
#include "fixtures/views/settings.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <sys/wait.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/syscall.h>

enum { MOST_KINDS = 16, LATE_VALUE = 0x1a7e5ec, ADVISE_REMOVE = 9 };

static jitmem_mapper *mapper;
static jitmem_pool *pools[3];
static size_t pool_count;

/* One function in each kind of memory, with the bytes that it has to keep. */
static struct {
    const void *code;
    unsigned char bytes[CODE_SIZE];
} kinds[MOST_KINDS];
static size_t kind_count;
static jitmem_block untouched;

static void watch(const void *code)
{
    kinds[kind_count].code = code;
    memcpy(kinds[kind_count++].bytes, code, CODE_SIZE);
}

static void add_pool(jitmem_pool_options options)
{
    CHECK_OK(jitmem_pool_new(mapper, &options, &pools[pool_count]));
    watch(add_function(pools[pool_count++], 64, 1).code);
}

static void make_each_kind(void)
{
    mapper = new_setting_mapper(0);
    need_views();
    add_pool((jitmem_pool_options){0});
    add_pool((jitmem_pool_options){.flags = JITMEM_POOL_WRITE_VIEW});
    const size_t sizes[] = {PAGE, 32 * PAGE, 4 * MIB};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        const jitmem_span dual = new_dual(mapper, sizes[i], 0);
        store_function(dual, 0, 2);
        watch(dual.exec);
    }
    untouched = new_block(mapper, 4 * PAGE);
    if (!can_protect())
        return;
    add_pool((jitmem_pool_options){.strategy = JITMEM_STRATEGY_REPLACE});
    watch(new_function(mapper, 3).base);
    watch(new_function(mapper, 4).base);
}

static void check_each_kind(void)
{
    for (size_t i = 0; i < kind_count; i++) {
        test_context("kind %zu", i);
        CHECK_INT(memcmp(kinds[i].code, kinds[i].bytes, CODE_SIZE), 0);
    }
    CHECK_SIZE(code_count_leading(untouched.base, untouched.size, 0), untouched.size);
}

/* Calls visit for each mapping that is shared, or that is a deleted file's. */
static void for_each_inherited_mapping(void (*visit)(unsigned char *, size_t, const char *mode))
{
    static char text[1 << 20];
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps != NULL);
    text[fread(text, 1, sizeof text - 1, maps)] = '\0';
    CHECK_SYSTEM(fclose(maps));
    char *rest = NULL;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *mode;
        const uintptr_t low = strtoul(line, &mode, 16), high = strtoul(mode + 1, &mode, 16);
        const bool is_harness = high - low == PAGE && strstr(line, "/dev/zero") && mode[2] == 'w';
        if ((mode[4] == 's' || strstr(line, "(deleted)")) && !is_harness)
            visit((unsigned char *)low, high - low, mode + 1);
    }
}

static void overwrite_mapping(unsigned char *base, size_t size, const char *mode)
{
    if (mode[1] == 'w' || mprotect(base, size, PROT_READ | PROT_WRITE) == 0)
        for (size_t at = 0; at < size && at < MIB; at += PAGE)
            if (can_write(base + at))
                memset(base + at, 0xee, PAGE);
    (void)madvise(base, size, ADVISE_REMOVE);
}

static void overwrite_file(int file)
{
    static unsigned char junk[64 * KIB];
    struct stat status;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) || status.st_nlink > 0)
        return;
    memset(junk, 0xee, sizeof junk);
    (void)!pwrite(file, junk, sizeof junk, 0);
    void *view = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (view != MAP_FAILED && can_write(view))
        memset(view, 0xee, PAGE);
    (void)!ftruncate(file, 0);
}

static _Noreturn void do_all_harm(void)
{
    for (int file = STDERR_FILENO + 1; file < DESCRIPTOR_RANGE; file++)
        overwrite_file(file);
    for_each_inherited_mapping(overwrite_mapping);
    leave_as_child();
}

static void check_harmless(pid_t child)
{
    if (child == 0)
        do_all_harm();
    test_wait(child);
    check_each_kind();
    for (size_t i = 0; i < pool_count; i++)
        exercise_pool(pools[i]);
}

/* The C library runs no handler for it. */
static pid_t fork_without_handlers(void)
{
#ifdef __s390__
    return (pid_t)syscall(SYS_clone, 0, SIGCHLD);
#else
    return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
#endif
}

SCRATCH_CASE(a_child_cannot_change_its_parents_code)
{
    make_each_kind();
    check_harmless(test_fork());
    check_harmless(test_fork());
}

SCRATCH_CASE(a_child_gets_no_descriptor_of_a_plain_block)
{
    const descriptor_set before = descriptors_now();
    mapper = new_setting_mapper(0);
    untouched = new_block(mapper, PAGE);
    const pid_t child = test_fork();
    int opened[DESCRIPTOR_RANGE];
    if (child == 0) {
        CHECK_SIZE(descriptors_since(&before, opened), 0);
        leave_as_child();
    }
    test_wait(child);
}

SCRATCH_CASE(nor_can_one_whose_handlers_did_not_run)
{
    skip_under_sanitizer("its runtime needs the handlers");
    make_each_kind();
    check_harmless(fork_without_handlers());
    check_harmless(test_fork());
    check_harmless(fork_without_handlers());
}

SCRATCH_CASE(nor_one_whose_handlers_are_refused_a_memfd)
{
    make_each_kind();
    need(ANONYMOUS_CODE);
    deny_memfd(EPERM);
    const pid_t child = test_fork();
    if (child == 0)
        do_all_harm();
    test_wait(child);
    check_each_kind();
}

SCRATCH_CASE(nor_one_whose_handlers_can_map_nothing)
{
    need_to_survive_without_mappings();
    make_each_kind();
    const rlim_t old = set_limit(RLIMIT_AS, PAGE);
    const pid_t child = test_fork();
    set_limit(RLIMIT_AS, old);
    check_harmless(child);
}

static void search_mapping(unsigned char *base, size_t size, const char *mode)
{
    unsigned char late[CODE_SIZE];
    const size_t late_size = code_write(late, LATE_VALUE);
    for (size_t at = 0; mode[0] == 'r' && at < size && at < MIB; at += PAGE)
        CHECK(!can_read(base + at) || !memmem(base + at, PAGE, late, late_size));
}

SCRATCH_CASE(a_child_does_not_see_later_code)
{
    make_each_kind();
    const peer other = fork_peer();
    if (other.child == 0) {
        await_turn(other);
        for_each_inherited_mapping(search_mapping);
        check_each_kind();
        leave_as_child();
    }
    for (size_t i = 0; i < pool_count; i++) {
        function added = add_function(pools[i], 64, LATE_VALUE);
        added.code -= 64; /* the first function, in a pool that packs */
        if (added.code == kinds[i].code)
            patch_function(pools[i], &added, LATE_VALUE);
    }
    if (can_protect())
        new_function(mapper, LATE_VALUE);
    end_peer(other);
}

static void check_guarded(unsigned char *base, size_t size, const char *mode)
{
    mapping below;
    (void)size;
    if (mode[1] != 'w' || mode[3] != 's')
        return;
    CHECK(mapping_find(base - 1, &below));
    CHECK_STRING(below.permissions, "---p");
    kind_count++;
}

SCRATCH_CASE(an_overrun_meets_a_guard_before_a_view_that_writes)
{
    make_each_kind();
    kind_count = 0;
    for_each_inherited_mapping(check_guarded);
    CHECK_AT_LEAST(kind_count, 3U + (jitmem_pool_strategy(pools[0]) == JITMEM_STRATEGY_DUAL));
}

static bool runs_natively(void)
{
    return !is_emulated();
}

/* The perf tool's file is on a disk, where any process of its user can write to it. */
static bool has_no_perf_file(void)
{
    return runs_natively() && !is_under_perf();
}

static const test_case cases[] = {
    CASE_IF(a_child_cannot_change_its_parents_code, has_no_perf_file),
    CASE_IF(a_child_gets_no_descriptor_of_a_plain_block, is_plain),
    CASE_IF(nor_can_one_whose_handlers_did_not_run, has_no_perf_file),
    CASE_IF(nor_one_whose_handlers_are_refused_a_memfd, has_no_perf_file),
    CASE_IF(nor_one_whose_handlers_can_map_nothing, has_no_perf_file),
    CASE_IF(a_child_does_not_see_later_code, has_no_perf_file),
    CASE_IF(an_overrun_meets_a_guard_before_a_view_that_writes, has_no_perf_file),
};

#else

static void a_child_cannot_change_its_parents_code(void)
{
    test_skip("the test reads Linux's list of mappings");
}

static const test_case cases[] = {CASE(a_child_cannot_change_its_parents_code)};

#endif

TEST_MAIN(cases, VARIANTS(settings))
