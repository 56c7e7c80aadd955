/* Changes bytes in pages that are not writable, for pools. */
#include "mapper/internal.h"

/* Finds out whether a policy would keep pages from becoming executable again. */
static void try_flip(void)
{
    uintptr_t scratch;
    if (jm_map(&scratch, jitmem_page_size(), JM_READ_WRITE, JM_ANYWHERE, JM_NO_FILE, 0) != 0)
        return;
    int error = jm_set_protection(scratch, jitmem_page_size(), JM_READ_EXEC);
    jm_drop(scratch, jitmem_page_size());
    jm_exec_refusals.anonymous = jm_is_refusal(error) ? error : 0;
}

static int known_refusal(void)
{
    return jm_exec_refusals.anonymous ? jm_exec_refusals.anonymous : jm_exec_refusals.from_file;
}

static int replace_quietly(jm_block *block, const jm_replacement *job)
{
    int error = jm_pagemap_prepare_prots(block, job->range);
    if (!error)
        error = jm_replace(block, *job);
    if (!error)
        jm_pagemap_set_prot(block, job->range, job->prot);
    return error;
}

static int edit_by_replacing(jm_block *block, const jm_replacement *job)
{
    const jitmem_mapper *mapper = block->mapper;
    size_t size = jm_bounds_size(job->range);
    int error = replace_quietly(block, job);
    if (!error)
        return 0;
    int refusal = job->prot & JITMEM_EXEC ? known_refusal() : 0;
    if (refusal && refusal != error)
        return jm_fail_mapping(mapper, refusal, "make executable", size, error);
    if (error == -ENOMEM)
        return jm_fail_mapping(mapper, error, "make executable", size, 0);
    return jm_fail(error, "cannot replace %zu bytes of \"%s\": %s", size, mapper->name,
                   jm_why_no_name(mapper, error));
}

static int flip_in_place(jm_block *block, const jm_replacement *job)
{
    /*
     * A patch must get back. Pages that are not called readable merge with no neighbour, so the way
     * back splits no mapping, and works even when the process has run out of them.
     */
    const jm_edit *edit = job->edit;
    size_t size = jm_bounds_size(job->range);
    unsigned meanwhile = edit->is_patch ? JITMEM_WRITE : JM_READ_WRITE;
    int copy_error;
    int error = jm_protect_pages(block, job->range, meanwhile, &copy_error);
    if (error)
        return jm_fail_mapping(block->mapper, error, "make writable", size, 0);
    jm_edit_store(edit, edit->address);
    error = jm_protect_pages(block, job->range, job->prot, &copy_error);
    if (error && edit->is_patch)
        error = jm_protect_pages(block, job->range, job->prot, &copy_error);
    if (!error || edit->size == 0) /* nothing is lost if traps cannot be run */
        return 0;
    error = jm_fail_mapping(block->mapper, error, "make executable", size, copy_error);
    if (edit->is_patch)
        jitmem_set_error("the function cannot run until this patch is repeated: %s",
                         jitmem_last_error());
    return error;
}

static int edit_by_flipping(jm_block *block, const jm_replacement *job)
{
    if (job->edit->is_patch && !known_refusal())
        try_flip();
    if (job->prot != JM_READ_EXEC || !known_refusal())
        return flip_in_place(block, job);
    if (job->edit->size)
        return edit_by_replacing(block, job);
    /* Traps need not become executable, so a flip will do where a copy fails. */
    int error = replace_quietly(block, job);
    return error ? flip_in_place(block, job) : 0;
}

static int edit_block(jitmem_mapper *mapper, const jm_edit *edit, unsigned prot, bool replaces)
{
    const jm_bounds edited = jm_bounds_of(edit->address, edit->end);
    const jm_replacement job = {.range = jm_pages_around(edited), .prot = prot, .edit = edit};
    jm_lock(JM_LOCK_MAPPER);
    jm_block *block = jm_blocks_find(mapper, edit->address, edit->end);
    int error = replaces ? edit_by_replacing(block, &job) : edit_by_flipping(block, &job);
    /* A replacement moves the neighbours too, so a source has to take them back even for traps. */
    if (!error && prot == JM_READ_EXEC && (edit->size || replaces))
        jm_names_announce(block, edited, true);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

int jm_block_flip(jitmem_mapper *mapper, const jm_edit *edit, unsigned prot)
{
    return edit_block(mapper, edit, prot, false);
}

int jm_block_replace(jitmem_mapper *mapper, const jm_edit *edit, unsigned prot)
{
    return edit_block(mapper, edit, prot, true);
}

bool jm_block_can_replace(const jitmem_mapper *mapper)
{
    return JM_CAN_MOVE || mapper->backend->open;
}
