/* The memory behind a chunk: getting it, writing to it, and following the changes of its pages. */
#include "pool/internal.h"

/* Pages are backed ahead of need, by a share of what the pool has, to spread the cost of a call. */
enum { MOST_AHEAD = 128 * JM_KIB, AHEAD_SHARE = 2 };

/*
 * A pool this large takes a huge page at a time, in a tenth of the time of as many small ones. That
 * may be 2 MiB too much, so it starts early only while it fills so fast that small pages would take
 * a good share of the time, and only where a seal rules out the slow punching of holes in one.
 */
enum { LARGE_POOL = 16 * JM_MIB, LARGE_SEALED_POOL = JM_HUGE_PAGE, FAST_NANOSECONDS_PER_BYTE = 2 };

void jm_units_set(jitmem_pool *pool, jm_chunk *chunk, size_t first, size_t count,
                  unsigned char state)
{
    size_t size = count << pool->unit_shift;
    if (chunk->units[first] == JM_UNBACKED) {
        chunk->region.backed_bytes += size;
        pool->backed_bytes += size;
    }
    if (state == JM_UNBACKED) {
        chunk->region.backed_bytes -= size;
        pool->backed_bytes -= size;
    }
    for (size_t unit = first; unit < first + count; unit++)
        atomic_store_explicit(&chunk->units[unit], state, memory_order_relaxed);
}

/* A bit for each part of the chunk that has no memory. */
static uint32_t find_empty_parts(const jitmem_pool *pool, const jm_chunk *chunk, size_t part_size)
{
    uint32_t empty = 0;
    for (size_t part = 0; part * part_size < chunk->size; part++) {
        size_t first = part * part_size >> pool->unit_shift;
        size_t end = jm_min((part + 1) * part_size, chunk->size) >> pool->unit_shift;
        if (chunk->units[first] == JM_UNBACKED &&
            jm_units_alike(&chunk->region, first, end) == end - first)
            empty |= 1U << part;
    }
    return empty;
}

/* Each change between dumped and undumped pages costs a mapping, so the parts are large. */
void jm_memory_advise(const jitmem_pool *pool, jm_chunk *chunk)
{
    enum { MOST_PARTS = 32, SMALLEST_PART = 256 * JM_KIB };
    const size_t part_size = jm_round_up((chunk->size + MOST_PARTS - 1) / MOST_PARTS,
                                         jm_max(jm_unit(pool), SMALLEST_PART));
    const uint32_t empty = find_empty_parts(pool, chunk, part_size);
    for (uint32_t changes = empty ^ chunk->undumped; changes;) {
        /* The lowest run of parts that change in the same direction. */
        size_t first = (size_t)__builtin_ctz(changes), end = first;
        bool is_empty = empty >> first & 1;
        uint32_t run = 0;
        for (; end < MOST_PARTS && (changes >> end & 1) && (empty >> end & 1) == is_empty; end++)
            run |= 1U << end;
        size_t offset = first * part_size, size = jm_min(end * part_size, chunk->size) - offset;
        if (jm_set_dumped(chunk->base + offset, size, !is_empty))
            chunk->undumped ^= run;
        changes &= ~run;
    }
}

static void set_direct(jitmem_pool *pool, jm_chunk *chunk, uintptr_t direct)
{
    if (chunk->direct == direct)
        return;
    jm_pool_stop(pool);
    chunk->direct = direct;
    jm_pool_resume(pool);
}

/* mlockall locks a page of a new mapping only once it has been touched there. */
static void touch_backed_pages(const jitmem_pool *pool, const jm_chunk *chunk)
{
    for (size_t offset = 0; offset < chunk->size; offset += jitmem_page_size())
        if (chunk->units[offset >> pool->unit_shift] == JM_BACKED)
            (void)*(const volatile char *)jm_pointer(chunk->base + offset);
}

void jm_memory_refresh(jitmem_pool *pool, jm_chunk *chunk)
{
    const jm_dual *dual = chunk->region.dual;
    if (!dual)
        return;
    /* A core file would hold all of a new mapping, and mlockall may fill one that is not sealed. */
    if (chunk->mappings != dual->mappings) {
        chunk->mappings = dual->mappings;
        chunk->undumped = 0;
        chunk->is_unfilled &= dual->is_sealed;
        jm_memory_advise(pool, chunk);
        if (chunk->region.backed_bytes > 0 && jm_is_locked(chunk->base))
            touch_backed_pages(pool, chunk);
    }
    set_direct(pool, chunk, jm_chunk_direct(pool, chunk));
}

int jm_memory_clone(jitmem_pool *pool, jm_chunk *chunk, jm_choice choice)
{
    if (!pool->storage->clone)
        return -ENOTSUP;
    set_direct(pool, chunk, 0);
    int error = pool->storage->clone(&chunk->region, choice);
    jm_memory_refresh(pool, chunk);
    return error;
}

/* Backs the unbacked units from first on, but none from end on. It sets no text. */
static int back_units(jitmem_pool *pool, jm_chunk *chunk, size_t first, size_t end)
{
    jm_region *region = &chunk->region;
    size_t count = jm_units_alike(region, first, end);
    size_t offset = first << pool->unit_shift, size = count << pool->unit_shift;
    int error = region->dual ? jm_dual_back(region->dual, offset, size) : 0;
    if (error) {
        pool->storage->discard(region, offset, size); /* what it did get */
        return error;
    }
    bool was_empty = region->backed_bytes == 0;
    jm_units_set(pool, chunk, first, count, JM_BACKED);
    if (chunk->undumped || was_empty)
        jm_memory_advise(pool, chunk);
    return 0;
}

/* Backs units up to wanted if it can, and else up to needed, in other pages if it must. */
static int back_or_move(jitmem_pool *pool, jm_chunk *chunk, size_t first, size_t needed,
                        size_t wanted)
{
    if (wanted > needed && back_units(pool, chunk, first, wanted) == 0) {
        chunk->has_freed = true; /* what lies ahead is idle */
        pool->ahead_bytes = (wanted - needed) << pool->unit_shift;
        pool->backed_ahead_at = jm_nanoseconds();
        return 0;
    }
    int cause = back_units(pool, chunk, first, needed);
    for (int error = cause; error;) {
        int clone_error = jm_memory_clone(pool, chunk, JM_LATER_SOURCE);
        if (clone_error)
            return jm_fail_shared_pages(pool->mapper, clone_error == -ENOMEM ? -ENOMEM : cause);
        error = back_units(pool, chunk, first, needed);
    }
    return 0;
}

/* Frozen chunks do not count, because the next fork wastes what is backed ahead in a chunk. */
static size_t open_bytes(const jitmem_pool *pool)
{
    size_t bytes = 0;
    for (const jm_chunk *chunk = pool->chunks; chunk && bytes < LARGE_POOL; chunk = chunk->next)
        if (!jm_is_frozen(&chunk->region))
            bytes += chunk->region.backed_bytes;
    return bytes;
}

static bool takes_huge_pages(const jitmem_pool *pool, const jm_chunk *chunk, size_t open)
{
    if (open < LARGE_SEALED_POOL || !chunk->region.dual->is_sealed)
        return open >= LARGE_POOL;
    const uint64_t elapsed = jm_nanoseconds() - pool->backed_ahead_at;
    return open >= LARGE_POOL || elapsed < (uint64_t)pool->ahead_bytes * FAST_NANOSECONDS_PER_BYTE;
}

/* The unit up to which a chunk is backed, if it is needed up to this one. */
static size_t end_of_ahead(const jitmem_pool *pool, const jm_chunk *chunk, size_t needed)
{
    const size_t open = pool->storage->is_dual ? open_bytes(pool) : 0;
    size_t end = needed + (jm_min(open / AHEAD_SHARE, MOST_AHEAD) >> pool->unit_shift);
    if (takes_huge_pages(pool, chunk, open))
        end = jm_round_up(needed, (size_t)JM_HUGE_PAGE >> pool->unit_shift);
    return jm_min(end, chunk->size >> pool->unit_shift);
}

int jm_memory_back(jitmem_pool *pool, jm_chunk *chunk, uintptr_t address, size_t size)
{
    /* The bytes before a function must be readable, and a dual mapping's are only once backed. */
    bool is_dual = pool->storage->is_dual;
    size_t offset = address - chunk->base;
    size_t first = (offset - is_dual) >> pool->unit_shift;
    size_t needed = ((offset + size - 1) >> pool->unit_shift) + 1;
    for (size_t unit = first; unit < needed; unit++) {
        if (chunk->units[unit] != JM_UNBACKED)
            continue;
        int error = 0;
        if (jm_is_frozen(&chunk->region))
            error = jm_memory_clone(pool, chunk, JM_ANY_SOURCE);
        if (error)
            return jm_fail_shared_pages(pool->mapper, error);
        error = back_or_move(pool, chunk, unit, needed, end_of_ahead(pool, chunk, needed));
        if (error)
            return error;
    }
    return 0;
}

bool jm_memory_erase(jitmem_pool *pool, jm_chunk *chunk, jm_bounds range)
{
    const jm_edit traps = {.address = range.low, .end = jm_bounds_size(range)};
    bool was_muted = jm_mute_errors(true);
    int error = pool->storage->write(&chunk->region, &traps);
    jm_mute_errors(was_muted);
    jm_memory_refresh(pool, chunk);
    if (!error || pool->storage->packs)
        return !error;
    /* A function that has whole pages can do without them, which needs nothing. */
    return pool->storage->discard(&chunk->region, range.low - chunk->base, traps.end);
}

static bool erase_backed_parts(jitmem_pool *pool, jm_chunk *chunk, jm_bounds range)
{
    size_t end = ((range.high - chunk->base - 1) >> pool->unit_shift) + 1;
    for (size_t unit = (range.low - chunk->base) >> pool->unit_shift, count; unit < end;
         unit += count) {
        count = jm_units_alike(&chunk->region, unit, end);
        jm_bounds units =
            jm_bounds_of(chunk->base + (unit << pool->unit_shift), count << pool->unit_shift);
        if (chunk->units[unit] == JM_BACKED &&
            !jm_memory_erase(pool, chunk, jm_bounds_common(range, units)))
            return false;
    }
    return true;
}

void jm_memory_erase_dead(jitmem_pool *pool, jm_chunk *chunk)
{
    if (!chunk->has_dead_code || jm_is_frozen(&chunk->region))
        return;
    for (jm_bounds run = jm_space_next_dead(pool, chunk, chunk->base); run.low < run.high;
         run = jm_space_next_dead(pool, chunk, run.high))
        if (!erase_backed_parts(pool, chunk, run))
            return;
    chunk->has_dead_code = false;
    if (!pool->delays_reuse)
        jm_space_revive(pool, chunk, jm_chunk_range(chunk));
    jm_memory_refresh(pool, chunk);
}

bool jm_memory_thaw(jitmem_pool *pool, jm_chunk *chunk)
{
    if (!jm_is_frozen(&chunk->region))
        return true;
    if (!jm_dual_thaw(chunk->region.dual))
        return false;
    jm_memory_refresh(pool, chunk);
    jm_memory_erase_dead(pool, chunk);
    return true;
}

int jm_memory_write(jitmem_pool *pool, jm_chunk *chunk, const jm_edit *edit)
{
    jm_memory_thaw(pool, chunk);
    int error = jm_memory_back(pool, chunk, edit->address, edit->end);
    if (error)
        return error;
    error = pool->storage->write(&chunk->region, edit);
    jm_memory_refresh(pool, chunk);
    if (!error)
        jm_memory_erase_dead(pool, chunk);
    return error;
}
