/*
 * Changes the protection of a block's pages, all or nothing. mprotect may fail halfway through a
 * range, so the record remembers what each page had.
 */
#include "base/options.h"
#include "mapper/internal.h"

int jm_check_prot(const jitmem_mapper *mapper, unsigned *prot)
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

static int replace_with_code(jitmem_mapper *mapper, jm_record *record, uintptr_t address,
                             size_t size)
{
    return jm_replace(mapper, record,
                      (jm_replacement){.address = address, .size = size, .prot = JM_READ_EXEC});
}

/* After a change to prot has failed. Code may need a copy to get its permission back. */
static void restore(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                    unsigned prot)
{
    for (size_t run; size > 0; address += run, size -= run) {
        run = jm_record_run(record, address, size);
        unsigned old = jm_record_prot(record, address);
        if (jm_is_refusal(jm_set_protection(address, run, old)) && old == JM_READ_EXEC &&
            !(prot & JITMEM_EXEC) && (prot || jm_set_protection(address, run, JITMEM_READ) == 0))
            replace_with_code(mapper, record, address, run);
    }
}

/* Leaves the other pages alone, because their code may be running. */
static int make_readable(const jm_record *record, uintptr_t address, size_t size)
{
    int error = 0;
    for (size_t run; size > 0 && !error; address += run, size -= run) {
        run = jm_record_run(record, address, size);
        if (jm_record_prot(record, address) == JITMEM_NONE)
            error = jm_set_protection(address, run, JITMEM_READ);
    }
    return error;
}

/* How many bytes from address on are code already, or else how many are not. */
static size_t run_of_code(const jm_record *record, uintptr_t address, size_t size, bool *is_code)
{
    *is_code = jm_record_prot(record, address) == JM_READ_EXEC;
    size_t run = jm_record_run(record, address, size);
    while (!*is_code && run < size && jm_record_prot(record, address + run) != JM_READ_EXEC)
        run += jm_record_run(record, address + run, size - run);
    return run;
}

/*
 * Copies only the pages that are not code already. The user may have changed that with mprotect, so
 * the kernel is asked, unless it is a seccomp filter that refuses whatever the pages have.
 */
static int copy_to_run(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                       int refusal)
{
    int error = 0;
    for (size_t run; size > 0 && !error; address += run, size -= run) {
        bool is_code;
        run = run_of_code(record, address, size, &is_code);
        if (is_code && (refusal == -EPERM || jm_set_protection(address, run, JM_READ_EXEC) == 0))
            continue;
        error = make_readable(record, address, run);
        if (!error)
            error = replace_with_code(mapper, record, address, run);
    }
    return error;
}

/* A refusal is remembered, because a security module logs each. */
static int make_executable(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                           int *copy_error)
{
    int *refusal = record->pages.view_size || record->origins ? &jm_exec_refusals.from_file
                                                              : &jm_exec_refusals.anonymous;
    bool was_refused = *refusal != 0;
    int error = was_refused ? *refusal : jm_set_protection(address, size, JM_READ_EXEC);
    if (!jm_is_refusal(error))
        return error;
    *refusal = error;
    *copy_error = copy_to_run(mapper, record, address, size, error);
    /* The policy may have been another thread's, or another file system's. */
    return !*copy_error ? 0 : was_refused ? jm_set_protection(address, size, JM_READ_EXEC) : error;
}

/* A store to a shared copy would reach its file, and so a child of fork. */
static int unshare_copies(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size)
{
    size_t page = jitmem_page_size();
    const jm_origin *origins = jm_origin_find(mapper, address);
    int error = 0;
    for (size_t done = 0, run; origins && done < size && !error; done += jm_max(run, page)) {
        unsigned prot = jm_record_prot(record, address + done);
        for (run = 0; done + run < size && origins[(done + run) / page].backing == JM_SHARED_COPY &&
                      jm_record_prot(record, address + done + run) == prot;)
            run += page;
        if (run && !(error = make_readable(record, address + done, run)))
            error = jm_replace(mapper, record,
                               (jm_replacement){.address = address + done,
                                                .size = run,
                                                .prot = prot | JITMEM_READ,
                                                .will_be_written = true});
    }
    return error;
}

int jm_record_protect(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                      unsigned prot, int *copy_error)
{
    *copy_error = 0;
    int error = jm_record_prepare(record, size);
    if (error)
        return error;
    if (prot & JITMEM_WRITE)
        error = unshare_copies(mapper, record, address, size);
    if (!error)
        error = prot == JM_READ_EXEC ? make_executable(mapper, record, address, size, copy_error)
                                     : jm_set_protection(address, size, prot);
    if (error) {
        restore(mapper, record, address, size, prot);
        return error;
    }
    jm_record_note_prot(record, address, size, prot);
    if (prot & JITMEM_EXEC)
        jm_flush_code(address, size);
    return 0;
}

enum { MOST_CHANGES = 16 };

/* The parts of a range that the tools have to look at again. The last takes in any more. */
static size_t list_changes(const jm_record *record, uintptr_t address, size_t size,
                           jm_bounds *changes)
{
    size_t count = 0;
    for (size_t run; size > 0; address += run, size -= run) {
        bool is_code = false;
        run = record->has_waiting_names ? size : run_of_code(record, address, size, &is_code);
        if (!is_code && count < MOST_CHANGES)
            changes[count++].low = address;
        if (!is_code)
            changes[count - 1].high = address + run;
    }
    return count;
}

static int protect_range(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                         unsigned prot)
{
    if (record->view)
        return jm_fail(
            -EINVAL,
            "the protection of the dual block at %p cannot change; store through its write view",
            jm_pointer(record->pages.base));
    uintptr_t start = jm_round_down(address, jitmem_page_size());
    size = jm_round_up(address + size, jitmem_page_size()) - start;
    jm_bounds changes[MOST_CHANGES];
    size_t count =
        record->tools && (prot & JITMEM_EXEC) ? list_changes(record, start, size, changes) : 0;
    int copy_error;
    int error = jm_record_protect(mapper, record, start, size, prot, &copy_error);
    const char *verb = prot & JITMEM_EXEC ? "make executable" : "protect";
    if (error)
        return jm_fail_mapping(mapper, error, verb, size, copy_error);
    for (const jm_bounds *change = changes; change < changes + count; change++)
        jm_record_announce(mapper, record, change->low, change->high - change->low, true);
    record->has_waiting_names &= count == 0 || size < record->size;
    if (prot & JITMEM_EXEC)
        jm_sync_cores();
    return 0;
}

int jitmem_protect(jitmem_mapper *mapper, jitmem_block range, unsigned prot)
{
    JM_KEEP_ERRNO;
    if (!mapper)
        return jm_fail_null("mapper");
    int error = jm_check_prot(mapper, &prot);
    if (error || range.size == 0)
        return error;
    jm_lock(JM_LOCK_MAPPER);
    jm_record *record;
    error = jm_record_find_users(mapper, range, &record);
    if (!error)
        error = protect_range(mapper, record, (uintptr_t)range.base, range.size, prot);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

int jm_block_protect(jitmem_mapper *mapper, uintptr_t address, size_t size, unsigned prot)
{
    jm_lock(JM_LOCK_MAPPER);
    int error = protect_range(mapper, jm_record_find(mapper, address, size), address, size, prot);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

int jitmem_sync(jitmem_block range)
{
    JM_KEEP_ERRNO;
    if (range.size > 0 && (!range.base || range.size > UINTPTR_MAX - (uintptr_t)range.base))
        return jm_fail(-EINVAL, "the %zu bytes at %p are not a range of addresses", range.size,
                       range.base);
    if (range.size > 0)
        jm_sync_code((uintptr_t)range.base, range.size);
    return 0;
}
