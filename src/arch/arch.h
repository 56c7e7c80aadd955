/*
 * What differs between processors. Each has a header beside this one, which defines:
 *
 *   JM_TRAP               a byte that repeats to instructions that raise a signal
 *   JM_FETCH_IS_COHERENT  whether every core's fetch of instructions sees stores by itself
 *
 * and may define:
 *
 *   JM_SAMPLE(value)      a function that returns a value below 128, as elements of the header's
 *                         type jm_instruction; it starts with the mark that an indirect call may
 *                         need. Without it the library cannot try out whether code runs
 *   JM_FRAME_ABI          which initialises a jm_frame_abi, and needs the next
 *   JM_ENTRY_RULES        the DWARF call frame instructions for the state at a function's entry
 *   JM_EMPTY_FUNCTION     one that only returns, for the assembler
 *   JM_THREAD_POINTER     the instruction that reads that into %0; an engine needs it
 *   JM_TLS_BIAS           what the C library's __tls_get_addr adds to an offset
 *   JM_FLUSH_CODE         a function for jm_flush_code, where the compiler's may do nothing
 *   JM_VALGRIND_REQUEST   see jm_quiet_valgrind
 */
#ifndef JM_ARCH_ARCH_H
#define JM_ARCH_ARCH_H

#include "base/basics.h"

/* What unwinding needs to know. Registers have DWARF's numbers. */
typedef struct jm_frame_abi {
    uint8_t registers; /* 0 on a processor that we do not know */
    uint8_t stack_pointer, frame_pointer, return_address;
    uint8_t pushed_by_call;           /* bytes */
    uint8_t push_size, prologue_size; /* of the usual prologue's first instruction, and of both */
    bool signs_returns;
} jm_frame_abi;

#if defined __x86_64__ || defined __i386__
#include "arch/x86.h"
#elif defined __AARCH64EL__
#include "arch/aarch64.h"
#elif defined __riscv
#include "arch/riscv.h"
#elif defined __ARMEL__
#include "arch/arm.h"
#elif defined __powerpc__
#include "arch/powerpc.h"
#elif defined __s390x__
#include "arch/s390x.h"
#else
enum { JM_TRAP = 0, JM_FETCH_IS_COHERENT = false };
#endif

#ifndef JM_FRAME_ABI
#define JM_FRAME_ABI                                                                               \
    {                                                                                              \
        0                                                                                          \
    }
#define JM_ENTRY_RULES 0
#endif
#ifndef JM_TLS_BIAS
#define JM_TLS_BIAS 0
#endif
#ifndef JM_FLUSH_CODE
#define JM_FLUSH_CODE __builtin___clear_cache
#endif

/* 0 on a processor that has no engine. */
static inline uintptr_t jm_thread_pointer(void)
{
    uintptr_t pointer = 0;
#ifdef JM_THREAD_POINTER
    __asm__(JM_THREAD_POINTER : "=r"(pointer));
#endif
    return pointer;
}

/* Brings the instruction caches up to date. Other cores may still run what they have fetched. */
static inline void jm_flush_code(uintptr_t address, size_t size)
{
    JM_FLUSH_CODE((char *)jm_pointer(address), (char *)jm_pointer(address + size));
}

/*
 * Keeps valgrind from reporting this thread's errors, or lets it again. A header may define the
 * request as the instructions that valgrind watches for, which do nothing elsewhere.
 */
static inline void jm_quiet_valgrind(bool is_quiet)
{
    enum { CHANGE_ERROR_DISABLEMENT = 0x1801 };
    const uintptr_t words[6] = {CHANGE_ERROR_DISABLEMENT, is_quiet ? 1 : UINTPTR_MAX};
#ifdef JM_VALGRIND_REQUEST
    JM_VALGRIND_REQUEST(words);
#else
    (void)words;
#endif
}

static inline void jm_fill_traps(unsigned char *code, size_t size)
{
    memset(code, JM_TRAP, size);
}

/* Copies bytes; at one stroke if they land inside one aligned 8-byte word. */
void jm_store_code(unsigned char *code, const void *bytes, size_t size);

/* Readable room before any code, since clang's -fsanitize=function reads the bytes before a
 * function. */
enum { JM_GUARD_SIZE = 16 };

enum { JM_SAMPLE_SIZE = 12 };

/* False on a processor that we do not know. */
bool jm_sample_write(unsigned char *code, unsigned value);
unsigned jm_sample_call(uintptr_t address);

#endif
