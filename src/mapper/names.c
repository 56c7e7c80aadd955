/* The functions that a user names in a block, and when the listeners hear that they can run. */
#include "mapper/internal.h"

void jm_names_announce(jm_block *block, jm_bounds range, bool is_changed)
{
    if (!block->needs.audience)
        return;
    /* Only a copy may be taken from a dual mapping, whose alias would no longer reach it. */
    if (block->needs.source && (!block->dual || jm_page_source(block, range.low)))
        block->needs.source->take(block->mapper, block, range, is_changed);
    jm_code_announce(is_changed ? JM_CODE_RUNS | JM_CODE_CHANGED : JM_CODE_RUNS, range, NULL);
}

/* Functions in the range have gone. A dual block cannot get new pages. */
static void renew_addresses(const jm_block *block, jm_bounds range)
{
    if (block->needs.source && !block->dual && range.high)
        block->needs.source->renew(range);
}

void jm_names_end(jm_block *block, jm_bounds range)
{
    if (block->has_names)
        renew_addresses(block, jm_code_forget(range));
}

/* How many bytes of the pages that the range touches can run. */
static size_t executable_bytes(const jm_block *block, jm_bounds pages)
{
    size_t bytes = 0;
    while (pages.low < pages.high) {
        jm_bounds run = jm_pagemap_run(block, pages);
        if (jm_page_prot(block, run.low) & JITMEM_EXEC)
            bytes += jm_bounds_size(run);
        pages.low = run.high;
    }
    return bytes;
}

static int name_function(jitmem_mapper *mapper, const jm_description *function)
{
    jm_block *block;
    int error = jm_blocks_find_users(
        mapper, (jitmem_block){jm_pointer(function->start), function->size}, &block);
    if (error)
        return error;
    const jm_arrival arrival = {.owner = &mapper->code,
                                .range = jm_bounds_of(function->start, function->size),
                                .block = jm_block_range(block),
                                .functions = function,
                                .count = 1,
                                .audience = block->needs.audience};
    jm_shelf *shelf = block->is_omitted ? &mapper->omitted_shelf : &mapper->shelf;
    jm_bounds ended;
    if (jm_code_add(shelf, &arrival, &ended) != 0)
        return jm_fail_heap("the record of a function");
    block->has_names = true;
    if (!block->needs.audience)
        return 0;
    renew_addresses(block, ended);
    /* A function that cannot run yet is announced by the call that makes it executable. */
    jm_bounds pages = jm_pages_around(arrival.range);
    size_t executable = executable_bytes(block, pages);
    if (executable == jm_bounds_size(pages))
        jm_names_announce(block, arrival.range, false);
    else if (executable > 0)
        block->has_waiting_names = true;
    return 0;
}

int jm_block_describe(jitmem_mapper *mapper, const jm_description *function)
{
    jm_lock(JM_LOCK_MAPPER);
    int error = name_function(mapper, function);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

int jitmem_name_code(jitmem_mapper *mapper, jitmem_block range, const char *symbol)
{
    JM_KEEP_ERRNO;
    if (!mapper)
        return jm_fail_null("mapper");
    if (range.size == 0)
        return 0;
    const jm_description function = {
        .start = (uintptr_t)range.base, .size = range.size, .name = symbol};
    return jm_block_describe(mapper, &function);
}
