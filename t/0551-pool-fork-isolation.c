/* However the processes that share a pool's pages come and go, none changes another's code. */
#include "fixtures/storage/kinds.h"
#include "fixtures/storage/peers.h"

#include <unistd.h>

/* A few pages of them. Each side changes its own residues, so both sides change every page. */
enum { LIVE = 192, SIZE = 64, STRIDE = 16, FIRST_SIDE = 0, SECOND_SIDE = 4, THIRD_SIDE = 8 };

static jitmem_pool *pool;
static function held[LIVE];

static void start(void)
{
    pool = new_kind_pool();
    add_functions(pool, held, LIVE, SIZE);
}

static void change(int side)
{
    check_functions(held, LIVE);
    for (int i = side; i < LIVE; i += STRIDE) {
        const function released = held[i];
        release_function(pool, &held[i]);
        CHECK_INT(jitmem_find_code(released.code, &(jitmem_code_info){0}), -ENOENT);
        CHECK_RESULT(jitmem_pool_find(pool, released.code, &(jitmem_span){0}), -EINVAL);
        CHECK_RESULT(jitmem_pool_release(pool, released.code), -EINVAL);
    }
    for (int i = side; i < LIVE; i += STRIDE) {
        patch_function(pool, &held[i + 1], LIVE + i);
        replace_function(pool, &held[i + 2], 2 * LIVE + i);
    }
    CHECK_OK(jitmem_pool_trim(pool));
    check_functions(held, LIVE);
}

/* One side makes its changes, then the other, and each then finds only its own. */
static void take_turns(peer other, bool leads)
{
    if (!leads)
        await_turn(other);
    change(leads ? FIRST_SIDE : SECOND_SIDE);
    pass_turn(other);
    await_turn(other);
    check_functions(held, LIVE);
    if (leads)
        pass_turn(other);
}

static void take_turns_with_a_child(bool child_leads, void (*prepare_child)(peer))
{
    const peer other = fork_peer();
    if (other.child == 0) {
        if (prepare_child)
            prepare_child(other);
        pass_turn(other);
        take_turns(other, child_leads);
        leave_as_child();
    }
    await_turn(other);
    take_turns(other, !child_leads);
    test_wait(other.child);
    change(THIRD_SIDE);
    jitmem_pool_free(pool);
}

SCRATCH_CASE(the_parent_changes_first)
{
    start();
    take_turns_with_a_child(false, NULL);
}

SCRATCH_CASE(the_child_changes_first)
{
    start();
    take_turns_with_a_child(true, NULL);
}

static void close_descriptors(peer parent)
{
    for (int descriptor = STDERR_FILENO + 1; descriptor < DESCRIPTOR_RANGE; descriptor++)
        if (descriptor != parent.line)
            (void)close(descriptor);
}

SCRATCH_CASE(a_child_that_closes_its_descriptors_still_counts)
{
    start();
    take_turns_with_a_child(false, close_descriptors);
}

SCRATCH_CASE(a_grandchild_whose_parent_has_gone_still_counts)
{
    start();
    const peer other = fork_peer();
    if (other.child == 0) {
        if (test_fork() == 0)
            take_turns(other, false);
        leave_as_child();
    }
    test_wait(other.child);
    take_turns((peer){0, other.line}, true);
    char nothing = 0;
    CHECK_INT(read(other.line, &nothing, 1), 0); /* it has ended, and its files are complete */
    jitmem_pool_free(pool);
}

static void check_held(void)
{
    check_functions(held, LIVE);
}

/* The later child comes and goes, which must not be taken for the end of all sharing. */
SCRATCH_CASE(an_older_child_outlasts_a_younger_one)
{
    start();
    const peer older = fork_idle_peer(check_held);
    end_peer(fork_idle_peer(check_held));
    change(FIRST_SIDE);
    const peer younger = fork_idle_peer(check_held);
    change(SECOND_SIDE);
    end_peer(older);
    change(THIRD_SIDE);
    end_peer(younger);
    jitmem_pool_free(pool);
}

static void change_as_child(void)
{
    change(FIRST_SIDE);
}

SCRATCH_CASE(siblings_share_a_pool_that_their_parent_has_freed)
{
    start();
    const peer watcher = fork_idle_peer(check_held);
    const peer changer = fork_idle_peer(change_as_child);
    jitmem_pool_free(pool);
    end_peer(changer);
    end_peer(watcher);
}

SCRATCH_CASE(all_works_without_memfds)
{
    need(ANONYMOUS_CODE);
    deny_memfd(EPERM);
    start();
    take_turns_with_a_child(false, NULL);
    start();
    take_turns_with_a_child(true, NULL);
}

SCRATCH_CASE(released_code_goes_once_no_child_is_left)
{
    start();
    const peer older = fork_idle_peer(check_held), middle = fork_idle_peer(check_held);
    const peer younger = fork_idle_peer(check_held);
    const function early = held[1], late = held[2];
    release_function(pool, &held[1]);
    end_peer(younger);
    end_peer(older);
    CHECK_OK(jitmem_pool_trim(pool));
    end_peer(middle);
    release_function(pool, &held[2]);
    CHECK(is_gone(early) && is_gone(late));
    jitmem_pool_free(pool);
}

static const test_case cases[] = {
    CASE(the_parent_changes_first),
    CASE(the_child_changes_first),
    CASE(a_child_that_closes_its_descriptors_still_counts),
    CASE(a_grandchild_whose_parent_has_gone_still_counts),
    CASE(an_older_child_outlasts_a_younger_one),
    CASE(siblings_share_a_pool_that_their_parent_has_freed),
    CASE_IF(all_works_without_memfds, runs_natively_on_linux),
    CASE_IF(released_code_goes_once_no_child_is_left, runs_natively_on_linux),
};

TEST_MAIN(cases, VARIANTS(every_kind))
