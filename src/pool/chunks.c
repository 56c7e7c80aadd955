/* Getting chunks from the mapper, and giving them back. */
#include "pool/internal.h"

#include "os/error.h"

/* Chunks grow fast, because each takes three mappings and its unused part takes no memory. */
enum { GROWTH = 8, LEAST_CHUNKS_IN_LIMIT = 4 };

static size_t preferred_size(const jitmem_pool *pool)
{
    size_t size = GROWTH * jm_min(pool->mapped_bytes, JM_LARGEST_CHUNK / GROWTH);
    if (pool->strategy == JITMEM_STRATEGY_DUAL)
        size = jm_min(size, jm_file_size_limit());
    size = jm_max(size, JM_SMALLEST_TWIN);
    return jm_min(size, jm_mapper_limit(pool->mapper) / LEAST_CHUNKS_IN_LIMIT);
}

/* Settles for less than *size, down to least, where a limit or a crowded reach demands it. */
static int get_block(jitmem_pool *pool, size_t least, size_t *size, jitmem_block *block)
{
    bool is_dual = pool->strategy == JITMEM_STRATEGY_DUAL;
    for (;; *size /= 2) {
        *size = jm_max(jm_round_down(*size, pool->unit), least);
        jm_request request = {.purpose = pool->purpose,
                              .bounds = pool->bounds,
                              .size = *size + (pool->is_huge ? JM_HUGE_PAGE : 0),
                              .prot = is_dual ? JITMEM_NONE : JM_READ_WRITE,
                              .is_owned = true,
                              .is_chunk = true,
                              .is_bare = is_dual};
        int error = jm_block_allocate(pool->mapper, &request, block);
        if (!error)
            return 0;
        if (*size == least)
            return jm_fail_allocation(pool->mapper, &request, error);
    }
}

/* A mapping, not the heap: untouched tags cost nothing, and freed ones go back to the system. */
static jm_chunk *map_metadata(const jitmem_pool *pool, size_t size)
{
    size_t granules = size >> pool->shift;
    size_t tags_size = jm_round_up(granules * sizeof(uint16_t), JM_CACHE_LINE);
    size_t runs_offset = tags_size + jm_round_up(sizeof(jm_chunk), JM_CACHE_LINE);
    size_t backed_offset = runs_offset + jm_runs_storage(granules);
    size_t total = jm_round_up(backed_offset + size / pool->unit, jitmem_page_size());
    uintptr_t address;
    if (jm_map(&address, total, JM_READ_WRITE, JM_ANYWHERE, JM_NO_FILE, 0) != 0)
        return NULL;
    jm_chunk *chunk = jm_pointer(address + tags_size);
    chunk->size = size;
    chunk->metadata = (jitmem_block){jm_pointer(address), total};
    chunk->tags = jm_pointer(address);
    chunk->is_backed = jm_pointer(address + backed_offset);
    jm_runs_init(&chunk->runs, granules, jm_pointer(address + runs_offset));
    /* Never handed out, so that the bytes before every function can be read. */
    jm_runs_mark(&chunk->runs, 0, 1, true);
    return chunk;
}

static void free_metadata(jm_chunk *chunk)
{
    if (chunk->twin)
        jm_twin_close(chunk->twin);
    jm_drop((uintptr_t)chunk->metadata.base, chunk->metadata.size);
}

static int enlist(jitmem_pool *pool, jm_chunk *chunk)
{
    jm_index_entry *index = jm_heap_zeroed(pool->chunk_count + 1, sizeof *index);
    if (!index)
        return jm_fail_heap("the pool's index");
    size_t place = 0;
    for (size_t old = 0; old < pool->chunk_count; old++) {
        bool is_below = pool->index[old].base < chunk->base;
        index[old + !is_below] = pool->index[old];
        place += is_below;
    }
    index[place] = (jm_index_entry){chunk->base, chunk};
    jm_pool_stop(pool);
    jm_heap_free(pool->index);
    pool->index = index;
    pool->chunk_count++;
    jm_pool_resume(pool);

    jm_chunk **link = &pool->chunks;
    while (*link)
        link = &(*link)->next;
    *link = chunk;
    pool->mapped_bytes += chunk->block.size;
    return 0;
}

int jm_chunk_add(jitmem_pool *pool, size_t size, jm_chunk **chunk)
{
    size_t least = jm_round_up(size + jm_padded(pool, 1), pool->unit);
    size = preferred_size(pool);
    jitmem_block block;
    int error = get_block(pool, least, &size, &block);
    if (error)
        return error;
    jm_chunk *made = map_metadata(pool, size);
    if (!made) {
        error = jm_fail(-ENOMEM, "cannot map the pool's metadata: %s", jm_why_no_memory());
    } else {
        made->block = block;
        made->base = jm_round_up((uintptr_t)block.base, pool->unit);
        made->alias = pool->purpose == JITMEM_RWDATA ? made->base : 0;
        error = pool->strategy == JITMEM_STRATEGY_DUAL ? jm_storage_renew(pool, made) : 0;
        error = error ? error : enlist(pool, made);
        if (error)
            free_metadata(made);
    }
    if (error)
        jm_block_release(pool->mapper, block);
    else
        *chunk = made;
    return error;
}

void jm_chunk_forget(jitmem_pool *pool, jm_chunk **link)
{
    jm_chunk *chunk = *link;
    size_t kept = 0;
    for (size_t old = 0; old < pool->chunk_count; old++)
        if (pool->index[old].chunk != chunk)
            pool->index[kept++] = pool->index[old];
    pool->chunk_count = kept;
    *link = chunk->next;
    pool->mapped_bytes -= chunk->block.size;
    for (size_t unit = 0; unit < chunk->size / pool->unit; unit++)
        pool->backed_bytes -= chunk->is_backed[unit] ? pool->unit : 0;
    free_metadata(chunk);
}

uintptr_t jm_pool_neighbourhood(const jitmem_pool *pool, uintptr_t address)
{
    enum { GRANULES = 1024 };
    jm_lock(JM_LOCK_POOL);
    uintptr_t base = jm_chunk_find(pool, address)->base;
    jm_unlock(JM_LOCK_POOL);
    return base + jm_round_down(address - base, (size_t)GRANULES << pool->shift);
}
