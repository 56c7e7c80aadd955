/*
 * The one way in: take room, then publish code there. An add does both at once, and a span is room
 * that waits in between.
 *
 * An open span is written on the heap and copied at commit. That costs one more copy, and in return
 * fork gives each side its own open spans, and no address that can change live code is handed out.
 * With a write view it is written in place.
 *
 * The steps here are entered and left with a shard locked, and unlock it for their slow paths.
 * Only the slow paths keep errno, because doing that at the entry makes an add 5% slower.
 */
#include "pool/shards.h"

enum { LARGEST_FUNCTION = 1024 * JM_MIB, MOST_REFILL = 16 * JM_KIB, REFILL_SHARE = 4 };

/* What is to be published. */
typedef struct function {
    uintptr_t address;
    const void *code;
    size_t size;
    const char *symbol;
    const jitmem_code_details *details; /* NULL if the name is all */
    jm_draft *draft;                    /* its span, or NULL */
} function;

static void go_slow(jm_shard *shard)
{
    jm_shard_unlock(shard);
    jm_lock(JM_LOCK_POOL);
}

static void go_fast(jm_shard *shard)
{
    jm_shard_lock(shard);
    jm_unlock(JM_LOCK_POOL);
}

/* The same for a function whose span must be found meanwhile. */
static void pause_commit(jm_shard *shard, const function *added)
{
    if (added->draft)
        jm_tree_insert(&shard->closing, &added->draft->node);
    go_slow(shard);
}

static void resume_commit(jm_shard *shard, const function *added)
{
    go_fast(shard);
    if (added->draft)
        jm_tree_remove(&shard->closing, &added->draft->node);
}

static int check_size(size_t size)
{
    if (size == 0)
        return jm_fail(-EINVAL, "a function cannot have 0 bytes");
    if (size > LARGEST_FUNCTION)
        return jm_fail(-ENOMEM, "a function of %zu bytes passes the pool's limit of 1 GiB", size);
    return 0;
}

static int find_room(jitmem_pool *pool, size_t size, jm_chunk **chunk)
{
    if ((*chunk = jm_space_find(pool, size)))
        return 0;
    /* The thread caches may be all that stands in the way. New chunks get the addresses of old. */
    jm_memory_reclaim(pool, !pool->spends);
    if ((*chunk = jm_space_find(pool, size)) || (*chunk = jm_space_recycle(pool, size, false)))
        return 0;
    if (pool->spends) {
        bool was_muted = jm_mute_errors(true);
        int error = jm_chunk_add(pool, size, chunk);
        jm_mute_errors(was_muted);
        if (!error || (*chunk = jm_space_recycle(pool, size, true)))
            return 0;
        jm_memory_reclaim(pool, true);
    }
    return jm_chunk_add(pool, size, chunk);
}

/* Takes more than it needs, and leaves the rest to the shard. */
static int take_slowly(jitmem_pool *pool, jm_shard *shard, size_t size, bool overbooks,
                       uintptr_t *address)
{
    bool refills = size <= JM_LARGEST_CACHED;
    if (refills)
        jm_cache_refill(pool, shard, 0, 0); /* its old run may join the new one */
    jm_chunk *chunk;
    int error = find_room(pool, size, &chunk);
    if (error)
        return error;
    /*
     * Holes are best filled first. But in shared pages each would cost a copy, and where spans keep
     * little of their room, one that just holds a span would serve only once.
     */
    size_t least = size + (!refills                   ? 0
                           : chunk->region->is_shared ? MOST_REFILL
                           : overbooks                ? size
                                                      : 0);
    jm_chunk *roomier = least > size ? jm_space_find(pool, least) : NULL;
    least = roomier ? least : size;
    chunk = roomier ? roomier : chunk;
    size_t most = least + (refills ? jm_min(pool->taken_bytes / REFILL_SHARE, MOST_REFILL) : 0);
    *address = jm_space_take(pool, chunk, least, &most);
    if (refills)
        jm_cache_refill(pool, shard, *address + size, most - size);
    return 0;
}

static inline int take(jitmem_pool *pool, jm_shard *shard, size_t size, uintptr_t *address)
{
    size = jm_padded(pool, size);
    *address = jm_slot_take(pool, shard, size);
    if (*address)
        return 0;
    JM_KEEP_ERRNO;
    bool overbooks = shard->overbooks;
    shard->overbooks = false;
    go_slow(shard);
    int error = take_slowly(pool, shard, size, overbooks, address);
    go_fast(shard);
    return error;
}

/* Returns whole granules that were taken and have held no code. */
static void give_back(jitmem_pool *pool, jm_shard *shard, uintptr_t address, size_t size)
{
    jm_bin *bin;
    if (size == 0)
        return;
    if (address + size == shard->fresh && size <= JM_LARGEST_CACHED) {
        shard->fresh = address;
    } else if ((bin = jm_cache_room(pool, shard, size))) {
        jm_slot_put(shard, bin, address, size);
    } else {
        JM_KEEP_ERRNO;
        go_slow(shard);
        jm_space_give(pool, address, size);
        jm_memory_tidy(pool);
        go_fast(shard);
    }
}

static jm_description description_of(const function *added)
{
    return (jm_description){.start = added->address, .size = added->size, .name = added->symbol};
}

static bool is_tagged(const jitmem_pool *pool, const function *added)
{
    return added->size <= pool->small_limit && !added->details;
}

/* The record of a function that gets a tag. Without heap for it, the function has no name. */
static jm_ref add_record(jitmem_pool *pool, jm_shard *shard, const function *added)
{
    const jm_description description = description_of(added);
    jm_ref ref = jm_record_add(&shard->cursor, &description);
    if (ref)
        return ref;
    JM_KEEP_ERRNO;
    pause_commit(shard, added);
    jm_shard_lock(shard);
    ref = jm_code_add_record(jm_mapper_code(pool->mapper), &pool->shelf, &shard->cursor,
                             &description);
    jm_shard_unlock(shard);
    resume_commit(shard, added);
    return ref;
}

static int name_extent(jitmem_pool *pool, const jm_chunk *chunk, const function *added)
{
    const jitmem_code_details name = {.symbol = added->symbol};
    jm_code_place place = {.owner = jm_mapper_code(pool->mapper),
                           .range = {added->address, added->address + added->size},
                           .block = {chunk->base, chunk->base + chunk->size},
                           .tools = pool->tools};
    return pool->names_functions ? jm_code_describe(&place, added->details ? added->details : &name)
                                 : 0;
}

/* A tag or an extent makes a function live. */
static int publish_slowly(jitmem_pool *pool, const function *added, jm_ref ref)
{
    jm_chunk *chunk = jm_chunk_find(pool, added->address);
    jm_extent *extent = NULL;
    if (!is_tagged(pool, added)) {
        if (!(extent = jm_heap_zeroed(1, sizeof *extent)) || name_extent(pool, chunk, added) != 0) {
            jm_heap_free(extent);
            return jm_fail_heap("the record of a function");
        }
    } else if (pool->names_functions && pool->tools) {
        const jm_description description = description_of(added);
        jm_code_add_symbol(jm_mapper_code(pool->mapper), &description, pool->tools);
    }
    int error = jm_memory_write(pool, chunk,
                                &(jm_edit){.address = added->address,
                                           .bytes = added->code,
                                           .size = added->size,
                                           .end = jm_padded(pool, added->size)});
    if (error) {
        if (pool->names_functions)
            jm_code_forget((jm_bounds){added->address, added->address + added->size});
        if (ref && jm_record_remove(ref))
            jm_code_tend(ref);
        jm_heap_free(extent);
    } else if (extent) {
        *extent = (jm_extent){.node.key = added->address, .size = added->size};
        jm_tree_insert(&pool->extents, &extent->node);
    } else {
        jm_tags_set(&chunk->tags, added->address, added->size, ref);
    }
    return error;
}

/* The byte before the range counts too. */
static inline bool is_backed(const jitmem_pool *pool, const jm_chunk *chunk, uintptr_t address,
                             size_t size)
{
    size_t offset = address - chunk->base, last = (offset + size - 1) >> pool->unit_shift;
    for (size_t unit = (offset - 1) >> pool->unit_shift; unit <= last; unit++)
        if (atomic_load_explicit(&chunk->units[unit], memory_order_relaxed) != JM_BACKED)
            return false;
    return true;
}

/* The caller synchronises the code, once the shard is unlocked. */
static inline int publish(jitmem_pool *pool, jm_shard *shard, const function *added)
{
    bool has_tag = is_tagged(pool, added);
    jm_ref ref = added->symbol && *added->symbol && has_tag ? add_record(pool, shard, added) : 0;
    const jm_chunk *chunk = jm_chunk_find(pool, added->address);
    if (chunk->direct && has_tag && is_backed(pool, chunk, added->address, added->size)) {
        void *place = jm_pointer(chunk->direct + (added->address - chunk->base));
        if (place != added->code)
            memcpy(place, added->code, added->size);
        jm_tags_set(&chunk->tags, added->address, added->size, ref);
    } else {
        JM_KEEP_ERRNO;
        pause_commit(shard, added);
        int error = publish_slowly(pool, added, ref);
        resume_commit(shard, added);
        if (error)
            return error;
    }
    shard->live.functions++;
    shard->live.bytes += added->size;
    return 0;
}

int jitmem_pool_add(jitmem_pool *pool, const void *code, size_t size, const char *symbol,
                    void **exec)
{
    if (!exec)
        return jm_fail_null("exec");
    int error = pool && code ? check_size(size) : jm_fail_null(pool ? "code" : "pool");
    if (error) {
        *exec = NULL;
        return error;
    }
    function added = {.code = code, .size = size, .symbol = symbol};
    jm_shard *shard = jm_shard_enter(pool);
    error = take(pool, shard, size, &added.address);
    if (!error && (error = publish(pool, shard, &added)))
        give_back(pool, shard, added.address, jm_padded(pool, size));
    jm_shard_unlock(shard);
    if (error) {
        *exec = NULL;
        return error;
    }
    jm_sync_code(added.address, size);
    *exec = jm_pointer(added.address);
    return 0;
}

/* span.write and span.exec agree modulo this. */
static size_t modulus(const jitmem_pool *pool)
{
    return jm_max(pool->alignment, JM_CACHE_LINE);
}

static jm_draft *new_draft(const jitmem_pool *pool, size_t size)
{
    JM_KEEP_ERRNO;
    size_t capacity = jm_round_up(size, JM_KIB);
    jm_draft *draft =
        jm_heap_aligned(_Alignof(max_align_t), sizeof *draft + modulus(pool) + capacity);
    if (draft)
        draft->capacity = capacity;
    return draft;
}

/* The shard keeps its largest for the next span. Returns one to be freed once it is unlocked. */
static jm_draft *retire(jm_shard *shard, jm_draft *draft)
{
    jm_draft *old = shard->spare;
    if (draft->capacity > JM_LARGEST_CACHED || (old && old->capacity >= draft->capacity))
        return draft;
    shard->spare = draft;
    return old;
}

static void leave(jm_shard *shard, jm_draft *unwanted)
{
    jm_shard_unlock(shard);
    if (unwanted) {
        JM_KEEP_ERRNO;
        jm_heap_free(unwanted);
    }
}

/* Finds where the user writes a span that has been taken, which is given back if that fails. */
static int find_place_to_write(jitmem_pool *pool, jm_shard *shard, jm_draft *draft)
{
    uintptr_t address = draft->node.key;
    if (!pool->storage->has_view) {
        unsigned char *buffer = (unsigned char *)(draft + 1);
        draft->write = buffer + ((address - (uintptr_t)buffer) & (modulus(pool) - 1));
        return 0;
    }
    jm_chunk *chunk = jm_chunk_find(pool, address);
    draft->write = jm_pointer(chunk->region->view + (address - chunk->base));
    if (is_backed(pool, chunk, address, draft->size))
        return 0;
    JM_KEEP_ERRNO;
    go_slow(shard);
    int error = jm_memory_back(pool, chunk, address, draft->size);
    go_fast(shard);
    if (error)
        give_back(pool, shard, address, jm_padded(pool, draft->size));
    return error;
}

int jitmem_pool_reserve(jitmem_pool *pool, size_t size, jitmem_span *span)
{
    if (!span)
        return jm_fail_null("span");
    *span = (jitmem_span){NULL, NULL, 0};
    int error = pool ? check_size(size) : jm_fail_null("pool");
    if (error)
        return error;
    jm_shard *shard = jm_shard_enter(pool);
    jm_draft *draft = shard->spare;
    size_t buffered = pool->storage->has_view ? 0 : size;
    if (draft && draft->capacity >= buffered) {
        shard->spare = NULL;
    } else {
        jm_shard_unlock(shard);
        if (!(draft = new_draft(pool, buffered)))
            return jm_fail_heap("an open span");
        shard = jm_shard_enter(pool);
    }
    draft->size = size;
    error = take(pool, shard, size, &draft->node.key);
    if (!error && !(error = find_place_to_write(pool, shard, draft))) {
        jm_tree_insert(&shard->drafts, &draft->node);
        shard->live.spans++;
        *span = (jitmem_span){jm_pointer(draft->node.key), draft->write, size};
    }
    leave(shard, error ? draft : NULL);
    return error;
}

static jm_draft *find_draft(jm_node *drafts, uintptr_t address)
{
    jm_draft *draft = (jm_draft *)jm_tree_floor(drafts, address);
    return draft && address - draft->node.key < draft->size ? draft : NULL;
}

jitmem_span jm_span_find(const jitmem_pool *pool, uintptr_t address)
{
    for (size_t index = 0; index < JM_SHARDS; index++) {
        const jm_draft *draft = find_draft(pool->shards[index].drafts, address);
        if (!draft)
            draft = find_draft(pool->shards[index].closing, address);
        if (draft)
            return (jitmem_span){jm_pointer(draft->node.key), draft->write, draft->size};
    }
    return (jitmem_span){NULL, NULL, 0};
}

static jm_draft *remove_draft(jm_shard *shard, uintptr_t address)
{
    jm_draft *draft = find_draft(shard->drafts, address);
    if (draft)
        jm_tree_remove(&shard->drafts, &draft->node);
    return draft;
}

/* Takes the open span that holds address from whichever shard has it. NULL if none does. */
static jm_draft *claim(jitmem_pool *pool, jm_shard *shard, uintptr_t address)
{
    jm_draft *draft = remove_draft(shard, address);
    if (draft)
        return draft;
    go_slow(shard);
    jm_pool_stop(pool);
    for (size_t index = 0; index < JM_SHARDS && !draft; index++)
        draft = remove_draft(&pool->shards[index], address);
    jm_pool_resume(pool);
    go_fast(shard);
    return draft;
}

/* Gives back all but the first used bytes, and unlocks the shard. */
static void close_span(jitmem_pool *pool, jm_shard *shard, jm_draft *draft, size_t used)
{
    uintptr_t rest = draft->node.key + jm_padded(pool, used);
    uintptr_t end = draft->node.key + jm_padded(pool, draft->size);
    if (pool->storage->has_view && used == 0) { /* what was written there could run */
        jm_shard_unlock(shard);
        jm_fill_traps(draft->write, draft->size);
        jm_flush_code(rest, draft->size);
        shard = jm_shard_enter(pool);
    }
    shard->overbooks = used < draft->size / 2;
    give_back(pool, shard, rest, end - rest);
    shard->live.spans--;
    leave(shard, retire(shard, draft));
}

/* Unlocks the shard. */
static void keep_open(jm_shard *shard, jm_draft *draft)
{
    if (draft)
        jm_tree_insert(&shard->drafts, &draft->node);
    jm_shard_unlock(shard);
}

static int check_commit(const jm_draft *draft, const jitmem_span *span, size_t used)
{
    if (!draft)
        return jm_fail(-EINVAL, "the span at %p is not open in this pool", span->exec);
    if (draft->node.key != (uintptr_t)span->exec || draft->write != span->write)
        return jm_fail(-EINVAL,
                       "the span at %p is not open in this pool with these addresses; leave exec "
                       "and write as jitmem_pool_reserve set them",
                       span->exec);
    if (used > draft->size)
        return jm_fail(-EINVAL, "%zu bytes cannot be committed to a span of %zu", used,
                       draft->size);
    return 0;
}

int jm_span_commit(jitmem_pool *pool, jitmem_span *span, size_t used, const char *symbol,
                   const jitmem_code_details *details)
{
    jm_shard *shard = jm_shard_enter(pool);
    jm_draft *draft = claim(pool, shard, (uintptr_t)span->exec);
    const function added = {(uintptr_t)span->exec, span->write, used, symbol, details, draft};
    int error = check_commit(draft, span, used);
    if (error || (used && (error = publish(pool, shard, &added)))) {
        keep_open(shard, draft);
        return error;
    }
    close_span(pool, shard, draft, used);
    if (used)
        jm_sync_code(added.address, used);
    *span = (jitmem_span){used ? span->exec : NULL,
                          used && pool->storage->has_view ? span->write : NULL, used};
    return 0;
}

int jitmem_pool_commit(jitmem_pool *pool, jitmem_span *span, size_t used, const char *symbol)
{
    return pool && span ? jm_span_commit(pool, span, used, symbol, NULL)
                        : jm_fail_null(pool ? "span" : "pool");
}

bool jm_span_give_up(jitmem_pool *pool, uintptr_t address)
{
    jm_shard *shard = jm_shard_enter(pool);
    jm_draft *draft = claim(pool, shard, address);
    if (!draft || draft->node.key != address) {
        keep_open(shard, draft);
        return false;
    }
    close_span(pool, shard, draft, 0);
    return true;
}
