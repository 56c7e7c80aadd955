/* The functions that a user names in a block or in adopted memory, and when the listeners hear that
 * they can run. */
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

void jm_names_end_waiting(jm_block *block, jm_bounds range)
{
    const jm_bounds ready = jm_bounds_common(block->waiting, range);
    if (ready.low >= ready.high)
        return;
    jm_names_announce(block, ready, false);
    jm_journal_changed(ready);
    if (ready.low == block->waiting.low)
        block->waiting.low = ready.high;
    else if (ready.high == block->waiting.high)
        block->waiting.high = ready.low;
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

/* What all the pages that the range touches allow. */
static unsigned common_prot(const jm_block *block, jm_bounds range)
{
    unsigned prot = JM_READ_EXEC;
    for (jm_bounds pages = jm_pages_around(range); pages.low < pages.high;) {
        prot &= jm_page_prot(block, pages.low);
        pages.low = jm_pagemap_run(block, pages).high;
    }
    return prot;
}

static int record_in_block(jm_block *block, jm_description function, bool is_readable)
{
    jitmem_mapper *mapper = block->mapper;
    const jm_arrival arrival = {.owner = &mapper->code,
                                .range = jm_bounds_of(function.start, function.size),
                                .block = jm_block_range(block),
                                .functions = &function,
                                .count = 1,
                                .bytes = is_readable ? jm_pointer(function.start) : NULL,
                                .audience = block->needs.audience};
    jm_shelf *shelf = block->is_omitted ? &mapper->omitted_shelf : &mapper->shelf;
    jm_bounds ended;
    if (jm_code_add(shelf, &arrival, &ended) != 0)
        return jm_fail_heap("the record of a function");
    block->has_names = true;
    renew_addresses(block, ended);
    return 0;
}

static void wait_for_pages(jm_block *block, jm_bounds range)
{
    const jm_bounds old = block->waiting.low < block->waiting.high ? block->waiting : range;
    block->waiting = (jm_bounds){jm_min(old.low, range.low), jm_max(old.high, range.high)};
}

static int name_in_block(jitmem_mapper *mapper, const jm_description *function)
{
    jm_block *block;
    int error = jm_blocks_find_users(
        mapper, (jitmem_block){jm_pointer(function->start), function->size}, &block);
    if (error)
        return error;
    const jm_bounds range = jm_bounds_of(function->start, function->size);
    const unsigned prot = common_prot(block, range);
    error = record_in_block(block, *function, prot & JITMEM_READ);
    if (error)
        return error;
    if (prot & JITMEM_EXEC)
        jm_names_announce(block, range, false);
    else
        wait_for_pages(block, range);
    return 0;
}

/* We never hear when such memory becomes executable, so its name says that it is. */
static int name_in_adopted(jm_block *block, const jm_description *function)
{
    int error = record_in_block(block, *function, false);
    if (!error && block->needs.audience)
        jm_code_announce(JM_CODE_RUNS | JM_CODE_ADOPTED,
                         jm_bounds_of(function->start, function->size), NULL);
    return error;
}

int jm_block_describe(jitmem_mapper *mapper, const jm_description *function)
{
    jm_lock(JM_LOCK_MAPPER);
    jm_block *adopted = jm_adopted_find(mapper, jm_bounds_of(function->start, function->size));
    int error = adopted ? name_in_adopted(adopted, function) : name_in_block(mapper, function);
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
