/* Gives back the memory of some of a block's pages, whatever is behind them. */
#include "mapper/internal.h"

static bool is_in_file(const jitmem_mapper *mapper, uintptr_t address)
{
    const jm_origin *origin = jm_origin_find(mapper, address);
    return origin && origin->backing != JM_FRESH && origin->backing != JM_ANONYMOUS_COPY;
}

/* Merely dropping such pages would show the file's code again. */
static bool has_file_pages(const jitmem_mapper *mapper, const jm_record *record, uintptr_t address,
                           size_t size)
{
    for (size_t done = 0; record->origins && done < size; done += jitmem_page_size())
        if (is_in_file(mapper, address + done))
            return true;
    return false;
}

/* Fresh pages amid copies cost two more mappings. */
static bool would_split_too_much(const jitmem_mapper *mapper, uintptr_t address, size_t size)
{
    return size < JM_COPY_GROUP && jm_copies_are_many() &&
           is_in_file(mapper, address - jitmem_page_size()) && is_in_file(mapper, address + size);
}

bool jm_block_discard(jitmem_mapper *mapper, uintptr_t address, size_t size, unsigned prot)
{
    jm_lock(JM_LOCK_MAPPER);
    jm_record *record = jm_record_find(mapper, address, size);
    bool is_freed = !has_file_pages(mapper, record, address, size)
                        ? jm_discard(address, size, prot)
                        : !would_split_too_much(mapper, address, size) &&
                              jm_pages_renew(mapper, record, address, size, JITMEM_READ) == 0;
    jm_unlock(JM_LOCK_MAPPER);
    return is_freed;
}

static int discard_view(jitmem_mapper *mapper, const jm_record *record, uintptr_t address,
                        size_t size)
{
    const jm_dual *dual = &record->view->dual;
    size_t offset = address - dual->base;
    if (record->is_lost)
        return 0;
    if (!jm_dual_discard(dual, offset, size))
        jm_pages_zero(dual->alias + offset, size);
    int error = dual->is_reserved ? jm_dual_reserve(mapper, dual, offset, size) : 0;
    jm_flush_code(address, size);
    return error;
}

/* The pages all have prot. */
static int discard_run(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                       unsigned prot)
{
    const jm_edit zeros = {.address = address, .end = size, .is_zeros = true};
    jm_replacement job = {.address = address, .size = size, .prot = prot};
    if (jm_discard_is_sure() && !has_file_pages(mapper, record, address, size) &&
        jm_discard(address, size, prot))
        return 0;
    /* Writable code cannot move into perf's image later, so it goes to a new place there now. */
    job.is_blank = job.into_image = record->first_place.image_page && (prot & JITMEM_WRITE);
    job.edit = job.is_blank ? NULL : &zeros;
    if ((job.is_blank || (prot == JM_READ_EXEC && would_split_too_much(mapper, address, size))) &&
        jm_replace(mapper, record, job) == 0)
        return 0;
    return jm_pages_renew(mapper, record, address, size, prot);
}

static int discard(jitmem_mapper *mapper, jitmem_block block)
{
    jm_record *record;
    int error = jm_record_find_users(mapper, block, &record);
    size_t page = jitmem_page_size();
    jm_bounds range = {jm_round_up((uintptr_t)block.base, page),
                       jm_round_down((uintptr_t)block.base + block.size, page)};
    if (error || range.low >= range.high)
        return error;
    jm_bounds stale = record->has_names ? jm_code_forget(range) : (jm_bounds){0, 0};
    if (record->tools) {
        jm_record_free_room(mapper, record, range);
        jm_origins_leave_image(mapper, stale);
        jm_origins_leave_image(mapper, range);
    }
    for (uintptr_t at = range.low, run; at < range.high && !error; at += run) {
        run = jm_record_run(record, at, range.high - at);
        error = record->view ? discard_view(mapper, record, at, run)
                             : discard_run(mapper, record, at, run, jm_record_prot(record, at));
    }
    if (error == -ENOMEM || jm_is_refusal(error))
        return jm_fail_mapping(mapper, error, "discard", range.high - range.low, 0);
    if (error)
        return jm_fail(error, "cannot discard %zu bytes of \"%s\": %s", range.high - range.low,
                       mapper->name, jm_why_no_name(mapper, error));
    return 0;
}

int jitmem_discard(jitmem_mapper *mapper, jitmem_block range)
{
    JM_KEEP_ERRNO;
    if (!mapper)
        return jm_fail_null("mapper");
    if (range.size == 0)
        return 0;
    jm_lock(JM_LOCK_MAPPER);
    int error = discard(mapper, range);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}
