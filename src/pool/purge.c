/*
 * Returns the memory of idle pages to the system. Pages that are sealed or frozen cannot be
 * discarded, so their chunk is cloned without them, once they are worth the copy of the rest.
 */
#include "pool/internal.h"

/* A purge looks at every page, so idle memory must first rise by a share of that in use. */
enum { LEAST_RISE = 64 * JM_KIB, RISE_SHARE = 8, IDLE_BYTES_KEPT = JM_MIB };

/* The room of a few large functions comes and goes all the time, and is no reason for a purge. */
enum { LARGE_FUNCTIONS_KEPT = 8, FADING_SHARE = 32 };

/* A clone must free this share of a chunk's memory. Other processes keep a frozen chunk's. */
enum { CLONE_SHARE = 2, SPARSE_CLONE_SHARE = 4, TRIM_SHARE = 64, FROZEN_TRIM_SHARE = 8 };

/* A smaller pool grows instead of reusing addresses, if it delays that. */
enum { LEAST_REUSING_POOL = 16 * JM_MIB };

bool jm_prefers_new_addresses(const jitmem_pool *pool)
{
    return pool->delays_reuse &&
           pool->mapped_bytes < jm_min(LEAST_REUSING_POOL, jm_mappers_room(pool) / 4);
}

void jm_purge_caches(jitmem_pool *pool, bool drops)
{
    jm_pool_stop(pool);
    jm_caches_empty(pool, false);
    jm_pool_resume(pool);
    for (jm_chunk *chunk = pool->chunks, *next; chunk && drops; chunk = next) {
        next = chunk->next;
        if (chunk->taken_bytes == 0)
            jm_chunk_drop(pool, chunk, false);
    }
}

static void discard_tags(const jm_chunk *chunk, jm_bounds unused)
{
    jm_bounds pages = jm_pages_within((jm_bounds){(uintptr_t)jm_tag_at(&chunk->tags, unused.low),
                                                  (uintptr_t)jm_tag_at(&chunk->tags, unused.high)});
    if (pages.low < pages.high)
        jm_discard(pages.low, jm_bounds_size(pages), JM_READ_WRITE);
}

/* Marks the backed units that lie wholly in an unused run as idle, and returns their size. */
static size_t mark_run_idle(jitmem_pool *pool, jm_chunk *chunk, jm_bounds run)
{
    /* The bytes before the next function must stay readable. */
    bool keeps_last = pool->storage->is_dual && run.high < chunk->base + chunk->size;
    size_t first = jm_round_up(run.low - chunk->base, jm_unit(pool)) >> pool->unit_shift;
    size_t end = (run.high - keeps_last - chunk->base) >> pool->unit_shift;
    size_t idle = 0;
    for (size_t unit = first; unit < end; unit++)
        if (chunk->units[unit] == JM_BACKED) {
            jm_units_set(pool, chunk, unit, 1, JM_IDLE);
            idle += jm_unit(pool);
        }
    if (idle)
        discard_tags(chunk, run);
    return idle;
}

static size_t mark_idle(jitmem_pool *pool, jm_chunk *chunk)
{
    const uintptr_t end = chunk->base + chunk->size;
    size_t idle = 0;
    if (chunk->dead_bytes == 0 && jm_runs_longest(&chunk->runs) < jm_unit(pool) >> pool->shift)
        return 0;
    for (uintptr_t from = chunk->base; from < end;) {
        jm_bounds run = jm_space_next_unused(pool, chunk, from);
        idle += mark_run_idle(pool, chunk, run);
        from = chunk->base + jm_round_up(run.high - chunk->base + 1, jm_unit(pool));
    }
    return idle;
}

/* Ends the idle state of all units. Returns the size of those that have kept their memory. */
static size_t resolve_idle(jitmem_pool *pool, jm_chunk *chunk, bool are_gone)
{
    size_t end = chunk->size >> pool->unit_shift, kept = 0;
    for (size_t unit = 0, count; unit < end; unit += count) {
        count = jm_units_alike(&chunk->region, unit, end);
        if (chunk->units[unit] != JM_IDLE)
            continue;
        size_t offset = unit << pool->unit_shift, size = count << pool->unit_shift;
        bool is_freed = are_gone || pool->storage->discard(&chunk->region, offset, size);
        jm_units_set(pool, chunk, unit, count, is_freed ? JM_UNBACKED : JM_BACKED);
        kept += is_freed ? 0 : size;
    }
    jm_memory_advise(pool, chunk);
    return kept;
}

int jm_purge_by_clone(jitmem_pool *pool, jm_chunk *chunk)
{
    mark_idle(pool, chunk);
    int error = jm_memory_clone(pool, chunk, JM_ANY_SOURCE);
    chunk->idle_bytes = resolve_idle(pool, chunk, !error);
    chunk->has_freed = false;
    jm_memory_erase_dead(pool, chunk);
    return error;
}

static bool is_worth_a_clone(const jitmem_pool *pool, const jm_chunk *chunk, bool is_trim)
{
    const bool is_sparse = chunk->idle_bytes > chunk->taken_bytes && !jm_is_frozen(&chunk->region);
    size_t share = is_sparse ? SPARSE_CLONE_SHARE : CLONE_SHARE;
    if (is_trim)
        share = jm_is_frozen(&chunk->region) ? FROZEN_TRIM_SHARE : TRIM_SHARE;
    /* Beneath copied pages, the alias still has the old ones with their released code. */
    if (is_trim && chunk->region.copied_pages > 0 && !jm_is_frozen(&chunk->region))
        return true;
    return pool->storage->clone && chunk->idle_bytes > 0 &&
           chunk->idle_bytes >= chunk->region.backed_bytes / share;
}

static void purge_chunk(jitmem_pool *pool, jm_chunk *chunk, bool is_trim)
{
    const jm_dual *dual = chunk->region.dual;
    jm_memory_thaw(pool, chunk);
    bool may_discard_now = !dual || (!dual->is_sealed && !jm_is_frozen(&chunk->region));
    if (chunk->has_freed || (chunk->idle_bytes > 0 && may_discard_now)) {
        chunk->idle_bytes = mark_idle(pool, chunk);
        if (chunk->idle_bytes > 0)
            chunk->idle_bytes = resolve_idle(pool, chunk, false);
        chunk->has_freed = false;
    }
    if (is_worth_a_clone(pool, chunk, is_trim))
        jm_purge_by_clone(pool, chunk);
    jm_memory_erase_dead(pool, chunk);
}

static void purge_pool(jitmem_pool *pool, bool is_trim)
{
    pool->purged.before = pool->backed_bytes;
    jm_purge_caches(pool, is_trim || !jm_prefers_new_addresses(pool));
    for (jm_chunk *chunk = pool->chunks; chunk; chunk = chunk->next)
        purge_chunk(pool, chunk, is_trim);
    pool->purged.after = pool->backed_bytes;
    pool->least_idle_bytes = jm_idle_bytes(pool);
    pool->ahead_bytes = 0;
}

/* A chunk may have been made for one span that got no memory. */
static bool has_vast_empty_chunk(const jitmem_pool *pool)
{
    if (pool->mapped_bytes - pool->taken_bytes <= JM_LARGEST_CHUNK)
        return false;
    for (const jm_chunk *chunk = pool->chunks; chunk; chunk = chunk->next)
        if (chunk->size > JM_LARGEST_CHUNK && chunk->taken_bytes == 0)
            return true;
    return false;
}

/* How much of what the last purge returned has been needed again, up to the memory in use. */
static size_t purged_in_vain(const jitmem_pool *pool)
{
    const size_t backed = jm_min(pool->backed_bytes, pool->purged.before);
    const size_t regained = backed - jm_min(backed, pool->purged.after);
    return jm_min(regained, pool->taken_bytes);
}

void jm_purge_if_due(jitmem_pool *pool)
{
    const size_t idle = jm_idle_bytes(pool);
    pool->least_idle_bytes = jm_min(pool->least_idle_bytes, idle);
    const size_t turnover = pool->largest_taken * LARGE_FUNCTIONS_KEPT;
    pool->largest_taken -= pool->largest_taken / FADING_SHARE;
    const size_t least_rise = jm_max(jm_max(LEAST_RISE, turnover), pool->taken_bytes / RISE_SHARE);
    const size_t soon_needed = pool->ahead_bytes + purged_in_vain(pool);
    const bool has_risen = idle - pool->least_idle_bytes >= least_rise + soon_needed;
    const bool holds_much = idle > jm_max(IDLE_BYTES_KEPT, jm_unit(pool));
    if ((has_risen && holds_much) || has_vast_empty_chunk(pool))
        purge_pool(pool, false);
}

void jm_purge_all(jitmem_pool *pool)
{
    purge_pool(pool, true);
    jm_purge_filled(pool, true);
    /* The resident size counts a page once for each view that has touched it. */
    for (const jm_chunk *chunk = pool->chunks; chunk; chunk = chunk->next)
        if (chunk->region.dual && chunk->region.dual->alias)
            jm_shared_forget_view(chunk->region.dual->alias, chunk->size);
}

static void unfill_chunk(jitmem_pool *pool, jm_chunk *chunk)
{
    jm_region *region = &chunk->region;
    size_t end = chunk->size >> pool->unit_shift;
    for (size_t unit = 0, count; unit < end; unit += count) {
        count = jm_units_alike(region, unit, end);
        if (chunk->units[unit] != JM_UNBACKED)
            continue;
        size_t offset = unit << pool->unit_shift, size = count << pool->unit_shift;
        discard_tags(chunk, jm_bounds_of(chunk->base + offset, size));
        /* Where the system will not take it back, it is at least counted. */
        if (!pool->storage->discard(region, offset, size) && !region->dual)
            jm_units_set(pool, chunk, unit, count, JM_BACKED);
    }
    if (region->dual && region->dual->is_sealed && region->backed_bytes < chunk->size)
        jm_purge_by_clone(pool, chunk);
}

void jm_purge_filled(jitmem_pool *pool, bool again)
{
    const jm_chunk *newest = pool->chunks;
    while (newest && newest->next)
        newest = newest->next;
    bool is_locked = newest && jm_is_locked(newest->base);
    for (jm_chunk *chunk = pool->chunks; chunk; chunk = chunk->next) {
        if (!is_locked) {
            chunk->is_unfilled = false;
        } else if ((again || !chunk->is_unfilled) && !jm_is_frozen(&chunk->region)) {
            unfill_chunk(pool, chunk);
            chunk->is_unfilled = true;
        }
    }
}
