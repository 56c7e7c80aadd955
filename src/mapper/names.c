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

void jm_record_start_in_image(jitmem_mapper *mapper, jm_record *record)
{
    enum { LARGEST = 256 * JM_MIB }; /* all of it takes room on the disk */
    bool may_be_wx = (mapper->flags & JITMEM_ALLOW_WX) &&
                     (record->purpose == JITMEM_CODE || (record->prot & JITMEM_EXEC));
    if (!may_be_wx || record->is_owned || record->size > LARGEST ||
        !(jm_tools_needs(record->tools) & JM_NEEDS_IMAGE))
        return;
    const jm_replacement job = {.address = record->pages.base,
                                .size = record->size,
                                .prot = record->prot,
                                .is_blank = true,
                                .into_image = true};
    int error = jm_replace(mapper, record, job);
    jm_code_count(&mapper->code, error);
    record->first_place = error ? (jm_origin){0} : record->origins[0];
}

/* 0 if another process may be running what is there. */
static size_t unshared_offset(const jm_origin *origin)
{
    return origin && origin->forks == jm_fork_count() ? jm_origin_offset(origin) : 0;
}

static void free_room(jitmem_mapper *mapper, size_t offset, size_t size)
{
    if (!offset)
        return;
    jm_lock(JM_LOCK_CODE);
    if (jm_output_prepare(&mapper->code.image.output) == 0)
        jm_file_discard(mapper->code.image.output.file, offset, size);
    jm_unlock(JM_LOCK_CODE);
}

void jm_record_free_room(jitmem_mapper *mapper, const jm_record *record, jm_bounds range)
{
    if (!record->first_place.image_page || !record->origins)
        return;
    size_t page = jitmem_page_size(), end = (range.high - record->pages.base) / page;
    for (size_t index = (range.low - record->pages.base) / page, count; index < end;
         index += count) {
        size_t offset = unshared_offset(&record->origins[index]);
        for (count = 1; offset && index + count < end &&
                        unshared_offset(&record->origins[index + count]) == offset + count * page;)
            count++;
        free_room(mapper, offset, count * page);
    }
}

void jm_record_end_in_image(jitmem_mapper *mapper, const jm_record *record)
{
    jm_record_free_room(mapper, record,
                        (jm_bounds){record->pages.base, record->pages.base + record->size});
    free_room(mapper, unshared_offset(&record->first_place), record->size);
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
                           .block = {record->pages.base, record->pages.base + record->size},
                           .tools = record->tools};
    if (record->view && (place.tools & JITMEM_TOOL_PERF) &&
        (error = claim_name(record->view, range))) {
        jm_code_count(&mapper->code, error);
        place.tools &= ~(unsigned)JITMEM_TOOL_PERF;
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
    return mapper ? jm_block_describe(mapper, range, &(jitmem_code_details){.symbol = symbol})
                  : jm_fail_null("mapper");
}

void jm_block_leave_image(jitmem_mapper *mapper, jm_bounds range)
{
    jm_lock(JM_LOCK_MAPPER);
    jm_origins_leave_image(mapper, range);
    jm_unlock(JM_LOCK_MAPPER);
}
