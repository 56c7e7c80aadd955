/* Moves slots between the thread caches and the pool's free space. */
#include "pool/shards.h"

static void replace_fresh(jitmem_pool *pool, jm_shard *shard, uintptr_t address, size_t size)
{
    jm_space_give(pool, shard->fresh, shard->fresh_end - shard->fresh);
    shard->fresh = address;
    shard->fresh_end = address + size;
}

void jm_cache_refill(jitmem_pool *pool, jm_shard *shard, uintptr_t address, size_t size)
{
    jm_shard_lock(shard);
    replace_fresh(pool, shard, address, size);
    jm_shard_unlock(shard);
}

static void shrink_bin(jitmem_pool *pool, jm_shard *shard, jm_bin *bin, size_t keep)
{
    size_t padded = (size_t)(bin - shard->bins + 1) << pool->shift;
    while (bin->count > keep) {
        jm_space_give(pool, bin->slots[--bin->count], padded);
        shard->binned_bytes -= padded;
    }
}

static void empty_bins(jitmem_pool *pool, jm_shard *shard)
{
    for (jm_bin *bin = shard->bins; shard->binned_bytes > 0; bin++)
        shrink_bin(pool, shard, bin, 0);
}

static void flush_bins(jitmem_pool *pool, jm_shard *shard, size_t size)
{
    if (jm_cache_is_full(shard) || !shard->reuses)
        empty_bins(pool, shard);
    else
        shrink_bin(pool, shard, jm_cache_bin(pool, shard, size), JM_BIN_SLOTS * 3 / 4);
    shard->reuses = false;
}

bool jm_cache_keep(jitmem_pool *pool, jm_shard *shard, uintptr_t address, size_t size)
{
    jm_bin *bins = shard->bins ? shard->bins : jm_heap_zeroed(JM_CLASSES, sizeof *bins);
    if (!bins)
        return false;
    jm_shard_lock(shard);
    shard->bins = bins;
    if (!jm_cache_room(pool, shard, size))
        flush_bins(pool, shard, size);
    jm_slot_put(shard, jm_cache_bin(pool, shard, size), address, size);
    jm_shard_unlock(shard);
    return true;
}

void jm_caches_empty(jitmem_pool *pool, bool frees)
{
    for (jm_shard *shard = pool->shards; shard < pool->shards + JM_SHARDS; shard++) {
        empty_bins(pool, shard);
        replace_fresh(pool, shard, 0, 0);
        if (frees) {
            if (shard->cursor.slab)
                jm_code_close_cursor(&shard->cursor);
            jm_heap_free(shard->bins);
            jm_heap_free(shard->spare);
            shard->bins = NULL;
            shard->spare = NULL;
        }
    }
}
