/*
 * When the code layer hears of a block's code, and how that code gets into perf's image.
 *
 * perf knows a sample by its offset in the image, so an offset must keep its name for good. A page
 * therefore moves to a new offset when one of its names goes.
 */
#include "mapper/internal.h"

/* What decides how a page is dealt with. */
typedef struct page_state {
    size_t offset; /* its place in the image, or 0 */
    unsigned prot;
    bool is_there; /* it is mapped from that place */

    bool is_code; /* pages of zeros are not, and there may be gigabytes of them */
} page_state;

static page_state state_of(const jitmem_mapper *mapper, const jm_record *record, uintptr_t address)
{
    const jm_origin *origin = jm_origin_find(mapper, address);
    page_state state = {.offset = jm_origin_offset(origin),
                        .prot = jm_record_prot(record, address)};
    state.is_there = state.offset && origin->backing == JM_IMAGE_COPY;

    state.is_code = state.offset || !jm_page_is_zero(address);
    return state;
}

/* How many bytes from address on are in the image, or can go there, in one piece. */
static size_t run_at(const jitmem_mapper *mapper, const jm_record *record, uintptr_t address,
                     uintptr_t end, page_state *first)
{
    *first = state_of(mapper, record, address);
    size_t run = jitmem_page_size();
    for (; address + run < end; run += jitmem_page_size()) {
        page_state next = state_of(mapper, record, address + run);
        if (next.offset != (first->offset ? first->offset + run : 0) || next.prot != first->prot ||
            next.is_there != first->is_there || next.is_code != first->is_code)
            break;
    }
    return run;
}

void jm_record_announce(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                        bool is_changed)
{
    if (!record->tools)
        return;
    unsigned what = JM_CODE_NEW | (is_changed ? JM_CODE_CHANGED : 0);
    if (record->view || !(jm_tools_needs(record->tools) & JM_NEEDS_IMAGE)) {
        size_t place = record->view ? record->view->dual.offset : 0;
        jm_code_announce((jm_code_event){what, address, size,
                                         place ? place + (address - record->pages.base) : 0});
        return;
    }
    size_t page = jitmem_page_size();
    uintptr_t end = jm_round_up(address + size, page);
    for (uintptr_t at = jm_round_down(address, page), run; at < end; at += run) {
        page_state state;
        run = run_at(mapper, record, at, end, &state);
        /* A copy of writable pages would miss what another thread stores meanwhile. */
        bool is_writable = state.prot & JITMEM_WRITE;
        if (state.is_code && (!state.is_there || (is_changed && !is_writable))) {
            /* If this fails the pages stay as they are, and run without their new names. */
            const jm_replacement job = {
                .address = at, .size = run, .prot = state.prot, .into_image = true};
            jm_code_count(&mapper->code, is_writable && !jm_is_only_thread()
                                             ? -EBUSY
                                             : jm_replace(mapper, record, job));
            state = state_of(mapper, record, at);
        }
        jm_bounds told =
            jm_bounds_common((jm_bounds){at, at + run}, (jm_bounds){address, address + size});
        size_t offset = state.is_there ? state.offset + (told.low - at) : 0;
        jm_code_announce((jm_code_event){what, told.low, told.high - told.low, offset});
    }
}

/* How many bytes of the pages that the range touches can run, and how many cannot. */
static void count_executable(const jm_record *record, jm_bounds range, size_t counts[2])
{
    size_t page = jitmem_page_size();
    uintptr_t end = jm_round_up(range.high, page);
    for (uintptr_t at = jm_round_down(range.low, page), run; at < end; at += run) {
        run = jm_record_run(record, at, end - at);
        counts[(jm_record_prot(record, at) & JITMEM_EXEC) != 0] += run;
    }
}

typedef struct named_range {
    jm_node node; /* first; its key is the start */
    uintptr_t end;
} named_range;

/* A dual block cannot move in the image, so each of its bytes can have one name there, ever. */
static int claim_name(jm_view *view, jm_bounds range)
{
    named_range *named = (named_range *)jm_tree_floor(view->named, range.high - 1);
    if (!view->dual.offset || (named && named->end > range.low))
        return -EBUSY;
    if (!(named = jm_heap_zeroed(1, sizeof *named)))
        return -ENOMEM;
    *named = (named_range){{.key = range.low}, range.high};
    jm_tree_insert(&view->named, &named->node);
    return 0;
}

static int describe(jitmem_mapper *mapper, jitmem_block block, const jitmem_code_details *details)
{
    jm_bounds range = {(uintptr_t)block.base, (uintptr_t)block.base + block.size};
    jm_record *record;
    int error = jm_record_find_users(mapper, block, &record);
    if (error)
        return error;
    jm_code_place place = {.owner = &mapper->code,
                           .range = range,
                           .block = jm_record_bounds(record),
                           .tools = record->tools};
    if (record->view && (jm_tools_needs(place.tools) & JM_NEEDS_IMAGE) &&
        (error = claim_name(record->view, range))) {
        jm_code_count(&mapper->code, error);
        place.tools = jm_tools_without(place.tools, JM_NEEDS_IMAGE);
    }
    if (jm_code_describe(&place, details) != 0)
        return jm_fail_heap("the record of a function");
    record->has_names = true;
    if (!record->tools)
        return 0;
    jm_origins_leave_image(mapper, place.stale);
    /* Otherwise that is left to the call that makes it executable. */
    size_t counts[2] = {0, 0};
    count_executable(record, range, counts);
    record->has_waiting_names |= counts[false] && counts[true];
    if (!counts[false])
        jm_record_announce(mapper, record, range.low, block.size, false);
    return 0;
}

int jm_block_describe(jitmem_mapper *mapper, jitmem_block range, const jitmem_code_details *details)
{
    if (range.size == 0)
        return 0;
    jm_lock(JM_LOCK_MAPPER);
    int error = describe(mapper, range, details);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

int jitmem_name_code(jitmem_mapper *mapper, jitmem_block range, const char *symbol)
{
    JM_KEEP_ERRNO;
    return mapper ? jm_block_describe(mapper, range, &(jitmem_code_details){.symbol = symbol})
                  : jm_fail_null("mapper");
}

void jm_block_leave_image(jitmem_mapper *mapper, jm_bounds range)
{
    jm_lock(JM_LOCK_MAPPER);
    jm_origins_leave_image(mapper, range);
    jm_unlock(JM_LOCK_MAPPER);
}
