/* Getting chunks from the mapper, and giving them back. */
#include "pool/internal.h"

#include "base/text.h"

#include <limits.h>

/* Chunks grow fast, because each takes four mappings and its unused part takes no memory. */
enum { SMALLEST_CHUNK = 256 * JM_KIB, GROWTH = 8, LEAST_CHUNKS_IN_LIMIT = 4 };

/* A fork starts the growth anew, but from a share of the pool, so that chunks stay few. */
enum { LEAST_SHARE_OF_POOL = 64 };

static size_t unfrozen_size(const jitmem_pool *pool)
{
    size_t size = 0;
    for (const jm_chunk *chunk = pool->chunks; chunk; chunk = chunk->next)
        size += jm_is_frozen(&chunk->region) ? 0 : chunk->size;
    return size;
}

static size_t preferred_size(const jitmem_pool *pool)
{
    size_t growth = pool->delays_reuse ? 1 : GROWTH; /* in a file, all of a chunk may take room */
    size_t least = jm_max(pool->taken_bytes / LEAST_SHARE_OF_POOL, SMALLEST_CHUNK);
    size_t size = jm_max(growth * jm_min(unfrozen_size(pool), JM_LARGEST_CHUNK), least);
    size = jm_min(size, JM_LARGEST_CHUNK);
    /* Smaller ones can keep the name, unless no file is to be had anyway. */
    size_t file_limit = pool->storage->is_dual ? jm_file_size_limit() : 0;
    if (file_limit >= JM_SMALLEST_FILE)
        size = jm_min(size, file_limit);
    return jm_min(size, jm_mapper_limit(pool->mapper) / LEAST_CHUNKS_IN_LIMIT);
}

/* Takes less than *size, down to least, where a limit or a crowded reach demands it. */
static int get_chunk_block(jitmem_pool *pool, size_t least, size_t *size, jitmem_block *block)
{
    const jm_storage *storage = pool->storage;
    unsigned prot = storage->first_prot ? storage->first_prot : jm_usual_prot(pool->purpose);
    for (;; *size /= 2) {
        *size = jm_max(jm_round_down(*size, jm_unit(pool)), least);
        jm_request request = {.purpose = pool->purpose,
                              .bounds = pool->bounds,
                              .size = *size,
                              .alignment = jm_unit(pool) == JM_HUGE_PAGE ? JM_HUGE_PAGE : 0,
                              .prot = storage->is_dual ? JITMEM_NONE : prot,
                              .needs =
                                  storage->is_dual || pool->needs.audience ? &pool->needs : NULL,
                              .is_owned = true,
                              .is_alone = true,
                              .is_bare = storage->is_dual || (prot & JM_JIT_PAGES),
                              .is_dual = storage->is_dual,
                              .has_view = storage->has_view,
                              .is_omitted = pool->is_omitted};
        int error = jm_block_allocate(pool->mapper, &request, block);
        if (!error)
            return 0;
        if (*size == least)
            return jm_fail_allocation(pool->mapper, &request, error);
    }
}

static void open_region(const jitmem_pool *pool, jm_chunk *chunk)
{
    jm_region *region = &chunk->region;
    *region = (jm_region){.mapper = pool->mapper,
                          .needs = &pool->needs,
                          .base = chunk->base,
                          .size = chunk->size,
                          .unit = jm_unit(pool),
                          .units = chunk->units,
                          .prot = jm_usual_prot(pool->purpose)};
    if (pool->storage->is_dual) {
        region->dual = jm_block_dual(pool->mapper, chunk->base);
        region->dual->units = region->units;
        region->dual->unit = region->unit;
        chunk->mappings = region->dual->mappings;
    }
    chunk->direct = jm_chunk_direct(pool, chunk);
}

/* A mapping, not the heap: untouched tags cost nothing, and freed ones go back to the system. */
static jm_chunk *map_metadata(const jitmem_pool *pool, jitmem_block block, size_t size)
{
    size_t granules = size >> pool->shift;
    size_t chunk_offset = jm_round_up(granules * sizeof(jm_tag), JM_CACHE_LINE);
    size_t units_offset = chunk_offset + jm_round_up(sizeof(jm_chunk), JM_CACHE_LINE);
    size_t runs_offset = jm_round_up(units_offset + (size >> pool->unit_shift), JM_CACHE_LINE);
    size_t dead_offset = runs_offset + jm_runs_storage(granules);
    size_t dead_size = jm_round_up(granules, JM_DEAD_WORD_BITS) / CHAR_BIT;
    size_t total = jm_round_up(dead_offset + dead_size, jitmem_page_size());
    uintptr_t address;
    if (jm_map(&address, total, JM_READ_WRITE, JM_ANYWHERE, JM_NO_FILE, 0) != 0)
        return NULL;
    jm_chunk *chunk = jm_pointer(address + chunk_offset);
    *chunk = (jm_chunk){.base = (uintptr_t)block.base,
                        .size = size,
                        .tags = {.base = (uintptr_t)block.base,
                                 .size = size,
                                 .shift = pool->shift,
                                 .tags = jm_pointer(address),
                                 .dead = jm_pointer(address + dead_offset)},
                        .units = jm_pointer(address + units_offset),
                        .block = block,
                        .metadata = {jm_pointer(address), total}};
    jm_text_copy(chunk->tags.mapper, jitmem_mapper_name(pool->mapper));
    jm_text_clean(chunk->tags.symbol, sizeof chunk->tags.symbol, pool->symbol, "");
    jm_runs_init(&chunk->runs, granules, jm_pointer(address + runs_offset));
    /* The first granule is never handed out, so the bytes before any function can be read. */
    jm_runs_mark(&chunk->runs, 0, 1, true);
    open_region(pool, chunk);
    return chunk;
}

static void unmap_metadata(jm_deferred *node)
{
    const jitmem_block metadata = JM_OWNER(node, jm_chunk, deferred)->metadata;
    jm_drop((uintptr_t)metadata.base, metadata.size);
}

static int enlist(jitmem_pool *pool, jm_chunk *chunk)
{
    jm_index_entry *index = jm_heap_zeroed(pool->chunk_count + 1, sizeof *index);
    if (!index)
        return jm_fail_heap("the pool's index");
    if (pool->names_functions && !jm_code_add_chunk(&chunk->tags)) {
        jm_heap_free(index);
        return jm_fail_heap("the pool's index");
    }
    size_t place = 0;
    for (size_t old = 0; old < pool->chunk_count; old++) {
        bool is_below = pool->index[old].base < chunk->base;
        index[old + !is_below] = pool->index[old];
        place += is_below;
    }
    index[place] = (jm_index_entry){chunk->base, chunk};
    jm_index_entry *old_index = pool->index;
    jm_pool_stop(pool);
    pool->index = index;
    pool->chunk_count++;
    jm_pool_resume(pool);
    jm_heap_free(old_index);

    jm_chunk **link = &pool->chunks;
    while (*link)
        link = &(*link)->next;
    *link = chunk;
    pool->mapped_bytes += chunk->block.size;
    return 0;
}

static void record_chunk(jitmem_pool *pool, jm_chunk *chunk)
{
    const jm_description all = {
        .start = chunk->base, .size = chunk->size, .name = pool->symbol, .tags = &chunk->tags};
    chunk->record = jm_code_add_record(&pool->shelf, &pool->shelf.cursor, &all);
    if (!chunk->record)
        jm_code_count(jm_mapper_code(pool->mapper), -ENOMEM);
}

int jm_chunk_add(jitmem_pool *pool, size_t size, jm_chunk **chunk)
{
    size_t least = jm_round_up(size + jm_padded(pool, 1), jm_unit(pool));
    size = preferred_size(pool);
    jitmem_block block;
    int error = get_chunk_block(pool, least, &size, &block);
    if (error)
        return error;
    jm_chunk *made = map_metadata(pool, block, size);
    if (made)
        error = enlist(pool, made);
    else
        error = jm_fail(-ENOMEM, "cannot map the pool's metadata: %s", jm_why_no_memory());
    if (!error) {
        if (*pool->symbol)
            record_chunk(pool, made);
        *chunk = made;
        return 0;
    }
    jm_block_abandon(pool->mapper, block);
    if (made)
        unmap_metadata(&made->deferred);
    return error;
}

static void delist(jitmem_pool *pool, const jm_chunk *chunk)
{
    jm_pool_stop(pool);
    size_t kept = 0;
    for (size_t old = 0; old < pool->chunk_count; old++)
        if (pool->index[old].chunk != chunk)
            pool->index[kept++] = pool->index[old];
    pool->chunk_count = kept;
    jm_pool_resume(pool);

    jm_chunk **link = &pool->chunks;
    while (*link != chunk)
        link = &(*link)->next;
    *link = chunk->next;
    pool->mapped_bytes -= chunk->block.size;
    pool->taken_bytes -= chunk->taken_bytes;
    pool->backed_bytes -= chunk->region.backed_bytes;
}

bool jm_chunk_drop(jitmem_pool *pool, jm_chunk *chunk, bool is_final)
{
    /* Its functions and frames end before anyone else can get their addresses. */
    if (is_final || chunk->frames)
        jm_code_forget(jm_chunk_range(chunk));
    chunk->frames = NULL;
    if (is_final) {
        jm_code_remove_chunk(&chunk->tags);
        jm_block_abandon(pool->mapper, chunk->block);
    } else {
        if (jm_block_release(pool->mapper, chunk->block) != 0)
            return false;
        jm_code_remove_chunk(&chunk->tags);
    }
    if (chunk->record && jm_record_remove(chunk->record))
        jm_code_reclaim_slab(chunk->record);
    delist(pool, chunk);
    jm_code_free_later(&chunk->deferred, unmap_metadata);
    return true;
}
