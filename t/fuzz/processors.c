/*
 * Stands in for arch.c and aarch64.c, so that on x86-64 the fuzzers can link for aarch64 too. That
 * needs no code for that processor, since nothing that they link is run.
 */
#include "linking.h"

#include "base/elf.h"
#include "engine/arch/arch.h"

#ifdef __x86_64__
#define __AARCH64EL__ 1
#endif
#include "engine/arch/aarch64.c" // NOLINT(bugprone-suspicious-include)

#ifdef __x86_64__
jm_function jm_aarch64_find_helper(const char *name)
{
    return jm_has_prefix(name, "__aarch64_") ? (jm_function)jm_aarch64_find_helper : NULL;
}

jm_function jm_aarch64_tls_descriptor(void)
{
    return NULL;
}
#endif

static unsigned wanted;

void want_processor(unsigned switches)
{
    wanted = switches;
}

const jm_arch *jm_arch_host(void)
{
    if (wanted & FOR_RISCV64)
        return jm_arch_riscv64();
    return jm_arch_x86_64() && !(wanted & FOR_AARCH64) ? jm_arch_x86_64() : jm_arch_aarch64();
}
