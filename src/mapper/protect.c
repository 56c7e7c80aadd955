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
    if (jm_record_prot(record, address) == JM_READ_EXEC &&
        jm_record_run(record, address, size) == size)
        return 0;
    *copy_error = make_readable(record, address, size);
    if (!*copy_error)
        *copy_error = replace_with_code(mapper, record, address, size);
    /* The policy may have been another thread's, or another file system's. */
    return !*copy_error ? 0 : was_refused ? jm_set_protection(address, size, JM_READ_EXEC) : error;
}

int jm_record_protect(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                      unsigned prot, int *copy_error)
{
    *copy_error = 0;
    int error = jm_record_prepare(record, size);
    if (error)
        return error;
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

static int protect_range(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                         unsigned prot)
{
    uintptr_t start = jm_round_down(address, jitmem_page_size());
    size = jm_round_up(address + size, jitmem_page_size()) - start;
    int copy_error;
    int error = jm_record_protect(mapper, record, start, size, prot, &copy_error);
    const char *verb = prot & JITMEM_EXEC ? "make executable" : "protect";
    if (error)
        return jm_fail_mapping(mapper, error, verb, size, copy_error);
    if (prot & JITMEM_EXEC) {
        jm_record_announce(mapper, record, start, size, true);
        jm_sync_cores();
    }
    return 0;
}

int jitmem_protect(jitmem_mapper *mapper, jitmem_block range, unsigned prot)
{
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
