/* Takes a block apart, whether it is released, goes with its mapper, or is missing after fork. */
#include "mapper/internal.h"

static void stop_watching(jm_block *block)
{
    bool is_last = block->in_watched.next == block->in_watched.previous;
    jm_list_remove(&block->in_watched);
    if (is_last)
        jm_sharers_close();
}

void jm_block_dismantle(jm_block *block)
{
    jm_names_end(block, jm_block_range(block));
    if (block->dual)
        jm_dual_close(block->dual);
    if (block->in_watched.next)
        stop_watching(block);
    if (block->needs.source)
        block->needs.source->release(jm_block_range(block));
    jm_pagemap_clear(block);
    jm_zeros_close(&block->zeros);
    jm_blocks_remove(block);
}

void jm_block_uncount(jitmem_mapper *mapper, jitmem_purpose purpose, size_t size)
{
    mapper->stats.live_bytes[purpose] -= size;
    mapper->stats.live_blocks--;
    if (--mapper->arenas[purpose].live_blocks == 0)
        jm_arena_clear(&mapper->arenas[purpose]);
}
