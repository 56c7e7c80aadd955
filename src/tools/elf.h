/* The headers of the ELF files that we make for perf and GDB. */
#ifndef JM_TOOLS_ELF_H
#define JM_TOOLS_ELF_H

#include "base/basics.h"
#include "base/elf.h"

enum { JM_TEXT_SECTION = 1, JM_SYMBOLS_SECTION, JM_STRINGS_SECTION, JM_NAMES_SECTION, JM_SECTIONS };

/* The start of an ELF file that has code and local symbols. */
typedef struct jm_elf_headers {
    jm_elf_header file;
    jm_elf_segment segment;
    char names[48];
    jm_elf_section sections[JM_SECTIONS];
} jm_elf_headers;

/* The header of the file that this library is in, for its processor; zeros if that is not ELF. */
jm_elf_header jm_own_elf_header(void);

/* The code has the address that text.offset gives, and is loaded from that part of the file if
 * is_in_file. */
jm_elf_headers jm_elf_headers_for(jm_span text, bool is_in_file, jm_span symbols, jm_span strings);
/* A section for the code at that address, whose bytes are at offset. */
jm_elf_section jm_elf_kept_code(jm_span code, size_t offset);
jm_elf_symbol jm_elf_function(size_t name, uintptr_t address, size_t size);

#endif
