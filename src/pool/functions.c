/*
 * The life of a function: reserve, commit, add, patch and release.
 *
 * An open span is written on the heap and copied at commit. That costs one more copy, and in return
 * fork gives each side its own open spans, and no address that can change live code is handed out.
 */
#include "pool/internal.h"

#include "os/error.h"

enum { LARGEST_FUNCTION = 1024 * JM_MIB, MOST_SUPPLY = 16 * JM_KIB, SUPPLY_SHARE = 4 };

static int check_size(size_t size)
{
    if (size == 0)
        return jm_fail(-EINVAL, "a function cannot have 0 bytes");
    if (size > LARGEST_FUNCTION)
        return jm_fail(-ENOMEM, "a function of %zu bytes passes the pool's limit of 1 GiB", size);
    return 0;
}

static void forget_names(const jitmem_pool *pool, uintptr_t address, size_t size)
{
    if (pool->tools)
        jm_code_forget(pool->mapper, address, size);
}

/* What is to be added. */
typedef struct function {
    const void *code;
    size_t size;
    const char *symbol;
} function;

/* Writes a function into room bytes of taken granules. A tag or an extent makes it live. */
static int publish(jitmem_pool *pool, uintptr_t address, const function *added, size_t room)
{
    jm_chunk *chunk = jm_chunk_find(pool, address);
    size_t size = added->size;
    jm_edit edit = {
        .address = address, .bytes = added->code, .size = size, .end = jm_padded(pool, size)};
    int error = jm_storage_prepare(pool, chunk, address, room);
    if (error)
        return error;
    if (pool->names_functions)
        jm_code_name(pool->mapper, address, size, added->symbol, pool->tools);
    error = jm_storage_edit(pool, chunk, &edit);
    if (error) {
        forget_names(pool, address, size);
        return error;
    }
    if (size <= pool->small_limit)
        atomic_store(jm_tag(pool, chunk, address), (uint16_t)size);
    pool->live.functions++;
    pool->live.bytes += size;
    return 0;
}

void jm_extent_drop(jitmem_pool *pool, jm_extent *extent)
{
    jm_tree_remove(&pool->extents, &extent->node);
    pool->open_spans -= extent->staging != NULL;
    jm_heap_free(extent->staging);
    jm_heap_free(extent);
}

static int take_extent(jitmem_pool *pool, size_t size, jm_extent **extent)
{
    jm_extent *made = jm_heap_zeroed(1, sizeof *made);
    if (!made)
        return jm_fail_heap("the record of a function");
    size_t most = 0;
    int error = jm_space_take(pool, jm_padded(pool, size), &most, &made->node.key);
    if (error) {
        jm_heap_free(made);
        return error;
    }
    made->size = size;
    jm_tree_insert(&pool->extents, &made->node);
    *extent = made;
    return 0;
}

static void give_up(jitmem_pool *pool, jm_extent *extent)
{
    forget_names(pool, extent->node.key, extent->size);
    jm_space_give(pool, extent->node.key, jm_padded(pool, extent->size));
    jm_extent_drop(pool, extent);
    jm_space_tidy(pool);
}

/* The extent that holds address, or NULL. */
static jm_extent *find_extent(const jitmem_pool *pool, uintptr_t address)
{
    jm_extent *extent = (jm_extent *)jm_tree_floor(pool->extents, address);
    return extent && address - extent->node.key < extent->size ? extent : NULL;
}

int jitmem_pool_reserve(jitmem_pool *pool, size_t size, jitmem_span *span)
{
    if (!span)
        return jm_fail_null("span");
    *span = (jitmem_span){NULL, NULL, 0};
    int error = pool ? check_size(size) : jm_fail_null("pool");
    if (error)
        return error;
    unsigned char *staging = jm_heap_aligned(_Alignof(max_align_t), size);
    if (!staging)
        return jm_fail_heap("an open span");
    jm_lock(JM_LOCK_POOL);
    jm_extent *extent;
    error = take_extent(pool, size, &extent);
    if (!error) {
        extent->staging = staging;
        pool->open_spans++;
        *span = (jitmem_span){jm_pointer(extent->node.key), staging, size};
    }
    jm_unlock(JM_LOCK_POOL);
    if (error)
        jm_heap_free(staging);
    return error;
}

static int commit(jitmem_pool *pool, jitmem_span *span, size_t used, const char *symbol)
{
    uintptr_t address = (uintptr_t)span->exec;
    jm_extent *extent = find_extent(pool, address);
    if (!extent || !extent->staging)
        return jm_fail(-EINVAL, "the span at %p is not open in this pool", span->exec);
    if (extent->node.key != address || extent->staging != span->write)
        return jm_fail(-EINVAL,
                       "the span at %p is not open in this pool with these addresses; leave exec "
                       "and write as jitmem_pool_reserve set them",
                       span->exec);
    if (used > extent->size)
        return jm_fail(-EINVAL, "%zu bytes cannot be committed to a span of %zu", used,
                       extent->size);
    size_t kept = jm_padded(pool, used);
    int error = used ? publish(pool, address, &(function){extent->staging, used, symbol}, kept) : 0;
    if (error)
        return error;
    jm_space_give(pool, address + kept, jm_padded(pool, extent->size) - kept);
    if (used <= pool->small_limit) {
        jm_extent_drop(pool, extent);
    } else {
        jm_heap_free(extent->staging);
        extent->staging = NULL;
        extent->size = used;
        pool->open_spans--;
    }
    jm_space_tidy(pool);
    *span = (jitmem_span){used ? span->exec : NULL, NULL, used};
    return 0;
}

int jitmem_pool_commit(jitmem_pool *pool, jitmem_span *span, size_t used, const char *symbol)
{
    if (!pool || !span)
        return jm_fail_null(pool ? "span" : "pool");
    jm_lock(JM_LOCK_POOL);
    int error = commit(pool, span, used, symbol);
    jm_unlock(JM_LOCK_POOL);
    return error;
}

/* Takes more than it needs, and leaves the rest to the thread's shard. */
static int add_small(jitmem_pool *pool, const function *added, uintptr_t *address)
{
    size_t padded = jm_padded(pool, added->size);
    size_t room = pool->uses_shards ? jm_min(pool->taken_bytes / SUPPLY_SHARE, MOST_SUPPLY) : 0;
    jm_shard_supply(pool, 0, 0); /* its old run may join the new one */
    int error = jm_space_take(pool, padded, &room, address);
    if (error)
        return error;
    error = publish(pool, *address, added, room);
    if (error)
        jm_space_give(pool, *address, room);
    else
        jm_shard_supply(pool, *address + padded, room - padded);
    return error;
}

static int add_large(jitmem_pool *pool, const function *added, uintptr_t *address)
{
    jm_extent *extent;
    int error = take_extent(pool, added->size, &extent);
    if (error)
        return error;
    *address = extent->node.key;
    error = publish(pool, *address, added, jm_padded(pool, added->size));
    if (error)
        give_up(pool, extent);
    return error;
}

int jitmem_pool_add(jitmem_pool *pool, const void *code, size_t size, const char *symbol,
                    void **exec)
{
    if (!exec)
        return jm_fail_null("exec");
    *exec = NULL;
    int error = pool && code ? check_size(size) : jm_fail_null(pool ? "code" : "pool");
    if (error)
        return error;
    bool is_small = size <= pool->small_limit;
    uintptr_t address = is_small && pool->uses_shards ? jm_shard_add(pool, code, size) : 0;
    if (!address) {
        jm_lock(JM_LOCK_POOL);
        error = (is_small ? add_small : add_large)(pool, &(function){code, size, symbol}, &address);
        jm_unlock(JM_LOCK_POOL);
    }
    if (!error)
        *exec = jm_pointer(address);
    return error;
}

/* The end of the last live function that starts at or shortly before address, or 0. */
static uintptr_t function_end(const jitmem_pool *pool, const jm_chunk *chunk, uintptr_t address)
{
    const jm_extent *extent = find_extent(pool, address);
    if (extent)
        return extent->staging ? 0 : extent->node.key + extent->size;
    size_t granule = jm_padded(pool, 1);
    for (uintptr_t start = jm_round_down(address, granule);
         start > chunk->base && address - start < pool->small_limit; start -= granule) {
        size_t size = atomic_load(jm_tag(pool, chunk, start));
        if (size)
            return start + size;
    }
    return 0;
}

static int patch(jitmem_pool *pool, const jm_edit *edit)
{
    jm_chunk *chunk = jm_chunk_find(pool, edit->address);
    uintptr_t end = chunk ? function_end(pool, chunk, edit->address) : 0;
    if (end <= edit->address || edit->size > end - edit->address)
        return jm_fail(-EINVAL,
                       "the %zu bytes at %p are not inside a live function of this pool; pass the "
                       "address at which a committed function runs",
                       edit->size, jm_pointer(edit->address));
    int error = chunk->is_frozen ? jm_storage_renew(pool, chunk) : 0;
    return error ? error : jm_storage_edit(pool, chunk, edit);
}

int jitmem_pool_patch(jitmem_pool *pool, void *at, const void *bytes, size_t size)
{
    if (!pool || (!bytes && size > 0))
        return jm_fail_null(pool ? "bytes" : "pool");
    if (size == 0)
        return 0;
    jm_lock(JM_LOCK_POOL);
    int error =
        patch(pool, &(jm_edit){(uintptr_t)at, bytes, size, size, true, pool->patches_running});
    jm_unlock(JM_LOCK_POOL);
    return error;
}

/* Overwrites a function with traps, and stops counting it. */
static int retire(jitmem_pool *pool, jm_chunk *chunk, uintptr_t address, size_t size,
                  bool with_traps)
{
    int error = with_traps && chunk->is_frozen ? jm_storage_renew(pool, chunk) : 0;
    jm_edit traps = {.address = address, .end = jm_padded(pool, size)};
    if (!error && with_traps)
        error = jm_storage_edit(pool, chunk, &traps);
    if (!error) {
        forget_names(pool, address, size);
        pool->live.functions--;
        pool->live.bytes -= size;
    }
    return error;
}

static int release_small(jitmem_pool *pool, jm_chunk *chunk, uintptr_t address, uint16_t size)
{
    int error = retire(pool, chunk, address, size, true);
    if (error) {
        atomic_store(jm_tag(pool, chunk, address), size);
        return error;
    }
    jm_space_give(pool, address, jm_padded(pool, size));
    if (pool->uses_shards)
        jm_shard_relieve(pool, size);
    jm_space_tidy(pool);
    return 0;
}

static int release(jitmem_pool *pool, uintptr_t address)
{
    jm_chunk *chunk = jm_chunk_find(pool, address);
    if (chunk && address == jm_padded(pool, address)) {
        _Atomic uint16_t *tag = jm_tag(pool, chunk, address);
        uint16_t size = atomic_load(tag);
        if (size && jm_tag_clear(tag, size))
            return release_small(pool, chunk, address, size);
    }
    jm_extent *extent = find_extent(pool, address);
    if (!chunk || !extent || extent->node.key != address)
        return jm_fail(-EINVAL, "%p is not the start of a live function of this pool",
                       jm_pointer(address));
    /* A frozen chunk is not worth copying just to fill its one function with traps. */
    bool drops_chunk = chunk->is_frozen && chunk->taken_bytes == jm_padded(pool, extent->size);
    int error = extent->staging ? 0 : retire(pool, chunk, address, extent->size, !drops_chunk);
    if (!error)
        give_up(pool, extent);
    if (!error && drops_chunk)
        jm_space_purge(pool);
    return error;
}

int jitmem_pool_release(jitmem_pool *pool, void *exec)
{
    if (!pool)
        return jm_fail_null("pool");
    if (!exec || (pool->uses_shards && jm_shard_release(pool, (uintptr_t)exec)))
        return 0;
    jm_lock(JM_LOCK_POOL);
    int error = release(pool, (uintptr_t)exec);
    jm_unlock(JM_LOCK_POOL);
    return error;
}
