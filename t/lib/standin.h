/*
 * For tests that stand in for a system that cannot run here. Such a test defines stand_in_mmap,
 * includes this, and then includes the library's files that meet that system. Linked first, those
 * displace the real ones.
 */
#ifndef TEST_STANDIN_H
#define TEST_STANDIN_H

#include "engines.h"
#include "pools.h"

#include <sys/mman.h>

enum { NO_REPLACE = 0x100000 }; /* Linux's MAP_FIXED_NOREPLACE */

static inline void *real_mmap(void *address, size_t size, int prot, int flags, int file,
                              off_t offset)
{
    return mmap(address, size, prot, flags, file, offset);
}

static inline void *refuse(int error)
{
    errno = error;
    return MAP_FAILED;
}

static void *stand_in_mmap(void *address, size_t size, int prot, int flags, int file, off_t offset);
#undef mmap
#define mmap stand_in_mmap

/* Fills a reach that has a page of someone else's in every 16, and checks that those are unharmed.
 */
static inline void check_placement_among_neighbours(void)
{
    enum { STRIDE = 16, NEIGHBOURS = 64 };
    const jitmem_block region = map_foreign((size_t)STRIDE * NEIGHBOURS * PAGE);
    for (size_t i = 0; i < NEIGHBOURS; i++) {
        *(char *)page_of(region, STRIDE * i).base = 1;
        CHECK_SYSTEM(munmap(page_of(region, STRIDE * i + 1).base, (STRIDE - 1) * PAGE));
    }
    const char *middle = (char *)region.base + region.size / 2;
    jitmem_mapper *mapper = NEW_MAPPER(.anchor = middle, .reach = region.size / 2);
    for (size_t i = 0; i < NEIGHBOURS; i++)
        CHECK_AT_MOST(distance_to(new_block(mapper, 9 * PAGE), middle), region.size / 2);
    jitmem_mapper_free(mapper);
    for (size_t i = 0; i < NEIGHBOURS; i++)
        CHECK(can_read(page_of(region, STRIDE * i).base) &&
              *(char *)page_of(region, STRIDE * i).base);
}

static inline bool is_native_linux(void)
{
#ifdef __linux__
    return !is_emulated() && !is_sanitized(); /* those have their own ideas of where pages may go */
#else
    return false;
#endif
}

#endif
