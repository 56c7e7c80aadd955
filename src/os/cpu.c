/* What differs between processors: cache maintenance, traps, and a sample of machine code. */
#include "os/os.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>
#endif

#if defined __x86_64__ || defined __i386__

void jm_sync_code(uintptr_t address, size_t size)
{
    /* Instruction fetch is coherent with stores here. */
    (void)address;
    (void)size;
}

#else

/* Another core may have fetched the old instructions already; an interrupt makes it fetch again. */
static void sync_other_cores(void)
{
#ifdef SYS_membarrier
    enum { SYNC_CORE = 1 << 5, REGISTER_SYNC_CORE = 1 << 6 }; /* MEMBARRIER_CMD_*, Linux 4.16 */
    if (syscall(SYS_membarrier, SYNC_CORE, 0, 0) != 0 && errno == EPERM &&
        syscall(SYS_membarrier, REGISTER_SYNC_CORE, 0, 0) == 0)
        syscall(SYS_membarrier, SYNC_CORE, 0, 0);
#endif
}

void jm_sync_code(uintptr_t address, size_t size)
{
    __builtin___clear_cache((char *)jm_pointer(address), (char *)jm_pointer(address + size));
    sync_other_cores();
}

#endif

void jm_fill_traps(unsigned char *code, size_t size)
{
#if defined __x86_64__ || defined __i386__
    memset(code, 0xcc, size); /* int3 */
#else
    memset(code, 0, size);           /* udf #0 on aarch64, and defined as illegal on riscv */
#endif
}

void jm_store_code(unsigned char *code, const void *bytes, size_t size)
{
#if ATOMIC_LLONG_LOCK_FREE == 2
    typedef _Atomic uint64_t word;
#else
    typedef uintptr_t volatile word; /* the widest store that needs no libatomic */
#endif
    size_t offset = (uintptr_t)code % sizeof(word);
    if (size > sizeof(word) - offset) {
        memmove(code, bytes, size);
        return;
    }
    word *whole = (word *)(code - offset);
    __typeof__(*whole + 0) value = *whole;
    memcpy((unsigned char *)&value + offset, bytes, size);
    *whole = value;
}

bool jm_sample_write(unsigned char *code, unsigned value)
{
    memset(code, 0, JM_SAMPLE_SIZE);
#if defined __x86_64__ || defined __i386__
    const unsigned char sample[] = {0xb8, (unsigned char)value, 0, 0, 0, /* mov eax, value */
                                    0xc3};                               /* ret */
#elif defined __AARCH64EL__
    const uint32_t sample[] = {0x52800000 | value << 5, /* mov w0, #value */
                               0xd65f03c0};             /* ret */
#elif defined __riscv
    const uint32_t sample[] = {0x00000513 | value << 20, /* li a0, value */
                               0x00008067};              /* ret */
#else
    const unsigned char sample[] = {0};
    (void)value;
#endif
    memcpy(code, sample, sizeof sample);
    return sizeof sample > 1;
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
