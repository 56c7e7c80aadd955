/* The pool as an object: options, strategy, statistics and lifetime. */
#include "pool/internal.h"

#include "base/options.h"
#include "base/text.h"

enum {
    /* A store into a cache line that is running stalls it, so functions do not share lines. */
    DEFAULT_ALIGNMENT = JM_CACHE_LINE,
    SMALLEST_GRANULE = 16,
    LARGEST_SMALL_FUNCTION = 8 * JM_KIB,
    AMPLE_ROOM = 1024 * JM_MIB
};

static const char *const strategy_words[] = {"auto", "dual", "flip", "replace"};

static int strategy_from_environment(jitmem_strategy *strategy)
{
    const char *text = jm_environment("JITMEM_STRATEGY");
    const char *rest = text ? text : "";
    jm_word word, extra;
    if (!jm_text_next_word(&rest, &word))
        return 0;
    size_t found = 0;
    while (found <= JITMEM_STRATEGY_REPLACE && !jm_text_spells(word, strategy_words[found]))
        found++;
    if (found > JITMEM_STRATEGY_REPLACE || jm_text_next_word(&rest, &extra))
        return jm_fail(
            -EINVAL, "JITMEM_STRATEGY is \"%.200s\"; set it to auto, dual, flip or replace", text);
    *strategy = (jitmem_strategy)found;
    return 0;
}

static int read_pool_options(const jitmem_pool_options *given, jitmem_pool_options *own)
{
    int error = jm_read_options(own, sizeof *own, given);
    if (!error)
        error = jm_check_flags(own->flags,
                               JITMEM_POOL_HUGE_PAGES | JITMEM_POOL_WRITE_VIEW | JITMEM_FORK_OMIT,
                               "pool flags");
    if (error)
        return error;
    if ((unsigned)own->strategy > JITMEM_STRATEGY_REPLACE)
        return jm_fail(-EINVAL, "unknown strategy %d", (int)own->strategy);
    const char *strategy = strategy_words[own->strategy];
    if (own->strategy > JITMEM_STRATEGY_DUAL && (own->flags & JITMEM_POOL_WRITE_VIEW))
        return jm_fail(-EINVAL, "the %s strategy has no write view; ask for only one of the two",
                       strategy);
    if (own->strategy > JITMEM_STRATEGY_DUAL && (own->flags & JITMEM_POOL_HUGE_PAGES))
        return jm_fail(
            -EINVAL,
            "the %s strategy cannot use JITMEM_POOL_HUGE_PAGES; ask for only one of the two",
            strategy);
    if ((own->alignment & (own->alignment - 1)) != 0 || own->alignment > jitmem_page_size())
        return jm_fail(-EINVAL, "alignment %zu is not a power of two up to the page size, %zu",
                       own->alignment, jitmem_page_size());
    return own->strategy == JITMEM_STRATEGY_AUTO ? strategy_from_environment(&own->strategy) : 0;
}

static void configure_pool(jitmem_pool *pool, const jitmem_pool_options *options)
{
    const jm_storage *storage = pool->storage;
    pool->alignment = options->alignment ? options->alignment : DEFAULT_ALIGNMENT;
    size_t granule =
        storage->packs ? jm_max(pool->alignment, SMALLEST_GRANULE) : jitmem_page_size();
    bool is_huge = storage->is_dual && (options->flags & JITMEM_POOL_HUGE_PAGES);
    pool->is_omitted = options->flags & JITMEM_FORK_OMIT;
    pool->delays_reuse = storage->packs && pool->needs.delays_reuse;
    pool->refuses_patches =
        storage->strategy == JITMEM_STRATEGY_FLIP && options->strategy != JITMEM_STRATEGY_FLIP;
    pool->shift = (unsigned)__builtin_ctzll(granule);
    pool->unit_shift = (unsigned)__builtin_ctzll(is_huge ? JM_HUGE_PAGE : jitmem_page_size());
    pool->small_limit =
        jm_min(JM_CLASSES * granule, jm_round_down(LARGEST_SMALL_FUNCTION, granule));
}

/* Tells readers of the records where a pool's figures are. */
static void show_pool_layout(void)
{
    uint16_t *layout = jm_root.layout;
    layout[JM_POOL_LINK] = offsetof(jitmem_pool, in_all);
    layout[JM_POOL_MAPPER] = offsetof(jitmem_pool, mapper);
    layout[JM_POOL_IS_USERS] = offsetof(jitmem_pool, names_functions);
    layout[JM_POOL_FAILURES] = offsetof(jitmem_pool, failures);
    layout[JM_POOL_CHUNKS] = offsetof(jitmem_pool, chunks);
    layout[JM_CHUNK_NEXT] = offsetof(jm_chunk, next);
    layout[JM_CHUNK_BASE] = offsetof(jm_chunk, base);
    layout[JM_CHUNK_RESIDENT_BYTES] = offsetof(jm_chunk, region.backed_bytes);
    layout[JM_POOL_TALLY] = offsetof(jitmem_pool, live);
    layout[JM_POOL_SHARD_TALLY] = offsetof(jitmem_pool, shards[0].live);
    layout[JM_SHARD_SIZE] = sizeof(jm_shard);
    layout[JM_SHARD_COUNT] = JM_SHARDS;
}

static bool chunk_works(jitmem_pool *pool, jm_chunk *chunk)
{
    if (jm_memory_back(pool, chunk, chunk->base + 1, 1) != 0)
        return false;
    return !jm_dual_goes_stale(chunk->region.dual);
}

/* The first chunk is the cheapest trial, unless it would take what others may need. */
static bool try_first_chunk(jitmem_pool *pool)
{
    if (pool->needs.audience || jm_unit(pool) == JM_HUGE_PAGE || jm_mappers_room(pool) < AMPLE_ROOM)
        return false;
    const bool was_muted = jm_mute_errors(true);
    jm_chunk *chunk = NULL;
    bool works = false;
    if (jm_chunk_add(pool, 1, &chunk) == 0) {
        works = chunk_works(pool, chunk);
        if (!works)
            jm_chunk_drop(pool, chunk, true);
    }
    jm_mute_errors(was_muted);
    return works;
}

static int give_storage(jitmem_pool *pool, const jitmem_pool_options *options)
{
    int error = jm_storage_choose(pool->mapper, pool->purpose, options, &pool->storage);
    if (error)
        return error;
    configure_pool(pool, options);
    if (!pool->storage->needs_trial || try_first_chunk(pool))
        return 0;
    error = jm_storage_try(pool->mapper, &pool->needs, options->strategy, &pool->storage);
    configure_pool(pool, options);
    return error;
}

static int new_pool(jitmem_mapper *mapper, const jitmem_pool_options *options,
                    jitmem_purpose purpose, jm_bounds bounds, bool is_users, jitmem_pool **made)
{
    jitmem_pool_options own;
    int error = read_pool_options(options, &own);
    if (error)
        return error;
    const char *symbol = own.symbol ? own.symbol : "";
    const size_t symbol_size = strnlen(symbol, JM_LONGEST_SYMBOL) + 1;
    jitmem_pool *pool = jm_heap_aligned(_Alignof(jitmem_pool), sizeof *pool + symbol_size);
    if (!pool)
        return jm_fail_heap("a pool");
    *pool =
        (jitmem_pool){.mapper = mapper,
                      .purpose = purpose,
                      .bounds = bounds,
                      .names_functions = is_users,
                      .needs = purpose == JITMEM_CODE ? *jm_mapper_needs(mapper) : (jm_needs){0}};
    jm_text_clean(pool->symbol, symbol_size, symbol, "");
    for (size_t index = 0; index < JM_SHARDS; index++)
        atomic_init(&pool->shards[index].is_locked, true);
    jm_shelf_open(&pool->shelf, jitmem_mapper_name(mapper));
    jm_lock(JM_LOCK_POOL);
    error = give_storage(pool, &own);
    if (!error) {
        jm_mapper_ref(mapper);
        show_pool_layout();
        jm_pool_watch(pool);
        *made = pool;
    }
    jm_unlock(JM_LOCK_POOL);
    if (error) {
        jm_code_empty_shelf(&pool->shelf);
        jm_heap_free(pool->index);
        jm_heap_free(pool);
    }
    return error;
}

int jm_pool_new(jitmem_mapper *mapper, jitmem_purpose purpose, jm_bounds bounds, jitmem_pool **pool)
{
    return new_pool(mapper, NULL, purpose, bounds, false, pool);
}

int jitmem_pool_new(jitmem_mapper *mapper, const jitmem_pool_options *options, jitmem_pool **pool)
{
    JM_KEEP_ERRNO;
    if (!pool)
        return jm_fail_null("pool");
    *pool = NULL;
    return mapper ? new_pool(mapper, options, JITMEM_CODE, JM_EVERYWHERE, true, pool)
                  : jm_fail_null("mapper");
}

void jitmem_pool_free(jitmem_pool *pool)
{
    JM_KEEP_ERRNO;
    if (!pool)
        return;
    jm_lock(JM_LOCK_POOL);
    jm_list_remove(&pool->in_all);
    jm_pool_empty(pool);
    jm_unlock(JM_LOCK_POOL);
    jm_mapper_unref(pool->mapper);
    jm_heap_free(pool->index);
    jm_heap_free(pool);
}

jitmem_strategy jitmem_pool_strategy(const jitmem_pool *pool)
{
    return pool ? pool->storage->strategy : JITMEM_STRATEGY_AUTO;
}

/* Only a system call shows mlockall, and a JIT may read the statistics before each compilation. */
static void notice_locks(jitmem_pool *pool)
{
    enum { MILLISECOND = 1000000 };
    const uint64_t now = jm_nanoseconds();
    if (now - pool->locks_seen_at < MILLISECOND)
        return;
    pool->locks_seen_at = now;
    jm_purge_filled(pool, false);
}

static jitmem_pool_stats gather_stats(jitmem_pool *pool)
{
    jm_pool_lock(pool);
    notice_locks(pool);
    jm_pool_stop(pool);
    jitmem_pool_stats stats = {.live_functions = pool->live.functions,
                               .live_bytes = pool->live.bytes,
                               .resident_bytes = pool->backed_bytes,
                               .mapped_bytes = pool->mapped_bytes};
    for (unsigned rest = pool->open_shards; rest; rest &= rest - 1) {
        const jm_tally *live = &pool->shards[__builtin_ctz(rest)].live;
        stats.live_functions += live->functions;
        stats.open_spans += live->spans;
        stats.live_bytes += live->bytes;
    }
    jm_pool_resume(pool);
    jm_unlock(JM_LOCK_POOL);
    return stats;
}

int jitmem_pool_get_stats(jitmem_pool *pool, jitmem_pool_stats *stats)
{
    JM_KEEP_ERRNO;
    if (!stats)
        return jm_fail_null("stats");
    jitmem_pool_stats own = pool ? gather_stats(pool) : (jitmem_pool_stats){0};
    int error = jm_write_stats(stats, &own, sizeof own);
    return pool ? error : jm_fail_null("pool");
}

int jitmem_pool_trim(jitmem_pool *pool)
{
    JM_KEEP_ERRNO;
    if (!pool)
        return jm_fail_null("pool");
    jm_pool_lock(pool);
    jm_pool_stop(pool);
    jm_caches_empty(pool, true);
    jm_pool_resume(pool);
    jm_code_close_cursor(&pool->shelf.cursor);
    jm_purge_all(pool);
    jm_unlock(JM_LOCK_POOL);
    return 0;
}
