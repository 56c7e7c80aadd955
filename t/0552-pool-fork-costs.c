/* What a fork costs a pool afterwards: pages copied, memory and mappings. */
#include "fixtures/storage/kinds.h"
#include "fixtures/storage/peers.h"

#include <stdio.h>
#include <unistd.h>

enum { LIVE = 8192, SIZE = 512, ROUNDS = 4, CHANGES = 3 * ROUNDS };

static jitmem_pool *pool;
static function held[LIVE];

/* Where each function was at the start, and the file that was behind it. */
static struct {
    const void *address;
    unsigned long long inode;
} origins[LIVE];

static unsigned long long inode_at(const void *address, mapping *latest)
{
    if ((uintptr_t)address < latest->start || (uintptr_t)address >= latest->end)
        CHECK(mapping_find(address, latest));
    return latest->inode;
}

static void start(void)
{
    pool = new_kind_pool();
    CHECK_INT(jitmem_pool_strategy(pool), JITMEM_STRATEGY_DUAL);
    add_functions(pool, held, LIVE, SIZE);
    if (!backend_is("memfd")) /* the first fork moves the code to where it can be sealed */
        end_peer(fork_idle_peer(NULL));
    mapping latest = {0};
    for (size_t i = 0; i < LIVE; i++) {
        origins[i].address = held[i].code;
        origins[i].inode = inode_at(held[i].code, &latest);
    }
}

/* A copy of shared pages is another file, or no file. */
static size_t copied_bytes(void)
{
    mapping latest = {0};
    size_t bytes = 0;
    for (size_t i = 0; i < LIVE; i++)
        bytes += inode_at(origins[i].address, &latest) != origins[i].inode ? SIZE : 0;
    return bytes;
}

/* A release, an add and a patch in each quarter of the pool. */
static void change_here_and_there(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        function *middle = &held[(2 * round + 1) * LIVE / (2 * ROUNDS)];
        replace_function(pool, middle, round);
        patch_function(pool, middle + 200, round);
    }
    check_functions(held, LIVE);
}

static void check_copies_pages(void)
{
    change_here_and_there();
    CHECK_AT_LEAST(copied_bytes(), SIZE);
    CHECK_AT_MOST(copied_bytes(), 2 * PAGE * CHANGES); /* a function may lie on two */
}

static void a_change_copies_a_page_while_both_sides_live(void)
{
    need(FUTURE_SEAL | FILE_CODE);
    start();
    const peer watcher = fork_idle_peer(NULL);
    const peer changer = fork_idle_peer(check_copies_pages);
    CHECK_SIZE(copied_bytes(), 0);
    end_peer(changer);
    check_copies_pages();
    end_peer(watcher);
    jitmem_pool_free(pool);
}

static void nothing_is_copied_once_the_child_has_exited(void)
{
    start();
    for (int round = 0; round < 3; round++) {
        end_peer(fork_idle_peer(NULL));
        change_here_and_there();
        CHECK_SIZE(copied_bytes(), 0);
    }
    jitmem_pool_free(pool);
}

static void nothing_is_copied_once_the_child_runs_another_program(void)
{
    start();
    const peer shell = fork_peer();
    if (shell.child == 0) {
        CHECK_SYSTEM(dup2(shell.line, STDIN_FILENO));
        CHECK_SYSTEM(dup2(shell.line, STDOUT_FILENO));
        CHECK_SYSTEM(execl("/bin/sh", "sh", "-c", "echo && read -r turn", (char *)NULL));
    }
    await_turn(shell);
    change_here_and_there();
    CHECK_SIZE(copied_bytes(), 0);
    end_peer(shell);
    jitmem_pool_free(pool);
}

/* The pool has so few pages that anything left by each fork would soon outnumber them. */
static void many_forks_leave_nothing_that_adds_up(void)
{
    enum { FEW = 24, SPARE = 100 };
    pool = new_kind_pool();
    add_functions(pool, held, FEW, KIB);
    const size_t mappings = mapping_count("");
    uint64_t seed = 1;
    peer older = fork_idle_peer(NULL);
    for (size_t round = 0; round < quick_or_full((size_t)2 * SPARE, 10000); round++) {
        const peer younger = fork_idle_peer(NULL);
        end_peer(older);
        older = younger;
        replace_function(pool, &held[random_below(&seed, FEW)], (int)round);
        patch_function(pool, &held[random_below(&seed, FEW)], (int)round);
    }
    CHECK_AT_MOST(mapping_count(""), mappings + SPARE);
    end_peer(older);
    check_functions(held, FEW);
    jitmem_pool_free(pool);
}

static void a_pool_at_its_limit_outlasts_many_forks(void)
{
    enum { FEW = 600, SPARE = 100 };
    jitmem_mapper *mapper = NEW_MAPPER(.limit = MIB);
    pool = new_kind_pool_on(mapper, 0);
    size_t count = 0;
    while (count < LIVE && try_add(pool, KIB, (int)count, &held[count]) == 0)
        count++;
    CHECK(count > FEW && count < LIVE);
    const size_t mappings = mapping_count("");
    uint64_t seed = 1;
    peer older = fork_idle_peer(NULL);
    for (size_t round = 0; round < quick_or_full((size_t)2 * SPARE, 10000); round++) {
        const peer younger = fork_idle_peer(NULL);
        end_peer(older);
        older = younger;
        replace_function(pool, &held[random_below(&seed, count)], (int)round);
    }
    CHECK_AT_MOST(mapping_count(""), mappings + SPARE);
    end_peer(older);
    check_functions(held, count);
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

static void a_pool_that_grows_between_forks_takes_few_addresses(void)
{
    enum { STEP = 300 };
    pool = new_kind_pool();
    peer older = fork_idle_peer(NULL);
    for (size_t count = 0; count + STEP <= LIVE; count += STEP) {
        add_functions(pool, held + count, STEP, KIB);
        const peer younger = fork_idle_peer(NULL);
        end_peer(older);
        older = younger;
    }
    CHECK_AT_MOST(pool_stats(pool).mapped_bytes, 6 * pool_stats(pool).live_bytes);
    end_peer(older);
    jitmem_pool_free(pool);
}

static size_t shared_share_of(pid_t process)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%ld/smaps_rollup", (long)process);
    return proc_bytes(path, "Pss_Shmem:");
}

/* Each runs all its code, so that its share of the pages is counted. */
static peer fork_running_worker(void)
{
    const peer worker = fork_peer();
    if (worker.child == 0) {
        check_functions(held, LIVE);
        pass_turn(worker);
        await_turn(worker);
        leave_as_child();
    }
    await_turn(worker);
    return worker;
}

static void workers_that_are_forked_far_apart_share_the_pool(void)
{
    enum { WORKERS = 16, REPLACEMENTS = LIVE / 100, LARGE = 4000 };
    need(SMALL_FILE_PAGES | FILE_CODE);
    pool = new_kind_pool();
    add_functions(pool, held, LIVE, LARGE);
    peer workers[WORKERS];
    uint64_t seed = 1;
    for (size_t i = 0; i < WORKERS; i++) {
        workers[i] = fork_running_worker();
        for (int round = 0; round < REPLACEMENTS; round++)
            replace_function(pool, &held[random_below(&seed, LIVE)], round);
    }
    size_t bytes = shared_share_of(getpid());
    for (size_t i = 0; i < WORKERS; i++)
        bytes += shared_share_of(workers[i].child);
    CHECK_AT_LEAST(bytes, (size_t)LIVE * LARGE);
    CHECK_AT_MOST(bytes, (size_t)LIVE * LARGE * 3 / 2);
    for (size_t i = WORKERS; i-- > 0;)
        end_peer(workers[i]);
    jitmem_pool_free(pool);
}

static bool is_native_default(void)
{
    return kind_is_default() && runs_natively_on_linux();
}

static const test_case cases[] = {
    CASE_IF(a_change_copies_a_page_while_both_sides_live, is_native_default),
    CASE_IF(nothing_is_copied_once_the_child_has_exited, is_native_default),
    CASE_IF(nothing_is_copied_once_the_child_runs_another_program, is_native_default),
    CASE_IF(many_forks_leave_nothing_that_adds_up, runs_natively_on_linux),
    CASE_IF(a_pool_at_its_limit_outlasts_many_forks, is_native_default),
    CASE_IF(a_pool_that_grows_between_forks_takes_few_addresses, is_native_default),
    CASE_IF(workers_that_are_forked_far_apart_share_the_pool, is_native_default),
};

TEST_MAIN(cases, VARIANTS(plain_kinds))
