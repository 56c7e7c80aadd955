/* What can happen to a live function: find, patch and release. */
#include "pool/shards.h"

/* The extent that holds address, or NULL. */
static jm_extent *find_extent(const jitmem_pool *pool, uintptr_t address)
{
    jm_extent *extent = (jm_extent *)jm_tree_floor(pool->extents, address);
    return extent && address - extent->node.key < extent->size ? extent : NULL;
}

/* Another thread may be releasing the function, and with it its record. */
static size_t recorded_size(jm_ref ref, uintptr_t start)
{
    atomic_uint *entered = jm_reader_enter(jm_shard_number);
    const size_t size = jm_record_size(ref, start);
    jm_reader_leave(entered);
    return size;
}

/* The function with a tag that holds address; zeros if there is none. A shard's lock will do. */
static inline jm_bounds find_tagged_function(const jm_chunk *chunk, uintptr_t address)
{
    uintptr_t start = 0;
    const jm_tag tag = jm_tags_floor(&chunk->tags, address, &start);
    const size_t size = jm_tag_ref(tag) ? recorded_size(jm_tag_ref(tag), start) : tag;
    return address - start < size ? jm_bounds_of(start, size) : (jm_bounds){0, 0};
}

/* The live function that holds address; zeros if there is none. */
static jm_bounds find_live_function(const jitmem_pool *pool, uintptr_t address)
{
    const jm_extent *extent = find_extent(pool, address);
    if (extent)
        return jm_bounds_of(extent->node.key, extent->size);
    const jm_chunk *chunk = jm_chunk_find(pool, address);
    return chunk ? find_tagged_function(chunk, address) : (jm_bounds){0, 0};
}

/* Turns an address in a write view into the one that runs. A shard's lock will do. */
static const jm_chunk *find_chunk_of_view(const jitmem_pool *pool, uintptr_t *address)
{
    for (size_t index = 0; pool->storage->has_view && index < pool->chunk_count; index++) {
        const jm_chunk *chunk = pool->index[index].chunk;
        const uintptr_t offset = *address - chunk->region.dual->alias;
        if (offset < chunk->size) {
            *address = chunk->base + offset;
            return chunk;
        }
    }
    return NULL;
}

static jitmem_span span_of_function(const jitmem_pool *pool, const jm_chunk *chunk,
                                    jm_bounds function)
{
    jitmem_span span = {jm_pointer(function.low), NULL, jm_bounds_size(function)};
    if (pool->storage->has_view)
        span.write = jm_pointer(chunk->region.dual->alias + (function.low - chunk->base));
    return span;
}

static jitmem_span find_function_or_span(jitmem_pool *pool, uintptr_t address)
{
    jm_bounds found = find_live_function(pool, address);
    if (!found.high) {
        /* Its thread may commit it meanwhile, but not while the pool is stopped. */
        jm_pool_stop(pool);
        const jitmem_span span = jm_span_find(pool, address);
        found = find_live_function(pool, address);
        jm_pool_resume(pool);
        if (!found.high)
            return span;
    }
    return span_of_function(pool, jm_chunk_find(pool, address), found);
}

static jitmem_span find_slowly(jitmem_pool *pool, uintptr_t address)
{
    JM_KEEP_ERRNO;
    jm_pool_lock(pool);
    const jitmem_span span = find_function_or_span(pool, address);
    jm_unlock(JM_LOCK_POOL);
    return span;
}

static inline jitmem_span find_in_pool(jitmem_pool *pool, uintptr_t address)
{
    jitmem_span span = {NULL, NULL, 0};
    jm_shard *shard = jm_shard_enter(pool);
    const jm_chunk *chunk = jm_chunk_find(pool, address);
    if (!chunk)
        chunk = find_chunk_of_view(pool, &address);
    if (chunk && chunk->direct) {
        const jm_bounds found = find_tagged_function(chunk, address);
        if (found.high)
            span = span_of_function(pool, chunk, found);
    }
    jm_shard_unlock(shard);
    return chunk && !span.exec ? find_slowly(pool, address) : span;
}

int jitmem_pool_find(jitmem_pool *pool, const void *address, jitmem_span *span)
{
    if (!span)
        return jm_fail_null("span");
    *span = (jitmem_span){NULL, NULL, 0};
    if (!pool)
        return jm_fail_null("pool");
    *span = find_in_pool(pool, (uintptr_t)address);
    if (span->exec)
        return 0;
    /* A stack walker misses often, and formatting the address would take ten times as long. */
    jm_set_fixed_error("the address is not inside a live function or an open span of this pool");
    return -EINVAL;
}

static int check_patch(const jitmem_pool *pool, const jitmem_patch *patch)
{
    if (patch->size == 0)
        return 0;
    if (!patch->bytes)
        return jm_fail(-EINVAL, "the patch of %zu bytes at %p has NULL for its bytes", patch->size,
                       patch->at);
    const uintptr_t at = (uintptr_t)patch->at, end = find_live_function(pool, at).high;
    if (!end || patch->size > end - at)
        return jm_fail(-EINVAL,
                       "the %zu bytes at %p are not inside a live function of this pool; pass the "
                       "address at which a committed function runs",
                       patch->size, patch->at);
    return 0;
}

static int patch_slowly(jitmem_pool *pool, const jitmem_patch *patches, size_t count)
{
    JM_KEEP_ERRNO;
    if (pool->refuses_patches)
        return jm_fail(-ENOTSUP, "this system lets no function run while it is patched; make the "
                                 "pool with JITMEM_STRATEGY_FLIP if none does");
    int error = 0;
    bool has_changed = false;
    jm_pool_lock(pool);
    for (size_t index = 0; index < count && !error; index++)
        error = check_patch(pool, &patches[index]);
    for (size_t index = 0; index < count && !error; index++) {
        const jitmem_patch *patch = &patches[index];
        if (patch->size == 0)
            continue;
        const jm_edit edit = {.address = (uintptr_t)patch->at,
                              .bytes = patch->bytes,
                              .size = patch->size,
                              .end = patch->size,
                              .is_patch = true};
        error = jm_memory_write(pool, jm_chunk_find(pool, edit.address), &edit);
        has_changed = true;
        if (!error)
            jm_journal_changed(jm_bounds_of(edit.address, edit.size));
    }
    jm_unlock(JM_LOCK_POOL);
    if (has_changed)
        jm_sync_cores();
    return error;
}

/* Where a shard can store a patch, if that is all that it takes; or 0. */
static inline uintptr_t direct_place(const jitmem_pool *pool, const jitmem_patch *patch)
{
    const uintptr_t at = (uintptr_t)patch->at;
    const jm_chunk *chunk = jm_chunk_find(pool, at);
    if (!chunk || !chunk->direct || !patch->bytes || patch->size == 0)
        return 0;
    const uintptr_t end = find_tagged_function(chunk, at).high;
    return end && patch->size <= end - at ? chunk->direct + (at - chunk->base) : 0;
}

/* The fast path, in a shard. It fails, having done nothing, unless every patch is plain. */
static inline bool patch_directly(const jitmem_pool *pool, const jitmem_patch *patches,
                                  size_t count)
{
    enum { MOST_PATCHES = 32 }; /* more share the cost of the pool's lock */
    uintptr_t places[MOST_PATCHES];
    if (count == 0 || count > MOST_PATCHES)
        return false;
    for (size_t index = 0; index < count; index++) {
        places[index] = direct_place(pool, &patches[index]);
        if (!places[index])
            return false;
    }
    for (size_t index = 0; index < count; index++) {
        const jitmem_patch *patch = &patches[index];
        jm_store_code(jm_pointer(places[index]), patch->bytes, patch->size);
        jm_flush_code((uintptr_t)patch->at, patch->size);
        if (jm_is_recorded())
            jm_journal_changed(jm_bounds_of((uintptr_t)patch->at, patch->size));
    }
    return true;
}

static inline int patch_functions(jitmem_pool *pool, const jitmem_patch *patches, size_t count)
{
    jm_shard *shard = jm_shard_enter(pool);
    const bool is_done = patch_directly(pool, patches, count);
    jm_shard_unlock(shard);
    if (!is_done)
        return patch_slowly(pool, patches, count);
    jm_sync_cores();
    return 0;
}

int jitmem_pool_patch_many(jitmem_pool *pool, const jitmem_patch *patches, size_t count)
{
    if (!pool || (!patches && count > 0))
        return jm_fail_null(pool ? "patches" : "pool");
    return patch_functions(pool, patches, count);
}

int jitmem_pool_patch(jitmem_pool *pool, void *at, const void *bytes, size_t size)
{
    if (!pool || (!bytes && size > 0))
        return jm_fail_null(pool ? "bytes" : "pool");
    return patch_functions(pool, &(jitmem_patch){at, bytes, size}, 1);
}

/* What a release has left to do, once it has let go of the shard. */
typedef struct leftovers {
    jm_ref roomy_slab; /* a ref for jm_code_reclaim_slab, or 0 */
    size_t slot_size;  /* of an erased slot for which the shard had no room, or 0 */
} leftovers;

/* Ends the function at address, which has lost its tag, and returns its size. */
static inline size_t end_tagged(const jitmem_pool *pool, const jm_chunk *chunk, uintptr_t address,
                                jm_tag tag, leftovers *left)
{
    const jm_ref ref = jm_tag_ref(tag);
    size_t size = tag;
    if (ref) {
        const jm_description function = jm_record_read(ref);
        size = function.size;
        if (jm_end_record(chunk, ref, &function))
            left->roomy_slab = ref;
    }
    if (jm_journal_awaits_goings() && pool->names_functions)
        jm_journal_gone(jm_bounds_of(address, size));
    return size;
}

/* The fast path, in a shard. It fails, having done nothing, for all that is not plain. */
static bool release_into(const jitmem_pool *pool, jm_shard *shard, uintptr_t address,
                         leftovers *left)
{
    shard->streak++;
    const jm_chunk *chunk = jm_chunk_find(pool, address);
    if (!chunk || !chunk->direct || address != jm_padded(pool, address))
        return false;
    /* Of two threads that release one function, only one gets its tag. */
    jm_tag tag = atomic_exchange(jm_tag_at(&chunk->tags, address), 0);
    if (!tag)
        return false;
    size_t size = end_tagged(pool, chunk, address, tag, left);
    jm_fill_traps(jm_pointer(chunk->direct + (address - chunk->base)), size);
    jm_flush_code(address, size); /* no other core may be in it, so none has to be interrupted */
    jm_bin *bin = jm_cache_room(pool, shard, size);
    if (bin)
        jm_slot_put(shard, bin, address, jm_padded(pool, size));
    else
        left->slot_size = jm_padded(pool, size);
    shard->live.functions--;
    shard->live.bytes -= size;
    return true;
}

/* Takes the tag of the function that starts at address, or gives 0. A frozen chunk keeps it. */
static jm_tag take_tag(const jitmem_pool *pool, const jm_chunk *chunk, uintptr_t address)
{
    if (address != jm_padded(pool, address) ||
        jm_is_dead(&chunk->tags, jm_granule_of(&chunk->tags, address)))
        return 0;
    _Atomic jm_tag *tag = jm_tag_at(&chunk->tags, address);
    return jm_is_frozen(&chunk->region) ? atomic_load(tag) : atomic_exchange(tag, 0);
}

/* Ends the function that starts at address, and returns its size. 0 if there is none. */
static size_t unlist(jitmem_pool *pool, const jm_chunk *chunk, uintptr_t address, leftovers *left)
{
    jm_tag tag = take_tag(pool, chunk, address);
    jm_extent *extent = tag ? NULL : find_extent(pool, address);
    if (!tag && (!extent || extent->node.key != address))
        return 0;
    size_t size = extent ? extent->size : end_tagged(pool, chunk, address, tag, left);
    /* The listeners hear before it is erased, since a debugger then takes its breakpoints out. */
    if (pool->names_functions && (extent || pool->needs.audience))
        jm_code_forget(jm_bounds_of(address, size));
    if (extent) {
        jm_tree_remove(&pool->extents, &extent->node);
        jm_heap_free(extent);
    }
    pool->live.functions--;
    pool->live.bytes -= size;
    return size;
}

/* For a slot that has been erased. The shard gets it only where its fast path can use it. */
static void free_slot(jitmem_pool *pool, jm_shard *shard, uintptr_t address, size_t size)
{
    bool is_cached = false;
    if (jm_chunk_find(pool, address)->direct && size <= pool->small_limit)
        is_cached = jm_cache_keep(pool, shard, address, size);
    if (!is_cached)
        jm_space_give(pool, address, size);
}

static bool release_slowly(jitmem_pool *pool, jm_shard *shard, uintptr_t address, leftovers *left)
{
    jm_chunk *chunk = jm_chunk_find(pool, address);
    if (!chunk)
        return false;
    bool is_frozen = !jm_memory_thaw(pool, chunk);
    size_t size = jm_padded(pool, unlist(pool, chunk, address, left));
    if (size == 0)
        return false;
    bool is_erased = !is_frozen && jm_memory_erase(pool, chunk, jm_bounds_of(address, size));
    if (is_erased && !pool->delays_reuse) {
        free_slot(pool, shard, address, size);
        return true;
    }
    jm_space_kill(pool, chunk, address, size);
    chunk->has_dead_code |= !is_erased;
    if (is_frozen && chunk->taken_bytes == 0)
        jm_chunk_drop(pool, chunk, false);
    return true;
}

static int finish_release(jitmem_pool *pool, jm_shard *shard, uintptr_t address, bool is_released,
                          leftovers left)
{
    JM_KEEP_ERRNO;
    if (!is_released || left.slot_size) {
        jm_pool_lock(pool);
        if (is_released)
            free_slot(pool, shard, address, left.slot_size);
        else
            is_released = release_slowly(pool, shard, address, &left);
        jm_purge_if_due(pool);
        jm_unlock(JM_LOCK_POOL);
    }
    if (left.roomy_slab)
        jm_code_reclaim_slab(left.roomy_slab);
    if (is_released || jm_span_give_up(pool, address))
        return 0;
    return jm_fail(-EINVAL, "%p is not the start of a live function of this pool",
                   jm_pointer(address));
}

int jitmem_pool_release(jitmem_pool *pool, void *exec)
{
    if (!pool)
        return jm_fail_null("pool");
    if (!exec)
        return 0;
    leftovers left = {0, 0};
    jm_shard *shard = jm_shard_enter(pool);
    bool is_released = release_into(pool, shard, (uintptr_t)exec, &left);
    jm_shard_unlock(shard);
    if (is_released && !left.roomy_slab && !left.slot_size)
        return 0;
    return finish_release(pool, shard, (uintptr_t)exec, is_released, left);
}
