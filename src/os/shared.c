/* Storage and further views for shared pages. Only Linux has calls for these. */
#include "os/os.h"

#include <errno.h>
#include <sys/mman.h>

/* Linux's MADV_*, by number because C libraries lag behind: from 2.6.16, 5.14 and 6.1. */
enum { REMOVE = 9, POPULATE_WRITE = 23, COLLAPSE = 25 };

static int advise(uintptr_t address, size_t size, int advice)
{
#ifdef __linux__
    int error;
    do
        error = madvise(jm_pointer(address), size, advice) == 0 ? 0 : -errno;
    while (error == -EINTR);
    return error;
#else
    (void)address;
    (void)size;
    (void)advice;
    return -EINVAL;
#endif
}

int jm_map_again(uintptr_t *address, size_t size, jm_placement placement, uintptr_t view)
{
#ifdef __linux__
    int flags = MREMAP_MAYMOVE | (placement == JM_REPLACE ? MREMAP_FIXED : 0);
    void *got = mremap(jm_pointer(view), 0, size, flags, jm_pointer(*address));
    if (got == MAP_FAILED)
        return -errno;
    *address = (uintptr_t)got;
    return 0;
#else
    (void)address;
    (void)size;
    (void)placement;
    (void)view;
    return -ENOTSUP;
#endif
}

int jm_populate(uintptr_t address, size_t size)
{
    int error = advise(address, size, POPULATE_WRITE);
    return error == -EFAULT ? -ENOSPC : error;
}

void jm_shared_prefault(uintptr_t address, size_t size)
{
    /* A read fault maps the pages around it too, in half the time of MADV_POPULATE_READ. */
    for (size_t done = 0; done < size; done += jitmem_page_size())
        (void)*(const volatile char *)jm_pointer(address + done);
}

void jm_shared_make_huge(uintptr_t address, size_t size)
{
    advise(address, size, COLLAPSE);
}

void jm_shared_discard(uintptr_t address, size_t size)
{
    advise(address, size, REMOVE);
}
