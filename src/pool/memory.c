/* The memory behind the chunks: getting it before a write, and returning it when it is idle. */
#include "pool/internal.h"

/* Pages are backed ahead of need, by a share of what the pool has, to spread the cost of a call. */
enum { MOST_AHEAD = 256 * JM_KIB, AHEAD_SHARE = 4 };

/* A pool this large loses little by taking a huge page's worth at a time, which is much faster. */
enum { LARGE_POOL = 16 * JM_MIB };

/* A purge looks at every page, so it waits until use has fallen by a share of its peak. */
enum { LEAST_FALL = 64 * JM_KIB, FALL_SHARE = 8, IDLE_BYTES_KEPT = JM_MIB, MOVE_SHARE = 8 };

static void set_units(jitmem_pool *pool, jm_chunk *chunk, size_t first, size_t count,
                      unsigned char state)
{
    if (chunk->units[first] == JM_UNBACKED)
        pool->backed_bytes += count << pool->unit_shift;
    if (state == JM_UNBACKED)
        pool->backed_bytes -= count << pool->unit_shift;
    for (size_t unit = first; unit < first + count; unit++)
        atomic_store_explicit(&chunk->units[unit], state, memory_order_relaxed);
}

/* Each change between the two kinds costs a mapping, so the parts are large. */
void jm_memory_advise(const jitmem_pool *pool, jm_chunk *chunk)
{
    enum { MOST_PARTS = 32, SMALLEST_PART = 256 * JM_KIB };
    const size_t part = jm_round_up((chunk->size + MOST_PARTS - 1) / MOST_PARTS,
                                    jm_max(jm_unit(pool), SMALLEST_PART));
    const uint32_t old = chunk->region->is_advised ? chunk->undumped : 0;
    uint32_t empty = 0;
    size_t count = 0;
    for (size_t offset = 0; offset < chunk->size; offset += part, count++) {
        size_t first = offset >> pool->unit_shift,
               end = jm_min(offset + part, chunk->size) >> pool->unit_shift;
        if (chunk->units[first] == JM_UNBACKED &&
            jm_units_alike(chunk->region, first, end) == end - first)
            empty |= 1U << count;
    }
    chunk->undumped = empty;
    chunk->region->is_advised = true;
    for (size_t first = 0, end; first < count; first = end) {
        const bool is_empty = empty >> first & 1;
        for (end = first;
             end < count && (empty >> end & 1) == is_empty && (old >> end & 1) != is_empty;)
            end++;
        if (end == first)
            end++;
        else if (!jm_set_dumped(chunk->base + first * part,
                                jm_min(end * part, chunk->size) - first * part, !is_empty))
            chunk->undumped ^= (uint32_t)((1ULL << end) - (1ULL << first));
    }
}

/* After a storage has had its turn. The shards see where they may store. */
static void update_direct(jitmem_pool *pool, jm_chunk *chunk)
{
    if (!chunk->region->is_advised)
        jm_memory_advise(pool, chunk);
    if (chunk->direct != chunk->region->direct) {
        jm_pool_stop(pool);
        chunk->direct = chunk->region->direct;
        jm_pool_resume(pool);
    }
}

/* Backs the run of units from first, up to most if it can, and else up to end. */
static int back_run(jitmem_pool *pool, jm_chunk *chunk, size_t first, size_t end, size_t most)
{
    const jm_storage *storage = pool->storage;
    for (;; most = end) {
        size_t count = jm_units_alike(chunk->region, first, most);
        int error = storage->back ? storage->back(chunk->region, first << pool->unit_shift,
                                                  count << pool->unit_shift)
                                  : 0;
        if (!error) {
            set_units(pool, chunk, first, count, JM_BACKED);
            chunk->has_freed |= most > end;
            if (chunk->undumped || !chunk->region->is_advised)
                jm_memory_advise(pool, chunk);
            return 0;
        }
        if (!chunk->region->is_shared) /* what it did get */
            storage->discard(chunk->region, first << pool->unit_shift, count << pool->unit_shift);
        if (most == end) {
            jm_pool_stop(pool);
            error = storage->relocate(chunk->region, error);
            chunk->direct = chunk->region->direct;
            jm_pool_resume(pool);
            if (error)
                return error;
        }
    }
}

int jm_memory_back(jitmem_pool *pool, jm_chunk *chunk, uintptr_t address, size_t size)
{
    size_t offset = address - chunk->base;
    /* The bytes before a function can be read. */
    bool is_explicit = pool->storage->back != NULL;
    size_t first = (offset - is_explicit) >> pool->unit_shift;
    size_t end = ((offset + size - 1) >> pool->unit_shift) + 1;
    size_t ahead = is_explicit ? jm_min(pool->backed_bytes / AHEAD_SHARE, MOST_AHEAD) : 0;
    size_t most = end + (ahead >> pool->unit_shift);
    if (is_explicit && pool->backed_bytes >= LARGE_POOL)
        most = jm_round_up(end, (size_t)JM_HUGE_PAGE >> pool->unit_shift);
    most = jm_min(most, chunk->size >> pool->unit_shift);
    int error = 0;
    for (size_t unit = first; unit < end && !error; unit++)
        if (chunk->units[unit] == JM_UNBACKED)
            error = back_run(pool, chunk, unit, end, most);
    return error;
}

void jm_memory_erase(jitmem_pool *pool, jm_chunk *chunk, uintptr_t address, size_t size)
{
    bool was_muted = jm_mute_errors(true);
    int error = pool->storage->write(chunk->region, &(jm_edit){.address = address, .end = size});
    jm_mute_errors(was_muted);
    update_direct(pool, chunk);
    /* A function that has whole pages can do without them, which needs nothing. */
    chunk->has_stale_code |=
        error && (pool->storage->packs ||
                  !pool->storage->discard(chunk->region, address - chunk->base, size));
}

static void erase_stale_code(jitmem_pool *pool, jm_chunk *chunk)
{
    chunk->has_stale_code = false;
    size_t per_unit = jm_unit(pool) >> pool->shift;
    for (size_t first = 0, length; first < chunk->size >> pool->shift && !chunk->has_stale_code;
         first += jm_max(length, 1)) {
        length = jm_runs_length(&chunk->runs, first, per_unit - first % per_unit);
        if (length && chunk->units[first / per_unit] == JM_BACKED)
            jm_memory_erase(pool, chunk, chunk->base + (first << pool->shift),
                            length << pool->shift);
    }
}

void jm_memory_reclaim(jitmem_pool *pool, bool drops)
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

int jm_memory_write(jitmem_pool *pool, jm_chunk *chunk, const jm_edit *edit)
{
    int error = jm_memory_back(pool, chunk, edit->address, edit->end);
    if (!error)
        error = pool->storage->write(chunk->region, edit);
    update_direct(pool, chunk);
    if (!error && chunk->has_stale_code) {
        jm_memory_reclaim(pool, false);
        erase_stale_code(pool, chunk);
    }
    return error;
}

static void discard_within(uintptr_t low, uintptr_t high)
{
    low = jm_round_up(low, jitmem_page_size());
    high = jm_round_down(high, jitmem_page_size());
    if (low < high)
        jm_discard(low, high - low, JM_READ_WRITE);
}

/* Marks the units that lie in the free granules from first up to end, and returns their number. */
static size_t mark_idle(jitmem_pool *pool, jm_chunk *chunk, size_t first, size_t end)
{
    bool keeps_last = pool->storage->back && end << pool->shift < chunk->size;
    size_t end_unit = ((end - keeps_last) << pool->shift) >> pool->unit_shift, idle = 0;
    for (size_t unit = (first << pool->shift) >> pool->unit_shift; unit < end_unit; unit++)
        if (chunk->units[unit] == JM_BACKED) {
            set_units(pool, chunk, unit, 1, JM_IDLE);
            idle++;
        }
    if (idle)
        discard_within((uintptr_t)&chunk->tags.tags[first], (uintptr_t)&chunk->tags.tags[end]);
    for (size_t row = 0; idle && row < JM_TAG_ROWS; row++)
        discard_within((uintptr_t)jm_tags_cell(&chunk->tags, jm_round_up(first, JM_TAG_ROWS), row),
                       (uintptr_t)jm_tags_cell(&chunk->tags, end, row));
    return idle;
}

static void unshare(jitmem_pool *pool, jm_chunk *chunk, bool may_move)
{
    if (chunk->region->is_shared)
        pool->storage->unshare(chunk->region, may_move);
    update_direct(pool, chunk);
}

static void purge_chunk(jitmem_pool *pool, jm_chunk *chunk)
{
    size_t per_unit = jm_unit(pool) >> pool->shift, idle = 0;
    for (size_t first = 0; first < chunk->size >> pool->shift;) {
        size_t length = jm_runs_length(&chunk->runs, first, SIZE_MAX);
        if (length >= per_unit)
            idle += mark_idle(pool, chunk, first, first + length);
        first = jm_round_up(first + length + 1, per_unit);
    }
    jm_region *region = chunk->region;
    /* Pages that another process has can only be left behind, by copying the rest. */
    if (idle && idle << pool->unit_shift >= chunk->taken_bytes / MOVE_SHARE)
        unshare(pool, chunk, true);
    chunk->has_freed = chunk->has_idle = false;
    for (size_t unit = 0, count, end = chunk->size >> pool->unit_shift; idle && unit < end;
         unit += count) {
        count = jm_units_alike(region, unit, end);
        if (chunk->units[unit] != JM_IDLE)
            continue;
        bool is_freed =
            !region->is_shared &&
            pool->storage->discard(region, unit << pool->unit_shift, count << pool->unit_shift);
        set_units(pool, chunk, unit, count, is_freed ? JM_UNBACKED : JM_BACKED);
        chunk->has_idle |= !is_freed;
    }
    if (idle)
        jm_memory_advise(pool, chunk);
}

void jm_memory_purge(jitmem_pool *pool, bool drops)
{
    jm_memory_reclaim(pool, drops);
    for (jm_chunk *chunk = pool->chunks; chunk; chunk = chunk->next) {
        unshare(pool, chunk, false);
        bool may_gain = chunk->has_freed || (chunk->has_idle && !chunk->region->is_shared);
        if (may_gain && jm_runs_longest(&chunk->runs) >= jm_unit(pool) >> pool->shift)
            purge_chunk(pool, chunk);
        if (chunk->has_stale_code)
            erase_stale_code(pool, chunk);
    }
    pool->peak_taken_bytes = pool->taken_bytes;
}

void jm_memory_settle(jitmem_pool *pool, bool again)
{
    const jm_chunk *newest = pool->chunks;
    while (newest && newest->next)
        newest = newest->next;
    bool is_locked = newest && jm_is_locked(newest->base);
    for (jm_chunk *chunk = pool->chunks; chunk; chunk = chunk->next) {
        jm_region *region = chunk->region;
        bool is_due = is_locked && !region->is_shared && (again || !region->is_settled);
        for (size_t unit = 0, count, end = chunk->size >> pool->unit_shift; is_due && unit < end;
             unit += count) {
            count = jm_units_alike(region, unit, end);
            /* Where the system will not take it back, it is at least counted. */
            if (chunk->units[unit] == JM_UNBACKED &&
                !pool->storage->discard(region, unit << pool->unit_shift,
                                        count << pool->unit_shift) &&
                !pool->storage->back)
                set_units(pool, chunk, unit, count, JM_BACKED);
        }
        region->is_settled = is_locked && (is_due || region->is_settled);
    }
}

void jm_memory_tidy(jitmem_pool *pool)
{
    size_t fall = pool->peak_taken_bytes - pool->taken_bytes;
    bool holds_much =
        pool->backed_bytes > pool->taken_bytes + jm_max(IDLE_BYTES_KEPT, jm_unit(pool));
    if (fall >= jm_max(LEAST_FALL, pool->peak_taken_bytes / FALL_SHARE) &&
        (holds_much || fall > JM_LARGEST_CHUNK))
        jm_memory_purge(pool, !jm_space_avoids_reuse(pool));
}
