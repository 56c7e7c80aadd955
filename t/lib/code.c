/* Encodes "return N" for each processor, and catches faults. */
#include "code.h"

#include "check.h"
#include "process.h"
#include "system.h"

#include <setjmp.h>
#include <signal.h>
#include <string.h>

/* Sanitizers would look at the bytes before a function, and report the faults that are wanted. */
#if __has_attribute(no_sanitize)
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))
#else
#define UNCHECKED
#endif

size_t code_write(void *at, int value)
{
    CHECK(value >= 0 && value < CODE_VALUES);
    const uint32_t bits = (uint32_t)value;
#if defined(__x86_64__) || defined(__i386__)
    uint8_t code[] = {0xb8, 0, 0, 0, 0, 0xc3}; /* mov eax, value; ret */
    memcpy(code + 1, &bits, sizeof bits);
#elif defined(__aarch64__)
    const uint32_t code[] = {
        0x52800000 | (bits & 0xffff) << 5, /* movz w0, low half */
        0x72a00000 | (bits >> 16) << 5,    /* movk w0, high half, lsl 16 */
        0xd65f03c0,                        /* ret */
    };
#elif defined(__riscv) && __riscv_xlen == 64
    const uint32_t code[] = {
        0x00000537 | ((bits + 0x800) & 0xfffff000), /* lui a0, high part, as the low is signed */
        0x0005051b | bits << 20,                    /* addiw a0, a0, low part */
        0x00008067,                                 /* ret */
    };
#elif defined(__ARMEL__) && __ARM_ARCH >= 7
    const uint32_t code[] = {
        0xe3000000 | (bits & 0xf000) << 4 | (bits & 0xfff),     /* movw r0, low half */
        0xe3400000 | (bits >> 28) << 16 | (bits >> 16 & 0xfff), /* movt r0, high half */
        0xe12fff1e,                                             /* bx lr */
    };
#elif defined(__powerpc64__) && _CALL_ELF == 2
    const uint32_t code[] = {
        0x3c600000 | bits >> 16,      /* lis r3, high half */
        0x60630000 | (bits & 0xffff), /* ori r3, r3, low half */
        0x4e800020,                   /* blr */
    };
#elif defined(__s390x__)
    uint8_t code[] = {0xc0, 0x21, 0, 0, 0, 0, 0x07, 0xfe}; /* lgfi %r2, value; br %r14 */
    memcpy(code + 2, &bits, sizeof bits);
#else
    const uint32_t code[] = {bits};
    test_skip("the tests have no machine code for this processor");
#endif
    memcpy(at, code, sizeof code);
    return sizeof code;
}

UNCHECKED int code_run(const void *code)
{
    int (*function)(void) = NULL;
    memcpy((void *)&function, (const void *)&code, sizeof function);
    return function();
}

size_t code_count_leading(const unsigned char *code, size_t size, unsigned char byte)
{
    size_t count = 0;
    while (count < size && code[count] == byte)
        count++;
    return count;
}

static sigjmp_buf recovery;

static void recover(int signal_number)
{
    siglongjmp(recovery, signal_number);
}

static bool survives(void (*access)(void *), void *address)
{
    const struct sigaction handler = {.sa_handler = recover};
    struct sigaction old_segv;
    struct sigaction old_bus;
    CHECK_SYSTEM(sigaction(SIGSEGV, &handler, &old_segv));
    CHECK_SYSTEM(sigaction(SIGBUS, &handler, &old_bus)); /* what macOS raises */
    volatile bool survived = false;
    if (sigsetjmp(recovery, 1) == 0) {
        access(address);
        survived = true;
    }
    CHECK_SYSTEM(sigaction(SIGSEGV, &old_segv, NULL));
    CHECK_SYSTEM(sigaction(SIGBUS, &old_bus, NULL));
    return survived;
}

UNCHECKED static void read_byte(void *address)
{
    /* Stored, because emulators drop a load whose result is unused. */
    volatile char copy = *(volatile char *)address;
    (void)copy;
}

UNCHECKED static void rewrite_byte(void *address)
{
    volatile char *byte = address;
    const char value = *byte;
    *byte = value;
}

static void call(void *address)
{
    code_run(address);
}

bool can_read(const void *address)
{
    return survives(read_byte, (void *)address);
}

bool can_write(void *address)
{
    mapping found;
    if (!survives(rewrite_byte, address))
        return false;
    /* Where the kernel does not keep to it, we can only check that it was asked. */
    if (!system_has(FIRM_PROTECTION) && mapping_find(address, &found) && found.inode &&
        found.permissions[3] == 'p')
        return found.permissions[1] == 'w';
    return true;
}

bool can_run(const void *code)
{
    return survives(call, (void *)code);
}
