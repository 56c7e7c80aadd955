/*
 * Outline atomics, named like __aarch64_ldadd4_acq_rel, are only in the static runtime. Each of
 * ours serves every memory order, by being the strongest.
 */
#include "engine/arch/arch.h"

#if defined __AARCH64EL__ && defined __LP64__ && defined __ELF__

#define ORDER __ATOMIC_SEQ_CST
#define ATOMIC(name, size, bits, call)                                                             \
    static uint##bits##_t name##size(uint##bits##_t value, uint##bits##_t *at)                     \
    {                                                                                              \
        uint##bits##_t old = (call);                                                               \
        __atomic_thread_fence(ORDER);                                                              \
        return old;                                                                                \
    }
#define COMPARE_AND_SWAP(size, type)                                                               \
    static type cas##size(type expected, type desired, type(*at))                                  \
    {                                                                                              \
        return __sync_val_compare_and_swap(at, expected, desired);                                 \
    }
#define ATOMICS(size, bits)                                                                        \
    COMPARE_AND_SWAP(size, uint##bits##_t)                                                         \
    ATOMIC(swp, size, bits, __atomic_exchange_n(at, value, ORDER))                                 \
    ATOMIC(ldadd, size, bits, __atomic_fetch_add(at, value, ORDER))                                \
    ATOMIC(ldclr, size, bits, __atomic_fetch_and(at, (uint##bits##_t) ~value, ORDER))              \
    ATOMIC(ldeor, size, bits, __atomic_fetch_xor(at, value, ORDER))                                \
    ATOMIC(ldset, size, bits, __atomic_fetch_or(at, value, ORDER))
ATOMICS(1, 8)
ATOMICS(2, 16)
ATOMICS(4, 32)
ATOMICS(8, 64)
COMPARE_AND_SWAP(16, __uint128_t)

#define HELPER(name)                                                                               \
    {                                                                                              \
        "__aarch64_" #name "_", (jm_function)(name)                                                \
    }
#define HELPERS(name) HELPER(name##1), HELPER(name##2), HELPER(name##4), HELPER(name##8)

jm_function jm_aarch64_find_helper(const char *name)
{
    static const struct {
        const char *prefix;
        jm_function function;
    } helpers[] = {HELPERS(cas),   HELPER(cas16),  HELPERS(swp),  HELPERS(ldadd),
                   HELPERS(ldclr), HELPERS(ldeor), HELPERS(ldset)};
    for (size_t index = 0; index < sizeof helpers / sizeof helpers[0]; index++)
        if (jm_has_prefix(name, helpers[index].prefix))
            return helpers[index].function;
    return NULL;
}

#undef ORDER
#undef ATOMIC
#undef COMPARE_AND_SWAP
#undef ATOMICS
#undef HELPER
#undef HELPERS

#endif
