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

int jm_reserve_take(size_t size, jm_reserve **reserve)
{
    jm_lock(JM_LOCK_ENGINE);
    int error = 0;
    if (size)
        error = set_aside(size, reserve);
    else if (!shared_reserve)
        error =
            set_aside(jm_min(USUAL_RESERVE, jm_address_limit() / SHARE_OF_LIMIT), &shared_reserve);
    if (!error && !size)
        *reserve = shared_reserve;
    if (!error)
        (*reserve)->users++;
    jm_unlock(JM_LOCK_ENGINE);
    return error;
}

static void stop_sharing(const jm_reserve *reserve)
{
    if (shared_reserve == reserve)
        shared_reserve = NULL;
}

void jm_reserve_drop(jm_reserve *reserve)
{
    jm_lock(JM_LOCK_ENGINE);
    if (--reserve->users == 0) {
        stop_sharing(reserve);
        jm_drop(reserve->spare.low, jm_bounds_size(reserve->spare));
        jm_heap_free(reserve);
    }
    jm_unlock(JM_LOCK_ENGINE);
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
