/* Fills in ELF headers. */
#include "tools/elf.h"

#include <stddef.h>

#define NAMES "\0.text\0.symtab\0.strtab\0.shstrtab\0.text.kept"

enum { TEXT_NAME = 1, SYMBOLS_NAME = 7, STRINGS_NAME = 15, NAMES_NAME = 23, KEPT_NAME = 33 };

jm_elf_header jm_own_elf_header(void)
{
#ifdef __ELF__
    extern const jm_elf_header __ehdr_start __attribute__((weak, visibility("hidden")));
    if (&__ehdr_start)
        return __ehdr_start;
#endif
    return (jm_elf_header){0};
}

static jm_elf_section section(uint32_t name, uint32_t type, jm_span span)
{
    return (jm_elf_section){
        .name = name, .type = type, .offset = span.offset, .size = span.size, .alignment = 1};
}

jm_elf_headers jm_elf_headers_for(jm_span text, bool is_in_file, jm_span symbols, jm_span strings)
{
    jm_elf_headers headers = {.file = jm_own_elf_header(), .names = NAMES};
    jm_elf_header *file = &headers.file;
    file->type = is_in_file ? JM_ET_DYN : JM_ET_EXEC;
    file->entry = 0;
    file->header_size = sizeof *file;
    file->segments_offset = offsetof(jm_elf_headers, segment);
    file->segment_size = sizeof headers.segment;
    file->segment_count = 1;
    file->sections_offset = offsetof(jm_elf_headers, sections);
    file->section_size = sizeof(jm_elf_section);
    file->section_count = JM_SECTIONS;
    file->names_section = JM_NAMES_SECTION;

    jm_span stored = is_in_file ? text : (jm_span){0, 0};
    headers.segment = (jm_elf_segment){.type = JM_PT_LOAD,
                                       .flags = JM_PF_R | JM_PF_X,
                                       .offset = stored.offset,
                                       .address = text.offset,
                                       .physical_address = text.offset,
                                       .file_size = stored.size,
                                       .size = text.size,
                                       .alignment = 1};
    jm_elf_section *code = &headers.sections[JM_TEXT_SECTION];
    *code = section(TEXT_NAME, JM_SHT_NOBITS, stored);
    code->flags = JM_SHF_ALLOC | JM_SHF_EXECINSTR;
    code->address = text.offset;
    code->size = text.size;

    /* Every symbol is local: entries that are still zeros are, and locals must come first. */
    jm_elf_section *table = &headers.sections[JM_SYMBOLS_SECTION];
    *table = section(SYMBOLS_NAME, JM_SHT_SYMTAB, symbols);
    table->link = JM_STRINGS_SECTION;
    table->info = (uint32_t)(symbols.size / sizeof(jm_elf_symbol));
    table->size = table->info * sizeof(jm_elf_symbol);
    table->entry_size = sizeof(jm_elf_symbol);
    headers.sections[JM_STRINGS_SECTION] = section(STRINGS_NAME, JM_SHT_STRTAB, strings);
    headers.sections[JM_NAMES_SECTION] = section(
        NAMES_NAME, JM_SHT_STRTAB, (jm_span){offsetof(jm_elf_headers, names), sizeof NAMES});
    return headers;
}

jm_elf_section jm_elf_kept_code(jm_span code, size_t offset)
{
    jm_elf_section kept = section(KEPT_NAME, JM_SHT_PROGBITS, (jm_span){offset, code.size});
    kept.flags = JM_SHF_ALLOC | JM_SHF_EXECINSTR;
    kept.address = code.offset;
    return kept;
}

jm_elf_symbol jm_elf_function(size_t name, uintptr_t address, size_t size)
{
    return (jm_elf_symbol){.name = (uint32_t)name,
                           .info = JM_STB_LOCAL << 4 | JM_STT_FUNC,
                           .section = JM_TEXT_SECTION,
                           .value = address,
                           .size = size};
}
