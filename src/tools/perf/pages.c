/*
 * The perf file as a source of pages. A dual mapping lives there. Other code is copied there once
 * it can run, and a block that may become writable code starts there, since it cannot be copied
 * later.
 *
 * The source holds JM_LOCK_CODE from open to finish, so that the file keeps its descriptor.
 */
#include "tools/perf/owners.h"
#include "tools/perf/places.h"

/* All of a block that is reserved takes room on the disk. */
enum { LARGEST_RESERVED = 256 * JM_MIB };

enum { MANY_ZEROS = 256 * JM_KIB };

static jm_bounds latest_move;

jm_bounds jm_perf_latest_move(void)
{
    return latest_move;
}

/* How many bytes at the start of the range can be written again where they are, from *offset. */
static size_t rewritable_bytes(jm_bounds range, size_t *offset)
{
    const jm_bounds run = jm_places_run(range, offset);
    size_t size = 0;
    while (*offset && size < jm_bounds_size(run) && jm_place_is_own(jm_place_at(run.low + size)))
        size += jitmem_page_size();
    return size;
}

/* Gives the pages one run of places. A copy keeps those that it has, if they can be extended. */
static int find_places(jm_perf_file *perf, jm_pages *pages)
{
    const size_t size = jm_bounds_size(pages->range);
    const bool may_stay = !pages->is_dual && !pages->is_blank;
    size_t kept = may_stay ? rewritable_bytes(pages->range, &pages->offset) : 0;
    if (kept > 0 && kept < size) {
        const bool is_extended = jm_perf_extend(perf, pages->offset + kept, size - kept);
        kept = is_extended ? kept : 0;
    }
    latest_move = (jm_bounds){pages->range.low + kept, pages->range.high};
    return kept ? 0 : jm_perf_reserve(perf, size, &pages->offset);
}

static bool continues_below(const jm_perf_file *perf, const jm_pages *pages)
{
    const jm_page_place *below = jm_place_at(pages->range.low - jitmem_page_size());
    return below && (below->page + 1) * jitmem_page_size() == pages->offset &&
           below->opening == (uint16_t)perf->output.mark;
}

static int open_in_perf_file(jm_pages *pages)
{
    const jm_code_owner *owner = jm_mapper_code(pages->mapper);
    jm_perf_file *perf = jm_perf_file_of(owner);
    if (!perf || !jm_places_make(perf, pages->block))
        return -ENOMEM;
    int error = jm_perf_prepare(perf, owner->name);
    if (!error)
        error = find_places(perf, pages);
    if (error)
        return error;
    pages->file = perf->output.file;
    pages->is_named = true;
    pages->may_be_used = true;
    pages->is_reserved = pages->is_blank || pages->is_pinned;
    pages->continues = continues_below(perf, pages);
    return 0;
}

static int open_perf_pages(jm_pages *pages)
{
    if (pages->is_blank && jm_bounds_size(pages->block) > LARGEST_RESERVED)
        return -EFBIG;
    jm_lock(JM_LOCK_CODE);
    int error = open_in_perf_file(pages);
    if (error)
        jm_unlock(JM_LOCK_CODE);
    return error;
}

/* On tmpfs, even a private view of a hole takes room. */
static int back_perf_pages(jm_pages *pages)
{
    const size_t end = pages->offset + jm_bounds_size(pages->range);
    return pages->is_reserved ? jm_file_grow(pages->file, pages->offset, end, true) : 0;
}

/* Takes pages of one block out of their places, and frees the room of those that were reserved. */
static void vacate_places(const jm_places *places, jm_bounds range)
{
    const size_t page = jitmem_page_size();
    jm_page_place *place = jm_place_at(range.low);
    const jm_page_place *end = place + jm_bounds_size(range) / page;
    while (place < end) {
        const uint32_t first = place->page;
        size_t count = 0;
        while (place + count < end && jm_place_is_own(&place[count]) &&
               place[count].page == first + count)
            count++;
        if (count && places->is_reserved && jm_output_prepare(&places->perf->output) == 0)
            jm_file_discard(places->perf->output.file, first * page, count * page);
        for (count = jm_max(count, 1); count > 0; count--, place++)
            if (place->page)
                *place = (jm_page_place){0};
    }
}

static void note_places(jm_places *places, const jm_pages *pages)
{
    const size_t page = jitmem_page_size();
    const jm_bounds moved = jm_bounds_common(latest_move, pages->block);
    if (places->is_reserved && moved.low < moved.high)
        vacate_places(places, moved);
    places->is_reserved |= pages->is_reserved && !pages->is_dual;
    places->is_fixed = pages->is_blank && pages->is_dual;
    for (size_t done = 0; done < jm_bounds_size(pages->range); done += page)
        *jm_place_at(pages->range.low + done) =
            (jm_page_place){.page = (uint32_t)((pages->offset + done) / page),
                            .forks = jm_fork_count(),
                            .opening = (uint16_t)places->perf->output.mark};
}

static void finish_perf_pages(jm_pages *pages, bool is_shown)
{
    jm_places *places = jm_places_at(pages->block.low);
    const size_t kept = latest_move.low - pages->range.low;
    if (is_shown)
        note_places(places, pages);
    else if (latest_move.low < latest_move.high)
        jm_perf_unreserve(places->perf, pages->offset + kept, jm_bounds_size(latest_move));
    jm_unlock(JM_LOCK_CODE);
}

static bool start_in_perf_file(jitmem_mapper *mapper, jm_block *block, jm_bounds range)
{
    if (!jm_block_may_be_writable_code(block) ||
        jm_bounds_size(jm_block_range(block)) > LARGEST_RESERVED)
        return false;
    const jm_replacement job = {.range = range,
                                .prot = jm_page_prot(block, range.low),
                                .source = &jm_perf_source,
                                .is_blank = true};
    int error = jm_replace(block, job);
    jm_code_count(jm_mapper_code(mapper), error);
    return !error;
}

/* What decides whether a page has to be copied. */
typedef struct page_state {
    unsigned prot;
    bool is_there; /* it is mapped from its place */
    bool is_copy;
    bool is_code; /* pages of zeros are not, and there may be gigabytes of them */
} page_state;

static page_state state_of_page(const jm_block *block, uintptr_t address, bool has_place)
{
    return (page_state){.prot = jm_page_prot(block, address),
                        .is_there = has_place && jm_page_source(block, address) == &jm_perf_source,
                        .is_copy = jm_page_source(block, address) != NULL,
                        .is_code = has_place || !jm_page_is_zero(address)};
}

/* The pages at the start of the range that have one state. All of it has places, or none. */
static jm_bounds run_in_state(const jm_block *block, jm_bounds range, bool has_place,
                              page_state *state)
{
    *state = state_of_page(block, range.low, has_place);
    uintptr_t end = range.low + jitmem_page_size();
    for (; end < range.high; end += jitmem_page_size()) {
        const page_state next = state_of_page(block, end, has_place);
        if (next.prot != state->prot || next.is_there != state->is_there ||
            next.is_copy != state->is_copy || next.is_code != state->is_code)
            break;
    }
    return (jm_bounds){range.low, end};
}

static int copy_to_perf_file(jm_block *block, jm_bounds run, page_state state, bool is_changed)
{
    const bool is_writable = state.prot & JITMEM_WRITE;
    /* Reading zeros has put them in the page tables, where they would slow each later flip. */
    if (!state.is_code && !state.is_copy && !is_writable && jm_bounds_size(run) >= MANY_ZEROS)
        jm_discard(run.low, jm_bounds_size(run), state.prot);
    if (!state.is_code || (state.is_there && (!is_changed || is_writable)))
        return 0;
    /* A copy of writable pages would miss what another thread stores meanwhile. */
    if (is_writable && !jm_is_only_thread())
        return -EBUSY;
    return jm_replace(
        block, (jm_replacement){.range = run, .prot = state.prot, .source = &jm_perf_source});
}

/* Where this fails the pages stay as they are, and run without their new names. */
static void take_into_perf_file(jitmem_mapper *mapper, jm_block *block, jm_bounds range,
                                bool is_changed)
{
    for (range = jm_pages_around(range); range.low < range.high;) {
        size_t offset;
        jm_lock(JM_LOCK_CODE);
        jm_bounds alike = jm_places_run(range, &offset);
        jm_unlock(JM_LOCK_CODE);
        range.low = alike.high;
        for (jm_bounds run; alike.low < alike.high; alike.low = run.high) {
            page_state state;
            run = run_in_state(block, alike, offset != 0, &state);
            jm_code_count(jm_mapper_code(mapper), copy_to_perf_file(block, run, state, is_changed));
        }
    }
}

static void spend_places(jm_bounds range)
{
    jm_lock(JM_LOCK_CODE);
    for (uintptr_t at = jm_pages_around(range).low; at < range.high; at += jitmem_page_size()) {
        jm_page_place *place = jm_place_at(at);
        if (place && place->page)
            place->is_spent = true;
    }
    jm_unlock(JM_LOCK_CODE);
}

static void discard_perf_pages(jm_bounds range)
{
    jm_lock(JM_LOCK_CODE);
    const jm_places *places = jm_places_at(range.low);
    if (places)
        vacate_places(places, range);
    jm_unlock(JM_LOCK_CODE);
}

static void release_perf_pages(jm_bounds block)
{
    jm_lock(JM_LOCK_CODE);
    jm_places *places = jm_places_at(block.low);
    if (places && places->is_reserved)
        vacate_places(places, block);
    if (places)
        jm_places_drop(places);
    jm_unlock(JM_LOCK_CODE);
}

const jm_source jm_perf_source = {.open = open_perf_pages,
                                  .back = back_perf_pages,
                                  .finish = finish_perf_pages,
                                  .outlives_mappings = true,
                                  .prepare = start_in_perf_file,
                                  .take = take_into_perf_file,
                                  .renew = spend_places,
                                  .discard = discard_perf_pages,
                                  .release = release_perf_pages};
