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
        *record = (jm_record){.pages = *pages, .next_hole = *holes};
        *holes = record;
    } else {
        jm_heap_free(record);
    }
}

/* The mapper's own blocks may be what lies between, unless there is room at the hint itself. */
static size_t nearness(const jitmem_mapper *mapper, const jm_request *request)
{
    size_t page = jitmem_page_size();
    if (!request->hint)
        return SIZE_MAX;
    bool is_crowded = jm_is_mapped(jm_round_down(request->hint, page), page);
    return JM_NEAR + (is_crowded ? 2 * jm_min(jm_live_bytes(mapper), SIZE_MAX / 4) : 0);
}

/* Without the descriptor, the same file can still be had by stretching the block below a hole. */
static bool stretch_into(jitmem_mapper *mapper, const jm_request *request, jm_pages *hole)
{
    const jm_record *below = (const jm_record *)jm_tree_floor(mapper->records, hole->base);
    if (!below || below->is_sealed || below->filing || !below->is_carved ||
        below->pages.file != hole->file || below->pages.tile != hole->tile ||
        below->pages.offset + (hole->base - below->pages.base) != hole->offset ||
        below->pages.base + below->size > hole->base)
        return false;
    uintptr_t end = below->pages.base + below->size;
    if (jm_stretch(end, request->size) != 0)
        return false;
    if (jm_set_protection(end, request->size, request->prot) != 0) {
        jm_drop(end, request->size);
        return false;
    }
    hole->offset -= hole->base - end;
    hole->base = end;
    return true;
}

/* Anyone may have mapped something there since, and only the same file would merge. */
static bool fill_hole(jitmem_mapper *mapper, const jm_request *request, jm_pages *hole)
{
    if (hole->tile &&
        (hole->file != mapper->zero_files_opened || !jm_held_check(&mapper->zero_file)))
        return stretch_into(mapper, request, hole);
    int file = hole->tile ? mapper->zero_file.file : JM_NO_FILE;
    return jm_map(&hole->base, request->size, request->prot, JM_IF_FREE, file, hole->offset) == 0;
}

static bool take_hole(jitmem_mapper *mapper, const jm_request *request, size_t near,
                      jm_pages *pages)
{
    jm_record **holes = holes_of_size(&mapper->lanes[request->purpose], request->size);
    bool is_filled = false;
    while (holes && *holes && !is_filled) {
        jm_record *hole = *holes;
        *pages = hole->pages;
        is_filled =
            jm_distance(request->hint, pages->base) <= near && fill_hole(mapper, request, pages);
        if (is_filled && pages->base != hole->pages.base) /* it was the one below that got filled */
            break;
        *holes = hole->next_hole;
        jm_heap_free(hole);
    }
    return is_filled;
}

static void drop_window(jm_window *window)
{
    jm_drop(window->pages.base, window->size);
    window->size = 0;
}

void jm_lane_clear(jm_lane *lane)
{
    for (size_t index = 0; index < JM_HOLE_SIZES; index++)
        while (lane->holes[index]) {
            jm_record *hole = lane->holes[index];
            lane->holes[index] = hole->next_hole;
            jm_heap_free(hole);
        }
    for (size_t index = 0; index < JM_WINDOWS; index++)
        drop_window(&lane->windows[index]);
}

/* The window for this hint, or else the one that has been idle longest, moved to the front. */
static bool choose_window(jm_lane *lane, uintptr_t hint, size_t near)
{
    size_t index = 0;
    for (; index < JM_WINDOWS; index++) {
        const jm_window *window = &lane->windows[index];
        if (window->size && (jm_distance(hint, window->pages.base) <= near ||
                             jm_distance(hint, window->hint) <= JM_NEAR))
            break;
    }
    jm_window chosen = lane->windows[jm_min(index, JM_WINDOWS - 1)];
    memmove(lane->windows + 1, lane->windows, jm_min(index, JM_WINDOWS - 1) * sizeof chosen);
    lane->windows[0] = chosen;
    return index < JM_WINDOWS;
}

static bool find_window(jitmem_mapper *mapper, jm_lane *lane, const jm_request *request,
                        size_t near)
{
    jm_window *window = &lane->windows[0];
    /* An anonymous window serves only for as long as names cannot be had. */
    if (choose_window(lane, request->hint, near) && window->size >= request->size &&
        (window->pages.tile || jm_zero_file_prepare(mapper, JM_SMALLEST_TILE) != 0))
        return true;
    /* Half of what is live: the number of windows grows with the logarithm of the total. */
    size_t size = jm_max(mapper->stats.live_bytes[request->purpose] / 2, SMALLEST_WINDOW);
    size = jm_round_up(jm_min(size, LARGEST_WINDOW), jitmem_page_size());
    if (request->size > size / LEAST_BLOCKS_PER_WINDOW)
        return false;
    drop_window(window);
    /* A crowded reach or a limit may leave room for a smaller one. */
    for (; size / 2 >= request->size; size = jm_round_down(size / 4, jitmem_page_size())) {
        jm_request wanted = {.purpose = request->purpose,
                             .size = size,
                             .hint = request->hint,
                             .bounds = JM_EVERYWHERE};
        if (jm_pages_map(mapper, &wanted, &window->pages) == 0) {
            window->size = size;
            window->hint = request->hint;
            return true;
        }
    }
    return false;
}

static bool carve(jm_window *window, const jm_request *request, jm_pages *pages)
{
    if (jm_set_protection(window->pages.base, request->size, request->prot) != 0) {
        jm_set_protection(window->pages.base, request->size, JITMEM_NONE);
        return false;
    }
    *pages = window->pages;
    window->pages.base += request->size;
    window->size -= request->size;
    if (pages->tile)
        window->pages.offset = (pages->offset + request->size) % pages->tile;
    return true;
}

bool jm_lane_carve(jitmem_mapper *mapper, const jm_request *request, jm_pages *pages)
{
    jm_lane *lane = &mapper->lanes[request->purpose];
    if (lane->live_blocks < BLOCKS_ALONE || request->is_chunk || jm_is_bounded(request->bounds))
        return false;
    size_t near = nearness(mapper, request);
    return take_hole(mapper, request, near, pages) ||
           (find_window(mapper, lane, request, near) && carve(&lane->windows[0], request, pages));
}
