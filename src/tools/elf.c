/* Fills in ELF headers. */
#include "tools/elf.h"

#include "os/os.h"

/* In the order of their numbers, after the name of code that has bytes. */
#define KEPT_NAME "\0.text.kept"
#define NAMES                                                                                      \
    KEPT_NAME "\0.text\0.shstrtab\0.symtab\0.strtab\0.eh_frame\0.debug_line\0.debug_info"          \
              "\0.debug_abbrev\0.eh_frame_hdr\0.note.gnu.build-id\0.gnu_debuglink"

_Static_assert(sizeof NAMES <= sizeof((jm_elf_headers *)0)->names, "the names must fit");

jm_elf_header jm_own_elf_header(void)
{
#ifdef __ELF__
    extern const jm_elf_header __ehdr_start __attribute__((weak, visibility("hidden")));
    if (&__ehdr_start)
        return __ehdr_start;
#endif
    return (jm_elf_header){0};
}

static void fill_sections(jm_elf_section *sections, const jm_file_range spans[JM_SECTIONS])
{
    static const uint8_t types[JM_SECTIONS] = {[JM_NAMES_SECTION] = JM_SHT_STRTAB,
                                               [JM_SYMBOLS_SECTION] = JM_SHT_SYMTAB,
                                               [JM_STRINGS_SECTION] = JM_SHT_STRTAB,
                                               [JM_BUILD_ID_SECTION] = JM_SHT_NOTE};
    const char *const names = NAMES, *name = names + sizeof KEPT_NAME;
    for (size_t index = JM_TEXT_SECTION; index < JM_SECTIONS; index++, name += strlen(name) + 1) {
        jm_file_range span = index == JM_NAMES_SECTION
                                 ? (jm_file_range){offsetof(jm_elf_headers, names), sizeof NAMES}
                                 : spans[index];
        if (span.size)
            sections[index] =
                (jm_elf_section){.name = (uint32_t)(name - names),
                                 .type = types[index] ? types[index] : JM_SHT_PROGBITS,
                                 .offset = span.offset,
                                 .size = span.size,
                                 .alignment = index == JM_BUILD_ID_SECTION ? 4 : 1};
    }
    /* Every symbol is local: entries that are still zeros are, and locals must come first. */
    jm_elf_section *table = &sections[JM_SYMBOLS_SECTION];
    table->link = JM_STRINGS_SECTION;
    table->info = (uint32_t)(table->size / sizeof(jm_elf_symbol));
    table->size = table->info * sizeof(jm_elf_symbol);
    table->entry_size = sizeof(jm_elf_symbol);
}

void jm_elf_headers_fill(jm_elf_headers *headers, const jm_file_range spans[JM_SECTIONS],
                         bool is_in_file)
{
    const jm_file_range text = spans[JM_TEXT_SECTION], note = spans[JM_BUILD_ID_SECTION];
    /* libdw takes a library's first segment to be at the start of the file. */
    const jm_file_range loaded = is_in_file ? (jm_file_range){0, text.offset + text.size} : text;
    *headers = (jm_elf_headers){.file = jm_own_elf_header(),
                                .code = {.type = JM_PT_LOAD,
                                         .flags = JM_PF_R | JM_PF_X,
                                         .address = loaded.offset,
                                         .physical_address = loaded.offset,
                                         .file_size = is_in_file ? loaded.size : 0,
                                         .size = loaded.size,
                                         .alignment = 1},
                                .note = {.type = JM_PT_NOTE,
                                         .flags = JM_PF_R,
                                         .offset = note.offset,
                                         .file_size = note.size,
                                         .alignment = 4},
                                .names = NAMES};
    jm_elf_header *file = &headers->file;
    file->type = is_in_file ? JM_ET_DYN : JM_ET_EXEC;
    file->entry = 0;
    file->header_size = sizeof *file;
    file->segments_offset = offsetof(jm_elf_headers, code);
    file->segment_size = sizeof headers->code;
    file->segment_count = note.size ? 2 : 1;
    file->sections_offset = offsetof(jm_elf_headers, sections);
    file->section_size = sizeof(jm_elf_section);
    file->section_count = JM_SECTIONS;
    file->names_section = JM_NAMES_SECTION;
    fill_sections(headers->sections, spans);
    headers->sections[JM_TEXT_SECTION] = jm_elf_code(text, 0);
    headers->sections[JM_TEXT_SECTION].offset = is_in_file ? text.offset : 0;
}

void jm_elf_build_id_write(jm_writer *writer, const jm_build_id *id)
{
    enum { BUILD_ID_NOTE = 3 };
    const uint32_t note[] = {sizeof "GNU", sizeof *id, BUILD_ID_NOTE};
    jm_put(writer, note, sizeof note);
    jm_put_text(writer, "GNU");
    jm_put(writer, id, sizeof *id);
}

jm_build_id jm_new_build_id(const char *path)
{
    jm_build_id id;
    uint64_t state = jm_nanoseconds() ^ (uintptr_t)path;
    for (size_t index = 0; index < sizeof id.words / sizeof *id.words; index++) {
        for (const char *letter = path; *letter; letter++)
            state = (state ^ state >> 29 ^ (unsigned char)*letter) * 0x9e3779b97f4a7c15U;
        id.words[index] = (uint32_t)(state >> 32);
    }
    return id;
}

jm_elf_section jm_elf_code(jm_file_range code, size_t offset)
{
    return (jm_elf_section){.name = offset ? 1 : sizeof KEPT_NAME,
                            .type = offset ? JM_SHT_PROGBITS : JM_SHT_NOBITS,
                            .flags = JM_SHF_ALLOC | JM_SHF_EXECINSTR,
                            .address = code.offset,
                            .offset = offset,
                            .size = code.size,
                            .alignment = 1};
}

jm_elf_symbol jm_elf_function(size_t name, jm_file_range code, size_t section)
{
    return (jm_elf_symbol){.name = (uint32_t)name,
                           .info = JM_STB_LOCAL << 4 | JM_STT_FUNC,
                           .section = (uint16_t)section,
                           .value = code.offset,
                           .size = code.size};
}
