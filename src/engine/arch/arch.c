/* The processors that have an engine. */
#include "engine/arch/arch.h"

const jm_arch *jm_arch_host(void)
{
    const jm_arch *const all[] = {jm_arch_aarch64(), jm_arch_riscv64(), jm_arch_x86_64()};
    for (size_t index = 0; index < sizeof all / sizeof all[0]; index++)
        if (all[index])
            return all[index];
    return NULL;
}
