/*
 * A thread's shard, and its cache of free slots. These need no lock but the shard's own.
 *
 * The shards belong to the pool and not to the threads. So nothing has to happen when a thread
 * ends, and trim and fork can reach every cache. A shard's lock is a spin lock, and its thread
 * holds it for one copy and no system call, unless a libunwind or the journal has to hear of it.
 * Whoever finds it held by a stop of the pool sleeps on the pool's lock. A shard is born locked,
 * and opened by the first thread that wants it, so that a stop costs by the threads that there are.
 */
#ifndef JM_SHARDS_H
#define JM_SHARDS_H

#include "pool/internal.h"

enum {
    JM_MOST_BINNED_BYTES = 512 * JM_KIB,
    /* A thread that only releases has no use for a cache, and each slot in it pins a page. */
    JM_LONG_STREAK = 128,
    JM_MOST_BINNED_IN_STREAK = 16 * JM_KIB
};

extern _Thread_local unsigned jm_shard_number; /* 0 until the thread has one */

/* As for glibc's own locks, a process with one thread is spared the exchange, which is slow. */
static inline bool jm_shard_try_lock(jm_shard *shard)
{
    if (jm_is_only_thread() && !atomic_load_explicit(&shard->is_locked, memory_order_relaxed))
        atomic_store_explicit(&shard->is_locked, true, memory_order_relaxed);
    else if (atomic_exchange_explicit(&shard->is_locked, true, memory_order_acquire))
        return false;
    jm_note_acquire(shard);
    return true;
}

static inline void jm_shard_unlock(jm_shard *shard)
{
    jm_note_release(shard);
    atomic_store_explicit(&shard->is_locked, false, memory_order_release);
}

/* Moves the thread on to another shard, and locks that. The caller holds no lock. */
jm_shard *jm_shard_enter_next(jitmem_pool *pool);

/* Locks this thread's shard. The caller holds no lock. */
static inline jm_shard *jm_shard_enter(jitmem_pool *pool)
{
    unsigned number = jm_shard_number;
    jm_shard *shard = &pool->shards[number % JM_SHARDS];
    return number && jm_shard_try_lock(shard) ? shard : jm_shard_enter_next(pool);
}

/* The bin for slots that hold size bytes, or NULL. */
static inline jm_bin *jm_cache_bin(const jitmem_pool *pool, const jm_shard *shard, size_t size)
{
    return shard->bins && size <= pool->small_limit ? &shard->bins[(size - 1) >> pool->shift]
                                                    : NULL;
}

static inline bool jm_cache_is_full(const jm_shard *shard)
{
    return shard->binned_bytes >
           (shard->streak > JM_LONG_STREAK ? JM_MOST_BINNED_IN_STREAK : JM_MOST_BINNED_BYTES);
}

/* Sizes are whole granules. 0 if it has no such slot. */
static inline uintptr_t jm_slot_take(const jitmem_pool *pool, jm_shard *shard, size_t size)
{
    jm_bin *bin = jm_cache_bin(pool, shard, size);
    shard->streak = 0;
    if (bin && bin->count > 0) {
        shard->reuses = true;
        shard->binned_bytes -= size;
        return bin->slots[--bin->count];
    }
    if (shard->fresh_end - shard->fresh < size)
        return 0;
    shard->fresh += size;
    return shard->fresh - size;
}

/* The bin if it can take one more, or NULL. */
static inline jm_bin *jm_cache_room(const jitmem_pool *pool, const jm_shard *shard, size_t size)
{
    jm_bin *bin = jm_cache_bin(pool, shard, size);
    return bin && bin->count < JM_BIN_SLOTS && !jm_cache_is_full(shard) ? bin : NULL;
}

static inline void jm_slot_put(jm_shard *shard, jm_bin *bin, uintptr_t address, size_t size)
{
    bin->slots[bin->count++] = address;
    shard->binned_bytes += size;
}

#endif
