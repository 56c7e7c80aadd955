/* Keeps the unwinders in step with the core's functions. */
#include "frames/chunks.h"
#include "frames/groups.h"

atomic_uint jm_search_is_due = true;

/*
 * fde holds the one pair of a function that has its frame among its details. A frame that lies
 * elsewhere, and in no table of ours, has been registered by the linker that made it.
 */
static jm_frames frames_of(const jm_arrival *arrival, jm_pair *fde)
{
    const jm_description *only = arrival->functions;
    jm_frames frames = arrival->frames ? *arrival->frames
                                       : jm_frames_of_one(jm_bounds_of(only->start, only->size),
                                                          only->lines ? only->frame : 0, fde);
    frames.range = arrival->range;
    frames.block = arrival->block;
    frames.is_in_chunk = jm_has_chunk_table(arrival->range.low);
    return frames;
}

static void leave_unwinders(void)
{
    jm_resume_signals(&jm_unwinder_signals);
}

static int reserve_frames(const jm_arrival *arrival)
{
    jm_pair fde;
    const jm_frames frames = frames_of(arrival, &fde);
    return jm_unwind_reserve(&frames);
}

static void cancel_frames(const jm_arrival *arrival)
{
    jm_pair fde;
    const jm_frames frames = frames_of(arrival, &fde);
    jm_unwind_cancel(&frames);
    leave_unwinders();
}

static void set_frames(const jm_arrival *arrival)
{
    if (arrival->is_tagged)
        return;
    jm_pair fde;
    const jm_frames frames = frames_of(arrival, &fde);
    jm_unwind_set(&frames);
    if (frames.count && frames.is_in_chunk)
        jm_chunk_table_set(frames.range, frames.fdes->value);
    else if (frames.count)
        jm_search_is_due = true;
    leave_unwinders();
}

static void remove_frames(jm_bounds range)
{
    jm_unwind_set(&(jm_frames){.range = range});
    jm_chunk_table_set(range, 0);
    leave_unwinders();
}

static jm_chunk_frames *cover_chunk(jm_bounds chunk, unsigned shift, uintptr_t end)
{
    jm_chunk_frames *frames = jm_chunk_table_cover(chunk, shift, end);
    jm_search_is_due = true;
    leave_unwinders();
    return frames;
}

static bool vacate_groups(jm_bounds range)
{
    if (!jm_groups_exist())
        return true;
    jm_lock(JM_LOCK_CODE);
    bool is_vacant = jm_groups_vacate(range);
    jm_unlock_unwinders();
    return is_vacant;
}

static int unmap_amid_groups(jm_bounds range, bool can_discard)
{
    jm_lock(JM_LOCK_CODE);
    int error = jm_groups_unmap(range, can_discard);
    jm_unlock_unwinders();
    return error;
}

static bool give_back_gap(void)
{
    if (!jm_groups_have_gaps())
        return false;
    jm_lock(JM_LOCK_CODE);
    bool is_freed = jm_groups_free_gap();
    jm_unlock_unwinders();
    return is_freed;
}

const jm_listener jm_frames_listener = {.admit = reserve_frames,
                                        .cancel = cancel_frames,
                                        .came = set_frames,
                                        .gone = remove_frames,
                                        .cover = cover_chunk,
                                        .forked = jm_libgcc_reset_locks,
                                        .vacate = vacate_groups,
                                        .unmap = unmap_amid_groups,
                                        .give_back = give_back_gap};
