/*
 * Changes bytes in private pages that are not writable, for flip pools. The pages are made writable
 * for a moment where that is allowed, and are replaced with an edited copy where it is not.
 */
#include "mapper/internal.h"
#include "os/error.h"

static void apply(const jm_edit *edit, unsigned char *at)
{
    if (edit->size)
        memmove(at, edit->bytes, edit->size);
    jm_fill_traps(at + edit->size, edit->end - edit->size);
}

/* Whether a policy would keep pages from becoming executable again: its error, or 0. */
static int try_flip(void)
{
    uintptr_t scratch;
    if (jm_map(&scratch, jitmem_page_size(), JM_READ_WRITE, JM_ANYWHERE, JM_NO_FILE, 0) != 0)
        return 0;
    int error = jm_set_protection(scratch, jitmem_page_size(), JM_READ_EXEC);
    jm_drop(scratch, jitmem_page_size());
    return error == -ENOMEM ? 0 : error;
}

/* Where there is no way back from writable, a copy is edited and sealed. */
static int edit_copy(jitmem_mapper *mapper, jm_record *record, const jm_edit *edit, uintptr_t start,
                     size_t size)
{
    unsigned char *copy = jm_heap_aligned(sizeof(void *), size);
    int error = copy ? jm_record_prepare(record, size) : -ENOMEM;
    if (!error) {
        if (edit->end < size)
            memcpy(copy, jm_pointer(start), size);
        apply(edit, copy + (edit->address - start));
        error = jm_seal(mapper, start, size, (uintptr_t)copy);
    }
    jm_heap_free(copy);
    if (!error) {
        record->is_sealed = true;
        jm_record_note_prot(record, start, size, JM_READ_EXEC);
    }
    return error;
}

/* The same without a file, for memory that has to stay anonymous. */
static int edit_and_move(const jm_edit *edit, uintptr_t start, size_t size)
{
    uintptr_t copy;
    int error = jm_map(&copy, size, JM_READ_WRITE, JM_ANYWHERE, JM_NO_FILE, 0);
    if (error)
        return error;
    memcpy(jm_pointer(copy), jm_pointer(start), size);
    apply(edit, jm_pointer(copy + (edit->address - start)));
    error = jm_set_protection(copy, size, JM_READ_EXEC);
    if (!error)
        error = jm_move(copy, start, size);
    if (error)
        jm_drop(copy, size);
    else
        jm_sync_code(start, size);
    return error;
}

/* Changes code without ever making it writable, in whichever way keeps its kind of memory. */
static int replace_pages(jitmem_mapper *mapper, jm_record *record, const jm_edit *edit,
                         uintptr_t start, size_t size)
{
    bool may_move = edit->is_running && !mapper->refusal;
    if (may_move && mapper->is_anonymous && edit_and_move(edit, start, size) == 0)
        return 0;
    int error = edit_copy(mapper, record, edit, start, size);
    return error && may_move && edit_and_move(edit, start, size) == 0 ? 0 : error;
}

static int edit_in_place(jitmem_mapper *mapper, jm_record *record, const jm_edit *edit,
                         uintptr_t start, size_t size, unsigned prot)
{
    /*
     * A patch must get back. Pages that are not called readable merge with no neighbour, so the way
     * back splits no mapping, and works even when the process has run out of them.
     */
    unsigned meanwhile = edit->is_patch ? JITMEM_WRITE : JM_READ_WRITE;
    int seal_error;
    int error = jm_record_protect(mapper, record, start, size, meanwhile, &seal_error);
    if (error)
        return jm_fail_mapping(mapper, error, "make writable", size, 0);
    apply(edit, jm_pointer(edit->address));
    error = jm_record_protect(mapper, record, start, size, prot, &seal_error);
    if (error && edit->is_patch)
        error = jm_record_protect(mapper, record, start, size, prot, &seal_error);
    if (!error || edit->size == 0) /* nothing is lost if traps cannot be run */
        return 0;
    jm_fail_mapping(mapper, error, "make executable", size, seal_error);
    if (edit->is_patch)
        jitmem_set_error("the function cannot run until this patch is repeated: %s",
                         jitmem_last_error());
    return error;
}

static int edit_block(jitmem_mapper *mapper, const jm_edit *edit, unsigned prot)
{
    uintptr_t start = jm_round_down(edit->address, jitmem_page_size());
    size_t size = jm_round_up(edit->address + edit->end, jitmem_page_size()) - start;
    jm_record *record = jm_record_find(mapper, start, size);
    if (edit->is_patch && !mapper->refusal)
        mapper->refusal = try_flip();
    if (prot == JM_READ_EXEC && (mapper->refusal || edit->is_running)) {
        int error = replace_pages(mapper, record, edit, start, size);
        if (!error)
            return 0;
        if (edit->size) /* traps can do without being executable */
            return jm_fail_mapping(mapper, mapper->refusal ? mapper->refusal : error,
                                   "make executable", size, error);
    }
    return edit_in_place(mapper, record, edit, start, size, prot);
}

int jm_block_edit(jitmem_mapper *mapper, const jm_edit *edit, unsigned prot)
{
    jm_lock(JM_LOCK_MAPPER);
    int error = edit_block(mapper, edit, prot);
    if (!error && mapper->tools && edit->size && prot == JM_READ_EXEC)
        jm_record_announce(mapper, jm_record_find(mapper, edit->address, 1), edit->address,
                           edit->size, true);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}
