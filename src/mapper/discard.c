/* Gives back the memory of some of a block's pages, whatever is behind them. */
#include "mapper/internal.h"

static bool is_in_file(const jitmem_mapper *mapper, uintptr_t address)
{
    const jm_copy *copy = jm_pagemap_copy_at(mapper, address);
    return copy && copy->source != &jm_anonymous_source;
}

/* Merely dropping a copy in a file would show the file's code again. */
static bool has_file_pages(const jm_block *block, jm_bounds range)
{
    for (uintptr_t at = range.low; block->copies && at < range.high; at += jitmem_page_size())
        if (is_in_file(block->mapper, at))
            return true;
    return false;
}

/* Fresh pages amid copies cost two more mappings. */
static bool would_split_too_much(const jitmem_mapper *mapper, jm_bounds range)
{
    return jm_bounds_size(range) < JM_COPY_GROUP && jm_copies_are_many() &&
           is_in_file(mapper, range.low - jitmem_page_size()) && is_in_file(mapper, range.high);
}

static bool drop_pages(const jm_block *block, jm_bounds range, unsigned prot)
{
    size_t size = jm_bounds_size(range);
    if (!jm_discard(range.low, size, prot))
        return false;
    if (block->is_omitted && !JM_CAN_MOVE) /* there, jm_discard maps new pages */
        jm_keep_from_children(range.low, size);
    return true;
}

bool jm_block_discard(jitmem_mapper *mapper, uintptr_t address, size_t size, unsigned prot)
{
    const jm_bounds range = jm_bounds_of(address, size);
    jm_lock(JM_LOCK_MAPPER);
    jm_block *block = jm_blocks_find(mapper, address, size);
    bool is_freed = false;
    if (!has_file_pages(block, range))
        is_freed = drop_pages(block, range, prot);
    else if (!would_split_too_much(mapper, range))
        is_freed = jm_zeros_renew(block, range, JITMEM_READ) == 0;
    jm_unlock(JM_LOCK_MAPPER);
    return is_freed;
}

static int discard_dual_pages(const jm_block *block, jm_bounds range)
{
    jm_dual *dual = block->dual;
    size_t offset = range.low - dual->base, size = jm_bounds_size(range);
    if (block->is_lost)
        return 0;
    const bool is_freed = jm_dual_discard(dual, offset, size);
    if (!is_freed)
        jm_pages_zero(dual->alias + offset, size);
    jm_flush_code(range.low, size);
    /* Pages that had all their storage must get it again, or a store could raise SIGBUS. */
    if (is_freed)
        return dual->pages.is_reserved ? jm_dual_back(dual, offset, size) : 0;
    jm_shared_forget_view(dual->alias + offset, size);
    jm_shared_forget_view(range.low, size);
    return 0;
}

/* The pages all have one protection. */
static int discard_run(jm_block *block, jm_bounds run)
{
    const jm_source *source = block->needs.source;
    unsigned prot = jm_page_prot(block, run.low);
    if (jm_discard_is_sure() && !has_file_pages(block, run) && drop_pages(block, run, prot))
        return 0;
    if (source && (prot & JITMEM_WRITE) && source->prepare(block->mapper, block, run))
        return 0;
    if (prot == JM_READ_EXEC && would_split_too_much(block->mapper, run)) {
        const jm_edit zeros = {.address = run.low, .end = jm_bounds_size(run), .is_zeros = true};
        if (jm_replace(block, (jm_replacement){.range = run, .prot = prot, .edit = &zeros}) == 0)
            return 0;
    }
    return jm_zeros_renew(block, run, prot);
}

static int discard_pages(jm_block *block, jm_bounds range)
{
    jm_names_end(block, range);
    if (block->dual)
        return discard_dual_pages(block, range);
    if (block->needs.source)
        block->needs.source->discard(range);
    int error = 0;
    for (jm_bounds run; range.low < range.high && !error; range.low = run.high) {
        run = jm_pagemap_run(block, range);
        error = discard_run(block, run);
    }
    jm_copies_compact(block->mapper);
    return error;
}

static int discard_users_range(jitmem_mapper *mapper, jitmem_block given)
{
    jm_block *block;
    int error = jm_blocks_find_users(mapper, given, &block);
    jm_bounds range = jm_pages_within(jm_bounds_of((uintptr_t)given.base, given.size));
    if (error || range.low >= range.high)
        return error;
    error = discard_pages(block, range);
    if (error == -ENOMEM || jm_is_refusal(error))
        return jm_fail_mapping(mapper, error, "discard", jm_bounds_size(range), 0);
    if (error)
        return jm_fail(error, "cannot discard %zu bytes of \"%s\": %s", jm_bounds_size(range),
                       mapper->name, jm_why_no_name(mapper, error));
    return 0;
}

int jitmem_discard(jitmem_mapper *mapper, jitmem_block range)
{
    return jm_change_range(mapper, range, discard_users_range);
}
