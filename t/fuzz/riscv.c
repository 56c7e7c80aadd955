/* Stands in for riscv64.c, as processors.c does for aarch64.c. */
#include "engine/link/link.h"

#ifndef __riscv
#define __riscv 1
#define __riscv_float_abi_double 1
#endif
#include "engine/arch/riscv64.c" // NOLINT(bugprone-suspicious-include)
