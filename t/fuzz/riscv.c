/* Stands in for riscv64*.c, as processors.c does for aarch64.c. */
#include "engine/link/link.h"

#ifndef __riscv
#define __riscv 1
#define __riscv_float_abi_double 1

jm_function jm_riscv64_find_helper(const char *name)
{
    return jm_has_prefix(name, "__riscv_") ? (jm_function)jm_riscv64_find_helper : NULL;
}
#endif
#include "engine/arch/riscv64.c"         // NOLINT(bugprone-suspicious-include)
#include "engine/arch/riscv64_prepare.c" // NOLINT(bugprone-suspicious-include)
