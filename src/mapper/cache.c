/*
 * Released blocks, kept for reuse. They wait as readable and writable zeros, which is what the next
 * user wants, so a block's whole life takes two system calls and no page fault. The price is up to
 * MOST_CACHED_BYTES of idle memory a mapper. Many mappers serve one executable and end with it, so
 * a mapper begins to keep blocks only once it has allocated after a release.
 */
#include "mapper/internal.h"

enum {
    MOST_CACHED_BYTES = 4 * JM_MIB,
    LARGEST_CACHED_BLOCK = 2 * JM_MIB,
    LEAST_DISCARDED = 64 * JM_KIB
};

int jm_block_destroy(jm_block *block)
{
    bool can_discard = !block->copies && !block->dual && !block->is_omitted;
    int error = jm_code_unmap(jm_block_range(block), can_discard);
    if (error)
        return error;
    jm_block_dismantle(block);
    jm_arena_give(block);
    return 0;
}

static void remove_cache_entry(jitmem_mapper *mapper, size_t index, size_t size)
{
    mapper->stats.cached_bytes -= size;
    mapper->cache_count--;
    for (; index < mapper->cache_count; index++)
        mapper->cache[index] = mapper->cache[index + 1];
}

static int evict_oldest(jitmem_mapper *mapper)
{
    size_t size = mapper->cache[0]->size;
    int error = jm_block_destroy(mapper->cache[0]);
    if (!error)
        remove_cache_entry(mapper, 0, size);
    return error;
}

static bool is_worth_caching(const jm_block *block)
{
    const jitmem_mapper *mapper = block->mapper;
    /* A copy in a file would cost double, and a lost name would be passed on. */
    bool has_lost_name = !block->zeros.view_size && !mapper->is_anonymous && !mapper->name_refusal;
    return block->may_be_cached && block->size <= LARGEST_CACHED_BLOCK && !block->copies &&
           !has_lost_name && mapper->allocates_again && !(mapper->flags & JITMEM_NO_CACHE);
}

/*
 * A JIT may have asked for the worst case and used only the start. Past a page that is still zero
 * it is cheaper to discard than to read, and as right if something was written there after all.
 */
static void zero_block(const jm_block *block)
{
    const uintptr_t base = block->zeros.base;
    size_t read = jitmem_page_size();
    while (read < block->size / 2 && !jm_page_is_zero(base + read))
        read *= 2;
    read += jitmem_page_size();
    const bool has_long_tail = read < block->size / 2 && block->size - read >= LEAST_DISCARDED;
    const bool is_discarded = has_long_tail && jm_discard_is_sure() &&
                              jm_discard(base + read, block->size - read, JM_READ_WRITE);
    jm_pages_zero(base, is_discarded ? read : block->size);
}

bool jm_cache_put(jm_block *block)
{
    jitmem_mapper *mapper = block->mapper;
    if (!is_worth_caching(block))
        return false;
    while (mapper->cache_count == JM_CACHE_BLOCKS ||
           mapper->stats.cached_bytes + block->size > MOST_CACHED_BYTES)
        if (evict_oldest(mapper) != 0)
            return false;
    int copy_error;
    if (jm_protect_pages(block, jm_block_range(block), JM_READ_WRITE, &copy_error) != 0)
        return false;
    jm_names_end(block, jm_block_range(block));
    if (block->needs.source)
        block->needs.source->release(jm_block_range(block));
    zero_block(block);
    block->has_names = false;
    block->waiting = (jm_bounds){0, 0};
    block->next_review = 0;
    block->is_cached = true;
    mapper->cache[mapper->cache_count++] = block;
    mapper->stats.cached_bytes += block->size;
    return true;
}

static bool suits_request(const jm_block *block, const jm_request *request)
{
    return block->size == request->size && block->purpose == request->purpose &&
           jm_bounds_hold(request->bounds, block->zeros.base, block->size) &&
           (!request->hint || jm_distance(request->hint, block->zeros.base) <= JM_NEAR);
}

jm_block *jm_cache_take(jitmem_mapper *mapper, const jm_request *request)
{
    if (request->prot != JM_READ_WRITE || request->is_alone)
        return NULL;
    for (size_t index = mapper->cache_count; index-- > 0;) {
        jm_block *block = mapper->cache[index];
        if (suits_request(block, request) && jm_code_vacate(jm_block_range(block))) {
            remove_cache_entry(mapper, index, block->size);
            block->is_cached = false;
            return block;
        }
    }
    return NULL;
}

int jm_mapper_trim(jitmem_mapper *mapper)
{
    int error = 0;
    while (mapper->cache_count > 0 && !error)
        error = evict_oldest(mapper);
    for (size_t purpose = 0; purpose < JM_PURPOSES; purpose++)
        jm_arena_clear(&mapper->arenas[purpose]);
    jm_retry_unmaps();
    mapper->last_placed = 0;
    mapper->name_refusal = 0;
    return error;
}

int jm_mapper_make_room(jitmem_mapper *mapper)
{
    int error = jm_mapper_trim(mapper);
    while (jm_code_free_addresses())
        continue;
    return error;
}
