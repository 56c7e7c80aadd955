/*
 * Changes the protection of a block's pages, all or nothing. mprotect may fail halfway through a
 * range, so the page map remembers what each page had.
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

static int set_protection(jm_bounds range, unsigned prot)
{
    return jm_set_protection(range.low, jm_bounds_size(range), prot);
}

static int replace_with_code(jm_block *block, jm_bounds range)
{
    return jm_replace(block, (jm_replacement){.range = range, .prot = JM_READ_EXEC});
}

/* Changes only the inaccessible pages, because code in the others may be running. */
static int make_readable(const jm_block *block, jm_bounds range)
{
    for (jm_bounds run; range.low < range.high; range.low = run.high) {
        run = jm_pagemap_run(block, range);
        if (jm_page_prot(block, run.low) != JITMEM_NONE)
            continue;
        int error = set_protection(run, JITMEM_READ);
        if (error)
            return error;
    }
    return 0;
}

static bool is_code_page(const jm_block *block, uintptr_t address)
{
    return jm_page_prot(block, address) == JM_READ_EXEC;
}

/* The pages at the start of the range that are code already, or else those that are not. */
static jm_bounds run_of_code(const jm_block *block, jm_bounds range)
{
    jm_bounds run = jm_pagemap_run(block, range);
    if (is_code_page(block, run.low))
        return run;
    while (run.high < range.high && !is_code_page(block, run.high))
        run.high = jm_pagemap_run(block, (jm_bounds){run.high, range.high}).high;
    return run;
}

/*
 * The user may have called mprotect, so the kernel is asked. A seccomp filter, whose error is
 * EPERM, would refuse whatever the pages have.
 */
static bool is_still_code(jm_bounds run, int refusal)
{
    return refusal == -EPERM || set_protection(run, JM_READ_EXEC) == 0;
}

/* Replaces the pages that are not code already. */
static int copy_to_run(jm_block *block, jm_bounds range, int refusal)
{
    for (jm_bounds run; range.low < range.high; range.low = run.high) {
        run = run_of_code(block, range);
        if (is_code_page(block, run.low) && is_still_code(run, refusal))
            continue;
        int error = make_readable(block, run);
        if (!error)
            error = replace_with_code(block, run);
        if (error)
            return error;
    }
    return 0;
}

/* A refusal is remembered, because a security module logs each. */
static int make_executable(jm_block *block, jm_bounds range, int *copy_error)
{
    bool is_from_file = block->zeros.view_size || block->copies;
    int *refusal = is_from_file ? &jm_exec_refusals.from_file : &jm_exec_refusals.anonymous;
    bool was_refused = *refusal != 0;
    if (!was_refused) {
        int error = set_protection(range, JM_READ_EXEC);
        if (!jm_is_refusal(error))
            return error;
        *refusal = error;
    }
    int error = *refusal;
    *copy_error = copy_to_run(block, range, error);
    if (!*copy_error)
        return 0;
    /* An earlier refusal may have come from another thread's filter, or another file system. */
    return was_refused ? set_protection(range, JM_READ_EXEC) : error;
}

/* A shared copy is sealed, so pages that are to be written need a private one. */
static int unshare_copies(jm_block *block, jm_bounds range)
{
    size_t page = jitmem_page_size();
    for (jm_bounds run; block->copies && range.low < range.high; range.low = run.high) {
        run = jm_bounds_of(range.low, page);
        if (!jm_page_is_shared_copy(block, run.low))
            continue;
        unsigned prot = jm_page_prot(block, run.low);
        while (run.high < range.high && jm_page_is_shared_copy(block, run.high) &&
               jm_page_prot(block, run.high) == prot)
            run.high += page;
        const jm_replacement job = {
            .range = run, .prot = prot | JITMEM_READ, .will_be_written = true};
        int error = make_readable(block, run);
        if (!error)
            error = jm_replace(block, job);
        if (error)
            return error;
    }
    return 0;
}

/* Undoes a change to prot that has failed. */
static void restore_protection(jm_block *block, jm_bounds range, unsigned prot)
{
    for (jm_bounds run; range.low < range.high; range.low = run.high) {
        run = jm_pagemap_run(block, range);
        unsigned old = jm_page_prot(block, run.low);
        if (old & JITMEM_WRITE)
            unshare_copies(block, run);
        int error = set_protection(run, old);
        bool code_is_stopped = jm_is_refusal(error) && old == JM_READ_EXEC && !(prot & JITMEM_EXEC);
        if (!code_is_stopped)
            continue;
        /* A policy gives the permission back only to a copy, which has to be read first. */
        error = prot == JITMEM_NONE ? set_protection(run, JITMEM_READ) : 0;
        if (!error)
            replace_with_code(block, run);
    }
}

static int change_protection(jm_block *block, jm_bounds range, unsigned prot, int *copy_error)
{
    if (prot == JM_READ_EXEC)
        return make_executable(block, range, copy_error);
    int error = prot & JITMEM_WRITE ? unshare_copies(block, range) : 0;
    return error ? error : set_protection(range, prot);
}

int jm_protect_pages(jm_block *block, jm_bounds range, unsigned prot, int *copy_error)
{
    *copy_error = 0;
    int error = jm_pagemap_prepare_prots(block, range);
    if (error)
        return error;
    error = change_protection(block, range, prot, copy_error);
    if (error) {
        restore_protection(block, range, prot);
        return error;
    }
    jm_pagemap_set_prot(block, range, prot);
    if (prot & JITMEM_EXEC)
        jm_flush_code(range.low, jm_bounds_size(range));
    return 0;
}

enum { MOST_CHANGES = 16 };

/* Lists the parts of a range that are about to become code. The last takes in any more. */
static size_t list_changes(const jm_block *block, jm_bounds range, jm_bounds *changes)
{
    size_t count = 0;
    for (jm_bounds run; range.low < range.high; range.low = run.high) {
        run = run_of_code(block, range);
        if (is_code_page(block, run.low))
            continue;
        if (count < MOST_CHANGES)
            changes[count++].low = run.low;
        changes[count - 1].high = run.high;
    }
    return count;
}

/*
 * A review tells the listeners that any code in a range may be new, which takes time in proportion
 * to all of it. A host may flip a large buffer for each function, so large reviews are spaced to
 * take a small share of its time. Functions that are newly named never wait for one.
 */
static bool review_is_due(const jm_block *block, jm_bounds range)
{
    enum { ALWAYS_REVIEWED = 64 * JM_KIB };
    return jm_bounds_size(range) <= jm_max(ALWAYS_REVIEWED, jitmem_page_size()) ||
           jm_nanoseconds() >= block->next_review;
}

static void review_changes(jm_block *block, const jm_bounds *changes, size_t count)
{
    enum { PAUSE_SHARE = 50 };
    const uint64_t start = jm_nanoseconds();
    for (size_t index = 0; index < count; index++)
        jm_names_announce(block, changes[index], true);
    const uint64_t end = jm_nanoseconds();
    block->next_review = end + PAUSE_SHARE * (end - start);
}

static int protect_range(jm_block *block, uintptr_t address, size_t size, unsigned prot)
{
    if (block->dual)
        return jm_fail(
            -EINVAL,
            "the protection of the dual block at %p cannot change; store through its write view",
            jm_pointer(block->zeros.base));
    const jm_bounds range = jm_pages_around(jm_bounds_of(address, size));
    const bool will_run = prot & JITMEM_EXEC;
    jm_bounds changes[MOST_CHANGES];
    const bool is_reviewed = will_run && block->needs.audience && review_is_due(block, range);
    const size_t count = is_reviewed ? list_changes(block, range, changes) : 0;
    int copy_error;
    int error = jm_protect_pages(block, range, prot, &copy_error);
    if (error)
        return jm_fail_mapping(block->mapper, error, will_run ? "make executable" : "protect",
                               jm_bounds_size(range), copy_error);
    if (!will_run)
        return 0;
    if (count > 0)
        review_changes(block, changes, count);
    jm_names_end_waiting(block, range);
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
    jm_block *block;
    error = jm_blocks_find_users(mapper, range, &block);
    if (!error)
        error = protect_range(block, (uintptr_t)range.base, range.size, prot);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

int jm_block_protect(jitmem_mapper *mapper, uintptr_t address, size_t size, unsigned prot)
{
    jm_lock(JM_LOCK_MAPPER);
    int error = protect_range(jm_blocks_find(mapper, address, size), address, size, prot);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

int jitmem_sync(jitmem_block range)
{
    enum { LARGEST_JOURNALED = 64 * JM_KIB };
    JM_KEEP_ERRNO;
    if (range.size > 0 && (!range.base || range.size > UINTPTR_MAX - (uintptr_t)range.base))
        return jm_fail(-EINVAL, "the %zu bytes at %p are not a range of addresses", range.size,
                       range.base);
    if (range.size == 0)
        return 0;
    jm_sync_code((uintptr_t)range.base, range.size);
    if (range.size <= LARGEST_JOURNALED) /* more is a whole buffer, of which little is new */
        jm_journal_changed(jm_bounds_of((uintptr_t)range.base, range.size));
    return 0;
}
