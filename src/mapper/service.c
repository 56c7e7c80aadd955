/* Operations on the blocks that pools and engines own. */
#include "mapper/internal.h"
#include "os/error.h"

int jm_block_release(jitmem_mapper *mapper, jitmem_block block)
{
    jm_lock(JM_LOCK_MAPPER);
    int error = jm_record_release(mapper, jm_record_find(mapper, (uintptr_t)block.base, 1));
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

static void apply(const jm_edit *edit, unsigned char *at)
{
    if (edit->size)
        memmove(at, edit->bytes, edit->size);
    jm_fill_traps(at + edit->size, edit->end - edit->size);
}

/* Where pages have to be sealed there is no way back from writable, so a copy is edited. */
static int edit_copy(jitmem_mapper *mapper, const jm_edit *edit, uintptr_t start, size_t size)
{
    unsigned char *copy = jm_heap_aligned(sizeof(void *), size);
    if (!copy)
        return jm_fail_heap("a copy of the code");
    if (edit->end < size)
        memcpy(copy, jm_pointer(start), size);
    apply(edit, copy + (edit->address - start));
    int error = jm_seal(mapper, start, size, (uintptr_t)copy);
    jm_heap_free(copy);
    if (error)
        return jm_fail(error, "cannot write %zu bytes of code for \"%s\" to a file: %s", size,
                       mapper->name, jm_why_no_name(mapper, error));
    return 0;
}

static int edit_block(jitmem_mapper *mapper, const jm_edit *edit, unsigned prot)
{
    uintptr_t start = jm_round_down(edit->address, jitmem_page_size());
    size_t size = jm_round_up(edit->address + edit->end, jitmem_page_size()) - start;
    jm_record *record = jm_record_find(mapper, start, size);
    if (record->is_sealed && record->page_prots && prot == JM_READ_EXEC) {
        int error = edit_copy(mapper, edit, start, size);
        if (!error)
            jm_record_note_prot(record, start, size, prot);
        return error;
    }
    int seal_error;
    int error = jm_record_protect(mapper, record, start, size, JM_READ_WRITE, &seal_error);
    if (error)
        return jm_fail_mapping(mapper, error, "make writable", size, 0);
    apply(edit, jm_pointer(edit->address));
    error = jm_record_protect(mapper, record, start, size, prot, &seal_error);
    /* Nothing is lost if traps cannot be run. */
    if (error && edit->size)
        return jm_fail_mapping(mapper, error, "make executable", size, seal_error);
    return 0;
}

int jm_block_edit(jitmem_mapper *mapper, const jm_edit *edit, unsigned prot)
{
    jm_lock(JM_LOCK_MAPPER);
    int error = edit_block(mapper, edit, prot);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

void jm_block_discard(jitmem_mapper *mapper, uintptr_t address, size_t size, unsigned prot)
{
    jm_lock(JM_LOCK_MAPPER);
    jm_record *record = jm_record_find(mapper, address, size);
    if (!record->is_sealed)
        jm_discard(address, size, prot);
    else if (jm_map(&address, size, JITMEM_READ, JM_REPLACE, JM_NO_FILE, 0) == 0)
        jm_record_note_prot(record, address, size, JITMEM_READ); /* lets go of the sealed file */
    jm_unlock(JM_LOCK_MAPPER);
}
