/* Under mlockall the kernel backs pages unasked and will not discard them. Statistics stay true. */
#include "fixtures/storage/kinds.h"

#include <string.h>
#include <sys/mman.h>

/* Linux 4.4's MCL_ONFAULT, which old C libraries lack. */
enum { ON_FAULT = 4 };

enum { PAYLOAD = 20 * MIB, LOCKABLE = 128 * MIB };

static function held[PAYLOAD / (4 * KIB)];

static size_t memory_in_use(void)
{
    static const char path[] = "/proc/self/smaps_rollup";
    return proc_bytes(path, "Pss_Anon:") + proc_bytes(path, "Pss_Shmem:");
}

static void lock_all(int flags)
{
    if (mlockall(flags) != 0)
        test_skip("mlockall is refused: %s", strerror(errno));
}

/* Also brings in the pages of the program itself, so that they are not taken for the pool's. */
static void need_room_to_lock(void)
{
    skip_under_sanitizer("the sanitizer ignores mlockall");
    struct rlimit limit;
    CHECK_SYSTEM(getrlimit(RLIMIT_MEMLOCK, &limit));
    set_limit(RLIMIT_MEMLOCK, limit.rlim_max);
    lock_all(MCL_CURRENT | MCL_FUTURE);
    void *room = mmap(NULL, LOCKABLE, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (room == MAP_FAILED)
        test_skip("RLIMIT_MEMLOCK is below %d MiB", (int)(LOCKABLE / MIB));
    CHECK_SYSTEM(munmap(room, LOCKABLE));
    CHECK_SYSTEM(munlockall());
}

static void check_statistics(jitmem_pool *pool, size_t before, bool is_exact)
{
    const size_t reported = pool_stats(pool).resident_bytes, now = memory_in_use();
    const size_t measured = now > before ? now - before : 0;
    /* The pool's tables are no code pages. Before Linux 5.18 their unused parts stay too. */
    const size_t tables = system_has(LOCKED_DISCARD) ? 3 * MIB : 4 * MIB;
    CHECK_AT_MOST(measured, reported + tables);
    CHECK_AT_MOST(reported, is_exact ? measured + tables : pool_stats(pool).mapped_bytes);
}

static void check_locked(int from_the_start, int after_the_fill)
{
    const size_t count = PAYLOAD / PAGE;
    /* Locked pages that the system will not take back count even before they are touched. */
    const bool is_exact = !(from_the_start & ON_FAULT) || system_has(LOCKED_DISCARD);
    need(SMALL_FILE_PAGES);
    need_room_to_lock();
    const size_t before = memory_in_use();
    if (from_the_start)
        lock_all(from_the_start);
    jitmem_pool *pool = new_kind_pool();
    add_functions(pool, held, count, PAGE);
    check_functions(held, count); /* pages of a file count only once they have been used */
    test_context("full");
    check_statistics(pool, before, is_exact);
    if (after_the_fill)
        lock_all(after_the_fill);
    for (size_t i = 0; i < count; i++)
        if (i % 64)
            CHECK_OK(jitmem_pool_release(pool, held[i].code));
    CHECK_OK(jitmem_pool_trim(pool));
    test_context("trimmed");
    check_statistics(pool, before, is_exact);
    for (size_t i = 0; i < count; i += 64) {
        check_function(held[i]);
        CHECK(is_gone(held[i + 2]));
    }
    exercise_pool(pool);
    jitmem_pool_free(pool);
}

static void future_pages_are_locked(void)
{
    check_locked(MCL_FUTURE, 0);
}

static void future_pages_are_locked_when_touched(void)
{
    check_locked(MCL_FUTURE | ON_FAULT, 0);
}

static void a_full_pool_is_locked(void)
{
    check_locked(0, MCL_CURRENT);
}

static const test_case cases[] = {
    CASE_IF(future_pages_are_locked, runs_natively_on_linux),
    CASE_IF(future_pages_are_locked_when_touched, runs_natively_on_linux),
    CASE_IF(a_full_pool_is_locked, runs_natively_on_linux),
};

TEST_MAIN(cases, VARIANTS(plain_kinds))
