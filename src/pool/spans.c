/*
 * Open spans: room that has been taken, and that the user is writing.
 *
 * A span is written on the heap and copied at commit. That costs one more copy, and in return fork
 * gives each side its own open spans, and no address that can change live code is handed out. With
 * a write view it is written in place.
 */
#include "pool/shards.h"

/* span.write and span.exec agree modulo this. */
static size_t span_modulus(const jitmem_pool *pool)
{
    return jm_max(pool->alignment, JM_CACHE_LINE);
}

static jm_open_span *new_span(const jitmem_pool *pool, size_t size)
{
    JM_KEEP_ERRNO;
    size_t capacity = jm_round_up(size, JM_KIB);
    jm_open_span *open =
        jm_heap_aligned(_Alignof(max_align_t), sizeof *open + span_modulus(pool) + capacity);
    if (open)
        open->capacity = capacity;
    return open;
}

/* The shard keeps its largest for the next span. Returns one to be freed once it is unlocked. */
static jm_open_span *keep_as_spare(jm_shard *shard, jm_open_span *open)
{
    jm_open_span *old = shard->spare;
    if (open->capacity > JM_LARGEST_CACHED || (old && old->capacity >= open->capacity))
        return open;
    shard->spare = open;
    return old;
}

static void unlock_and_free(jm_shard *shard, jm_open_span *unwanted)
{
    jm_shard_unlock(shard);
    if (unwanted) {
        JM_KEEP_ERRNO;
        jm_heap_free(unwanted);
    }
}

/* Finds where the user writes a span that has been taken, which is given back if that fails. */
static int find_place_to_write(jitmem_pool *pool, jm_shard *shard, jm_open_span *open)
{
    uintptr_t address = open->node.key;
    if (!pool->storage->has_view) {
        unsigned char *buffer = (unsigned char *)(open + 1);
        open->write = buffer + ((address - (uintptr_t)buffer) & (span_modulus(pool) - 1));
        return 0;
    }
    jm_chunk *chunk = jm_chunk_find(pool, address);
    open->write = jm_pointer(chunk->region.dual->alias + (address - chunk->base));
    if (jm_is_backed(pool, chunk, address, open->size))
        return 0;
    JM_KEEP_ERRNO;
    jm_enter_slow_path(pool, shard);
    int error = jm_memory_back(pool, chunk, address, open->size);
    jm_leave_slow_path(shard);
    if (error)
        jm_give_back(pool, shard, address, jm_padded(pool, open->size));
    return error;
}

int jitmem_pool_reserve(jitmem_pool *pool, size_t size, jitmem_span *span)
{
    if (!span)
        return jm_fail_null("span");
    *span = (jitmem_span){NULL, NULL, 0};
    int error = pool ? jm_check_function_size(size) : jm_fail_null("pool");
    if (error)
        return error;
    jm_shard *shard = jm_shard_enter(pool);
    jm_open_span *open = shard->spare;
    size_t buffered = pool->storage->has_view ? 0 : size;
    if (open && open->capacity >= buffered) {
        shard->spare = NULL;
    } else {
        jm_shard_unlock(shard);
        open = new_span(pool, buffered);
        if (!open)
            return jm_fail_heap("an open span");
        shard = jm_shard_enter(pool);
    }
    open->size = size;
    error = jm_take_room(pool, shard, size, &open->node.key);
    if (!error)
        error = find_place_to_write(pool, shard, open);
    if (!error) {
        jm_tree_insert(&shard->open_spans, &open->node);
        shard->live.spans++;
        *span = (jitmem_span){jm_pointer(open->node.key), open->write, size};
    }
    unlock_and_free(shard, error ? open : NULL);
    return error;
}

static jm_open_span *span_that_holds(jm_node *spans, uintptr_t address)
{
    jm_open_span *open = (jm_open_span *)jm_tree_floor(spans, address);
    return open && address - open->node.key < open->size ? open : NULL;
}

jitmem_span jm_span_find(const jitmem_pool *pool, uintptr_t address)
{
    for (size_t index = 0; index < JM_SHARDS; index++) {
        const jm_open_span *open = span_that_holds(pool->shards[index].open_spans, address);
        if (!open)
            open = span_that_holds(pool->shards[index].closing, address);
        if (open)
            return (jitmem_span){jm_pointer(open->node.key), open->write, open->size};
    }
    return (jitmem_span){NULL, NULL, 0};
}

static jm_open_span *remove_span(jm_shard *shard, uintptr_t address)
{
    jm_open_span *open = span_that_holds(shard->open_spans, address);
    if (open)
        jm_tree_remove(&shard->open_spans, &open->node);
    return open;
}

/* Takes the open span that holds address from whichever shard has it. NULL if none does. */
static jm_open_span *claim_span(jitmem_pool *pool, jm_shard *shard, uintptr_t address)
{
    jm_open_span *open = remove_span(shard, address);
    if (open)
        return open;
    jm_enter_slow_path(pool, shard);
    jm_pool_stop(pool);
    for (size_t index = 0; index < JM_SHARDS && !open; index++)
        open = remove_span(&pool->shards[index], address);
    jm_pool_resume(pool);
    jm_leave_slow_path(shard);
    return open;
}

/* Gives back all but the first used bytes, and unlocks the shard. */
static void close_span(jitmem_pool *pool, jm_shard *shard, jm_open_span *open, size_t used)
{
    uintptr_t rest = open->node.key + jm_padded(pool, used);
    uintptr_t end = open->node.key + jm_padded(pool, open->size);
    if (pool->storage->has_view && used == 0) { /* what was written there could run */
        jm_shard_unlock(shard);
        jm_fill_traps(open->write, open->size);
        jm_flush_code(rest, open->size);
        shard = jm_shard_enter(pool);
    }
    shard->has_oversized_spans = used < open->size / 2;
    jm_give_back(pool, shard, rest, end - rest);
    shard->live.spans--;
    unlock_and_free(shard, keep_as_spare(shard, open));
}

/* Unlocks the shard. */
static void keep_open(jm_shard *shard, jm_open_span *open)
{
    if (open)
        jm_tree_insert(&shard->open_spans, &open->node);
    jm_shard_unlock(shard);
}

static int check_commit(const jm_open_span *open, const jitmem_span *span, size_t used)
{
    if (!open)
        return jm_fail(-EINVAL, "the span at %p is not open in this pool", span->exec);
    if (open->node.key != (uintptr_t)span->exec || open->write != span->write)
        return jm_fail(-EINVAL,
                       "the span at %p is not open in this pool with these addresses; leave exec "
                       "and write as jitmem_pool_reserve set them",
                       span->exec);
    if (used > open->size)
        return jm_fail(-EINVAL, "%zu bytes cannot be committed to a span of %zu", used, open->size);
    return 0;
}

int jm_span_commit(jitmem_pool *pool, jitmem_span *span, const jm_description *function)
{
    const size_t used = function->size;
    jm_shard *shard = jm_shard_enter(pool);
    jm_open_span *open = claim_span(pool, shard, function->start);
    int error = check_commit(open, span, used);
    if (!error && used)
        error = jm_publish(pool, shard, &(jm_addition){*function, span->write, open});
    if (error) {
        keep_open(shard, open);
        return error;
    }
    close_span(pool, shard, open, used);
    if (used == 0) {
        *span = (jitmem_span){NULL, NULL, 0};
        return 0;
    }
    jm_sync_code(function->start, used);
    *span = (jitmem_span){span->exec, pool->storage->has_view ? span->write : NULL, used};
    return 0;
}

int jitmem_pool_commit(jitmem_pool *pool, jitmem_span *span, size_t used, const char *symbol)
{
    if (!pool || !span)
        return jm_fail_null(pool ? "span" : "pool");
    const jm_description function = {.start = (uintptr_t)span->exec, .size = used, .name = symbol};
    return jm_span_commit(pool, span, &function);
}

bool jm_span_give_up(jitmem_pool *pool, uintptr_t address)
{
    jm_shard *shard = jm_shard_enter(pool);
    jm_open_span *open = claim_span(pool, shard, address);
    if (!open || open->node.key != address) {
        keep_open(shard, open);
        return false;
    }
    close_span(pool, shard, open, 0);
    return true;
}
