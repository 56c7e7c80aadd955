/* The pool's free space: taking it, giving it back, and returning its memory to the system. */
#include "pool/internal.h"

/* A purge looks at every page, so it waits until use has fallen by a share of its peak. */
enum { LEAST_FALL = 64 * JM_KIB, FALL_SHARE = 8, IDLE_BYTES_KEPT = JM_MIB };

static jm_chunk *find_room(const jitmem_pool *pool, size_t size)
{
    jm_chunk *chunk = pool->chunks;
    while (chunk && jm_runs_longest(&chunk->runs) < size >> pool->shift)
        chunk = chunk->next;
    return chunk;
}

int jm_space_take(jitmem_pool *pool, size_t size, size_t *most, uintptr_t *address)
{
    jm_chunk *chunk = find_room(pool, size);
    if (!chunk) {
        /* The shards' stock and empty chunks may be all that stands in the way. */
        jm_space_purge(pool);
        chunk = find_room(pool, size);
    }
    int error = chunk ? 0 : jm_chunk_add(pool, size, &chunk);
    if (error)
        return error;
    size_t first = jm_runs_find(&chunk->runs, size >> pool->shift);
    size_t count = jm_runs_length(&chunk->runs, first, jm_max(*most, size) >> pool->shift);
    jm_runs_mark(&chunk->runs, first, count, true);
    *address = chunk->base + (first << pool->shift);
    *most = count << pool->shift;
    chunk->taken_bytes += *most;
    pool->taken_bytes += *most;
    pool->peak_taken_bytes = jm_max(pool->peak_taken_bytes, pool->taken_bytes);
    return 0;
}

void jm_space_give(jitmem_pool *pool, uintptr_t address, size_t size)
{
    if (size == 0)
        return;
    jm_chunk *chunk = jm_chunk_find(pool, address);
    jm_runs_mark(&chunk->runs, (address - chunk->base) >> pool->shift, size >> pool->shift, false);
    chunk->taken_bytes -= size;
    pool->taken_bytes -= size;
}

void jm_space_purge(jitmem_pool *pool)
{
    jm_pool_stop(pool);
    jm_shards_empty(pool);
    for (jm_chunk **link = &pool->chunks; *link;)
        if ((*link)->taken_bytes == 0 && jm_block_release(pool->mapper, (*link)->block) == 0)
            jm_chunk_forget(pool, link);
        else
            link = &(*link)->next;
    jm_pool_resume(pool);
    for (jm_chunk *chunk = pool->chunks; chunk; chunk = chunk->next)
        jm_storage_purge(pool, chunk);
    pool->peak_taken_bytes = pool->taken_bytes;
}

void jm_space_tidy(jitmem_pool *pool)
{
    size_t fall = pool->peak_taken_bytes - pool->taken_bytes;
    bool holds_much = pool->backed_bytes > pool->taken_bytes + jm_max(IDLE_BYTES_KEPT, pool->unit);
    if (fall >= jm_max(LEAST_FALL, pool->peak_taken_bytes / FALL_SHARE) &&
        (holds_much || fall > JM_LARGEST_CHUNK))
        jm_space_purge(pool);
}
