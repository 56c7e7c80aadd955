/*
 * The fast paths of add and release on dual.
 *
 * A thread works in one of a fixed number of shards, which belong to the pool and not to the
 * thread. So nothing has to happen when a thread ends, and trim and fork can reach every stock. A
 * shard's lock is only ever tried here, and is held for one copy; a thread that finds it taken goes
 * the slow way and moves on to another shard.
 */
#include "pool/internal.h"

enum {
    MOST_BINNED_BYTES = 512 * JM_KIB,
    /* A thread that only releases has no use for a stock, and each slot in it pins a page. */
    LONG_STREAK = 128,
    MOST_BINNED_IN_STREAK = 16 * JM_KIB
};

static _Thread_local unsigned thread_number; /* 0 until it has one */

static jm_shard *own_shard(jitmem_pool *pool)
{
    static atomic_uint numbers_given;
    unsigned number = thread_number;
    if (number == 0)
        number = thread_number = atomic_fetch_add(&numbers_given, 1) + 1;
    return &pool->shards[number % JM_SHARDS];
}

static bool try_lock(jm_shard *shard)
{
    return !atomic_exchange_explicit(&shard->is_locked, true, memory_order_acquire);
}

static void lock(jm_shard *shard)
{
    for (unsigned attempt = 0; !try_lock(shard); attempt++)
        jm_pause(attempt);
}

static void unlock(jm_shard *shard)
{
    atomic_store_explicit(&shard->is_locked, false, memory_order_release);
}

static jm_shard *try_own_shard(jitmem_pool *pool)
{
    jm_shard *shard = own_shard(pool);
    if (try_lock(shard))
        return shard;
    thread_number = 0;
    return NULL;
}

static jm_bin *bin_for(const jitmem_pool *pool, const jm_shard *shard, size_t size)
{
    return shard->bins ? &shard->bins[(size - 1) >> pool->shift] : NULL;
}

static uintptr_t take_slot(const jitmem_pool *pool, jm_shard *shard, size_t padded)
{
    jm_bin *bin = bin_for(pool, shard, padded);
    if (bin && bin->count > 0) {
        shard->binned_bytes -= padded;
        return bin->slots[--bin->count];
    }
    if (shard->fresh_end - shard->fresh < padded)
        return 0;
    shard->fresh += padded;
    return shard->fresh - padded;
}

uintptr_t jm_shard_add(jitmem_pool *pool, const void *code, size_t size)
{
    jm_shard *shard = try_own_shard(pool);
    if (!shard)
        return 0;
    shard->streak = 0;
    uintptr_t address = take_slot(pool, shard, jm_padded(pool, size));
    if (address) {
        /* Fork empties the shards, so their slots are never in a frozen chunk. */
        const jm_chunk *chunk = jm_chunk_find(pool, address);
        memcpy(jm_alias(chunk, address), code, size);
        atomic_store_explicit(jm_tag(pool, chunk, address), (uint16_t)size, memory_order_release);
        shard->live.functions++;
        shard->live.bytes += size;
    }
    unlock(shard);
    if (address)
        jm_sync_code(address, size);
    return address;
}

static bool is_overstocked(const jm_shard *shard)
{
    return shard->binned_bytes >
           (shard->streak > LONG_STREAK ? MOST_BINNED_IN_STREAK : MOST_BINNED_BYTES);
}

static bool release_into(const jitmem_pool *pool, jm_shard *shard, uintptr_t address)
{
    shard->streak++;
    const jm_chunk *chunk = jm_chunk_find(pool, address);
    if (!chunk || chunk->is_frozen || address != jm_padded(pool, address) || is_overstocked(shard))
        return false;
    _Atomic uint16_t *tag = jm_tag(pool, chunk, address);
    uint16_t size = atomic_load_explicit(tag, memory_order_relaxed);
    jm_bin *bin = size ? bin_for(pool, shard, size) : NULL;
    if (!bin || bin->count == JM_BIN_SLOTS || !jm_tag_clear(tag, size))
        return false;
    jm_fill_traps(jm_alias(chunk, address), size);
    jm_sync_code(address, size);
    bin->slots[bin->count++] = address;
    shard->binned_bytes += jm_padded(pool, size);
    shard->live.functions--;
    shard->live.bytes -= size;
    return true;
}

bool jm_shard_release(jitmem_pool *pool, uintptr_t address)
{
    jm_shard *shard = try_own_shard(pool);
    if (!shard)
        return false;
    bool released = release_into(pool, shard, address);
    unlock(shard);
    return released;
}

static void replace_fresh(jitmem_pool *pool, jm_shard *shard, uintptr_t address, size_t size)
{
    jm_space_give(pool, shard->fresh, shard->fresh_end - shard->fresh);
    shard->fresh = address;
    shard->fresh_end = address + size;
}

void jm_shard_supply(jitmem_pool *pool, uintptr_t address, size_t size)
{
    jm_shard *shard = own_shard(pool);
    lock(shard);
    replace_fresh(pool, shard, address, size);
    unlock(shard);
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

void jm_shard_relieve(jitmem_pool *pool, size_t size)
{
    jm_shard *shard = own_shard(pool);
    lock(shard);
    if (!shard->bins) /* without them, releases only take longer */
        shard->bins = jm_heap_zeroed(JM_CLASSES, sizeof *shard->bins);
    else if (is_overstocked(shard))
        empty_bins(pool, shard);
    else
        shrink_bin(pool, shard, bin_for(pool, shard, size), JM_BIN_SLOTS * 3 / 4);
    unlock(shard);
}

void jm_pool_stop(jitmem_pool *pool)
{
    for (size_t index = 0; index < JM_SHARDS; index++)
        lock(&pool->shards[index]);
}

void jm_pool_resume(jitmem_pool *pool)
{
    for (size_t index = 0; index < JM_SHARDS; index++)
        unlock(&pool->shards[index]);
}

void jm_shards_empty(jitmem_pool *pool)
{
    for (size_t index = 0; index < JM_SHARDS; index++) {
        empty_bins(pool, &pool->shards[index]);
        replace_fresh(pool, &pool->shards[index], 0, 0);
    }
}
