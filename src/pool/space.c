/* The pool's free space: taking it and giving it back. */
#include "pool/internal.h"

jm_chunk *jm_space_find(const jitmem_pool *pool, size_t size)
{
    jm_chunk *chunk = pool->chunks;
    while (chunk && jm_runs_longest(&chunk->runs) < size >> pool->shift)
        chunk = chunk->next;
    return chunk;
}

uintptr_t jm_space_take(jitmem_pool *pool, jm_chunk *chunk, size_t size, size_t *most)
{
    size_t first = jm_runs_find(&chunk->runs, size >> pool->shift);
    size_t count = jm_runs_length(&chunk->runs, first, *most >> pool->shift);
    jm_runs_mark(&chunk->runs, first, count, true);
    *most = count << pool->shift;
    chunk->taken_bytes += *most;
    pool->taken_bytes += *most;
    pool->peak_taken_bytes = jm_max(pool->peak_taken_bytes, pool->taken_bytes);
    return chunk->base + (first << pool->shift);
}

void jm_space_give(jitmem_pool *pool, uintptr_t address, size_t size)
{
    if (size == 0)
        return;
    jm_chunk *chunk = jm_chunk_find(pool, address);
    jm_runs_mark(&chunk->runs, (address - chunk->base) >> pool->shift, size >> pool->shift, false);
    chunk->has_freed = true;
    chunk->taken_bytes -= size;
    pool->taken_bytes -= size;
}
