/* The headers of the ELF files that we make for perf and GDB. */
#ifndef JM_TOOLS_ELF_H
#define JM_TOOLS_ELF_H

#include "base/bytes.h"
#include "base/elf.h"

/* The sections that a file may have, by their numbers there. */
enum {
    JM_TEXT_SECTION = 1,
    JM_NAMES_SECTION,
    JM_SYMBOLS_SECTION,
    JM_STRINGS_SECTION,
    JM_FRAMES_SECTION,
    JM_LINE_SECTION,
    JM_INFO_SECTION,
    JM_ABBREV_SECTION,
    JM_SEARCH_SECTION,
    JM_BUILD_ID_SECTION,
    JM_DEBUG_LINK_SECTION,
    JM_SECTIONS
};

/* The start of an ELF file that has code and local symbols. More sections may follow it. */
typedef struct jm_elf_headers {
    jm_elf_header file;
    jm_elf_segment code, note;
    char names[152];
    jm_elf_section sections[JM_SECTIONS];
} jm_elf_headers;

/* The header of the file that this library is in, for its processor; zeros if that is not ELF. */
jm_elf_header jm_own_elf_header(void);

/*
 * spans has the place of each section, and those that are empty are left out. The code has the
 * address that its offset gives, and is loaded from that part of the file if is_in_file.
 */
void jm_elf_headers_fill(jm_elf_headers *headers, const jm_file_range spans[JM_SECTIONS],
                         bool is_in_file);

/* perf 7.3 finds no source line for an address of a library below this. */
enum { JM_FIRST_CODE_OFFSET = 64 * JM_KIB };

typedef struct jm_build_id {
    uint32_t words[5];
} jm_build_id;

/* For a new file. No two may have the same, on any machine whose recordings meet. */
jm_build_id jm_new_build_id(const char *path);
/* The contents of JM_BUILD_ID_SECTION. */
void jm_elf_build_id_write(jm_writer *writer, const jm_build_id *id);

/* A section for the code at that address, whose bytes are at offset, or nowhere if that is 0. */
jm_elf_section jm_elf_code(jm_file_range code, size_t offset);
jm_elf_symbol jm_elf_function(size_t name, jm_file_range code, size_t section);

#endif
