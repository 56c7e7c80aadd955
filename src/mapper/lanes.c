/*
 * Keeps the number of mappings low when blocks are many.
 *
 * The kernel merges neighbouring mappings that have one protection and consecutive file offsets. So
 * beyond the first few, which change protection faster on their own, the blocks of each purpose are
 * carved in order from a window of inaccessible pages. A released block is unmapped, which costs
 * one mapping where an inaccessible gap would cost two, and its place and offset are remembered so
 * that a later block can close the hole.
 */
#include "mapper/internal.h"

enum {
    BLOCKS_ALONE = 16,
    SMALLEST_WINDOW = 256 * JM_KIB,
    LARGEST_WINDOW = 32 * JM_MIB,
    LEAST_BLOCKS_PER_WINDOW = 8
};

static jm_record **holes_of_size(jm_lane *lane, size_t size)
{
    size_t pages = size / jitmem_page_size();
    return pages <= JM_HOLE_SIZES ? &lane->holes[pages - 1] : NULL;
}

void jm_lane_keep_hole(jitmem_mapper *mapper, jm_record *record)
{
    jm_lane *lane = &mapper->lanes[record->purpose];
    jm_record **holes = holes_of_size(lane, record->size);
    const jm_pages *pages = &record->pages;
    bool in_one_piece =
        pages->tile ? pages->offset + record->size <= pages->tile : mapper->is_anonymous;
    if (holes && record->is_carved && in_one_piece && lane->live_blocks > 0) {
        *record = (jm_record){.pages = *pages, .is_carved = true, .next_hole = *holes};
        *holes = record;
    } else {
        jm_heap_free(record);
    }
}

/* Anyone may have mapped something there since, and only the same file would merge. */
static bool fill_hole(jitmem_mapper *mapper, const jm_request *request, jm_pages *hole)
{
    int file = JM_NO_FILE;
    if (hole->tile) {
        if (hole->file != mapper->zero_files_opened || !jm_held_check(&mapper->zero_file))
            return false;
        file = mapper->zero_file.file;
    }
    return jm_map(&hole->base, request->size, request->prot, JM_IF_FREE, file, hole->offset) == 0;
}

static jm_record *take_hole(jitmem_mapper *mapper, const jm_request *request)
{
    jm_record **holes = holes_of_size(&mapper->lanes[request->purpose], request->size);
    while (holes && *holes) {
        jm_record *hole = *holes;
        if (request->hint && !jm_is_near(request->hint, hole->pages.base))
            break;
        *holes = hole->next_hole;
        if (fill_hole(mapper, request, &hole->pages))
            return hole;
        jm_heap_free(hole);
    }
    return NULL;
}

static int drop_window(jm_lane *lane)
{
    int error = lane->window_size ? jm_unmap(lane->window.base, lane->window_size) : 0;
    if (!error)
        lane->window_size = 0;
    return error;
}

int jm_lane_clear(jm_lane *lane)
{
    for (size_t index = 0; index < JM_HOLE_SIZES; index++)
        while (lane->holes[index]) {
            jm_record *hole = lane->holes[index];
            lane->holes[index] = hole->next_hole;
            jm_heap_free(hole);
        }
    return drop_window(lane);
}

static bool window_serves(jitmem_mapper *mapper, const jm_lane *lane, const jm_request *request)
{
    uintptr_t hint = request->hint;
    if (lane->window_size < request->size)
        return false;
    if (hint && !jm_is_near(hint, lane->window_hint) && !jm_is_near(hint, lane->window.base))
        return false;
    /* An anonymous window serves only for as long as names cannot be had. */
    return lane->window.tile || jm_zero_file_prepare(mapper, JM_SMALLEST_TILE) != 0;
}

static bool find_window(jitmem_mapper *mapper, jm_lane *lane, const jm_request *request)
{
    if (window_serves(mapper, lane, request))
        return true;
    /* Half of what is live: the number of windows grows with the logarithm of the total. */
    size_t size = jm_max(mapper->stats.live_bytes[request->purpose] / 2, SMALLEST_WINDOW);
    size = jm_round_up(jm_min(size, LARGEST_WINDOW), jitmem_page_size());
    if (request->size > size / LEAST_BLOCKS_PER_WINDOW || drop_window(lane) != 0)
        return false;
    /* A crowded reach or a limit may leave room for a smaller one. */
    for (; size / 2 >= request->size; size = jm_round_down(size / 4, jitmem_page_size())) {
        jm_request window = {.purpose = request->purpose,
                             .size = size,
                             .hint = request->hint,
                             .bounds = JM_EVERYWHERE};
        if (jm_pages_map(mapper, &window, &lane->window) == 0) {
            lane->window_size = size;
            lane->window_hint = request->hint;
            return true;
        }
    }
    return false;
}

jm_record *jm_lane_carve(jitmem_mapper *mapper, const jm_request *request)
{
    jm_lane *lane = &mapper->lanes[request->purpose];
    if (lane->live_blocks < BLOCKS_ALONE || request->is_chunk || jm_is_bounded(request->bounds))
        return NULL;
    jm_record *record = take_hole(mapper, request);
    if (record || !find_window(mapper, lane, request))
        return record;

    record = jm_heap_zeroed(1, sizeof *record);
    if (!record)
        return NULL;
    if (jm_set_protection(lane->window.base, request->size, request->prot) != 0) {
        jm_set_protection(lane->window.base, request->size, JITMEM_NONE);
        jm_heap_free(record);
        return NULL;
    }
    record->pages = lane->window;
    record->is_carved = true;
    lane->window.base += request->size;
    lane->window_size -= request->size;
    if (lane->window.tile)
        lane->window.offset = (lane->window.offset + request->size) % lane->window.tile;
    return record;
}
