/*
 * The one way in: take room, then publish code there. An add does both at once, and a span is room
 * that waits in between.
 *
 * The steps here are entered and left with a shard locked, and unlock it for their slow paths.
 * Only the slow paths keep errno, because doing that at the entry makes an add 5% slower.
 */
#include "pool/shards.h"

enum { LARGEST_FUNCTION = 1024 * JM_MIB, MOST_REFILL = 16 * JM_KIB, REFILL_SHARE = 4 };

void jm_enter_slow_path(jitmem_pool *pool, jm_shard *shard)
{
    jm_shard_unlock(shard);
    jm_pool_lock(pool);
}

void jm_leave_slow_path(jm_shard *shard)
{
    jm_shard_lock(shard);
    jm_unlock(JM_LOCK_POOL);
}

/* These two enter and leave the slow path of a commit, whose span must be found meanwhile. */
static void pause_commit(jitmem_pool *pool, jm_shard *shard, const jm_addition *added)
{
    if (added->span)
        jm_tree_insert(&shard->closing, &added->span->node);
    jm_enter_slow_path(pool, shard);
}

static void resume_commit(jm_shard *shard, const jm_addition *added)
{
    jm_leave_slow_path(shard);
    if (added->span)
        jm_tree_remove(&shard->closing, &added->span->node);
}

int jm_check_function_size(size_t size)
{
    if (size == 0)
        return jm_fail(-EINVAL, "a function cannot have 0 bytes");
    if (size > LARGEST_FUNCTION)
        return jm_fail(-ENOMEM, "a function of %zu bytes passes the pool's limit of 1 GiB", size);
    return 0;
}

/* A shard keeps the untouched rest of a span that was reserved for the worst case, for the next. */
static size_t largest_cached(const jm_shard *shard)
{
    return shard->has_oversized_spans ? JM_MIB : JM_LARGEST_CACHED;
}

static int take_exactly(jitmem_pool *pool, size_t size, uintptr_t *address)
{
    jm_chunk *chunk;
    int error = jm_room_find(pool, size, &chunk);
    if (!error)
        *address = jm_space_take(pool, chunk, size, &size);
    return error;
}

/* Takes more than it needs, and leaves the rest to the shard. */
static int take_and_refill(jitmem_pool *pool, jm_shard *shard, size_t size, bool is_oversized,
                           uintptr_t *address)
{
    jm_cache_refill(pool, shard, 0, 0); /* its old run may join the new one */
    jm_chunk *chunk;
    int error = jm_room_find(pool, size, &chunk);
    if (error)
        return error;
    /* Holes are best filled first, but one that just holds an oversized span would serve once. */
    size_t least = size;
    jm_chunk *roomier = is_oversized ? jm_space_find(pool, 2 * size) : NULL;
    if (roomier) {
        chunk = roomier;
        least = 2 * size;
    }
    size_t most = least + jm_min(pool->taken_bytes / REFILL_SHARE, MOST_REFILL);
    *address = jm_space_take(pool, chunk, least, &most);
    jm_cache_refill(pool, shard, *address + size, most - size);
    return 0;
}

static int take_slowly(jitmem_pool *pool, jm_shard *shard, size_t size, uintptr_t *address)
{
    JM_KEEP_ERRNO;
    const bool is_cached = size <= largest_cached(shard), is_oversized = shard->has_oversized_spans;
    shard->has_oversized_spans = false;
    jm_enter_slow_path(pool, shard);
    int error = is_cached ? take_and_refill(pool, shard, size, is_oversized, address)
                          : take_exactly(pool, size, address);
    jm_leave_slow_path(shard);
    return error;
}

static inline int take_room(jitmem_pool *pool, jm_shard *shard, size_t size, uintptr_t *address)
{
    size = jm_padded(pool, size);
    *address = jm_slot_take(pool, shard, size);
    return *address ? 0 : take_slowly(pool, shard, size, address);
}

int jm_take_room(jitmem_pool *pool, jm_shard *shard, size_t size, uintptr_t *address)
{
    return take_room(pool, shard, size, address);
}

void jm_give_back(jitmem_pool *pool, jm_shard *shard, uintptr_t address, size_t size)
{
    if (size == 0)
        return;
    if (address + size == shard->fresh && size <= largest_cached(shard)) {
        shard->fresh = address;
        return;
    }
    /* A chunk that the shards may not store to could be frozen. */
    jm_bin *bin = jm_cache_room(pool, shard, size);
    if (bin && (!pool->storage->clone || jm_chunk_find(pool, address)->direct)) {
        jm_slot_put(shard, bin, address, size);
        return;
    }
    JM_KEEP_ERRNO;
    jm_enter_slow_path(pool, shard);
    jm_space_give(pool, address, size);
    jm_purge_if_due(pool);
    jm_leave_slow_path(shard);
}

/* 0 without heap. */
static jm_ref add_record_slowly(jitmem_pool *pool, jm_shard *shard, const jm_addition *added)
{
    JM_KEEP_ERRNO;
    pause_commit(pool, shard, added);
    jm_shard_lock(shard);
    jm_ref ref = jm_code_add_record(&pool->shelf, &shard->cursor, &added->function);
    jm_shard_unlock(shard);
    resume_commit(shard, added);
    return ref;
}

static inline jm_ref add_record(jitmem_pool *pool, jm_shard *shard, const jm_addition *added)
{
    jm_ref ref = jm_record_add(&shard->cursor, &added->function);
    return ref ? ref : add_record_slowly(pool, shard, added);
}

/* function is a copy of the addition's. */
static jm_arrival arrival_of(const jitmem_pool *pool, const jm_chunk *chunk,
                             const jm_addition *added, jm_description *function)
{
    return (jm_arrival){.owner = jm_mapper_code(pool->mapper),
                        .range = jm_bounds_of(function->start, function->size),
                        .block = jm_chunk_range(chunk),
                        .functions = function,
                        .count = 1,
                        .bytes = added->code,
                        .audience = pool->needs.audience};
}

/* Tells the listeners of a function, and records it unless it gets a tag. */
static int record_function(jitmem_pool *pool, const jm_chunk *chunk, const jm_addition *added,
                           bool is_tagged)
{
    if (!pool->names_functions)
        return 0;
    jm_description function = added->function;
    jm_arrival arrival = arrival_of(pool, chunk, added, &function);
    arrival.is_tagged = is_tagged;
    if (!is_tagged)
        return jm_code_add(&pool->shelf, &arrival, &(jm_bounds){0, 0});
    if (pool->needs.audience)
        jm_code_tell(&arrival);
    return 0;
}

__attribute__((noinline)) static void journal_tagged(const jitmem_pool *pool, const jm_chunk *chunk,
                                                     const jm_addition *added)
{
    jm_description function = added->function;
    const jm_arrival arrival = arrival_of(pool, chunk, added, &function);
    if (pool->names_functions)
        jm_journal_came(&arrival);
}

/* Makes a function live, whose bytes are in place. ref is that of its record, or 0. */
static inline void give_tag(const jitmem_pool *pool, const jm_chunk *chunk,
                            const jm_addition *added, jm_ref ref)
{
    jm_tags_set(&chunk->tags, added->function.start, added->function.size, ref);
    if (jm_is_recorded())
        journal_tagged(pool, chunk, added);
}

static int write_function(jitmem_pool *pool, const jm_addition *added, bool is_tagged)
{
    const jm_description *function = &added->function;
    jm_chunk *chunk = jm_chunk_find(pool, function->start);
    if (record_function(pool, chunk, added, is_tagged) != 0)
        return jm_fail_heap("the record of a function");
    const jm_edit edit = {.address = function->start,
                          .bytes = added->code,
                          .size = function->size,
                          .end = jm_padded(pool, function->size)};
    int error = jm_memory_write(pool, chunk, &edit);
    if (error && pool->names_functions)
        jm_code_forget(jm_bounds_of(function->start, function->size));
    return error;
}

static int tag_slowly(jitmem_pool *pool, jm_shard *shard, const jm_chunk *chunk,
                      const jm_addition *added, jm_ref ref)
{
    JM_KEEP_ERRNO;
    pause_commit(pool, shard, added);
    int error = write_function(pool, added, true);
    if (!error)
        give_tag(pool, chunk, added, ref);
    else if (ref && jm_end_record(chunk, ref, &added->function))
        jm_code_reclaim_slab(ref);
    resume_commit(shard, added);
    return error;
}

/* ref is that of the function's record, or 0. */
static inline int publish_with_tag(jitmem_pool *pool, jm_shard *shard, const jm_addition *added,
                                   jm_ref ref)
{
    const jm_description *function = &added->function;
    const jm_chunk *chunk = jm_chunk_find(pool, function->start);
    if (!chunk->direct || !jm_is_backed(pool, chunk, function->start, function->size))
        return tag_slowly(pool, shard, chunk, added, ref);
    void *place = jm_pointer(chunk->direct + (function->start - chunk->base));
    if (place != added->code)
        memcpy(place, added->code, function->size);
    give_tag(pool, chunk, added, ref);
    return 0;
}

static int add_extent(jitmem_pool *pool, const jm_addition *added)
{
    jm_extent *extent = jm_heap_zeroed(1, sizeof *extent);
    if (!extent)
        return jm_fail_heap("the record of a function");
    int error = write_function(pool, added, false);
    if (error) {
        jm_heap_free(extent);
        return error;
    }
    *extent = (jm_extent){.node.key = added->function.start, .size = added->function.size};
    jm_tree_insert(&pool->extents, &extent->node);
    return 0;
}

static int publish_with_extent(jitmem_pool *pool, jm_shard *shard, const jm_addition *added)
{
    JM_KEEP_ERRNO;
    pause_commit(pool, shard, added);
    int error = add_extent(pool, added);
    resume_commit(shard, added);
    return error;
}

/* The frames of the function's chunk, ready for it; or NULL. */
static jm_chunk_frames *cover_function(jitmem_pool *pool, jm_shard *shard, const jm_addition *added)
{
    jm_chunk *chunk = jm_chunk_find(pool, added->function.start);
    const uintptr_t end = added->function.start + added->function.size;
    jm_chunk_frames *frames = chunk->frames;
    if (frames && end <= frames->end)
        return frames;
    pause_commit(pool, shard, added);
    /* A chunk for one huge function would need a huge table. */
    if (!chunk->lacks_frames && chunk->size <= JM_LARGEST_CHUNK)
        chunk->frames = jm_code_cover(&chunk->tags, end);
    chunk->lacks_frames = !chunk->frames;
    resume_commit(shard, added);
    return chunk->frames;
}

static int publish_described(jitmem_pool *pool, jm_shard *shard, jm_addition added)
{
    jm_description *function = &added.function;
    jm_chunk_frames *frames = function->frame ? cover_function(pool, shard, &added) : NULL;
    if (function->size > pool->small_limit || function->details_size > JM_MOST_RECORDED_DETAILS ||
        (function->frame && !frames))
        return publish_with_extent(pool, shard, &added);
    jm_ref ref = add_record(pool, shard, &added);
    if (!ref)
        return jm_fail_heap("the record of a function");
    jm_details_moved(function, (uintptr_t)jm_record_read(ref).lines);
    if (!frames ||
        frames->set(frames, jm_bounds_of(function->start, function->size), function->frame) == 0)
        return publish_with_tag(pool, shard, &added, ref);
    if (jm_record_remove(ref))
        jm_code_reclaim_slab(ref);
    return jm_fail_heap("the unwinder's tables");
}

/* Without heap for its record, a small function has no name of its own. */
static inline int publish_named(jitmem_pool *pool, jm_shard *shard, const jm_addition *added)
{
    if (added->function.size > pool->small_limit)
        return publish_with_extent(pool, shard, added);
    const bool has_own_name = added->function.name != pool->symbol;
    const jm_ref ref = has_own_name ? add_record(pool, shard, added) : 0;
    if (has_own_name && !ref)
        jm_code_count(jm_mapper_code(pool->mapper), -ENOMEM);
    return publish_with_tag(pool, shard, added, ref);
}

/* A tag or an extent makes a function live. */
static inline int publish(jitmem_pool *pool, jm_shard *shard, jm_addition *added)
{
    if (!added->function.name || !*added->function.name)
        added->function.name = pool->symbol;
    int error = added->function.lines ? publish_described(pool, shard, *added)
                                      : publish_named(pool, shard, added);
    if (!error) {
        shard->live.functions++;
        shard->live.bytes += added->function.size;
    }
    return error;
}

int jm_publish(jitmem_pool *pool, jm_shard *shard, jm_addition *added)
{
    return publish(pool, shard, added);
}

static inline int add_function(jitmem_pool *pool, jm_addition *added,
                               void (*placed)(const jm_description *))
{
    jm_description *function = &added->function;
    jm_shard *shard = jm_shard_enter(pool);
    int error = take_room(pool, shard, function->size, &function->start);
    if (!error) {
        if (placed)
            placed(function);
        error = publish(pool, shard, added);
        if (error)
            jm_give_back(pool, shard, function->start, jm_padded(pool, function->size));
    }
    jm_shard_unlock(shard);
    if (!error)
        jm_sync_code(function->start, function->size);
    return error;
}

int jm_function_add(jitmem_pool *pool, const void *code, jm_description *function,
                    void (*placed)(const jm_description *))
{
    jm_addition added = {.function = *function, .code = code};
    int error = jm_check_function_size(function->size);
    if (!error)
        error = add_function(pool, &added, placed);
    function->start = added.function.start;
    return error;
}

int jitmem_pool_add(jitmem_pool *pool, const void *code, size_t size, const char *symbol,
                    void **exec)
{
    if (!exec)
        return jm_fail_null("exec");
    jm_addition added = {.function = {.size = size, .name = symbol}, .code = code};
    int error = pool && code ? jm_check_function_size(size) : jm_fail_null(pool ? "code" : "pool");
    if (!error)
        error = add_function(pool, &added, NULL);
    *exec = error ? NULL : jm_pointer(added.function.start);
    return error;
}
