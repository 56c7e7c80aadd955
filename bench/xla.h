/* The system calls of XLA's mapper, which names only code. */
#ifndef BENCH_XLA_H
#define BENCH_XLA_H

#include "table.h"

#include <sys/mman.h>
#include <unistd.h>

#ifdef CAN_BUILD_MEMFD
static inline void *xla_allocate(jitmem_purpose purpose, size_t size, void *hint)
{
    int file = -1;
    if (purpose == JITMEM_CODE) {
        file = memfd_create(TEST_NAME, 0);
        CHECK_SYSTEM(ftruncate(file, (off_t)size));
    }
    const int flags = MAP_PRIVATE | (file < 0 ? MAP_ANONYMOUS : 0);
    void *base = mmap(hint, size, PROT_READ | PROT_WRITE, flags, file, 0);
    CHECK(base != MAP_FAILED);
    if (file >= 0)
        close(file);
    return base;
}
#endif

#endif
