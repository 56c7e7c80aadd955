/*
 * Makes code executable where written pages may not become so (PR_SET_MDWE, systemd's seccomp
 * filter, SELinux). The bytes go into a new file, and a view of that replaces the pages. No part of
 * such a file is written twice, so a forked child can go on using it.
 *
 * A file is freed only with its last mapping. So it is shared by neighbouring ranges alone, whose
 * mappings then merge, and only up to LARGEST_SHARED_FILE.
 */
#include "mapper/internal.h"

enum { LARGEST_SHARED_FILE = 256 * JM_KIB };

/* Pages of zeros stay holes. */
static int write_pages(int file, uintptr_t address, size_t size, size_t offset)
{
    size_t page = jitmem_page_size();
    int error = 0;
    for (size_t done = 0, run; done < size && !error; done += run + page) {
        run = 0;
        while (done + run < size && !jm_page_is_zero(address + done + run))
            run += page;
        if (run)
            error = jm_file_write(file, jm_pointer(address + done), run, offset + done);
    }
    return error;
}

static int prepare_file(jitmem_mapper *mapper, uintptr_t address, size_t size)
{
    jm_held *held = &mapper->seal_file;
    if (address == mapper->seal_end &&
        held->size + size <= jm_min(LARGEST_SHARED_FILE, jm_file_size_limit()) &&
        jm_held_check(held))
        return 0;
    jm_held_close(held);
    int file;
    int error = jm_named_file_open(mapper, &file);
    return error ? error : jm_held_keep(held, file);
}

int jm_seal(jitmem_mapper *mapper, uintptr_t address, size_t size, uintptr_t source)
{
    int error = prepare_file(mapper, address, size);
    if (error)
        return error;
    jm_held *held = &mapper->seal_file;
    size_t offset = held->size;
    error = jm_file_grow(held->file, offset, offset + size, mapper->backend->must_reserve);
    if (!error)
        error = write_pages(held->file, source, size, offset);
    if (!error)
        error = jm_map(&address, size, JM_READ_EXEC, JM_REPLACE, held->file, offset);
    held->size += size;
    mapper->seal_end = address + size;
    if (error || held->size >= LARGEST_SHARED_FILE)
        jm_held_close(held);
    return error;
}
