/*
 * Changes the protection of a block's pages, all or nothing. mprotect may fail halfway through a
 * range, so the record remembers what each page had.
 */
#include "mapper/internal.h"

#include <errno.h>

/* Marks an entry of page_prots that overrides the record's prot; the others stay zeros. */
enum { OWN_PROT = 0x80 };

static unsigned prot_at(const jm_record *record, uintptr_t address)
{
    size_t index = (address - record->pages.base) / jitmem_page_size();
    unsigned entry = record->page_prots ? record->page_prots[index] : 0;
    return entry ? entry - OWN_PROT : record->prot;
}

/* How many of the size bytes from address have the same recorded protection. */
static size_t run_at(const jm_record *record, uintptr_t address, size_t size)
{
    size_t run = record->page_prots ? jitmem_page_size() : size;
    while (run < size && prot_at(record, address + run) == prot_at(record, address))
        run += jitmem_page_size();
    return run;
}

unsigned jm_record_common_prot(const jm_record *record, uintptr_t address, size_t size)
{
    size_t page = jitmem_page_size();
    unsigned prot = prot_at(record, address);
    for (uintptr_t at = jm_round_up(address, page); record->page_prots && at < address + size;
         at += page)
        prot &= prot_at(record, at);
    return prot;
}

/* After a change to prot has failed. Code may need sealing to get its permission back. */
static void restore(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                    unsigned prot)
{
    for (size_t run; size > 0; address += run, size -= run) {
        run = run_at(record, address, size);
        unsigned old = prot_at(record, address);
        if (jm_is_refusal(jm_set_protection(address, run, old)) && old == JM_READ_EXEC &&
            !(prot & JITMEM_EXEC) && (prot || jm_set_protection(address, run, JITMEM_READ) == 0))
            record->is_sealed |= jm_seal(mapper, address, run, address) == 0;
    }
}

/* Leaves the other pages alone, because their code may be running. */
static int make_readable(const jm_record *record, uintptr_t address, size_t size)
{
    int error = 0;
    for (size_t run; size > 0 && !error; address += run, size -= run) {
        run = run_at(record, address, size);
        if (prot_at(record, address) == JITMEM_NONE)
            error = jm_set_protection(address, run, JITMEM_READ);
    }
    return error;
}

static bool is_sealed_code(const jitmem_mapper *mapper, uintptr_t address)
{
    const jm_record *record = jm_record_find(mapper, address, 1);
    return record && record->is_sealed && !record->filing &&
           prot_at(record, address) == JM_READ_EXEC;
}

/* A block that fills a hole among many would be a mapping of its own, so those around it go too. */
static int seal_with_neighbours(jitmem_mapper *mapper, const jm_record *record, uintptr_t address,
                                size_t size)
{
    enum { GROUP_PAGES = 32 };
    size_t page = jitmem_page_size();
    uintptr_t low = address, high = address + size;
    if (record->is_carved && address != mapper->seal_end) {
        while (low % (GROUP_PAGES * page) != 0 && is_sealed_code(mapper, low - page))
            low -= page;
        while (high % (GROUP_PAGES * page) != 0 && is_sealed_code(mapper, high))
            high += page;
    }
    return jm_seal(mapper, low, high - low, low);
}

void jm_record_reset_prot(jm_record *record, unsigned prot)
{
    jm_heap_free(record->page_prots);
    record->page_prots = NULL;
    record->prot = (unsigned char)prot;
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
    size_t page = jitmem_page_size();
    if (size == record->size)
        jm_record_reset_prot(record, prot);
    else
        memset(record->page_prots + (address - record->pages.base) / page, OWN_PROT | (int)prot,
               size / page);
    if (prot & JITMEM_EXEC)
        jm_sync_code(address, size);
}

int jm_record_protect(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                      unsigned prot, int *seal_error)
{
    *seal_error = 0;
    int error = jm_record_prepare(record, size);
    if (error)
        return error;
    error = jm_set_protection(address, size, prot);
    if (jm_is_refusal(error) && prot == JM_READ_EXEC) {
        mapper->refusal = error;
        *seal_error = make_readable(record, address, size);
        if (!*seal_error)
            *seal_error = seal_with_neighbours(mapper, record, address, size);
        if (!*seal_error) {
            record->is_sealed = true;
            error = 0;
        }
    }
    if (error) {
        restore(mapper, record, address, size, prot);
        return error;
    }

    jm_record_note_prot(record, address, size, prot);
    return 0;
}
