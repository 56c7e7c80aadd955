/* Operations on the blocks that pools and engines own. */
#include "mapper/internal.h"

int jm_mapper_find_room(jitmem_mapper *mapper, jm_bounds bounds, uintptr_t *address)
{
    jm_request request = {.size = JM_MIB, .bounds = bounds};
    jm_lock(JM_LOCK_MAPPER);
    int error = jm_place(mapper, &request, JITMEM_NONE, address);
    if (error) {
        request.size = jm_max(JM_SMALLEST_TILE, jitmem_page_size());
        error = jm_place(mapper, &request, JITMEM_NONE, address);
    }
    if (!error)
        jm_drop(*address, request.size);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

int jm_block_protect(jitmem_mapper *mapper, uintptr_t address, size_t size, unsigned prot)
{
    jm_lock(JM_LOCK_MAPPER);
    jm_record *record = jm_record_find(mapper, address, size);
    int error = jm_record_protect_range(mapper, record, address, size, prot);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

int jm_block_release(jitmem_mapper *mapper, jitmem_block block)
{
    jm_lock(JM_LOCK_MAPPER);
    int error = jm_record_release(mapper, jm_record_find(mapper, (uintptr_t)block.base, 1));
    if (mapper->stats.live_blocks == 0 && mapper->cache_count == 0)
        jm_held_close(&mapper->zero_file);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

void jm_block_discard(jitmem_mapper *mapper, uintptr_t address, size_t size, unsigned prot)
{
    jm_lock(JM_LOCK_MAPPER);
    jm_record *record = jm_record_find(mapper, address, size);
    /* Pages from a file are replaced, which lets go of the file and its code. */
    if (!record->is_sealed && !record->filing)
        jm_discard(address, size, prot);
    else if (jm_map(&address, size, JITMEM_READ, JM_REPLACE, JM_NO_FILE, 0) == 0)
        jm_record_note_prot(record, address, size, JITMEM_READ);
    jm_unlock(JM_LOCK_MAPPER);
}
