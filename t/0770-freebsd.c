/* FreeBSD as its source has it: hints are moved at random, and libgcc_s is LLVM's libunwind. */
#include "lib/standin.h"

#undef MAP_FIXED_NOREPLACE
#ifndef MAP_EXCL
#define MAP_EXCL 0x400000
#endif
#include "os/memory.c" // NOLINT(bugprone-suspicious-include)

#include "dwarf/frames.h"

static void *stand_in_mmap(void *address, size_t size, int prot, int flags, int file, off_t offset)
{
    if (!is_native_linux() || !(flags & MAP_EXCL))
        return real_mmap(flags & MAP_FIXED ? address : NULL, size, prot, flags, file, offset);
    if (!(flags & MAP_FIXED))
        return refuse(EINVAL);
    void *got = real_mmap(address, size, prot, (flags & ~(MAP_FIXED | MAP_EXCL)) | NO_REPLACE, file,
                          offset);
    if (got != address && got != MAP_FAILED)
        test_skip("this kernel has no MAP_FIXED_NOREPLACE");
    return got == MAP_FAILED ? refuse(ENOMEM) : got;
}

enum { ENGINES = 12, MOST_FDES = 64 };

/* It takes one FDE at a time. Its calls for whole tables do nothing. */
static uintptr_t fdes[MOST_FDES];
static size_t fde_count;

#if defined __linux__ && !defined __arm__
void __register_frame(uintptr_t fde);
void __deregister_frame(uintptr_t fde);
void __register_frame_info(const void *table, void *object);
void *__deregister_frame_info(const void *table);
uintptr_t _Unwind_Find_FDE(uintptr_t address, uintptr_t *bases);

void __register_frame(uintptr_t fde)
{
    CHECK(fde_count < MOST_FDES && ((const uint32_t *)jm_pointer(fde))[1] != 0);
    fdes[fde_count++] = fde;
}

void __deregister_frame(uintptr_t fde)
{
    for (size_t i = 0; i < fde_count; i++)
        if (fdes[i] == fde)
            fdes[i] = fdes[--fde_count];
}

void __register_frame_info(const void *table, void *object)
{
    (void)table;
    (void)object;
}

void *__deregister_frame_info(const void *table)
{
    (void)table;
    return NULL;
}
#endif

static uintptr_t find_fde(uintptr_t address)
{
    for (size_t i = 0; i < fde_count; i++)
        if (address - jm_frame_at(fdes[i]).start < jm_frame_at(fdes[i]).size)
            return fdes[i];
    return 0;
}

#if defined __linux__ && !defined __arm__
uintptr_t _Unwind_Find_FDE(uintptr_t address, uintptr_t *bases)
{
    *bases = 0;
    return find_fde(address);
}
#endif

static void blocks_are_placed_within_their_reach(void)
{
    check_placement_among_neighbours();
}

static void the_unwinder_gets_each_function_and_gives_it_back(void)
{
    jitmem_engine *engines[ENGINES];
    for (size_t i = 0; i < ENGINES; i++)
        engines[i] = load("relay.o tiny.o");
    for (size_t i = 0; i < ENGINES; i++) {
        CHECK(find_fde((uintptr_t)address_of(engines[i], "relay")));
        CHECK(find_fde((uintptr_t)address_of(engines[i], "answer")));
        jitmem_engine_free(engines[i]);
    }
    CHECK_SIZE(fde_count, 0);
    finish(NULL);
}

static bool can_have_own_unwinder(void)
{
    return is_native_linux() && !host_is_static();
}

static const test_case cases[] = {
    CASE_IF(blocks_are_placed_within_their_reach, is_native_linux),
    CASE_IF(the_unwinder_gets_each_function_and_gives_it_back, can_have_own_unwinder),
};

TEST_MAIN(cases)
