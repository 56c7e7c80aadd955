/* Linux 4.17, whose MAP_FIXED_NOREPLACE looks only at the first page. */
#include "lib/standin.h"

#include "os/memory.c" // NOLINT(bugprone-suspicious-include)

static void *stand_in_mmap(void *address, size_t size, int prot, int flags, int file, off_t offset)
{
    if (!is_native_linux() || !(flags & NO_REPLACE))
        return real_mmap(address, size, prot, flags, file, offset);
    if (jm_is_mapped((uintptr_t)address, PAGE))
        return refuse(EEXIST);
    return real_mmap(address, size, prot, (flags & ~NO_REPLACE) | MAP_FIXED, file, offset);
}

static void placement_replaces_no_neighbour(void)
{
    check_placement_among_neighbours();
}

static const test_case cases[] = {CASE_IF(placement_replaces_no_neighbour, is_native_linux)};

TEST_MAIN(cases)
