/* After fork each side has a pool of its own. */
#include "lib/pools.h"

#include <string.h>
#include <unistd.h>

enum { GENERATIONS = 3, PATCH = 0, RELEASE, ADD, COMMIT, TRIM, CHANGES };

static jitmem_pool *pool;
static function held[4];
static jitmem_span span;
static int span_value;

static void check_all(void)
{
    for (size_t i = 0; i < COUNT(held); i++)
        check_function(held[i]);
}

static void replace(function *target, int value)
{
    const size_t size = target->size;
    release_function(pool, target);
    *target = add_function(pool, size, value);
}

static void change(int kind, int value)
{
    if (kind == PATCH) {
        patch_function(pool, &held[0], value);
        patch_function(pool, &held[1], value + 1);
    } else if (kind == RELEASE) {
        replace(&held[0], value + 2);
        replace(&held[1], value + 3);
    } else if (kind == ADD) {
        const function added = add_function(pool, 64, value + 4);
        release_function(pool, &held[2]);
        held[2] = added;
    } else if (kind == COMMIT) {
        CHECK_INT(code_run(held[3].code), held[3].value);
        const function committed = commit_span(pool, &span, 64, span_value);
        release_function(pool, &held[3]);
        held[3] = committed;
        span = open_span(pool, 200, span_value);
    } else {
        CHECK_OK(jitmem_pool_trim(pool));
    }
}

/* Only the first change meets shared pages, so each kind gets its turn at being that. */
static void change_all(int first, int value)
{
    unsigned char inherited[CODE_SIZE];
    CHECK_INT(memcmp(span.write, inherited, code_write(inherited, span_value)), 0);
    span_value = value + 5;
    code_write(span.write, span_value);
    for (int i = 0; i < CHANGES; i++) {
        change((first + i) % CHANGES, value);
        check_all();
    }
}

/* One side makes all its changes while the other waits, then the other must find none of them. */
static void descend(int first, bool child_leads)
{
    int generation = 1;
    for (; generation <= GENERATIONS; generation++) {
        int turn[2];
        char token = 0;
        CHECK_SYSTEM(pipe(turn));
        const pid_t child = test_fork();
        const bool leads = (child == 0) == child_leads;
        CHECK_SYSTEM(close(turn[!leads]));
        if (!leads)
            CHECK_INT(read(turn[0], &token, 1), 0);
        check_all();
        change_all(first, 100 * generation + (child ? 0 : 50));
        CHECK_SYSTEM(close(turn[leads]));
        if (child != 0) {
            test_wait(child);
            break;
        }
    }
    check_all();
    if (generation > 1)
        _exit(0);
}

static void check_generations(bool child_leads)
{
    for (int first = 0; first < CHANGES; first++) {
        test_context("the first change is of kind %d", first);
        pool = new_pool();
        for (size_t i = 0; i < COUNT(held); i++)
            held[i] = add_function(pool, i == 1 ? 100 * KIB : 64, (int)i);
        replace(&held[2], 9); /* leaves free slots in the thread cache */
        span = open_span(pool, 200, span_value);
        descend(first, child_leads);
        jitmem_pool_free(pool);
    }
}

static void parents_do_not_see_their_childrens_changes(void)
{
    check_generations(true);
}

static void children_do_not_see_their_parents_changes(void)
{
    check_generations(false);
}

static void a_child_may_empty_and_free_the_pool(void)
{
    pool = new_pool();
    for (size_t i = 0; i < COUNT(held); i++)
        held[i] = add_function(pool, 20 * KIB, (int)i);
    const pid_t child = test_fork();
    if (child == 0) {
        for (size_t i = 1; i < COUNT(held); i++) {
            release_function(pool, &held[i]);
            CHECK_OK(jitmem_pool_trim(pool));
        }
        jitmem_pool_free(pool);
        _exit(0);
    }
    test_wait(child);
    check_all();
    jitmem_pool_free(pool);
}

static size_t count_moved(const function *functions, const mapping *before, size_t count)
{
    size_t moved = 0;
    for (size_t i = 0; i < count; i++) {
        mapping now;
        CHECK(mapping_find(functions[i].code, &now));
        moved += now.inode != before[i].inode;
    }
    return moved;
}

/* A copy of shared pages is another file. Private pages are the kernel's to copy. */
static void fork_copies_nothing_and_a_change_keeps_the_name(void)
{
    need(FILE_CODE | FUTURE_SEAL);
    function large[20];
    mapping before[COUNT(large)];
    pool = new_pool();
    for (size_t i = 0; i < COUNT(large); i++) {
        large[i] = add_function(pool, MIB, (int)i);
        CHECK(mapping_find(large[i].code, &before[i]));
    }
    /* On the other backends, the first fork moves the code to where it can be sealed. */
    const pid_t first = test_fork();
    if (first == 0)
        _exit(0);
    test_wait(first);
    CHECK_SIZE(count_moved(large, before, COUNT(large)), backend_is("memfd") ? 0 : COUNT(large));
    for (size_t i = 0; i < COUNT(large); i++)
        CHECK(mapping_find(large[i].code, &before[i]));
    const pid_t child = test_fork();
    CHECK_SIZE(count_moved(large, before, COUNT(large)), 0);
    patch_function(pool, &large[10], child ? 100 : 200);
    CHECK_AT_MOST(count_moved(large, before, COUNT(large)), 1);
    CHECK_INT(shows_name(large[10].code, MIB, TEST_NAME), backend_has_names());
    if (child == 0)
        _exit(0);
    test_wait(child);
    jitmem_pool_free(pool);
}

static bool is_dual_on_linux(void)
{
#ifdef __linux__
    return on_dual();
#else
    return false;
#endif
}

static const test_case cases[] = {
    CASE(parents_do_not_see_their_childrens_changes),
    CASE(children_do_not_see_their_parents_changes),
    CASE(a_child_may_empty_and_free_the_pool),
    CASE_IF(fork_copies_nothing_and_a_change_keeps_the_name, is_dual_on_linux),
};

TEST_MAIN(cases, VARIANTS(strategies))
