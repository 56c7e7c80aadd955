/* What the mapper knows of each page of a block: its protection, and the copy that it is. */
#include "mapper/internal.h"

/* Marks an entry of page_prots that overrides the block's prot; the others stay zeros. */
enum { OWN_PROT = 0x80 };

/* A copy amid other pages costs the process two mappings. */
enum { MANY_COPIES = 1900 };

static atomic_size_t copy_mappings; /* in all mappers */

static size_t page_index(const jm_block *block, uintptr_t address)
{
    return (address - block->zeros.base) / jitmem_page_size();
}

int jm_pagemap_prepare_prots(jm_block *block, jm_bounds range)
{
    if (jm_bounds_size(range) == block->size || block->page_prots)
        return 0;
    block->page_prots = jm_heap_zeroed(block->size / jitmem_page_size(), 1);
    return block->page_prots ? 0 : -ENOMEM;
}

void jm_pagemap_set_prot(jm_block *block, jm_bounds range, unsigned prot)
{
    if (jm_bounds_size(range) == block->size) {
        jm_heap_free(block->page_prots);
        block->page_prots = NULL;
        block->prot = (unsigned char)prot;
    } else {
        memset(block->page_prots + page_index(block, range.low), OWN_PROT | (int)prot,
               jm_bounds_size(range) / jitmem_page_size());
    }
}

unsigned jm_page_prot(const jm_block *block, uintptr_t address)
{
    unsigned entry = block->page_prots ? block->page_prots[page_index(block, address)] : 0;
    return entry ? entry - OWN_PROT : block->prot;
}

jm_bounds jm_pagemap_run(const jm_block *block, jm_bounds range)
{
    if (!block->page_prots)
        return range;
    const unsigned char *entries = block->page_prots + page_index(block, range.low);
    unsigned prot = jm_page_prot(block, range.low);
    bool is_blocks_own = prot == block->prot;
    size_t count = 1, most = jm_bounds_size(range) / jitmem_page_size();
    while (count < most && (entries[count] ? entries[count] == (OWN_PROT | prot) : is_blocks_own))
        count++;
    return jm_bounds_of(range.low, count * jitmem_page_size());
}

int jm_pagemap_prepare_copies(jm_block *block)
{
    if (!block->copies)
        block->copies = jm_heap_zeroed(block->size / jitmem_page_size(), sizeof(jm_copy *));
    return block->copies ? 0 : -ENOMEM;
}

/* Where a page's copy is noted, or NULL. *block is the one of the page before, or NULL. */
static jm_copy **copy_entry(const jitmem_mapper *mapper, const jm_block **block, uintptr_t address)
{
    if (!*block || address - (*block)->zeros.base >= (*block)->size)
        *block = jm_blocks_find(mapper, address, 1);
    if (!*block || !(*block)->copies)
        return NULL;
    return &(*block)->copies[page_index(*block, address)];
}

jm_copy *jm_pagemap_copy_at(const jitmem_mapper *mapper, uintptr_t address)
{
    const jm_block *block = NULL;
    jm_copy **entry = copy_entry(mapper, &block, address);
    return entry ? *entry : NULL;
}

const jm_source *jm_page_source(const jm_block *block, uintptr_t address)
{
    const jm_copy *copy = block->copies ? block->copies[page_index(block, address)] : NULL;
    return copy ? copy->source : NULL;
}

bool jm_page_is_shared_copy(const jm_block *block, uintptr_t address)
{
    const jm_copy *copy = block->copies[page_index(block, address)];
    return copy && copy->is_shared;
}

/* How many mappings of copies start in the range or at its end. */
static size_t count_copy_mappings(const jitmem_mapper *mapper, jm_bounds range)
{
    const jm_copy *before = jm_pagemap_copy_at(mapper, range.low - jitmem_page_size());
    const jm_block *block = NULL;
    size_t count = 0;
    for (uintptr_t at = range.low; at <= range.high; at += jitmem_page_size()) {
        jm_copy **entry = copy_entry(mapper, &block, at);
        const jm_copy *copy = entry ? *entry : NULL;
        count += copy && copy != before;
        before = copy;
    }
    return count;
}

static void hide_copied_page(jitmem_mapper *mapper, jm_copy *copy)
{
    copy->shown_pages--;
    bool is_thin = copy->shown_pages * jitmem_page_size() <= jm_bounds_size(copy->range) / 2;
    if (copy->shown_pages == 0) {
        jm_list_remove(&copy->in_thin);
        jm_heap_free(copy);
    } else if (is_thin && copy->is_whole && jm_list_is_empty(&copy->in_thin)) {
        jm_list_push(&mapper->thin_copies, &copy->in_thin);
    }
}

void jm_pagemap_set_copy(jitmem_mapper *mapper, jm_bounds range, jm_copy *copy)
{
    size_t old_mappings = count_copy_mappings(mapper, range);
    const jm_block *block = NULL;
    for (uintptr_t at = range.low; at < range.high; at += jitmem_page_size()) {
        jm_copy **entry = copy_entry(mapper, &block, at);
        if (!entry || *entry == copy)
            continue;
        if (*entry)
            hide_copied_page(mapper, *entry);
        if (copy)
            copy->shown_pages++;
        *entry = copy;
    }
    copy_mappings += count_copy_mappings(mapper, range) - old_mappings;
}

void jm_pagemap_clear(jm_block *block)
{
    if (block->copies)
        jm_pagemap_set_copy(block->mapper, jm_block_range(block), NULL);
    jm_heap_free(block->copies);
    jm_heap_free(block->page_prots);
    block->copies = NULL;
    block->page_prots = NULL;
}

bool jm_copies_are_many(void)
{
    return copy_mappings >= MANY_COPIES;
}

bool jm_block_may_be_writable_code(const jm_block *block)
{
    bool is_code = block->purpose == JITMEM_CODE || (block->prot & JITMEM_EXEC);
    return (block->mapper->flags & JITMEM_ALLOW_WX) && is_code && !block->is_owned;
}
