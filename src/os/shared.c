/* Storage and further views for shared pages. Only Linux has calls for these. */
#include "os/os.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/syscall.h>
#endif

/* Linux's MADV_*, by number because C libraries lag behind: from 2.6.16, 3.4, 5.14 and 6.1. */
enum { REMOVE = 9, DONTDUMP = 16, DODUMP = 17, POPULATE_WRITE = 23, COLLAPSE = 25 };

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
    static atomic_uint has_worked;
    if (got == MAP_FAILED && has_worked)
        return -errno;
    if (got == MAP_FAILED) {
        /* Emulators refuse the old size of 0 even for an address at which nothing can be. */
        int error = errno;
        syscall(SYS_mremap, jitmem_page_size(), (size_t)0, size, 0);
        return errno == EFAULT ? -error : -ENOTSUP;
    }
    has_worked = true;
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

int jm_shared_back(uintptr_t address, size_t size)
{
    int error = jm_populate(address, size);
    if (!error || error == -ENOSPC || error == -ENOMEM)
        return error;
#ifdef __linux__
    /* Before Linux 5.14: where our store would raise SIGBUS, one by the kernel gives an error. */
    for (uintptr_t at = address; at < address + size; at += jitmem_page_size()) {
        if (syscall(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, at) != 0)
            return errno == EFAULT ? -ENOSPC : -errno;
        memset(jm_pointer(at), 0, 2 * sizeof(uint64_t));
    }
#endif
    return 0;
}

bool jm_shared_make_huge(uintptr_t address, size_t size)
{
    return advise(address, size, COLLAPSE) == 0;
}

bool jm_shared_discard(uintptr_t address, size_t size)
{
    return advise(address, size, REMOVE) == 0;
}

bool jm_set_dumped(uintptr_t address, size_t size, bool is_dumped)
{
    return advise(address, size, is_dumped ? DODUMP : DONTDUMP) == 0;
}
