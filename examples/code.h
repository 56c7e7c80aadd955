/* Machine code that is being written, for both of the example JITs. */
#ifndef EXAMPLES_CODE_H
#define EXAMPLES_CODE_H

#include <stddef.h>
#include <stdint.h>

/* With NULL bytes only the size grows, so a first pass can measure what a second one writes. */
struct code {
    unsigned char *bytes;
    size_t size;
    uintptr_t address; /* where the first byte will run, if the code needs to know */
};

/* Where the next byte will run. */
static inline uintptr_t next_address(const struct code *code)
{
    return code->address + code->size;
}

/* Appends the low count bytes of value, least significant first. */
static inline void emit_integer(struct code *code, uint64_t value, unsigned count)
{
    for (unsigned index = 0; index < count; index++, code->size++)
        if (code->bytes)
            code->bytes[code->size] = (unsigned char)(value >> 8 * index);
}

/* Appends an aarch64 instruction. */
static inline void emit_word(struct code *code, uint32_t instruction)
{
    emit_integer(code, instruction, 4);
}

/* Appends x86-64 instructions that have no zero byte. */
static inline void emit_string(struct code *code, const char *bytes)
{
    for (; *bytes; bytes++)
        emit_integer(code, (unsigned char)*bytes, 1);
}

#endif
