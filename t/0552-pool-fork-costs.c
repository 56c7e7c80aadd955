/* What a fork costs a pool afterwards: pages copied, mappings and System V segments. */
#include "fixtures/storage/kinds.h"
#include "fixtures/storage/peers.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/wait.h>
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
    start();
    const peer watcher = fork_idle_peer(NULL);
    const peer changer = fork_idle_peer(check_copies_pages);
    CHECK_SIZE(copied_bytes(), 0);
    end_peer(changer);
    check_copies_pages();
    end_peer(watcher);
    jitmem_pool_free(pool);
}

static void need_system_v(void)
{
    const int segment = shmget(IPC_PRIVATE, 1, 0600);
    if (segment < 0)
        test_skip("this system gives no System V memory: %s", strerror(errno));
    CHECK_SYSTEM(shmctl(segment, IPC_RMID, NULL));
}

static void nothing_is_copied_once_the_child_has_exited(void)
{
    need_system_v();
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
    need_system_v();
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

/* How many System V segments that process made. */
static size_t segments_of(pid_t creator)
{
    FILE *table = fopen("/proc/sysvipc/shm", "r");
    if (!table)
        test_skip("cannot list System V segments: %s", strerror(errno));
    size_t count = 0;
    for (char line[512], word[32]; fgets(line, sizeof line, table);)
        count +=
            sscanf(line, "%*s %*s %*s %*s %31s", word) == 1 && strtol(word, NULL, 10) == creator;
    CHECK_SYSTEM(fclose(table));
    return count;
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
    CHECK_AT_MOST(segments_of(getpid()), SPARE);
    end_peer(older);
    check_functions(held, FEW);
    jitmem_pool_free(pool);
    CHECK_SIZE(segments_of(getpid()), 0);
}

static void a_killed_process_leaves_no_segment(void)
{
    jitmem_pool_free(new_kind_pool()); /* which may skip the case, as a child cannot */
    const pid_t victim = test_fork();
    if (victim == 0) {
        pool = new_kind_pool();
        add_functions(pool, held, 2, SIZE);
        const peer idle = fork_idle_peer(NULL);
        patch_function(pool, &held[0], 1);
        end_peer(idle);
        end_peer(fork_idle_peer(NULL));
        CHECK_SYSTEM(raise(SIGKILL));
    }
    int status = 0;
    CHECK_SYSTEM(waitpid(victim, &status, 0));
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    CHECK_SIZE(segments_of(victim), 0);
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
    CASE_IF(a_killed_process_leaves_no_segment, is_native_default),
};

TEST_MAIN(cases, VARIANTS(plain_kinds))
