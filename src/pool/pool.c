/* The pool as an object: options, strategy, statistics, lifetime and fork. */
#include "pool/internal.h"

#include "os/error.h"
#include "os/options.h"
#include "os/text.h"
#include "symbols/symbols.h"

enum {
    /* A store into a cache line that is running stalls it, so functions do not share lines. */
    DEFAULT_ALIGNMENT = JM_CACHE_LINE,
    SMALLEST_GRANULE = 16,
    LARGEST_SMALL_FUNCTION = 32 * JM_KIB
};

static jm_list all_pools = JM_EMPTY_LIST(all_pools);

static void before_fork(void)
{
    for (jm_list *node = all_pools.next; node != &all_pools; node = node->next) {
        jitmem_pool *pool = JM_OWNER(node, jitmem_pool, in_all);
        jm_pool_stop(pool);
        jm_shards_empty(pool);
        for (jm_chunk *chunk = pool->chunks; chunk; chunk = chunk->next)
            chunk->is_frozen = chunk->twin != NULL;
    }
}

static void after_fork(void)
{
    for (jm_list *node = all_pools.next; node != &all_pools; node = node->next)
        jm_pool_resume(JM_OWNER(node, jitmem_pool, in_all));
}

static int strategy_from_environment(jitmem_strategy *strategy)
{
    static const char *const words[] = {"auto", "dual", "flip"};
    const char *text = jm_environment("JITMEM_STRATEGY");
    const char *rest = text ? text : "";
    jm_word word, extra;
    if (!jm_text_next_word(&rest, &word))
        return 0;
    size_t found = jm_text_find_word(word, words, sizeof words / sizeof *words);
    if (found > JITMEM_STRATEGY_FLIP || jm_text_next_word(&rest, &extra))
        return jm_fail(-EINVAL, "JITMEM_STRATEGY is \"%.200s\"; set it to auto, dual or flip",
                       text);
    *strategy = (jitmem_strategy)found;
    return 0;
}

static int read_options(const jitmem_pool_options *given, jitmem_pool_options *own)
{
    int error =
        jm_read_options(own, sizeof *own, JM_SIZE_THROUGH(jitmem_pool_options, alignment), given);
    if (!error && (own->flags & JM_ALL_TOOLS))
        return jm_fail(-EINVAL, "unknown pool flags 0x%x; give JITMEM_TOOL_* flags to the mapper",
                       own->flags & JM_ALL_TOOLS);
    if (!error)
        error = jm_check_flags(own->flags, JITMEM_POOL_HUGE_PAGES, "pool flags");
    if (error)
        return error;
    if ((unsigned)own->strategy > JITMEM_STRATEGY_FLIP)
        return jm_fail(-EINVAL, "unknown strategy %d", (int)own->strategy);
    if ((own->alignment & (own->alignment - 1)) != 0 || own->alignment > jitmem_page_size())
        return jm_fail(-EINVAL, "alignment %zu is not a power of two up to the page size, %zu",
                       own->alignment, jitmem_page_size());
    return own->strategy == JITMEM_STRATEGY_AUTO ? strategy_from_environment(&own->strategy) : 0;
}

static int choose_strategy(jitmem_mapper *mapper, jitmem_strategy *strategy)
{
    if (*strategy == JITMEM_STRATEGY_FLIP)
        return 0;
    int error = jm_twin_check(mapper);
    if (error && *strategy == JITMEM_STRATEGY_DUAL)
        return jm_fail(error == -ESTALE ? -ENOTSUP : error, "the dual strategy cannot be used: %s",
                       jm_why_no_twin(mapper, error));
    *strategy = error ? JITMEM_STRATEGY_FLIP : JITMEM_STRATEGY_DUAL;
    return 0;
}

static int create(jitmem_mapper *mapper, const jitmem_pool_options *options, jitmem_purpose purpose,
                  jm_bounds bounds, jitmem_pool **made)
{
    jitmem_pool *pool = jm_heap_aligned(_Alignof(jitmem_pool), sizeof *pool);
    if (!pool)
        return jm_fail_heap("a pool");
    memset(pool, 0, sizeof *pool);
    pool->tools = purpose == JITMEM_CODE ? jm_mapper_tools(mapper) : 0;
    bool is_dual = options->strategy == JITMEM_STRATEGY_DUAL;
    /* A tool may change the pages, but not what the program can count on. */
    pool->patches_running = is_dual && pool->tools && jm_tools_need_private(mapper);
    is_dual = is_dual && !pool->patches_running;
    bool is_packed = is_dual || purpose == JITMEM_RWDATA;
    size_t alignment = options->alignment ? options->alignment : DEFAULT_ALIGNMENT;
    /* A flip disturbs all that is on a page, so there a function has whole pages. */
    size_t granule = is_packed ? jm_max(alignment, SMALLEST_GRANULE) : jitmem_page_size();
    pool->mapper = mapper;
    pool->purpose = purpose;
    pool->bounds = bounds;
    pool->strategy = is_dual ? JITMEM_STRATEGY_DUAL : JITMEM_STRATEGY_FLIP;
    pool->uses_shards = is_packed && !pool->tools;
    pool->is_huge = is_dual && (options->flags & JITMEM_POOL_HUGE_PAGES);
    pool->shift = (unsigned)__builtin_ctzll(granule);
    pool->unit = pool->is_huge ? JM_HUGE_PAGE : jitmem_page_size();
    pool->small_limit = jm_min(JM_CLASSES * granule, LARGEST_SMALL_FUNCTION);
    jm_mapper_hold(mapper);

    jm_list_push(&all_pools, &pool->in_all);
    jm_on_fork(JM_LOCK_POOL, before_fork, after_fork);
    *made = pool;
    return 0;
}

static int new_pool(jitmem_mapper *mapper, const jitmem_pool_options *options,
                    jitmem_purpose purpose, jm_bounds bounds, jitmem_pool **pool)
{
    jitmem_pool_options own;
    int error = read_options(options, &own);
    if (error)
        return error;
    if (purpose == JITMEM_RWDATA)
        own.strategy = JITMEM_STRATEGY_FLIP;
    jm_lock(JM_LOCK_POOL);
    error = choose_strategy(mapper, &own.strategy);
    if (!error)
        error = create(mapper, &own, purpose, bounds, pool);
    jm_unlock(JM_LOCK_POOL);
    return error;
}

int jm_pool_new(jitmem_mapper *mapper, jitmem_purpose purpose, jm_bounds bounds, jitmem_pool **pool)
{
    return new_pool(mapper, NULL, purpose, bounds, pool);
}

int jitmem_pool_new(jitmem_mapper *mapper, const jitmem_pool_options *options, jitmem_pool **pool)
{
    if (!pool)
        return jm_fail_null("pool");
    *pool = NULL;
    int error = mapper ? new_pool(mapper, options, JITMEM_CODE, JM_EVERYWHERE, pool)
                       : jm_fail_null("mapper");
    if (!error)
        (*pool)->names_functions = (*pool)->tools != 0;
    return error;
}

static void free_bins(jitmem_pool *pool)
{
    for (size_t index = 0; index < JM_SHARDS; index++) {
        jm_heap_free(pool->shards[index].bins);
        pool->shards[index].bins = NULL;
    }
}

void jitmem_pool_free(jitmem_pool *pool)
{
    if (!pool)
        return;
    jm_lock(JM_LOCK_POOL);
    jm_list_remove(&pool->in_all);
    while (pool->extents)
        jm_extent_drop(pool, (jm_extent *)pool->extents);
    while (pool->chunks) {
        /* A block that cannot be unmapped now goes with its mapper. */
        jm_block_release(pool->mapper, pool->chunks->block);
        jm_chunk_forget(pool, &pool->chunks);
    }
    jm_unlock(JM_LOCK_POOL);
    free_bins(pool);
    jm_mapper_let_go(pool->mapper);
    jm_heap_free(pool->index);
    jm_heap_free(pool);
}

jitmem_strategy jitmem_pool_strategy(const jitmem_pool *pool)
{
    return pool ? pool->strategy : JITMEM_STRATEGY_AUTO;
}

static jitmem_pool_stats gather_stats(jitmem_pool *pool)
{
    jm_lock(JM_LOCK_POOL);
    jm_pool_stop(pool);
    jitmem_pool_stats stats = {.live_functions = pool->live.functions,
                               .live_bytes = pool->live.bytes,
                               .open_spans = pool->open_spans,
                               .resident_bytes = pool->backed_bytes,
                               .mapped_bytes = pool->mapped_bytes};
    for (size_t index = 0; index < JM_SHARDS; index++) {
        stats.live_functions += pool->shards[index].live.functions;
        stats.live_bytes += pool->shards[index].live.bytes;
    }
    jm_pool_resume(pool);
    jm_unlock(JM_LOCK_POOL);
    return stats;
}

int jitmem_pool_get_stats(jitmem_pool *pool, jitmem_pool_stats *stats)
{
    if (!stats)
        return jm_fail_null("stats");
    jitmem_pool_stats own = pool ? gather_stats(pool) : (jitmem_pool_stats){0};
    int error =
        jm_write_stats(stats, &own, sizeof own, JM_SIZE_THROUGH(jitmem_pool_stats, mapped_bytes));
    return pool ? error : jm_fail_null("pool");
}

int jitmem_pool_trim(jitmem_pool *pool)
{
    if (!pool)
        return jm_fail_null("pool");
    jm_lock(JM_LOCK_POOL);
    jm_pool_stop(pool);
    jm_shards_empty(pool);
    free_bins(pool);
    jm_pool_resume(pool);
    jm_space_purge(pool);
    jm_unlock(JM_LOCK_POOL);
    return 0;
}
