/* Objects and archives that no compiler would make: a fixture spoilt, or a file built from parts.
 */
#ifndef TEST_OBJECTS_H
#define TEST_OBJECTS_H

#include "engines.h"

#include "base/elf.h"

/* The copy that a case spoils, by the name of "spoilt.o". */
extern unsigned char spoilt_bytes[32 * KIB];
extern jitmem_input spoilt;

void start_from(const char *name);
jm_elf_section *spoilt_sections(void);
jm_elf_section *section_named(const char *name);
jm_elf_symbol *symbol_named(const char *name);

/* Links input, which runs nothing, and checks that all memory is returned. Gives the result. */
int link_result(jitmem_input input);
#define CHECK_REFUSED(error, ...)                                                                  \
    (CHECK_RESULT(link_result(spoilt), error), CHECK_MESSAGE("spoilt.o", __VA_ARGS__))

/* A resolver that gives its context for every name, so that a damaged one does not end a load. */
void *resolve_anything(void *context, const char *name);

/*
 * These add to the object that is being built, and return an index. Local symbols come first. A
 * section with no bytes of its own keeps the offset in its header. The macros take fields.
 */
#define ADD_SECTION(bytes, ...) add_section((jm_elf_section){__VA_ARGS__}, bytes)
#define ADD_SYMBOL(...) add_symbol((jm_elf_symbol){__VA_ARGS__})
uint32_t add_string(const char *text);
uint16_t add_section(jm_elf_section header, const void *bytes);
uint32_t add_symbol(jm_elf_symbol symbol);
enum { GLOBAL = JM_STB_GLOBAL << 4, CODE_FLAGS = JM_SHF_ALLOC | JM_SHF_EXECINSTR };

/* The relocation that gives a 32-bit distance. */
#ifdef __aarch64__
enum { DISTANCE_32 = 261 };
#elif defined __riscv
enum { DISTANCE_32 = 57 };
#else
enum { DISTANCE_32 = 2 };
#endif

void add_member(const char *name, const void *bytes, size_t size);

/* Each result is named "built", and lasts until the next of its kind is begun. */
jitmem_input end_object(void);
jitmem_input end_archive(void);

#endif
