/*
 * For perf: replaces pages that have become executable with a private view of the same bytes in the
 * mapper's ELF file. If that fails they stay as they are, and run without their functions' names.
 *
 * perf knows a sample by its offset in the file, so an offset must keep its name for good. A page
 * keeps its offset, and is written there again when it changes, until one of its names goes or the
 * process forks: after that, others may still need what is there.
 */
#include "mapper/internal.h"

struct jm_filing {
    unsigned forks;   /* jm_fork_count() when the offsets were given */
    size_t offsets[]; /* by page; 0 for none */
};

static size_t *offset_of(const jm_record *record, uintptr_t address)
{
    return &record->filing->offsets[(address - record->pages.base) / jitmem_page_size()];
}

void jm_record_unfile(jm_record *record, uintptr_t address, size_t size)
{
    size_t page = jitmem_page_size();
    for (uintptr_t at = jm_round_down(address, page); record->filing && at < address + size;
         at += page)
        *offset_of(record, at) = 0;
}

static int prepare(jitmem_mapper *mapper, jm_record *record)
{
    size_t pages = record->size / jitmem_page_size();
    if (!record->filing || record->filing->forks != jm_fork_count()) {
        jm_filing *fresh = jm_heap_zeroed(1, sizeof *fresh + pages * sizeof fresh->offsets[0]);
        if (!fresh)
            return -ENOMEM;
        fresh->forks = jm_fork_count();
        jm_heap_free(record->filing);
        record->filing = fresh;
    }
    return jm_codefile_prepare(&mapper->codefile, mapper->name);
}

/* Pages of zeros are no code, and there may be gigabytes of them. */
static bool is_worth_filing(const jm_record *record, uintptr_t address)
{
    return *offset_of(record, address) || !jm_page_is_zero(address);
}

/* How many bytes from address on can go into the file, or are in it, in one piece. */
static size_t run_at(const jm_record *record, uintptr_t address, uintptr_t end)
{
    size_t page = jitmem_page_size(), first = *offset_of(record, address);
    unsigned prot = jm_record_common_prot(record, address, page);
    size_t run = page;
    while (address + run < end && *offset_of(record, address + run) == (first ? first + run : 0) &&
           jm_record_common_prot(record, address + run, page) == prot &&
           is_worth_filing(record, address + run))
        run += page;
    return run;
}

static int store(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size)
{
    size_t offset = *offset_of(record, address);
    int file = mapper->codefile.output.held.file;
    int error = offset ? 0 : jm_codefile_reserve(&mapper->codefile, size, &offset);
    if (!error)
        error = jm_file_write(file, jm_pointer(address), size, offset);
    if (!error)
        error = jm_map(&address, size, jm_record_common_prot(record, address, size), JM_REPLACE,
                       file, offset);
    if (error)
        return error;
    jm_sync_code(address, size);
    for (size_t done = 0; done < size; done += jitmem_page_size())
        *offset_of(record, address + done) = offset + done;
    return 0;
}

static int file_run(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                    bool is_changed)
{
    bool is_new = *offset_of(record, address) == 0;
    int error = is_new || is_changed ? store(mapper, record, address, size) : 0;
    JM_EACH_LABEL (label, address, address + size) {
        uintptr_t low = jm_max(label->node.key, address);
        uintptr_t high = jm_min(label->node.key + label->size, address + size);
        if (!error && (is_new || !label->is_filed))
            error = jm_codefile_name(&mapper->codefile, label->name,
                                     *offset_of(record, address) + (low - address), high - low);
    }
    return error;
}

int jm_record_file(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                   bool is_changed)
{
    size_t page = jitmem_page_size();
    uintptr_t start = jm_round_down(address, page), end = jm_round_up(address + size, page);
    int error = prepare(mapper, record);
    for (uintptr_t at = start, run; at < end && !error; at += run) {
        bool is_wanted = is_worth_filing(record, at);
        run = is_wanted ? run_at(record, at, end) : page;
        error = is_wanted ? file_run(mapper, record, at, run, is_changed) : 0;
    }
    JM_EACH_LABEL (label, start, end)
        label->is_filed = true;
    return error;
}
