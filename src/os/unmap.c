/*
 * Unmapping, now or later. Unmapping the middle of a mapping
 * takes one more, so it fails when the process has run out of them, and works again later. The
 * table of deferred unmaps is static because the heap tends to fail at the same time.
 */
#include "os/os.h"

#include <sys/mman.h>

enum { MOST_DEFERRED = 4096 };

static struct {
    uintptr_t address;
    size_t size;
} deferred[MOST_DEFERRED];
static size_t deferred_count;

int jm_unmap(uintptr_t address, size_t size)
{
    return munmap(jm_pointer(address), size) == 0 ? 0 : -errno;
}

void jm_drop(uintptr_t address, size_t size)
{
    if (size == 0 || jm_unmap(address, size) == 0)
        return;
    madvise(jm_pointer(address), size, MADV_DONTNEED);
    jm_lock(JM_LOCK_UNMAPS);
    if (deferred_count < MOST_DEFERRED) {
        deferred[deferred_count].address = address;
        deferred[deferred_count++].size = size;
    }
    jm_unlock(JM_LOCK_UNMAPS);
}

void jm_retry_unmaps(void)
{
    jm_lock(JM_LOCK_UNMAPS);
    for (size_t index = deferred_count; index-- > 0;)
        if (jm_unmap(deferred[index].address, deferred[index].size) == 0)
            deferred[index] = deferred[--deferred_count];
    jm_unlock(JM_LOCK_UNMAPS);
}
