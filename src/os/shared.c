/* Storage, further views and inheritance of shared pages. Only Linux has calls for most of it. */
#include "os/os.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/syscall.h>
#endif

/* Linux's MADV_*, by number because C libraries lag behind. The last two are from 5.14 and 6.1. */
enum {
    ADVISE_REMOVE = 9,
    ADVISE_DONTFORK = 10,
    ADVISE_DONTDUMP = 16,
    ADVISE_DODUMP = 17,
    ADVISE_POPULATE_WRITE = 23,
    ADVISE_COLLAPSE = 25
};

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

#ifdef __linux__
/* The errno of mremap for an address at which nothing can be; or 0, as in a 32-bit qemu-user. */
static int remap_nothing(size_t old_size, size_t size)
{
    return syscall(SYS_mremap, jitmem_page_size(), old_size, size, 0) == -1 ? errno : 0;
}
#endif

int jm_map_again(uintptr_t view, uintptr_t address, size_t size)
{
#ifdef __linux__
    void *got =
        mremap(jm_pointer(view), 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, jm_pointer(address));
    static atomic_uint has_worked;
    if (got != MAP_FAILED) {
        has_worked = true;
        return 0;
    }
    int error = -errno;
    if (has_worked)
        return error;
    /* Emulators refuse the old size of 0 wherever it is. Linux may lack mappings for any size. */
    int refusal = remap_nothing(0, size);
    bool is_short = refusal == ENOMEM && remap_nothing(size, size) == ENOMEM;
    return refusal == EFAULT || is_short ? error : -ENOTSUP;
#else
    (void)view;
    (void)address;
    (void)size;
    return -ENOTSUP;
#endif
}

int jm_populate(uintptr_t address, size_t size)
{
    int error = advise(address, size, ADVISE_POPULATE_WRITE);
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
    return advise(address, size, ADVISE_COLLAPSE) == 0;
}

bool jm_shared_discard(uintptr_t address, size_t size)
{
    return advise(address, size, ADVISE_REMOVE) == 0;
}

void jm_shared_forget_view(uintptr_t address, size_t size)
{
    if (JM_CAN_MOVE) /* elsewhere jm_discard maps new pages */
        jm_discard(address, size, JM_READ_WRITE);
}

bool jm_set_dumped(uintptr_t address, size_t size, bool is_dumped)
{
    return advise(address, size, is_dumped ? ADVISE_DODUMP : ADVISE_DONTDUMP) == 0;
}

int jm_keep_from_children(uintptr_t address, size_t size)
{
#if defined __linux__
    int error = advise(address, size, ADVISE_DONTFORK);
    return error == -EAGAIN ? -ENOMEM : error; /* madvise's word for a lack of mappings */
#else
    enum { NOT_INHERITED = 2 }; /* on macOS and each BSD, under a name of its own */
    return minherit(jm_pointer(address), size, NOT_INHERITED) == 0 ? 0 : -errno;
#endif
}

int jm_claim_hole(uintptr_t address, size_t size)
{
    /* qemu-user ignores the advice, and so the pages are still there. */
    bool is_hole = !JM_CAN_MOVE || jm_discard_is_sure();
    return jm_map(&address, size, JITMEM_NONE, is_hole ? JM_IN_HOLE : JM_REPLACE, JM_NO_FILE, 0);
}
