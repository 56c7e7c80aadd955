/* What we know of each block: where it is, and for each page its protection and what is behind it.
 */
#include "mapper/internal.h"

#include <stdatomic.h>

/* Marks an entry of page_prots that overrides the record's prot; the others stay zeros. */
enum { OWN_PROT = 0x80 };

/* A copy amid other pages costs the process two mappings. */
enum { MANY_COPIES = 1900 };

static atomic_size_t copies; /* the origins that start a mapping, in all mappers */

jm_record *jm_record_find(const jitmem_mapper *mapper, uintptr_t address, size_t size)
{
    jm_record *record = (jm_record *)jm_tree_floor(mapper->records, address);
    if (!record || record->is_cached)
        return NULL;
    size_t offset = address - record->pages.base;
    return offset < record->size && size <= record->size - offset ? record : NULL;
}

int jm_record_find_users(const jitmem_mapper *mapper, jitmem_block range, jm_record **record)
{
    *record = jm_record_find(mapper, (uintptr_t)range.base, range.size);
    if (!*record || (*record)->is_owned)
        return jm_fail(-EINVAL, "the %zu bytes at %p are not inside a live block of mapper \"%s\"",
                       range.size, range.base, mapper->name);
    return 0;
}

jm_bounds jm_block_bounds(const jitmem_mapper *mapper, uintptr_t address)
{
    jm_lock(JM_LOCK_MAPPER);
    const jm_record *record = jm_record_find(mapper, address, 1);
    jm_bounds bounds = jm_record_bounds(record);
    jm_unlock(JM_LOCK_MAPPER);
    return bounds;
}

static size_t index_of(const jm_record *record, uintptr_t address)
{
    return (address - record->pages.base) / jitmem_page_size();
}

void jm_record_clear(jm_record *record)
{
    uintptr_t end = record->pages.base + record->size;
    if (record->has_names)
        jm_code_forget((jm_bounds){record->pages.base, end});
    record->has_names = false;
    for (size_t index = record->origins ? index_of(record, end) : 0; index-- > 0;)
        if (record->origins[index].starts_mapping)
            copies--;
    jm_heap_free(record->origins);
    jm_heap_free(record->page_prots);
    record->origins = NULL;
    record->page_prots = NULL;
}

int jm_record_prepare(jm_record *record, size_t size)
{
    if (size == record->size || record->page_prots)
        return 0;
    record->page_prots = jm_heap_zeroed(record->size / jitmem_page_size(), 1);
    return record->page_prots ? 0 : -ENOMEM;
}

void jm_record_note_prot(jm_record *record, uintptr_t address, size_t size, unsigned prot)
{
    if (size == record->size) {
        jm_heap_free(record->page_prots);
        record->page_prots = NULL;
        record->prot = (unsigned char)prot;
    } else {
        memset(record->page_prots + index_of(record, address), OWN_PROT | (int)prot,
               size / jitmem_page_size());
    }
}

unsigned jm_record_prot(const jm_record *record, uintptr_t address)
{
    unsigned entry = record->page_prots ? record->page_prots[index_of(record, address)] : 0;
    return entry ? entry - OWN_PROT : record->prot;
}

size_t jm_record_run(const jm_record *record, uintptr_t address, size_t size)
{
    if (!record->page_prots)
        return size;
    const unsigned char *entries = record->page_prots + index_of(record, address);
    unsigned own = OWN_PROT | jm_record_prot(record, address);
    unsigned other = own == (OWN_PROT | record->prot) ? 0 : own;
    size_t count = 1, most = size / jitmem_page_size();
    while (count < most && (entries[count] == own || entries[count] == other))
        count++;
    return count * jitmem_page_size();
}

int jm_record_track(jm_record *record)
{
    if (!record->origins)
        record->origins = jm_heap_zeroed(record->size / jitmem_page_size(), sizeof(jm_origin));
    return record->origins ? 0 : -ENOMEM;
}

jm_origin *jm_origin_find(const jitmem_mapper *mapper, uintptr_t address)
{
    const jm_record *record = jm_record_find(mapper, address, 1);
    return record && record->origins ? &record->origins[index_of(record, address)] : NULL;
}

size_t jm_origin_offset(const jm_origin *origin)
{
    return origin && origin->forks >= jm_process_generation()
               ? origin->image_page * jitmem_page_size()
               : 0;
}

static void set_start(jm_origin *origin, bool starts)
{
    if (starts != origin->starts_mapping)
        copies += starts ? 1 : SIZE_MAX;
    origin->starts_mapping = starts;
}

size_t jm_origin_own_offset(const jm_origin *origin)
{
    return origin && origin->forks == jm_fork_count() ? jm_origin_offset(origin) : 0;
}

void jm_origins_note(const jitmem_mapper *mapper, jm_bounds range, jm_backing backing,
                     bool continues)
{
    size_t page = jitmem_page_size();
    const jm_origin *before = jm_origin_find(mapper, range.low - page);
    for (uintptr_t at = range.low; at <= range.high; at += page) {
        jm_origin *origin = jm_origin_find(mapper, at);
        if (origin && at < range.high)
            origin->backing = (unsigned char)backing;
        if (origin && before && origin->backing == JM_IMAGE_COPY &&
            before->backing == JM_IMAGE_COPY)
            continues =
                origin->image_page == before->image_page + 1 && origin->opening == before->opening;
        if (origin)
            set_start(origin, origin->backing != JM_FRESH && !continues);
        continues = at + page < range.high;
        before = origin;
    }
}

void jm_origins_leave_image(const jitmem_mapper *mapper, jm_bounds range)
{
    size_t page = jitmem_page_size();
    for (uintptr_t at = jm_round_down(range.low, page); at < range.high; at += page) {
        jm_origin *origin = jm_origin_find(mapper, at);
        if (origin)
            origin->image_page = 0;
    }
}

bool jm_copies_are_many(void)
{
    return copies >= MANY_COPIES;
}
