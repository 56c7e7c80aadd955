/*
 * The pool's free space: taking it and giving it back.
 *
 * perf cannot tell apart two functions that had the same place. So under its tools the granules of
 * a released function are spent: they hold nothing and their memory can go, but they are not handed
 * out until the storage has renewed them. That costs a copy of their neighbours, so it waits until
 * half of a chunk is spent, or less where the mapper is running out of room.
 */
#include "pool/internal.h"

/* A smaller pool grows instead. Where perf would mix names up, only one with very many chunks does
 * not. */
enum { LEAST_RECYCLED_POOL = 16 * JM_MIB, MANY_CHUNKS = 256 };

/* With less than this share unused, renewing a page for each function is the cheaper way. */
enum { LEAST_RECYCLED_SHARE = 64 };

static bool has_run(const jitmem_pool *pool, const jm_runs *runs, size_t size)
{
    return jm_runs_longest(runs) >= size >> pool->shift;
}

jm_chunk *jm_space_find(const jitmem_pool *pool, size_t size)
{
    jm_chunk *chunk = pool->chunks;
    while (chunk && !has_run(pool, chunk->room, size))
        chunk = chunk->next;
    return chunk;
}

uintptr_t jm_space_take(jitmem_pool *pool, jm_chunk *chunk, size_t size, size_t *most)
{
    size_t first = jm_runs_find(chunk->room, size >> pool->shift);
    size_t count = jm_runs_length(chunk->room, first, *most >> pool->shift);
    jm_runs_mark(chunk->room, first, count, true);
    if (pool->spends)
        jm_runs_mark(&chunk->runs, first, count, true);
    *most = count << pool->shift;
    chunk->taken_bytes += *most;
    pool->taken_bytes += *most;
    pool->peak_taken_bytes = jm_max(pool->peak_taken_bytes, pool->taken_bytes);
    return chunk->base + (first << pool->shift);
}

static void put(jitmem_pool *pool, uintptr_t address, size_t size, bool is_spent)
{
    jm_chunk *chunk = jm_chunk_find(pool, address);
    size_t first = (address - chunk->base) >> pool->shift;
    jm_runs_mark(&chunk->runs, first, size >> pool->shift, false);
    if (pool->spends && !is_spent && !chunk->is_inherited)
        jm_runs_mark(chunk->room, first, size >> pool->shift, false);
    chunk->has_freed = true;
    chunk->taken_bytes -= size;
    pool->taken_bytes -= size;
}

void jm_space_give(jitmem_pool *pool, uintptr_t address, size_t size)
{
    if (size > 0)
        put(pool, address, size, false);
}

void jm_space_release(jitmem_pool *pool, uintptr_t address, size_t size)
{
    put(pool, address, size, true);
    if (pool->spends) /* under churn too, its pages fall idle */
        pool->peak_taken_bytes += size;
}

/* What the mapper can give at most, to this pool and to all else. */
static size_t mappers_room(const jitmem_pool *pool)
{
    jm_bounds bounds = jm_mapper_bounds(pool->mapper);
    return jm_min(jm_mapper_limit(pool->mapper), bounds.high - bounds.low);
}

bool jm_space_avoids_reuse(const jitmem_pool *pool)
{
    return pool->spends && pool->mapped_bytes < jm_min(LEAST_RECYCLED_POOL, mappers_room(pool) / 4);
}

static size_t unused_bytes(const jm_chunk *chunk)
{
    return chunk->size - chunk->taken_bytes;
}

static bool is_worth_recycling(const jitmem_pool *pool, const jm_chunk *chunk)
{
    size_t share = pool->mapped_bytes < mappers_room(pool) / 2 ? 2 : 8;
    bool would_mix_names = chunk->is_inherited || !pool->storage->renew;
    return unused_bytes(chunk) >= chunk->size / share &&
           (!would_mix_names || pool->chunk_count > MANY_CHUNKS);
}

jm_chunk *jm_space_recycle(jitmem_pool *pool, size_t size, bool must)
{
    if (!pool->spends || (!must && jm_space_avoids_reuse(pool)))
        return NULL;
    jm_chunk *best = NULL;
    for (jm_chunk *chunk = pool->chunks; chunk; chunk = chunk->next)
        if (has_run(pool, &chunk->runs, size) && (must || is_worth_recycling(pool, chunk)) &&
            (!best || unused_bytes(chunk) > unused_bytes(best)))
            best = chunk;
    if (!best)
        return NULL;
    best->is_inherited = false;
    if (!pool->storage->renew) {
        jm_code_count(jm_mapper_code(pool->mapper), -EBUSY);
        jm_runs_copy(best->room, &best->runs);
    } else if (unused_bytes(best) >= best->size / LEAST_RECYCLED_SHARE) {
        pool->storage->renew(best->region, 0, best->size);
        jm_runs_copy(best->room, &best->runs);
    } else {
        size_t first = jm_runs_find(&best->runs, size >> pool->shift);
        pool->storage->renew(best->region, first << pool->shift, size);
        jm_runs_mark(best->room, first, size >> pool->shift, false);
    }
    return best;
}

/* perf looks for what a child runs in its parent's files, unless the child has mapped the pages. */
void jm_space_inherit(jitmem_pool *pool)
{
    for (jm_chunk *chunk = pool->chunks; chunk; chunk = chunk->next) {
        jm_runs_mark(chunk->room, 0, chunk->size >> pool->shift, true);
        chunk->is_inherited = true;
    }
}
