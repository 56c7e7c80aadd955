/* What becomes of the pools at fork, once the mapper has dealt with their pages. */
#include "pool/internal.h"

static void free_nodes(jm_node **root)
{
    while (*root) {
        jm_node *node = *root;
        jm_tree_remove(root, node);
        jm_heap_free(node);
    }
}

static void empty_shards(jitmem_pool *pool)
{
    jm_caches_empty(pool, true);
    for (jm_shard *shard = pool->shards; shard < pool->shards + JM_SHARDS; shard++) {
        free_nodes(&shard->open_spans);
        free_nodes(&shard->closing);
        shard->live = (jm_tally){0};
    }
}

void jm_pool_empty(jitmem_pool *pool)
{
    if (!pool->is_stale)
        empty_shards(pool);
    while (pool->chunks)
        jm_chunk_drop(pool, pool->chunks, true);
    free_nodes(&pool->extents);
    jm_code_empty_shelf(&pool->shelf);
    pool->live = (jm_tally){0};
    pool->least_idle_bytes = 0;
    pool->is_stale = false;
}

void jm_pool_lock(jitmem_pool *pool)
{
    jm_lock(JM_LOCK_POOL);
    if (pool->is_stale)
        jm_pool_empty(pool);
}

/* Freeing the functions would copy the parent's pages, so they are hidden until the next call. */
static void make_stale(jitmem_pool *pool)
{
    empty_shards(pool);
    for (jm_chunk *chunk = pool->chunks; chunk; chunk = chunk->next) {
        chunk->direct = 0;
        jm_code_remove_chunk(&chunk->tags);
    }
    jm_code_hide_shelf(&pool->shelf);
    pool->is_stale = true;
}

/* The least that the child has got of any chunk. */
static jm_inheritance pool_inheritance(const jitmem_pool *pool)
{
    jm_inheritance least = JM_GOT_PAGES;
    for (const jm_chunk *chunk = pool->chunks; chunk; chunk = chunk->next) {
        jm_inheritance got = jm_block_inheritance(pool->mapper, chunk->base);
        least = got > least ? got : least;
    }
    return least;
}

/* A child has all of a pool or nothing. */
static void start_pool_in_child(jitmem_pool *pool)
{
    jm_inheritance got = pool_inheritance(pool);
    if (got == JM_GOT_ADDRESSES && pool->is_omitted && !pool->needs.audience) {
        make_stale(pool);
    } else if (got != JM_GOT_PAGES) {
        jm_pool_empty(pool);
    } else if (pool->delays_reuse) {
        /* A profiler looks for what a child runs in its parent's files, unless it maps it anew. */
        jm_caches_empty(pool, false);
        for (jm_chunk *chunk = pool->chunks; chunk; chunk = chunk->next)
            jm_space_kill_free(pool, chunk);
    }
}

static void stop_pools_for_fork(void)
{
    for (jm_list *node = jm_root.pools.next; node != &jm_root.pools; node = node->next) {
        jitmem_pool *pool = JM_OWNER(node, jitmem_pool, in_all);
        jm_pool_stop(pool);
        /* No slot of a frozen chunk may be handed out. */
        if (pool->storage->clone && !pool->is_omitted)
            jm_caches_empty(pool, false);
    }
}

static void resume_pool(jitmem_pool *pool, bool is_child)
{
    /* The parent's other threads must not store to frozen pages as soon as they resume. */
    for (jm_chunk *chunk = pool->chunks; chunk && !is_child; chunk = chunk->next)
        if (chunk->region.dual && !pool->is_stale)
            chunk->direct = jm_chunk_direct(pool, chunk);
    jm_pool_resume(pool);
    if (is_child)
        start_pool_in_child(pool);
    for (jm_chunk *chunk = pool->chunks; chunk && !pool->is_stale; chunk = chunk->next)
        jm_memory_refresh(pool, chunk);
}

static void resume_pools_after_fork(bool is_child)
{
    for (jm_list *node = jm_root.pools.next; node != &jm_root.pools; node = node->next)
        resume_pool(JM_OWNER(node, jitmem_pool, in_all), is_child);
}

void jm_pool_watch(jitmem_pool *pool)
{
    jm_list_push(&jm_root.pools, &pool->in_all);
    jm_on_fork(JM_LOCK_POOL, stop_pools_for_fork, resume_pools_after_fork);
}
