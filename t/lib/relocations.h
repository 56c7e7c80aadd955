/* Code, addresses and relocations for the object that objects.h is building. */
#ifndef TEST_RELOCATIONS_H
#define TEST_RELOCATIONS_H

#include "objects.h"

/* The relocation that gives a whole address. */
#ifdef __aarch64__
enum { ADDRESS_64 = 257 };
#elif defined __riscv
enum { ADDRESS_64 = 2 };
#else
enum { ADDRESS_64 = 1 };
#endif

/* A string literal that may hold zeros. */
typedef struct literal {
    const char *bytes;
    size_t size;
} literal;

// clang-format off
#define LITERAL(text) {text, sizeof(text) - 1}
// clang-format on

jm_elf_relocation relocation_at(size_t offset, uint32_t type, uint32_t symbol, int64_t addend);
void add_relocations(uint16_t section, const jm_elf_relocation *entries, size_t count);

/* These return an index. */
uint16_t add_code(const void *bytes, size_t size);
uint16_t add_data(const char *name, const void *bytes, size_t size);
uint32_t add_import(const char *name);
uint32_t add_global(const char *name, uint16_t section, size_t offset);

/* Ends the object, and gives a copy that lasts as long as the case. */
jitmem_input keep_object(const char *name);

/* Loads into the case's mapper. */
jitmem_engine *load_inputs(const jitmem_input *inputs, size_t count, jitmem_engine_options options);

#endif
