/* What -msave-restore calls to save and restore registers is only in the static runtime. */
#include "engine/arch/arch.h"

#if defined __riscv && defined __LP64__ && defined __ELF__ && defined __riscv_float_abi_double

#define COUNTS(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12)
#define DECLARE(count) void __riscv_save_##count(void), __riscv_restore_##count(void);
#define LIST(count)                                                                                \
    {"__riscv_save_" #count, __riscv_save_##count},                                                \
        {"__riscv_restore_" #count, __riscv_restore_##count},

COUNTS(DECLARE)

jm_function jm_riscv64_find_helper(const char *name)
{
    static const jm_substitute routines[] = {COUNTS(LIST){NULL, NULL}};
    return jm_substitute_find(routines, name);
}

#undef COUNTS
#undef DECLARE
#undef LIST

#endif
