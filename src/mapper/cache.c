/*
 * Released blocks, kept for reuse. They wait readable and writable, which stops their code from
 * running and is what the next user wants, so a block's whole life takes two system calls and no
 * page fault. The price is up to MOST_BYTES of idle memory a mapper.
 */
#include "mapper/internal.h"

enum { MOST_BYTES = 4 * JM_MIB, LARGEST_BLOCK = 2 * JM_MIB };

static void remove_entry(jitmem_mapper *mapper, size_t index, size_t size)
{
    mapper->stats.cached_bytes -= size;
    mapper->cache_count--;
    for (; index < mapper->cache_count; index++)
        mapper->cache[index] = mapper->cache[index + 1];
}

static int evict_oldest(jitmem_mapper *mapper)
{
    size_t size = mapper->cache[0]->size;
    int error = jm_record_destroy(mapper, mapper->cache[0]);
    if (!error)
        remove_entry(mapper, 0, size);
    return error;
}

bool jm_cache_put(jitmem_mapper *mapper, jm_record *record)
{
    /* Pages from a file would cost double, and a lost name would be passed on. */
    bool lost_name = record->pages.view_size == 0 && !mapper->is_anonymous && !mapper->name_refusal;
    if ((mapper->flags & JITMEM_NO_CACHE) || record->size > LARGEST_BLOCK || record->origins ||
        !record->may_be_cached || lost_name)
        return false;
    while (mapper->cache_count == JM_CACHE_BLOCKS ||
           mapper->stats.cached_bytes + record->size > MOST_BYTES)
        if (evict_oldest(mapper) != 0)
            return false;
    int copy_error;
    if (jm_record_protect(mapper, record, record->pages.base, record->size, JM_READ_WRITE,
                          &copy_error) != 0)
        return false;
    jm_record_clear(record);
    record->is_cached = true;
    mapper->cache[mapper->cache_count++] = record;
    mapper->stats.cached_bytes += record->size;
    return true;
}

jm_record *jm_cache_take(jitmem_mapper *mapper, const jm_request *request)
{
    if (request->prot != JM_READ_WRITE || request->is_alone)
        return NULL;
    for (size_t index = mapper->cache_count; index-- > 0;) {
        jm_record *record = mapper->cache[index];
        if (record->size == request->size && record->purpose == request->purpose &&
            jm_bounds_hold(request->bounds, record->pages.base, record->size) &&
            (!request->hint || jm_distance(request->hint, record->pages.base) <= JM_NEAR) &&
            jm_code_vacate(jm_record_bounds(record))) {
            remove_entry(mapper, index, record->size);
            record->is_cached = false;
            return record;
        }
    }
    return NULL;
}

int jm_mapper_trim(jitmem_mapper *mapper)
{
    int error = 0;
    while (mapper->cache_count > 0 && !error)
        error = evict_oldest(mapper);
    for (size_t purpose = 0; purpose < JM_PURPOSES; purpose++)
        jm_arena_clear(&mapper->arenas[purpose]);
    jm_descriptor_close(&mapper->copy_file);
    jm_descriptor_close_orphans();
    jm_retry_unmaps();
    mapper->last_placed = 0;
    mapper->name_refusal = 0;
    return error;
}

int jm_mapper_make_room(jitmem_mapper *mapper)
{
    int error = jm_mapper_trim(mapper);
    while (jm_code_free_addresses()) {
    }
    return error;
}
