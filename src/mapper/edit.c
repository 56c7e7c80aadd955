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

static int replace_quietly(jitmem_mapper *mapper, jm_record *record, const jm_replacement *job)
{
    int error = jm_record_prepare(record, job->size);
    if (!error && !(error = jm_replace(mapper, record, *job)))
        jm_record_note_prot(record, job->address, job->size, job->prot);
    return error;
}

static int replace(jitmem_mapper *mapper, jm_record *record, const jm_replacement *job)
{
    int error = replace_quietly(mapper, record, job);
    int cause = known_refusal() && (job->prot & JITMEM_EXEC) ? known_refusal() : error;
    if (error && cause == error && error != -ENOMEM)
        return jm_fail(error, "cannot replace %zu bytes of \"%s\": %s", job->size, mapper->name,
                       jm_why_no_name(mapper, error));
    return error ? jm_fail_mapping(mapper, cause, "make executable", job->size,
                                   cause == error ? 0 : error)
                 : 0;
}

static int flip_in_place(jitmem_mapper *mapper, jm_record *record, const jm_replacement *job)
{
    /*
     * A patch must get back. Pages that are not called readable merge with no neighbour, so the way
     * back splits no mapping, and works even when the process has run out of them.
     */
    const jm_edit *edit = job->edit;
    unsigned meanwhile = edit->is_patch ? JITMEM_WRITE : JM_READ_WRITE;
    int copy_error;
    int error = jm_record_protect(mapper, record, job->address, job->size, meanwhile, &copy_error);
    if (error)
        return jm_fail_mapping(mapper, error, "make writable", job->size, 0);
    jm_edit_store(edit, edit->address);
    error = jm_record_protect(mapper, record, job->address, job->size, job->prot, &copy_error);
    if (error && edit->is_patch)
        error = jm_record_protect(mapper, record, job->address, job->size, job->prot, &copy_error);
    if (!error || edit->size == 0) /* nothing is lost if traps cannot be run */
        return 0;
    error = jm_fail_mapping(mapper, error, "make executable", job->size, copy_error);
    if (edit->is_patch)
        jitmem_set_error("the function cannot run until this patch is repeated: %s",
                         jitmem_last_error());
    return error;
}

static int flip(jitmem_mapper *mapper, jm_record *record, const jm_replacement *job)
{
    if (job->edit->is_patch && !known_refusal())
        try_flip();
    if (job->prot != JM_READ_EXEC || !known_refusal())
        return flip_in_place(mapper, record, job);
    if (job->edit->size)
        return replace(mapper, record, job);
    return replace_quietly(mapper, record, job) == 0 ? 0 : flip_in_place(mapper, record, job);
}

static int edit_block(jitmem_mapper *mapper, const jm_edit *edit, unsigned prot,
                      int (*change)(jitmem_mapper *, jm_record *, const jm_replacement *))
{
    uintptr_t start = jm_round_down(edit->address, jitmem_page_size());
    size_t size = jm_round_up(edit->address + edit->end, jitmem_page_size()) - start;
    jm_lock(JM_LOCK_MAPPER);
    jm_record *record = jm_record_find(mapper, start, size);
    int error =
        change(mapper, record,
               &(jm_replacement){.address = start, .size = size, .prot = prot, .edit = edit});
    /* After a replacement the neighbours must get back into perf's image, even for traps. */
    if (!error && prot == JM_READ_EXEC && (edit->size || change == replace))
        jm_record_announce(mapper, record, edit->address, edit->end, true);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

int jm_block_flip(jitmem_mapper *mapper, const jm_edit *edit, unsigned prot)
{
    return edit_block(mapper, edit, prot, flip);
}

int jm_block_replace(jitmem_mapper *mapper, const jm_edit *edit, unsigned prot)
{
    return edit_block(mapper, edit, prot, replace);
}

bool jm_block_can_replace(const jitmem_mapper *mapper)
{
    return JM_CAN_MOVE || mapper->backend->open;
}
