/*
 * The pages behind a chunk, and how bytes get into them.
 *
 * On flip they are a private block, which fork copies like any other. On dual they are a twin,
 * which fork leaves shared: so both sides freeze the chunk, and each moves it to a new twin at the
 * same address before its first change.
 */
#include "pool/internal.h"

#include "os/error.h"

/* Pages are backed ahead of need, by a share of what the pool has, to spread the cost of a call. */
enum { MOST_AHEAD = 256 * JM_KIB, AHEAD_SHARE = 4 };

static size_t unit_count(const jitmem_pool *pool, const jm_chunk *chunk)
{
    return chunk->size / pool->unit;
}

/* How many units from first on, up to end, are backed as the first is. */
static size_t run_of_units(const jm_chunk *chunk, size_t first, size_t end)
{
    size_t count = 1;
    while (first + count < end && chunk->is_backed[first + count] == chunk->is_backed[first])
        count++;
    return count;
}

static void set_backed(jitmem_pool *pool, jm_chunk *chunk, size_t first, size_t count, bool backed)
{
    memset(chunk->is_backed + first, backed, count);
    if (backed)
        pool->backed_bytes += count * pool->unit;
    else
        pool->backed_bytes -= count * pool->unit;
}

static void make_huge(const jitmem_pool *pool, const jm_chunk *chunk, size_t first, size_t count)
{
    if (pool->is_huge) {
        jm_shared_make_huge(chunk->alias + first * pool->unit, count * pool->unit);
        jm_shared_make_huge(chunk->base + first * pool->unit, count * pool->unit);
    }
}

static int move_to(jitmem_pool *pool, jm_chunk *chunk, jm_twin *twin, bool is_named)
{
    *twin = (jm_twin){.size = chunk->size,
                      .prot = jm_usual_prot(pool->purpose),
                      .is_huge = pool->is_huge,
                      .is_named = is_named};
    int error = jm_twin_open(pool->mapper, twin);
    size_t end = unit_count(pool, chunk);
    for (size_t unit = 0, count; unit < end && !error; unit += count) {
        count = run_of_units(chunk, unit, end);
        size_t offset = unit * pool->unit;
        if (chunk->is_backed[unit])
            error = jm_twin_fill(twin, offset, chunk->base + offset, count * pool->unit);
    }
    if (!error)
        error = jm_twin_show(pool->mapper, twin, chunk->base);
    if (error)
        jm_twin_close(twin);
    return error;
}

static int renew(jitmem_pool *pool, jm_chunk *chunk, int name_error)
{
    jm_twin *old = chunk->twin, *twin = &chunk->twins[old == &chunk->twins[0]];
    jm_pool_stop(pool);
    int error = name_error ? name_error : move_to(pool, chunk, twin, true);
    /* Losing the name is better than losing what dual promises to running code. */
    if (error && move_to(pool, chunk, twin, false) == 0)
        error = 0;
    if (!error) {
        chunk->twin = twin;
        chunk->alias = twin->alias;
        chunk->is_frozen = false;
    }
    jm_pool_resume(pool);
    if (old && !error)
        jm_twin_close(old);
    if (error)
        return jm_fail(error, "cannot get %zu bytes of shared pages for the pool of \"%s\": %s",
                       chunk->size, jitmem_mapper_name(pool->mapper),
                       jm_why_no_twin(pool->mapper, error));
    for (size_t unit = 0; pool->is_huge && unit < unit_count(pool, chunk); unit++)
        if (chunk->is_backed[unit])
            make_huge(pool, chunk, unit, 1);
    return 0;
}

int jm_storage_renew(jitmem_pool *pool, jm_chunk *chunk)
{
    return renew(pool, chunk, 0);
}

static int back(jitmem_pool *pool, jm_chunk *chunk, size_t first, size_t count)
{
    size_t offset = first * pool->unit, size = count * pool->unit;
    int error = chunk->twin ? jm_twin_back(pool->mapper, chunk->twin, offset, size) : 0;
    if (error)
        error = renew(pool, chunk, error);
    if (error)
        return error;
    make_huge(pool, chunk, first, count);
    set_backed(pool, chunk, first, count, true);
    return 0;
}

int jm_storage_prepare(jitmem_pool *pool, jm_chunk *chunk, uintptr_t address, size_t size)
{
    int error = chunk->is_frozen ? jm_storage_renew(pool, chunk) : 0;
    /* On dual even reading the bytes before a function needs storage. */
    size_t first = (address - chunk->base - (chunk->twin != NULL)) / pool->unit;
    size_t end = (address - chunk->base + size - 1) / pool->unit + 1;
    size_t ahead = chunk->twin ? jm_min(pool->backed_bytes / AHEAD_SHARE, MOST_AHEAD) : 0;
    size_t most = jm_min(end + ahead / pool->unit, unit_count(pool, chunk));
    for (size_t unit = first; unit < end && !error; unit++)
        if (!chunk->is_backed[unit])
            error = back(pool, chunk, unit, run_of_units(chunk, unit, most));
    return error;
}

int jm_storage_edit(jitmem_pool *pool, jm_chunk *chunk, const jm_edit *edit)
{
    if (!chunk->alias)
        return jm_block_edit(pool->mapper, edit, jm_usual_prot(pool->purpose));
    unsigned char *alias = jm_alias(chunk, edit->address);
    if (edit->size)
        jm_store_code(alias, edit->bytes, edit->size);
    jm_fill_traps(alias + edit->size, edit->end - edit->size);
    jm_sync_code(edit->address, edit->end);
    if (pool->tools && edit->size)
        jm_code_announce(pool->mapper, edit->address, edit->size);
    return 0;
}

static void discard(jitmem_pool *pool, jm_chunk *chunk, size_t first, size_t count)
{
    size_t offset = first * pool->unit, size = count * pool->unit;
    if (chunk->twin)
        jm_shared_discard(chunk->alias + offset, size);
    else
        jm_block_discard(pool->mapper, chunk->base + offset, size, jm_usual_prot(pool->purpose));
    set_backed(pool, chunk, first, count, false);
}

/* Returns the memory behind the free granules from first up to end. */
static void purge_run(jitmem_pool *pool, jm_chunk *chunk, size_t first, size_t end)
{
    /* The granule before a function stays readable. */
    bool keeps_last = chunk->twin && end << pool->shift < chunk->size;
    size_t end_unit = ((end - keeps_last) << pool->shift) / pool->unit;
    bool changed = false;
    for (size_t unit = (first << pool->shift) / pool->unit, count; unit < end_unit; unit += count) {
        count = run_of_units(chunk, unit, end_unit);
        changed |= chunk->is_backed[unit];
        if (chunk->is_backed[unit])
            discard(pool, chunk, unit, count);
    }
    uintptr_t tags = jm_round_up((uintptr_t)&chunk->tags[first], jitmem_page_size());
    uintptr_t tags_end = jm_round_down((uintptr_t)&chunk->tags[end], jitmem_page_size());
    if (changed && tags < tags_end)
        jm_discard(tags, tags_end - tags, JM_READ_WRITE);
}

void jm_storage_purge(jitmem_pool *pool, jm_chunk *chunk)
{
    size_t per_unit = pool->unit >> pool->shift;
    if (chunk->is_frozen || jm_runs_longest(&chunk->runs) < per_unit)
        return;
    for (size_t first = 0; first < chunk->size >> pool->shift;) {
        size_t length = jm_runs_length(&chunk->runs, first, SIZE_MAX);
        if (length >= per_unit)
            purge_run(pool, chunk, first, first + length);
        first = jm_round_up(first + length + 1, per_unit);
    }
}
