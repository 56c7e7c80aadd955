/*
 * Finds room when no chunk has a free run: by reviving what is dead in one, or by adding another.
 *
 * A frozen chunk is revived by a clone. That is worth it once half of its code is dead, or if it
 * holds little, so that chunks do not pile up with the number of forks. A pool that delays reuse
 * has its storage renew the dead addresses first, which costs a copy of their neighbours too.
 */
#include "pool/internal.h"

enum { LITTLE_CODE = 256 * JM_KIB, LITTLE_SHARE = 128 };

/* Where functions would be confused, only a pool with very many chunks does not grow instead. */
enum { MANY_CHUNKS = 256 };

/* With less than this share unused, renewing a page for each function is the cheaper way. */
enum { LEAST_RENEWED_SHARE = 64 };

static size_t unused_bytes(const jm_chunk *chunk)
{
    return chunk->size - chunk->taken_bytes;
}

static bool is_worth_reviving(const jitmem_pool *pool, const jm_chunk *chunk)
{
    if (!pool->delays_reuse) {
        size_t little = jm_max(LITTLE_CODE, pool->taken_bytes / LITTLE_SHARE);
        return chunk->taken_bytes <= jm_max(chunk->dead_bytes, little);
    }
    if (jm_prefers_new_addresses(pool) ||
        (!pool->storage->renew && pool->chunk_count <= MANY_CHUNKS))
        return false;
    size_t share = pool->mapped_bytes < jm_mappers_room(pool) / 2 ? 2 : 8;
    return unused_bytes(chunk) >= chunk->size / share;
}

/* Where the first unused run of size bytes starts, or 0. */
static uintptr_t find_unused_run(const jitmem_pool *pool, jm_chunk *chunk, size_t size)
{
    if (unused_bytes(chunk) < size || (chunk->refused_size && size >= chunk->refused_size))
        return 0;
    for (jm_bounds run = jm_space_next_unused(pool, chunk, chunk->base); run.low < run.high;
         run = jm_space_next_unused(pool, chunk, run.high))
        if (jm_bounds_size(run) >= size)
            return run.low;
    chunk->refused_size = size;
    return 0;
}

/* The chunk whose revival costs least for what it gains, or NULL. */
static jm_chunk *choose_chunk(jitmem_pool *pool, size_t size, bool must)
{
    jm_chunk *best = NULL;
    for (jm_chunk *chunk = pool->chunks; chunk; chunk = chunk->next) {
        bool may_gain = chunk->dead_bytes > 0 || jm_is_frozen(&chunk->region);
        if (!may_gain || (best && unused_bytes(chunk) <= unused_bytes(best)))
            continue;
        if ((must || is_worth_reviving(pool, chunk)) && find_unused_run(pool, chunk, size))
            best = chunk;
    }
    return best;
}

/* Returns the range whose addresses may be used again. */
static jm_bounds renew_dead_addresses(jitmem_pool *pool, jm_chunk *chunk, size_t size)
{
    jm_bounds range = jm_chunk_range(chunk);
    if (!pool->storage->renew) {
        jm_code_count(jm_mapper_code(pool->mapper), -EBUSY);
        return range;
    }
    if (unused_bytes(chunk) < chunk->size / LEAST_RENEWED_SHARE)
        range = jm_bounds_of(find_unused_run(pool, chunk, size), size);
    pool->storage->renew(&chunk->region, range.low - chunk->base, jm_bounds_size(range));
    jm_memory_refresh(pool, chunk);
    return range;
}

static jm_chunk *revive_chunk(jitmem_pool *pool, size_t size, bool must)
{
    jm_chunk *chunk = choose_chunk(pool, size, must);
    if (!chunk)
        return NULL;
    bool is_cloned = jm_is_frozen(&chunk->region);
    if (is_cloned && jm_purge_by_clone(pool, chunk) != 0)
        return NULL;
    jm_memory_erase_dead(pool, chunk);
    if (chunk->has_dead_code)
        return NULL;
    /* A clone has renewed all of its addresses. */
    if (pool->delays_reuse)
        jm_space_revive(pool, chunk,
                        is_cloned ? jm_chunk_range(chunk)
                                  : renew_dead_addresses(pool, chunk, size));
    return chunk;
}

static bool has_room_to_revive(const jitmem_pool *pool)
{
    for (const jm_chunk *chunk = pool->chunks; chunk; chunk = chunk->next)
        if (chunk->dead_bytes > 0 || jm_is_frozen(&chunk->region))
            return true;
    return false;
}

static jm_chunk *try_adding_chunk(jitmem_pool *pool, size_t size)
{
    jm_chunk *chunk = NULL;
    bool was_muted = jm_mute_errors(true);
    jm_chunk_add(pool, size, &chunk);
    jm_mute_errors(was_muted);
    return chunk;
}

/* The ways that do not end the call if they fail, from the cheapest on. */
static jm_chunk *find_unused_room(jitmem_pool *pool, size_t size)
{
    /* The thread caches may be all that stands in the way. New chunks get the addresses of old. */
    jm_purge_caches(pool, !pool->delays_reuse);
    for (jm_chunk *chunk = pool->chunks; chunk; chunk = chunk->next)
        jm_memory_thaw(pool, chunk);
    jm_chunk *chunk = jm_space_find(pool, size);
    if (chunk || !has_room_to_revive(pool))
        return chunk;
    chunk = revive_chunk(pool, size, false);
    if (!chunk)
        chunk = try_adding_chunk(pool, size);
    if (!chunk)
        chunk = revive_chunk(pool, size, true);
    if (!chunk)
        jm_purge_caches(pool, true);
    return chunk;
}

int jm_room_find(jitmem_pool *pool, size_t size, jm_chunk **chunk)
{
    *chunk = jm_space_find(pool, size);
    if (!*chunk)
        *chunk = find_unused_room(pool, size);
    if (*chunk)
        return 0;
    int error = jm_chunk_add(pool, size, chunk);
    if (error)
        pool->failures++;
    return error;
}
