/*
 * Stands in for arch.c and aarch64.c, so that on x86-64 the fuzzers can link for aarch64 too. That
 * needs all of aarch64.c but its assembly, since nothing that they link is run.
 */
#include "linking.h"

#include "base/elf.h"
#include "engine/arch.h"

#ifdef __x86_64__
#define __AARCH64EL__ 1
#define __sync_val_compare_and_swap(at, expected, desired) (*(at) = (expected) + (desired))
#define __asm__(text)                                                                              \
    void jm_aarch64_tls_descriptor(void)                                                           \
    {                                                                                              \
    }
#endif
#include "engine/aarch64.c" // NOLINT(bugprone-suspicious-include)

static bool is_aarch64_wanted;

void want_aarch64(bool is_wanted)
{
    is_aarch64_wanted = is_wanted;
}

const jm_arch *jm_arch_host(void)
{
    return jm_arch_x86_64() && !is_aarch64_wanted ? jm_arch_x86_64() : jm_arch_aarch64();
}
