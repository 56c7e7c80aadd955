/* Twins: shared pages with two views. */
#include "mapper/twin.h"

#include "mapper/internal.h"

/* Finds addresses for the writable view. A huge page needs them aligned. */
static int reserve_alias(jm_twin *twin)
{
    size_t slack = twin->is_huge ? JM_HUGE_PAGE : 0;
    uintptr_t start;
    int error = jm_map(&start, twin->size + slack, JITMEM_NONE, JM_ANYWHERE, JM_NO_FILE, 0);
    if (error)
        return error;
    twin->alias = slack ? jm_round_up(start, slack) : start;
    size_t before = twin->alias - start;
    jm_drop(start, before);
    jm_drop(twin->alias + twin->size, slack - before);
    return 0;
}

static int open_named(jitmem_mapper *mapper, jm_twin *twin)
{
    jm_lock(JM_LOCK_MAPPER);
    int error = jm_named_file_open(mapper, &twin->file);
    jm_unlock(JM_LOCK_MAPPER);
    if (error) {
        twin->file = JM_NO_FILE;
        return error;
    }
    error = jm_file_grow(twin->file, 0, twin->size, false);
    return error ? error
                 : jm_map_shared(&twin->alias, twin->size, JM_READ_WRITE, JM_REPLACE, twin->file);
}

/* Needs no descriptor and no file. It starts out executable, since that cannot always be gained. */
static int open_unnamed(const jitmem_mapper *mapper, jm_twin *twin)
{
    if (mapper->flags & JITMEM_REQUIRE_NAME)
        return -ENOTSUP;
    int error = jm_map_shared(&twin->hidden, twin->size, twin->prot, JM_ANYWHERE, JM_NO_FILE);
    if (!error)
        error = jm_map_again(&twin->alias, twin->size, JM_REPLACE, twin->hidden);
    return error ? error : jm_set_protection(twin->alias, twin->size, JM_READ_WRITE);
}

int jm_twin_open(jitmem_mapper *mapper, jm_twin *twin)
{
    twin->file = JM_NO_FILE;
    int error = reserve_alias(twin);
    if (error)
        return error;
    return twin->is_named ? open_named(mapper, twin) : open_unnamed(mapper, twin);
}

int jm_twin_fill(jm_twin *twin, size_t offset, uintptr_t source, size_t size)
{
    if (twin->is_named)
        return jm_file_write(twin->file, jm_pointer(source), size, offset);
    memcpy(jm_pointer(twin->alias + offset), jm_pointer(source), size);
    return 0;
}

int jm_twin_show(jitmem_mapper *mapper, jm_twin *twin, uintptr_t address)
{
    int error = twin->is_named
                    ? jm_map_shared(&address, twin->size, twin->prot, JM_REPLACE, twin->file)
                    : jm_map_again(&address, twin->size, JM_REPLACE, twin->hidden);
    if (error)
        return error;
    jm_lock(JM_LOCK_MAPPER);
    if (twin->is_named)
        jm_held_keep(&twin->held, twin->file);
    else
        mapper->stats.unnamed_blocks++;
    jm_unlock(JM_LOCK_MAPPER);
    twin->file = JM_NO_FILE;
    if (twin->hidden)
        jm_drop(twin->hidden, twin->size);
    twin->hidden = 0;
    return 0;
}

/* Writing zeros and mapping them all at once takes a third less time than any kind of fault. */
static int write_zeros(jm_twin *twin, size_t offset, size_t size)
{
    static unsigned char zeros[64 * JM_KIB]; /* not const, which would put it in the binary */
    jm_lock(JM_LOCK_MAPPER);
    int error = jm_held_check(&twin->held) ? 0 : -EBADF;
    for (size_t done = 0; done < size && !error; done += sizeof zeros)
        error =
            jm_file_write(twin->held.file, zeros, jm_min(sizeof zeros, size - done), offset + done);
    jm_unlock(JM_LOCK_MAPPER);
    if (!error)
        jm_shared_prefault(twin->alias + offset, size);
    return error;
}

int jm_twin_back(jitmem_mapper *mapper, jm_twin *twin, size_t offset, size_t size)
{
    bool may_run_out = twin->is_named && mapper->backend->must_reserve;
    if (twin->is_huge && !may_run_out) {
        /* One small page is enough for the kernel to make a huge one of. */
        for (size_t done = 0; done < size; done += JM_HUGE_PAGE)
            jm_populate(twin->alias + offset + done, jitmem_page_size());
        return 0;
    }
    int error = write_zeros(twin, offset, size);
    int second_error = error ? jm_populate(twin->alias + offset, size) : 0;
    if (!second_error || !may_run_out)
        return 0;
    /* That the descriptor was gone is not the cause. */
    return error != -EBADF ? error : second_error == -ENOMEM ? -ENOMEM : -ENOSPC;
}

void jm_twin_close(jm_twin *twin)
{
    if (twin->file != JM_NO_FILE)
        jm_file_close(twin->file);
    if (twin->hidden)
        jm_drop(twin->hidden, twin->size);
    if (twin->alias)
        jm_drop(twin->alias, twin->size);
    jm_lock(JM_LOCK_MAPPER);
    jm_held_close(&twin->held);
    jm_unlock(JM_LOCK_MAPPER);
}

/* An emulator that watches only the running view goes on running the code that it translated. */
static bool goes_stale(const jm_twin *twin, uintptr_t address)
{
    for (unsigned answer = 1; answer <= 2; answer++) {
        if (!jm_sample_write(jm_pointer(twin->alias), answer))
            return false;
        jm_sync_code(address, JM_SAMPLE_SIZE);
        if (jm_sample_call(address) != answer)
            return true;
    }
    return false;
}

int jm_twin_check(jitmem_mapper *mapper)
{
    if (mapper->backend->open && jm_file_size_limit() < JM_SMALLEST_TWIN)
        return -EFBIG;
    jm_twin twin = {.size = jitmem_page_size(), .prot = JM_READ_EXEC, .is_named = true};
    uintptr_t address = 0;
    int error = jm_twin_open(mapper, &twin);
    if (!error)
        error = jm_file_grow(twin.file, 0, twin.size, mapper->backend->must_reserve);
    if (!error)
        error = jm_map_shared(&address, twin.size, twin.prot, JM_ANYWHERE, twin.file);
    if (!error && goes_stale(&twin, address))
        error = -ESTALE;
    if (address)
        jm_drop(address, twin.size);
    jm_twin_close(&twin);
    return error;
}

const char *jm_why_no_twin(const jitmem_mapper *mapper, int error)
{
    if (error == -ESTALE)
        return "old code goes on running after a write through a second view, as in valgrind and "
               "qemu-user; use the flip strategy";
    return jm_why_no_name(mapper, error);
}
