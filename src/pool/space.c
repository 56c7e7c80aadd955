/*
 * A granule of a chunk is free, taken or dead. Dead ones were released, and cannot be handed out
 * yet: their chunk is frozen, their traps could not be written, or the pool delays their reuse.
 */
#include "pool/internal.h"

static size_t granules_in(const jitmem_pool *pool, const jm_chunk *chunk)
{
    return chunk->size >> pool->shift;
}

static jm_bounds granule_range(const jitmem_pool *pool, const jm_chunk *chunk, size_t first,
                               size_t end)
{
    return (jm_bounds){chunk->base + (first << pool->shift), chunk->base + (end << pool->shift)};
}

jm_chunk *jm_space_find(const jitmem_pool *pool, size_t size)
{
    for (jm_chunk *chunk = pool->chunks; chunk; chunk = chunk->next)
        if (jm_runs_longest(&chunk->runs) >= size >> pool->shift && !jm_is_frozen(&chunk->region))
            return chunk;
    return NULL;
}

uintptr_t jm_space_take(jitmem_pool *pool, jm_chunk *chunk, size_t size, size_t *most)
{
    size_t first = jm_runs_find(&chunk->runs, size >> pool->shift);
    size_t count = jm_runs_length(&chunk->runs, first, *most >> pool->shift);
    jm_runs_mark(&chunk->runs, first, count, true);
    *most = count << pool->shift;
    pool->least_idle_bytes = jm_min(pool->least_idle_bytes, jm_idle_bytes(pool));
    pool->largest_taken = jm_max(pool->largest_taken, jm_min(size, JM_MIB));
    chunk->taken_bytes += *most;
    pool->taken_bytes += *most;
    return chunk->base + (first << pool->shift);
}

static void count_unused(jitmem_pool *pool, jm_chunk *chunk, size_t size)
{
    chunk->has_freed = true;
    chunk->refused_size = 0;
    chunk->taken_bytes -= size;
    pool->taken_bytes -= size;
}

void jm_space_give(jitmem_pool *pool, uintptr_t address, size_t size)
{
    if (size == 0)
        return;
    jm_chunk *chunk = jm_chunk_find(pool, address);
    jm_runs_mark(&chunk->runs, jm_granule_of(&chunk->tags, address), size >> pool->shift, false);
    count_unused(pool, chunk, size);
}

static void mark_dead(jm_chunk *chunk, size_t first, size_t end, bool is_dead)
{
    for (size_t bit = first; bit < end;) {
        size_t count = jm_min(JM_DEAD_WORD_BITS - bit % JM_DEAD_WORD_BITS, end - bit);
        uint32_t mask = UINT32_MAX >> (JM_DEAD_WORD_BITS - count) << bit % JM_DEAD_WORD_BITS;
        _Atomic uint32_t *word = &chunk->tags.dead[bit / JM_DEAD_WORD_BITS];
        uint32_t old = atomic_load_explicit(word, memory_order_relaxed);
        atomic_store_explicit(word, is_dead ? old | mask : old & ~mask, memory_order_release);
        bit += count;
    }
}

void jm_space_kill(jitmem_pool *pool, jm_chunk *chunk, uintptr_t address, size_t size)
{
    size_t first = jm_granule_of(&chunk->tags, address);
    mark_dead(chunk, first, first + (size >> pool->shift), true);
    chunk->dead_bytes += size;
    count_unused(pool, chunk, size);
}

void jm_space_kill_free(jitmem_pool *pool, jm_chunk *chunk)
{
    size_t end = granules_in(pool, chunk);
    for (size_t first = jm_runs_next_free(&chunk->runs, 0, end); first < end;
         first = jm_runs_next_free(&chunk->runs, first, end)) {
        size_t count = jm_runs_length(&chunk->runs, first, SIZE_MAX);
        jm_runs_mark(&chunk->runs, first, count, true);
        mark_dead(chunk, first, first + count, true);
        chunk->dead_bytes += count << pool->shift;
    }
}

/* The first granule from first on, up to end, that is dead; or that is not. */
static size_t next_granule(const jm_chunk *chunk, size_t first, size_t end, bool is_dead)
{
    for (size_t bit = first; bit < end; bit += JM_DEAD_WORD_BITS - bit % JM_DEAD_WORD_BITS) {
        uint32_t word = chunk->tags.dead[bit / JM_DEAD_WORD_BITS];
        uint32_t matches = (is_dead ? word : ~word) >> bit % JM_DEAD_WORD_BITS;
        if (matches)
            return jm_min(bit + (size_t)__builtin_ctz(matches), end);
    }
    return end;
}

jm_bounds jm_space_next_dead(const jitmem_pool *pool, const jm_chunk *chunk, uintptr_t from)
{
    size_t end = granules_in(pool, chunk);
    size_t first = next_granule(chunk, jm_granule_of(&chunk->tags, from), end, true);
    return granule_range(pool, chunk, first, next_granule(chunk, first, end, false));
}

/* The search goes in short steps, so that neither bitmap is read far past the answer. */
static size_t next_unused_granule(const jitmem_pool *pool, const jm_chunk *chunk, size_t first)
{
    enum { STEP = 128 };
    size_t last = granules_in(pool, chunk);
    for (; first < last; first += STEP) {
        size_t end = jm_min(first + STEP, last);
        size_t found =
            next_granule(chunk, first, jm_runs_next_free(&chunk->runs, first, end), true);
        if (found < end)
            return found;
    }
    return last;
}

jm_bounds jm_space_next_unused(const jitmem_pool *pool, const jm_chunk *chunk, uintptr_t from)
{
    size_t last = granules_in(pool, chunk);
    size_t first = next_unused_granule(pool, chunk, jm_granule_of(&chunk->tags, from));
    size_t end = first, before;
    do {
        before = end;
        end += jm_runs_length(&chunk->runs, end, last - end);
        end = next_granule(chunk, end, last, false);
    } while (end > before);
    return granule_range(pool, chunk, first, end);
}

void jm_space_revive(jitmem_pool *pool, jm_chunk *chunk, jm_bounds range)
{
    while (chunk->dead_bytes > 0) {
        jm_bounds run = jm_bounds_common(jm_space_next_dead(pool, chunk, range.low), range);
        if (run.low >= run.high)
            return;
        size_t first = jm_granule_of(&chunk->tags, run.low);
        size_t end = jm_granule_of(&chunk->tags, run.high);
        /* The tags go first, so that no reader takes a dead function for a live one. */
        for (_Atomic jm_tag *tag = chunk->tags.tags + first; tag < chunk->tags.tags + end; tag++)
            if (atomic_load_explicit(tag, memory_order_relaxed))
                atomic_store_explicit(tag, 0, memory_order_relaxed);
        mark_dead(chunk, first, end, false);
        jm_runs_mark(&chunk->runs, first, end - first, false);
        chunk->dead_bytes -= jm_bounds_size(run);
        range.low = run.high;
    }
}
