/* What can happen to a live function: find, patch and release. */
#include "pool/shards.h"

/* The extent that holds address, or NULL. */
static jm_extent *find_extent(const jitmem_pool *pool, uintptr_t address)
{
    jm_extent *extent = (jm_extent *)jm_tree_floor(pool->extents, address);
    return extent && address - extent->node.key < extent->size ? extent : NULL;
}

/* The live function that holds address; empty if there is none. */
static jm_bounds find_function(const jitmem_pool *pool, uintptr_t address)
{
    const jm_extent *extent = find_extent(pool, address);
    if (extent)
        return (jm_bounds){extent->node.key, extent->node.key + extent->size};
    const jm_chunk *chunk = jm_chunk_find(pool, address);
    uintptr_t start = 0;
    unsigned tag = chunk ? jm_tags_find(&chunk->tags, address, &start) : 0;
    return tag ? (jm_bounds){start, start + jm_tag_size(tag)} : (jm_bounds){0, 0};
}

static jitmem_span find(jitmem_pool *pool, uintptr_t address)
{
    for (const jm_chunk *chunk = pool->chunks; chunk && pool->storage->has_view;
         chunk = chunk->next)
        if (address - chunk->region->view < chunk->size) {
            address = chunk->base + (address - chunk->region->view);
            break;
        }
    jm_bounds found = find_function(pool, address);
    if (!found.high) {
        /* Its thread may commit it meanwhile, but not while the pool is stopped. */
        jm_pool_stop(pool);
        jitmem_span span = jm_span_find(pool, address);
        found = find_function(pool, address);
        jm_pool_resume(pool);
        if (!found.high)
            return span;
    }
    const jm_region *region = jm_chunk_find(pool, address)->region;
    return (jitmem_span){jm_pointer(found.low),
                         region->view ? jm_pointer(region->view + (found.low - region->base))
                                      : NULL,
                         found.high - found.low};
}

int jitmem_pool_find(jitmem_pool *pool, const void *address, jitmem_span *span)
{
    JM_KEEP_ERRNO;
    if (!span)
        return jm_fail_null("span");
    *span = (jitmem_span){NULL, NULL, 0};
    if (!pool)
        return jm_fail_null("pool");
    jm_lock(JM_LOCK_POOL);
    *span = find(pool, (uintptr_t)address);
    jm_unlock(JM_LOCK_POOL);
    return span->exec
               ? 0
               : jm_fail(-EINVAL, "%p is not inside a live function or an open span of this pool",
                         address);
}

static int check_patch(const jitmem_pool *pool, const jitmem_patch *patch)
{
    uintptr_t at = (uintptr_t)patch->at, end = patch->size ? find_function(pool, at).high : 0;
    if (patch->size && !patch->bytes)
        return jm_fail(-EINVAL, "the patch of %zu bytes at %p has NULL for its bytes", patch->size,
                       patch->at);
    if (patch->size && (!end || patch->size > end - at))
        return jm_fail(-EINVAL,
                       "the %zu bytes at %p are not inside a live function of this pool; pass the "
                       "address at which a committed function runs",
                       patch->size, patch->at);
    return 0;
}

int jitmem_pool_patch_many(jitmem_pool *pool, const jitmem_patch *patches, size_t count)
{
    JM_KEEP_ERRNO;
    if (!pool || (!patches && count > 0))
        return jm_fail_null(pool ? "patches" : "pool");
    int error = 0;
    bool has_changed = false;
    jm_lock(JM_LOCK_POOL);
    for (size_t index = 0; index < count && !error; index++)
        error = check_patch(pool, &patches[index]);
    for (size_t index = 0; index < count && !error; index++) {
        const jitmem_patch *patch = &patches[index];
        const jm_edit edit = {.address = (uintptr_t)patch->at,
                              .bytes = patch->bytes,
                              .size = patch->size,
                              .end = patch->size,
                              .is_patch = true};
        error = edit.size ? jm_memory_write(pool, jm_chunk_find(pool, edit.address), &edit) : 0;
        has_changed |= edit.size > 0;
    }
    jm_unlock(JM_LOCK_POOL);
    if (has_changed)
        jm_sync_cores();
    return error;
}

int jitmem_pool_patch(jitmem_pool *pool, void *at, const void *bytes, size_t size)
{
    if (!pool || (!bytes && size > 0))
        return jm_fail_null(pool ? "bytes" : "pool");
    return jitmem_pool_patch_many(pool, &(jitmem_patch){at, bytes, size}, 1);
}

/* Clears a tag if it still has that value. Of two threads that release one function, only one does.
 */
static bool clear_tag(_Atomic uint16_t *tag, uint16_t value)
{
    /* Through the word that holds it, since some processors need libatomic for anything smaller. */
    size_t half = (uintptr_t)tag / sizeof *tag % 2;
    _Atomic uint32_t *word = jm_pointer((uintptr_t)(tag - half));
    union {
        uint32_t whole;
        uint16_t tags[2];
    } old = {atomic_load_explicit(word, memory_order_relaxed)}, cleared;
    do {
        cleared = old;
        cleared.tags[half] = 0;
    } while (old.tags[half] == value &&
             !atomic_compare_exchange_weak(word, &old.whole, cleared.whole));
    return old.tags[half] == value;
}

/* Ends the record of a function whose tag was cleared. Returns a ref for jm_code_tend, or 0. */
static jm_ref remove_record(const jm_chunk *chunk, uintptr_t address, unsigned tag)
{
    jm_ref ref = tag & JM_TAG_NAMED ? jm_tags_ref(&chunk->tags, address, tag, true) : 0;
    return ref && jm_record_remove(ref) ? ref : 0;
}

/* The fast path, in a shard. It fails, having done nothing, for all that is not plain. */
static bool release_into(const jitmem_pool *pool, jm_shard *shard, uintptr_t address,
                         jm_ref *to_tend)
{
    shard->streak++;
    const jm_chunk *chunk = jm_chunk_find(pool, address);
    if (!chunk || !chunk->direct || address != jm_padded(pool, address))
        return false;
    _Atomic uint16_t *place = jm_tag(&chunk->tags, address);
    uint16_t tag = atomic_load_explicit(place, memory_order_relaxed);
    size_t size = jm_tag_size(tag);
    jm_bin *bin = size ? jm_cache_room(pool, shard, size) : NULL;
    if (!bin || !clear_tag(place, tag))
        return false;
    *to_tend = remove_record(chunk, address, tag);
    jm_fill_traps(jm_pointer(chunk->direct + (address - chunk->base)), size);
    jm_flush_code(address, size); /* no other core may be in it, so none has to be interrupted */
    jm_slot_put(shard, bin, address, jm_padded(pool, size));
    shard->live.functions--;
    shard->live.bytes -= size;
    return true;
}

/* Ends the life of the function that starts at address, and returns its size. 0 if there is none.
 */
static size_t unlist(jitmem_pool *pool, const jm_chunk *chunk, uintptr_t address)
{
    _Atomic uint16_t *place = jm_tag(&chunk->tags, address);
    uint16_t tag = atomic_load(place);
    size_t size = jm_tag_size(tag);
    jm_extent *extent = NULL;
    if (size && address == jm_padded(pool, address) && clear_tag(place, tag)) {
        jm_ref to_tend = remove_record(chunk, address, tag);
        if (to_tend)
            jm_code_tend(to_tend);
    } else if ((extent = find_extent(pool, address)) && extent->node.key == address) {
        size = extent->size;
        jm_tree_remove(&pool->extents, &extent->node);
    } else {
        return 0;
    }
    /* Before it is erased, since GDB takes its breakpoints out when it hears of this. */
    if (pool->names_functions && (extent || pool->tools))
        jm_code_forget((jm_bounds){address, address + size});
    jm_heap_free(extent);
    return size;
}

static bool release(jitmem_pool *pool, jm_shard *shard, uintptr_t address)
{
    jm_chunk *chunk = jm_chunk_find(pool, address);
    size_t size = chunk ? unlist(pool, chunk, address) : 0;
    if (size == 0)
        return false;
    pool->live.functions--;
    pool->live.bytes -= size;
    size_t padded = jm_padded(pool, size);
    /* Shared pages are not worth copying just to fill their last function with traps. */
    bool is_last = chunk->taken_bytes == padded && chunk->region->is_shared &&
                   !pool->storage->unshare(chunk->region, false);
    if (is_last && jm_chunk_drop(pool, chunk, false))
        return true;
    jm_memory_erase(pool, chunk, address, padded);
    /* Where slots come back through the fast path; a shared page has just been copied for this one.
     */
    bool caches =
        !pool->tools && (chunk->direct || chunk->region->is_shared) && padded <= pool->small_limit;
    if (!caches || !jm_cache_keep(pool, shard, address, padded))
        jm_space_release(pool, address, padded);
    jm_memory_tidy(pool);
    return true;
}

int jitmem_pool_release(jitmem_pool *pool, void *exec)
{
    if (!pool)
        return jm_fail_null("pool");
    if (!exec)
        return 0;
    jm_shard *shard = jm_shard_enter(pool);
    jm_ref to_tend = 0;
    bool is_released = release_into(pool, shard, (uintptr_t)exec, &to_tend);
    jm_shard_unlock(shard);
    if (is_released && !to_tend)
        return 0;
    JM_KEEP_ERRNO;
    if (to_tend)
        jm_code_tend(to_tend);
    if (is_released)
        return 0;
    jm_lock(JM_LOCK_POOL);
    is_released = release(pool, shard, (uintptr_t)exec);
    jm_unlock(JM_LOCK_POOL);
    if (is_released || jm_span_give_up(pool, (uintptr_t)exec))
        return 0;
    return jm_fail(-EINVAL, "%p is not the start of a live function of this pool", exec);
}
