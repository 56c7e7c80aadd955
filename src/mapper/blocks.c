/* Allocate and release: the checks and the bookkeeping. */
#include "mapper/internal.h"

static int map_record(jitmem_mapper *mapper, jm_request *request, jm_record **made)
{
    jm_record *record = jm_heap_zeroed(1, sizeof *record);
    if (!record)
        return -ENOMEM;
    record->is_carved = jm_arena_carve(mapper, request, &record->pages);
    int error = record->is_carved ? 0 : jm_pages_map(mapper, request, &record->pages);
    if (error == -ENOMEM || error == JM_OUT_OF_REACH) {
        /* What we keep for later may be what stands in the way. */
        jm_mapper_trim(mapper);
        error = jm_pages_map(mapper, request, &record->pages);
    }
    if (error) {
        jm_heap_free(record);
        return error;
    }
    record->node.key = record->pages.base;
    record->size = request->size;
    record->purpose = request->purpose;
    record->may_be_cached = !request->is_chunk;
    record->prot = (unsigned char)request->prot;
    jm_tree_insert(&mapper->records, &record->node);
    *made = record;
    return 0;
}

static int check_limit(const jitmem_mapper *mapper, size_t size)
{
    return mapper->limit && size > mapper->limit - jm_live_bytes(mapper) ? JM_OVER_LIMIT : 0;
}

static void count_live(jitmem_mapper *mapper, const jm_record *record)
{
    jitmem_mapper_stats *stats = &mapper->stats;
    jitmem_purpose purpose = record->purpose;
    stats->live_bytes[purpose] += record->size;
    stats->peak_bytes[purpose] = jm_max(stats->peak_bytes[purpose], stats->live_bytes[purpose]);
    stats->live_blocks++;
    mapper->arenas[purpose].live_blocks++;
}

/*
 * Pages that are still zero are left unwritten, so that they go on costing nothing. It works
 * backward: the end is what the last user left in the cache, and the start is what the next wants.
 */
static void zero_pages(uintptr_t address, size_t size)
{
    size_t page = jitmem_page_size();
    for (uintptr_t at = address + size - page; at >= address; at -= page)
        if (!jm_page_is_zero(at))
            memset(jm_pointer(at), 0, page);
}

int jm_block_allocate(jitmem_mapper *mapper, jm_request *request, jitmem_block *block)
{
    jm_lock(JM_LOCK_MAPPER);
    int error = check_limit(mapper, request->size);
    jm_record *record = error ? NULL : jm_cache_take(mapper, request);
    request->is_reused = record != NULL;
    if (!error && !record)
        error = map_record(mapper, request, &record);
    if (record) {
        record->is_owned = request->is_owned;
        record->tools = mapper->tools | request->tools;
        if (record->tools) {
            jm_descriptor_leave(JM_TOOL_DESCRIPTORS);
            jm_record_start_in_image(mapper, record);
        }
        count_live(mapper, record);
        mapper->stats.unnamed_blocks += !record->pages.view_size && !request->is_bare;
        *block = (jitmem_block){jm_pointer(record->pages.base), record->size};
    }
    jm_unlock(JM_LOCK_MAPPER);
    if (request->is_reused)
        zero_pages((uintptr_t)block->base, block->size);
    return error;
}

int jitmem_allocate(jitmem_mapper *mapper, jitmem_purpose purpose, size_t size, const void *hint,
                    unsigned prot, jitmem_block *block)
{
    if (!block)
        return jm_fail_null("block");
    *block = (jitmem_block){NULL, 0};
    if (!mapper)
        return jm_fail_null("mapper");
    if ((unsigned)purpose >= JM_PURPOSES)
        return jm_fail(-EINVAL, "unknown purpose %d", (int)purpose);
    int error = jm_check_prot(mapper, &prot);
    if (error || size == 0)
        return error;
    if (size > PTRDIFF_MAX - jitmem_page_size())
        return jm_fail(-ENOMEM, "cannot allocate %zu bytes: no address space is that large", size);
    jm_request request = {.purpose = purpose,
                          .size = jm_round_up(size, jitmem_page_size()),
                          .prot = prot,
                          .hint = (uintptr_t)hint,
                          .bounds = JM_EVERYWHERE};
    error = jm_block_allocate(mapper, &request, block);
    return error ? jm_fail_allocation(mapper, &request, error) : 0;
}

int jm_record_release(jitmem_mapper *mapper, jm_record *record)
{
    jitmem_purpose purpose = record->purpose;
    size_t size = record->size;
    int error = jm_cache_put(mapper, record) ? 0 : jm_record_destroy(mapper, record);
    if (error)
        return error;
    mapper->stats.live_bytes[purpose] -= size;
    mapper->stats.live_blocks--;
    if (--mapper->arenas[purpose].live_blocks == 0)
        jm_arena_clear(&mapper->arenas[purpose]);
    return 0;
}

static int release(jitmem_mapper *mapper, jitmem_block block)
{
    jm_record *record = jm_record_find(mapper, (uintptr_t)block.base, block.size);
    if (!record || record->is_owned)
        return jm_fail(-EINVAL, "the %zu bytes at %p are not a live block of mapper \"%s\"",
                       block.size, block.base, mapper->name);
    if (record->size != block.size)
        return jm_fail(-EINVAL,
                       "the %zu bytes at %p are only part of a live block of mapper \"%s\"; pass "
                       "the %zu bytes that jitmem_allocate gave",
                       block.size, block.base, mapper->name, record->size);
    int error = jm_record_release(mapper, record);
    return error ? jm_fail_mapping(mapper, error, "release", block.size, 0) : 0;
}

int jitmem_release(jitmem_mapper *mapper, jitmem_block *block)
{
    if (!mapper || !block)
        return jm_fail_null(mapper ? "block" : "mapper");
    int error = 0;
    if (block->size != 0) {
        jm_lock(JM_LOCK_MAPPER);
        error = release(mapper, *block);
        jm_unlock(JM_LOCK_MAPPER);
    }
    if (!error)
        *block = (jitmem_block){NULL, 0};
    return error;
}

int jm_block_release(jitmem_mapper *mapper, jitmem_block block)
{
    jm_lock(JM_LOCK_MAPPER);
    int error = jm_record_release(mapper, jm_record_find(mapper, (uintptr_t)block.base, 1));
    if (mapper->stats.live_blocks == 0 && mapper->cache_count == 0)
        jm_descriptor_close(&mapper->zero_file);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}
