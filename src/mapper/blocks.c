/* Allocate, protect and release: the checks, the bookkeeping and the words for each failure. */
#include "mapper/internal.h"
#include "os/error.h"
#include "os/options.h"

#include <inttypes.h>
#include <string.h>

static int check_prot(const jitmem_mapper *mapper, unsigned *prot)
{
    const unsigned write_exec = JITMEM_WRITE | JITMEM_EXEC;
    int error = jm_check_flags(*prot, JITMEM_READ | write_exec, "protection bits");
    if (error)
        return error;
    if ((*prot & write_exec) == write_exec && !(mapper->flags & JITMEM_ALLOW_WX))
        return jm_fail(-EPERM, "pages may not be writable and executable at once; write first and "
                               "then protect, or make the mapper with JITMEM_ALLOW_WX");
    /* Processors differ on whether such pages can be read, and cache maintenance needs it. */
    if (*prot)
        *prot |= JITMEM_READ;
    return 0;
}

int jm_fail_mapping(const jitmem_mapper *mapper, int error, const char *verb, size_t size,
                    int seal_error)
{
    const char *why = jm_is_refusal(error) ? jm_why_no_exec()
                      : error == -ENOMEM   ? jm_why_no_memory()
                                           : strerror(-error);
    return jm_fail(error, "cannot %s %zu bytes of \"%s\": %s%s%s", verb, size, mapper->name, why,
                   seal_error ? "; running a copy from a file would avoid that, but " : "",
                   seal_error ? jm_why_no_name(mapper, seal_error) : "");
}

int jm_fail_allocation(const jitmem_mapper *mapper, const jm_request *request, int error)
{
    if (error == JM_OVER_LIMIT)
        return jm_fail(-ENOMEM,
                       "%zu more bytes would pass the limit of %zu bytes of mapper \"%s\"; release "
                       "some or raise the limit",
                       request->size, mapper->limit, mapper->name);
    if (error == request->name_error && (mapper->flags & JITMEM_REQUIRE_NAME))
        return jm_fail(error, "cannot give memory the name \"%s\": %s", mapper->name,
                       jm_why_no_name(mapper, error));
    if (error == JM_OUT_OF_REACH)
        return jm_fail(-ENOMEM,
                       "no %zu free bytes lie within reach (%zu bytes) of anchor 0x%" PRIxPTR
                       "; release blocks or widen the reach",
                       request->size, mapper->reach, mapper->anchor);
    return jm_fail_mapping(mapper, error, "allocate", request->size, 0);
}

static int map_record(jitmem_mapper *mapper, jm_request *request, jm_record **made)
{
    jm_record *record = jm_heap_zeroed(1, sizeof *record);
    if (!record)
        return -ENOMEM;
    record->is_carved = jm_lane_carve(mapper, request, &record->pages);
    int error = record->is_carved ? 0 : jm_pages_map(mapper, request, &record->pages);
    if (error == -ENOMEM || error == JM_OUT_OF_REACH) {
        /* What we keep for later may be what stands in the way. */
        jm_mapper_shed(mapper);
        error = jm_pages_map(mapper, request, &record->pages);
    }
    if (error) {
        jm_heap_free(record);
        return error;
    }
    record->node.key = record->pages.base;
    record->size = request->size;
    record->purpose = request->purpose;
    record->may_be_cached = !request->is_chunk;
    record->prot = (unsigned char)request->prot;
    jm_tree_insert(&mapper->records, &record->node);
    *made = record;
    return 0;
}

static int check_limit(const jitmem_mapper *mapper, size_t size)
{
    return mapper->limit && size > mapper->limit - jm_live_bytes(mapper) ? JM_OVER_LIMIT : 0;
}

static void count_live(jitmem_mapper *mapper, const jm_record *record)
{
    jitmem_mapper_stats *stats = &mapper->stats;
    jitmem_purpose purpose = record->purpose;
    stats->live_bytes[purpose] += record->size;
    stats->peak_bytes[purpose] = jm_max(stats->peak_bytes[purpose], stats->live_bytes[purpose]);
    stats->live_blocks++;
    mapper->lanes[purpose].live_blocks++;
}

/*
 * Pages that are still zero are left unwritten, so that they go on costing nothing. It works
 * backward: the end is what the last user left in the cache, and the start is what the next wants.
 */
static void zero_pages(uintptr_t address, size_t size)
{
    size_t page = jitmem_page_size();
    for (uintptr_t at = address + size - page; at >= address; at -= page)
        if (!jm_page_is_zero(at))
            memset(jm_pointer(at), 0, page);
}

int jm_block_allocate(jitmem_mapper *mapper, jm_request *request, jitmem_block *block)
{
    jm_lock(JM_LOCK_MAPPER);
    int error = check_limit(mapper, request->size);
    jm_record *record = error ? NULL : jm_cache_take(mapper, request);
    request->is_reused = record != NULL;
    if (!error && !record)
        error = map_record(mapper, request, &record);
    if (record) {
        record->is_owned = request->is_owned;
        record->tools = mapper->tools | request->tools;
        count_live(mapper, record);
        mapper->stats.unnamed_blocks += !record->pages.tile && !request->is_bare;
        *block = (jitmem_block){jm_pointer(record->pages.base), record->size};
    }
    jm_unlock(JM_LOCK_MAPPER);
    if (request->is_reused)
        zero_pages((uintptr_t)block->base, block->size);
    return error;
}

int jitmem_allocate(jitmem_mapper *mapper, jitmem_purpose purpose, size_t size, const void *hint,
                    unsigned prot, jitmem_block *block)
{
    if (!block)
        return jm_fail_null("block");
    *block = (jitmem_block){NULL, 0};
    if (!mapper)
        return jm_fail_null("mapper");
    if ((unsigned)purpose >= JM_PURPOSES)
        return jm_fail(-EINVAL, "unknown purpose %d", (int)purpose);
    int error = check_prot(mapper, &prot);
    if (error || size == 0)
        return error;
    if (size > PTRDIFF_MAX - jitmem_page_size())
        return jm_fail(-ENOMEM, "cannot allocate %zu bytes: no address space is that large", size);
    jm_request request = {.purpose = purpose,
                          .size = jm_round_up(size, jitmem_page_size()),
                          .prot = prot,
                          .hint = (uintptr_t)hint,
                          .bounds = JM_EVERYWHERE};
    error = jm_block_allocate(mapper, &request, block);
    return error ? jm_fail_allocation(mapper, &request, error) : 0;
}

jm_record *jm_record_find(const jitmem_mapper *mapper, uintptr_t address, size_t size)
{
    jm_record *record = (jm_record *)jm_tree_floor(mapper->records, address);
    if (!record || record->is_cached)
        return NULL;
    size_t offset = address - record->pages.base;
    return offset < record->size && size <= record->size - offset ? record : NULL;
}

static jm_record *find_users_block(const jitmem_mapper *mapper, jitmem_block range)
{
    jm_record *record = jm_record_find(mapper, (uintptr_t)range.base, range.size);
    return record && !record->is_owned ? record : NULL;
}

int jm_record_protect_range(jitmem_mapper *mapper, jm_record *record, uintptr_t address,
                            size_t size, unsigned prot)
{
    uintptr_t start = jm_round_down(address, jitmem_page_size());
    size = jm_round_up(address + size, jitmem_page_size()) - start;
    int seal_error;
    int error = jm_record_protect(mapper, record, start, size, prot, &seal_error);
    const char *verb = prot & JITMEM_EXEC ? "make executable" : "protect";
    if (error)
        return jm_fail_mapping(mapper, error, verb, size, seal_error);
    if (prot & JITMEM_EXEC)
        jm_record_announce(mapper, record, start, size, true);
    return 0;
}

int jm_find_users_range(const jitmem_mapper *mapper, jitmem_block range, jm_record **record)
{
    *record = find_users_block(mapper, range);
    if (!*record)
        return jm_fail(-EINVAL, "the %zu bytes at %p are not inside a live block of mapper \"%s\"",
                       range.size, range.base, mapper->name);
    return 0;
}

int jitmem_protect(jitmem_mapper *mapper, jitmem_block range, unsigned prot)
{
    if (!mapper)
        return jm_fail_null("mapper");
    int error = check_prot(mapper, &prot);
    if (error || range.size == 0)
        return error;
    jm_lock(JM_LOCK_MAPPER);
    jm_record *record;
    error = jm_find_users_range(mapper, range, &record);
    if (!error)
        error = jm_record_protect_range(mapper, record, (uintptr_t)range.base, range.size, prot);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

void jm_record_clear(jm_record *record)
{
    jm_record_forget_names(record, record->pages.base, record->size);
    jm_record_reset_prot(record, JITMEM_NONE);
    jm_heap_free(record->filing);
}

int jm_record_destroy(jitmem_mapper *mapper, jm_record *record)
{
    int error = jm_unmap(record->pages.base, record->size);
    if (error)
        return error;
    jm_tree_remove(&mapper->records, &record->node);
    jm_record_clear(record);
    if (record->pages.base == mapper->last_placed)
        mapper->last_placed = 0;
    jm_lane_keep_hole(mapper, record);
    return 0;
}

int jm_record_release(jitmem_mapper *mapper, jm_record *record)
{
    jitmem_purpose purpose = record->purpose;
    size_t size = record->size;
    int error = jm_cache_put(mapper, record) ? 0 : jm_record_destroy(mapper, record);
    if (error)
        return error;
    mapper->stats.live_bytes[purpose] -= size;
    mapper->stats.live_blocks--;
    if (--mapper->lanes[purpose].live_blocks == 0)
        jm_lane_clear(&mapper->lanes[purpose]);
    return 0;
}

static int release(jitmem_mapper *mapper, jitmem_block block)
{
    jm_record *record = find_users_block(mapper, block);
    if (!record)
        return jm_fail(-EINVAL, "the %zu bytes at %p are not a live block of mapper \"%s\"",
                       block.size, block.base, mapper->name);
    if (record->size != block.size)
        return jm_fail(-EINVAL,
                       "the %zu bytes at %p are only part of a live block of mapper \"%s\"; pass "
                       "the %zu bytes that jitmem_allocate gave",
                       block.size, block.base, mapper->name, record->size);
    int error = jm_record_release(mapper, record);
    return error ? jm_fail_mapping(mapper, error, "release", block.size, 0) : 0;
}

int jitmem_release(jitmem_mapper *mapper, jitmem_block *block)
{
    if (!mapper || !block)
        return jm_fail_null(mapper ? "block" : "mapper");
    int error = 0;
    if (block->size != 0) {
        jm_lock(JM_LOCK_MAPPER);
        error = release(mapper, *block);
        jm_unlock(JM_LOCK_MAPPER);
    }
    if (!error)
        *block = (jitmem_block){NULL, 0};
    return error;
}
