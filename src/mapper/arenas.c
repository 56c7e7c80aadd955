/*
 * Keeps the number of mappings low when blocks are many.
 *
 * The kernel merges neighbouring mappings that have one protection and consecutive file offsets. So
 * beyond the first few, which change protection faster on their own, the blocks of each purpose are
 * carved in order from a reservation of inaccessible pages. A released block is unmapped, which
 * costs one mapping where an inaccessible gap would cost two, and its place and offset are
 * remembered so that a later block can close the hole.
 */
#include "mapper/internal.h"

enum {
    BLOCKS_ALONE = 16,
    SMALLEST_RESERVATION = 256 * JM_KIB,
    LARGEST_RESERVATION = JM_LARGEST_COMMON,
    LEAST_BLOCKS_PER_RESERVATION = 8
};

static jm_block **holes_of_size(jm_arena *arena, size_t size)
{
    size_t pages = size / jitmem_page_size();
    return pages <= JM_HOLE_SIZES ? &arena->holes[pages - 1] : NULL;
}

void jm_arena_give(jm_block *block)
{
    jitmem_mapper *mapper = block->mapper;
    jm_arena *arena = &mapper->arenas[block->purpose];
    jm_block **holes = holes_of_size(arena, block->size);
    const jm_zeros zeros = block->zeros;
    bool is_in_one_view = !zeros.view_size || zeros.offset + block->size <= zeros.view_size;
    if (zeros.base == mapper->last_placed)
        mapper->last_placed = 0;
    if (holes && block->is_carved && is_in_one_view && arena->live_blocks > 0) {
        *block = (jm_block){.zeros = zeros, .next_hole = *holes};
        *holes = block;
    } else {
        jm_heap_free(block);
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

/* Anonymous pages serve only for as long as names cannot be had. */
static bool may_serve(jitmem_mapper *mapper, const jm_zeros *zeros)
{
    return zeros->view_size || jm_zero_file_prepare(mapper, JM_SMALLEST_VIEW) != 0;
}

/* Anyone may have mapped something there since, and only the same file would merge. */
static bool fill_hole(jitmem_mapper *mapper, const jm_request *request, jm_zeros *hole)
{
    bool has_file = hole->view_size != 0;
    if (has_file &&
        (hole->file != mapper->zero_files_opened || !jm_descriptor_check(&mapper->zero_file)))
        return false;
    if (!may_serve(mapper, hole))
        return false;
    int file = has_file ? mapper->zero_file.file : JM_NO_FILE;
    return jm_map(&hole->base, request->size, request->prot, JM_IF_FREE, file, hole->offset) == 0;
}

/* The first holes that are far from the hint stay for other hints, and later ones are forgotten. */
static bool take_hole(jitmem_mapper *mapper, const jm_request *request, size_t near,
                      jm_zeros *zeros)
{
    enum { MOST_PASSED = 64 };
    jm_block **link = holes_of_size(&mapper->arenas[request->purpose], request->size);
    for (size_t passed = 0; link && *link;) {
        jm_block *hole = *link;
        const bool is_near = jm_distance(request->hint, hole->zeros.base) <= near;
        if (!is_near && passed++ < MOST_PASSED) {
            link = &hole->next_hole;
            continue;
        }
        *zeros = hole->zeros;
        *link = hole->next_hole;
        jm_heap_free(hole);
        if (is_near && fill_hole(mapper, request, zeros))
            return true;
    }
    return false;
}

static void drop_reservation(jm_reservation *reservation)
{
    jm_drop(reservation->zeros.base, reservation->size);
    reservation->size = 0;
}

void jm_arena_clear(jm_arena *arena)
{
    for (size_t index = 0; index < JM_HOLE_SIZES; index++)
        while (arena->holes[index]) {
            jm_block *hole = arena->holes[index];
            arena->holes[index] = hole->next_hole;
            jm_heap_free(hole);
        }
    for (size_t index = 0; index < JM_RESERVATIONS; index++)
        drop_reservation(&arena->reservations[index]);
}

/* The reservation for this hint, or else the one that has been idle longest, moved to the front. */
static bool choose_reservation(jm_arena *arena, uintptr_t hint, size_t near)
{
    size_t index = 0;
    for (; index < JM_RESERVATIONS; index++) {
        const jm_reservation *reservation = &arena->reservations[index];
        if (reservation->size && (jm_distance(hint, reservation->zeros.base) <= near ||
                                  jm_distance(hint, reservation->hint) <= JM_NEAR))
            break;
    }
    jm_reservation chosen = arena->reservations[jm_min(index, JM_RESERVATIONS - 1)];
    memmove(arena->reservations + 1, arena->reservations,
            jm_min(index, JM_RESERVATIONS - 1) * sizeof chosen);
    arena->reservations[0] = chosen;
    return index < JM_RESERVATIONS;
}

static bool find_reservation(jitmem_mapper *mapper, jm_arena *arena, const jm_request *request,
                             size_t near)
{
    jm_reservation *reservation = &arena->reservations[0];
    if (choose_reservation(arena, request->hint, near) && reservation->size >= request->size &&
        may_serve(mapper, &reservation->zeros))
        return true;
    /* Half of what is live: the number of reservations grows with the logarithm of the total. */
    size_t size = jm_max(mapper->stats.live_bytes[request->purpose] / 2, SMALLEST_RESERVATION);
    size = jm_round_up(jm_min(size, LARGEST_RESERVATION), jitmem_page_size());
    if (request->size > size / LEAST_BLOCKS_PER_RESERVATION)
        return false;
    drop_reservation(reservation);
    /* A crowded reach or a limit may leave room for a smaller one. */
    for (; size / 2 >= request->size; size = jm_round_down(size / 4, jitmem_page_size())) {
        jm_request wanted = {.purpose = request->purpose,
                             .size = size,
                             .hint = request->hint,
                             .bounds = JM_EVERYWHERE};
        if (jm_zeros_map(mapper, &wanted, &reservation->zeros) == 0) {
            reservation->size = size;
            reservation->hint = request->hint;
            return true;
        }
    }
    return false;
}

static bool carve(jm_reservation *reservation, const jm_request *request, jm_zeros *zeros)
{
    if (jm_set_protection(reservation->zeros.base, request->size, request->prot) != 0) {
        jm_set_protection(reservation->zeros.base, request->size, JITMEM_NONE);
        return false;
    }
    *zeros = reservation->zeros;
    reservation->zeros.base += request->size;
    reservation->size -= request->size;
    if (zeros->view_size)
        reservation->zeros.offset = (zeros->offset + request->size) % zeros->view_size;
    return true;
}

bool jm_arena_carve(jitmem_mapper *mapper, const jm_request *request, jm_zeros *zeros)
{
    jm_arena *arena = &mapper->arenas[request->purpose];
    /* The first chunks of many pools become neighbours too, so that their frames can be grouped. */
    bool is_small_chunk = request->is_dual && request->is_owned && !request->alignment &&
                          request->size <= SMALLEST_RESERVATION;
    if (arena->live_blocks < BLOCKS_ALONE || (request->is_alone && !is_small_chunk) ||
        jm_is_bounded(request->bounds))
        return false;
    size_t near = nearness(mapper, request);
    if (take_hole(mapper, request, near, zeros))
        return true;
    if (!find_reservation(mapper, arena, request, near))
        return false;
    return carve(&arena->reservations[0], request, zeros);
}
