/* Keeps the unwinders in step with the core's functions. */
#include "code/listener.h"
#include "frames/groups.h"

static jm_frames frames_of(const jm_arrival *arrival)
{
    jm_frames frames = arrival->frames ? *arrival->frames : (jm_frames){0};
    frames.range = arrival->range;
    frames.block = arrival->block;
    return frames;
}

static int reserve_frames(const jm_arrival *arrival)
{
    const jm_frames frames = frames_of(arrival);
    return jm_unwind_reserve(&frames);
}

static void cancel_frames(const jm_arrival *arrival)
{
    const jm_frames frames = frames_of(arrival);
    jm_unwind_cancel(&frames);
}

static void set_frames(const jm_arrival *arrival)
{
    const jm_frames frames = frames_of(arrival);
    jm_unwind_set(&frames);
}

static void remove_frames(jm_bounds range)
{
    jm_unwind_set(&(jm_frames){.range = range});
}

static bool vacate_groups(jm_bounds range)
{
    if (!jm_groups_exist())
        return true;
    jm_lock(JM_LOCK_CODE);
    bool is_vacant = jm_groups_vacate(range);
    jm_unlock(JM_LOCK_CODE);
    return is_vacant;
}

static int unmap_amid_groups(jm_bounds range)
{
    jm_lock(JM_LOCK_CODE);
    int error = jm_groups_unmap(range);
    jm_unlock(JM_LOCK_CODE);
    return error;
}

static bool give_back_gap(void)
{
    if (!jm_groups_have_gaps())
        return false;
    jm_lock(JM_LOCK_CODE);
    bool is_freed = jm_groups_free_gap();
    jm_unlock(JM_LOCK_CODE);
    return is_freed;
}

const jm_listener jm_frames_listener = {.admit = reserve_frames,
                                        .cancel = cancel_frames,
                                        .came = set_frames,
                                        .gone = remove_frames,
                                        .vacate = vacate_groups,
                                        .unmap = unmap_amid_groups,
                                        .give_back = give_back_gap};
