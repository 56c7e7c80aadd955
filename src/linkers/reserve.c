/*
 * A program may have a mapper for each of thousands of executables, so they share one reserve. Once
 * that has had to be drawn on, its neighbourhood is full, and later mappers get a new one.
 */
#include "linkers/reserve.h"

#include "base/error.h"

enum { USUAL_RESERVE = 256 * JM_MIB, SHARE_OF_LIMIT = 32 };

/* All of this is under JM_LOCK_ENGINE. */
struct jm_reserve {
    uintptr_t anchor;
    jm_bounds spare;
    size_t users;
    bool was_shared; /* and is no longer */
};

static jm_reserve *shared_reserve;

static int set_aside(size_t size, jm_reserve **reserve)
{
    jm_reserve *made = jm_heap_zeroed(1, sizeof *made);
    if (!made)
        return jm_fail_heap("RuntimeDyld's memory");
    for (size = jm_max(jm_min(size, JM_RESERVE_REACH), JM_MIB); size >= JM_MIB; size /= 2) {
        size = jm_round_up(size, jitmem_page_size());
        if (jm_map(&made->anchor, size, JITMEM_NONE, JM_ANYWHERE, JM_NO_FILE, 0) == 0) {
            made->spare = jm_bounds_of(made->anchor, size);
            *reserve = made;
            return 0;
        }
    }
    jm_heap_free(made);
    return jm_fail(-ENOMEM, "cannot set 1 MiB of addresses aside for RuntimeDyld: %s",
                   jm_why_no_memory());
}

static int take_reserve(size_t size, jm_reserve **reserve)
{
    int error = 0;
    if (size)
        error = set_aside(size, reserve);
    else if (!shared_reserve)
        error =
            set_aside(jm_min(USUAL_RESERVE, jm_address_limit() / SHARE_OF_LIMIT), &shared_reserve);
    if (error)
        return error;
    if (!size)
        *reserve = shared_reserve;
    (*reserve)->users++;
    return 0;
}

static void stop_sharing(jm_reserve *reserve)
{
    if (shared_reserve != reserve)
        return;
    shared_reserve = NULL;
    reserve->was_shared = true;
}

static void drop_reserve(jm_reserve *reserve)
{
    if (--reserve->users > 0)
        return;
    stop_sharing(reserve);
    jm_drop(reserve->spare.low, jm_bounds_size(reserve->spare));
    jm_heap_free(reserve);
}

int jm_reserve_take(size_t size, jm_reserve **reserve)
{
    jm_lock(JM_LOCK_ENGINE);
    int error = take_reserve(size, reserve);
    jm_unlock(JM_LOCK_ENGINE);
    return error;
}

void jm_reserve_drop(jm_reserve *reserve)
{
    jm_lock(JM_LOCK_ENGINE);
    drop_reserve(reserve);
    jm_unlock(JM_LOCK_ENGINE);
}

void jm_reserve_renew(jm_reserve **reserve, jitmem_mapper *mapper)
{
    jm_reserve *newer;
    if (!(*reserve)->was_shared || take_reserve(0, &newer) != 0)
        return;
    const bool has_moved = jm_mapper_move(mapper, newer->anchor);
    drop_reserve(has_moved ? *reserve : newer);
    if (has_moved)
        *reserve = newer;
}

uintptr_t jm_reserve_anchor(const jm_reserve *reserve)
{
    return reserve->anchor;
}

bool jm_reserve_hand_over(jm_reserve *reserve, size_t wanted)
{
    const size_t handed_over = reserve->spare.low - reserve->anchor;
    const size_t size =
        jm_min(jm_max(jm_max(wanted, handed_over), JM_MIB), jm_bounds_size(reserve->spare));
    stop_sharing(reserve);
    jm_drop(reserve->spare.low, size);
    reserve->spare.low += size;
    return size > 0;
}
