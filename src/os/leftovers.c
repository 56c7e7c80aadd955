/*
 * Mappings that are no longer wanted and could not be unmapped. Unmapping the middle of a mapping
 * takes one more, so it fails when the process has run out of them, and works again later. The
 * table is static because the heap tends to fail at the same time.
 */
#include "os/os.h"

enum { MOST_LEFTOVERS = 4096 };

static struct {
    uintptr_t address;
    size_t size;
} leftovers[MOST_LEFTOVERS];
static size_t leftover_count;

void jm_drop(uintptr_t address, size_t size)
{
    if (size == 0 || jm_unmap(address, size) == 0)
        return;
    jm_discard(address, size, JITMEM_NONE);
    jm_lock(JM_LOCK_LEFTOVERS);
    if (leftover_count < MOST_LEFTOVERS) {
        leftovers[leftover_count].address = address;
        leftovers[leftover_count++].size = size;
    }
    jm_unlock(JM_LOCK_LEFTOVERS);
}

void jm_drop_leftovers(void)
{
    jm_lock(JM_LOCK_LEFTOVERS);
    for (size_t index = leftover_count; index-- > 0;)
        if (jm_unmap(leftovers[index].address, leftovers[index].size) == 0)
            leftovers[index] = leftovers[--leftover_count];
    jm_unlock(JM_LOCK_LEFTOVERS);
}
