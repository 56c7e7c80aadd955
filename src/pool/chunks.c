/* Getting chunks from the mapper, and giving them back. */
#include "pool/internal.h"

#include "base/text.h"

/* Chunks grow fast, because each takes three mappings and its unused part takes no memory. */
enum { SMALLEST_CHUNK = 256 * JM_KIB, GROWTH = 8, LEAST_CHUNKS_IN_LIMIT = 4 };

static size_t preferred_size(const jitmem_pool *pool)
{
    size_t growth = pool->spends ? 1 : GROWTH; /* in perf's image all of a chunk takes room */
    size_t size = growth * jm_min(pool->mapped_bytes, JM_LARGEST_CHUNK / growth);
    size = jm_max(size, SMALLEST_CHUNK);
    /* Smaller ones can keep the name, unless no file is to be had anyway. */
    size_t file_limit = pool->storage->back ? jm_file_size_limit() : 0;
    if (file_limit >= JM_SMALLEST_FILE)
        size = jm_min(size, file_limit);
    return jm_min(size, jm_mapper_limit(pool->mapper) / LEAST_CHUNKS_IN_LIMIT);
}

/* Settles for less than *size, down to least, where a limit or a crowded reach demands it. */
static int get_block(jitmem_pool *pool, size_t least, size_t *size, jitmem_block *block)
{
    const jm_storage *storage = pool->storage;
    unsigned prot = storage->first_prot ? storage->first_prot : jm_usual_prot(pool->purpose);
    bool is_bare = storage->maps_itself || storage->has_view;
    for (;; *size /= 2) {
        *size = jm_max(jm_round_down(*size, jm_unit(pool)), least);
        jm_request request = {.purpose = pool->purpose,
                              .bounds = pool->bounds,
                              .size = *size,
                              .alignment = jm_unit(pool) == JM_HUGE_PAGE ? JM_HUGE_PAGE : 0,
                              .prot = is_bare ? JITMEM_NONE : prot,
                              .is_owned = true,
                              .is_alone = true,
                              .is_bare = is_bare || (prot & JM_JIT_PAGES),
                              .has_view = storage->has_view,
                              .is_omitted = storage->has_view && pool->is_omitted};
        int error = jm_block_allocate(pool->mapper, &request, block);
        if (!error)
            return 0;
        if (*size == least)
            return jm_fail_allocation(pool->mapper, &request, error);
    }
}

/* A mapping, not the heap: untouched tags cost nothing, and freed ones go back to the system. */
static jm_chunk *map_metadata(const jitmem_pool *pool, jitmem_block block, size_t size)
{
    size_t granules = size >> pool->shift;
    size_t tags_size = jm_round_up(granules * sizeof(uint16_t), JM_CACHE_LINE);
    size_t region_offset = tags_size + jm_round_up(sizeof(jm_chunk), JM_CACHE_LINE);
    size_t runs_offset = region_offset + jm_round_up(pool->storage->region_size, JM_CACHE_LINE);
    size_t room_offset = runs_offset + jm_runs_storage(granules);
    size_t units_offset = room_offset + (pool->spends ? jm_runs_storage(granules) : 0);
    size_t refs_offset = jm_round_up(units_offset + (size >> pool->unit_shift), JM_CACHE_LINE);
    /* With a length that is a power of two, the rows would push each other out of the cache. */
    size_t columns = granules / JM_TAG_ROWS + JM_CACHE_LINE / sizeof(jm_ref);
    size_t total =
        jm_round_up(refs_offset + JM_TAG_ROWS * columns * sizeof(jm_ref), jitmem_page_size());
    uintptr_t address;
    if (jm_map(&address, total, JM_READ_WRITE, JM_ANYWHERE, JM_NO_FILE, 0) != 0)
        return NULL;
    jm_chunk *chunk = jm_pointer(address + tags_size);
    *chunk = (jm_chunk){.base = (uintptr_t)block.base,
                        .size = size,
                        .tags = {.base = (uintptr_t)block.base,
                                 .size = size,
                                 .shift = pool->shift,
                                 .columns = columns,
                                 .tags = jm_pointer(address),
                                 .refs = jm_pointer(address + refs_offset)},
                        .units = jm_pointer(address + units_offset),
                        .region = jm_pointer(address + region_offset),
                        .block = block,
                        .metadata = {jm_pointer(address), total}};
    jm_text_copy(chunk->tags.mapper, jitmem_mapper_name(pool->mapper));
    *chunk->region = (jm_region){.mapper = pool->mapper,
                                 .base = chunk->base,
                                 .size = size,
                                 .unit = jm_unit(pool),
                                 .units = chunk->units,
                                 .prot = jm_usual_prot(pool->purpose),
                                 .tools = pool->tools};
    jm_runs_init(&chunk->runs, granules, jm_pointer(address + runs_offset));
    /* Never handed out, so that the bytes before every function can be read. */
    jm_runs_mark(&chunk->runs, 0, 1, true);
    chunk->room = &chunk->runs;
    if (pool->spends) {
        chunk->room = &chunk->own_room;
        jm_runs_init(chunk->room, granules, jm_pointer(address + room_offset));
        jm_runs_mark(chunk->room, 0, 1, true);
    }
    return chunk;
}

static void free_metadata(const jitmem_pool *pool, jm_chunk *chunk, bool is_open)
{
    if (is_open && pool->storage->close)
        pool->storage->close(chunk->region);
    jm_code_retire_chunk(&chunk->tags, chunk->metadata);
}

static int enlist(jitmem_pool *pool, jm_chunk *chunk)
{
    jm_index_entry *index = jm_heap_zeroed(pool->chunk_count + 1, sizeof *index);
    if (!index || (pool->names_functions && !jm_code_add_chunk(&chunk->tags))) {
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
    chunk->direct = chunk->region->direct;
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

int jm_chunk_add(jitmem_pool *pool, size_t size, jm_chunk **chunk)
{
    size_t least = jm_round_up(size + jm_padded(pool, 1), jm_unit(pool));
    size = preferred_size(pool);
    jitmem_block block;
    int error = get_block(pool, least, &size, &block);
    if (error)
        return error;
    jm_chunk *made = map_metadata(pool, block, size);
    if (!made) {
        error = jm_fail(-ENOMEM, "cannot map the pool's metadata: %s", jm_why_no_memory());
    } else {
        error = pool->storage->open ? pool->storage->open(made->region) : 0;
        bool is_open = !error;
        if (error || (error = enlist(pool, made)))
            free_metadata(pool, made, is_open);
    }
    if (error)
        jm_block_release(pool->mapper, block);
    else
        *chunk = made;
    return error;
}

bool jm_chunk_drop(jitmem_pool *pool, jm_chunk *chunk, bool is_final)
{
    /* Its functions end before anyone else can get their addresses. */
    if (is_final) {
        jm_code_forget((jm_bounds){chunk->base, chunk->base + chunk->size});
        jm_code_remove_chunk(&chunk->tags);
    }
    /* A block that cannot be unmapped now goes with its mapper. */
    if (jm_block_release(pool->mapper, chunk->block) != 0 && !is_final)
        return false;
    if (!is_final)
        jm_code_remove_chunk(&chunk->tags);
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
    for (size_t unit = 0; unit < chunk->size >> pool->unit_shift; unit++)
        pool->backed_bytes -= chunk->units[unit] != JM_UNBACKED ? jm_unit(pool) : 0;
    free_metadata(pool, chunk, true);
    return true;
}
