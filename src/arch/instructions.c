/* Storing and running instructions, on whichever processor this is. */
#include "arch/arch.h"

#include <limits.h>
#include <stdatomic.h>

void jm_store_code(unsigned char *code, const void *bytes, size_t size)
{
#if ATOMIC_LLONG_LOCK_FREE == 2
    typedef uint64_t __attribute__((aligned(8))) word;
#else
    typedef uintptr_t word; /* the widest store that needs no libatomic */
#endif
    uint32_t instruction;
    if (size == sizeof instruction && (uintptr_t)code % sizeof instruction == 0) {
        memcpy(&instruction, bytes, sizeof instruction);
        __atomic_store_n((uint32_t *)code, instruction, __ATOMIC_RELEASE);
        return;
    }
    size_t offset = (uintptr_t)code % sizeof(word);
    if (size > sizeof(word) - offset) {
        memmove(code, bytes, size);
        return;
    }
    word mask = 0, bits = 0;
    for (size_t index = 0; index < size; index++) {
        const size_t place = offset + index;
        const size_t shift =
            CHAR_BIT * (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? sizeof(word) - 1 - place : place);
        mask |= (word)UCHAR_MAX << shift;
        bits |= (word)((const unsigned char *)bytes)[index] << shift;
    }
    /* Another thread may be patching the word's other bytes. */
    word *whole = (word *)(code - offset);
    word old = __atomic_load_n(whole, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(whole, &old, (old & ~mask) | bits, true, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED))
        continue;
}

bool jm_sample_write(unsigned char *code, unsigned value)
{
    memset(code, 0, JM_SAMPLE_SIZE);
#ifdef JM_SAMPLE
    const jm_instruction sample[] = {JM_SAMPLE(value)};
    _Static_assert(sizeof sample <= JM_SAMPLE_SIZE, "the sample is too long");
    memcpy(code, sample, sizeof sample);
    return true;
#else
    (void)value;
    return false;
#endif
}

/* The sample has no type signature in front of it for clang's UBSan to read. */
#if defined __clang__ && __clang_major__ >= 17
__attribute__((no_sanitize("function")))
#endif
unsigned
jm_sample_call(uintptr_t address)
{
    return ((unsigned (*)(void))address)();
}
