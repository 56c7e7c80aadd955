/* Reads the headers of an ELF object, and says what a file is if it is something else. */
#include "engine/link/link.h"

bool jm_starts_with(const void *data, size_t size, const char *magic)
{
    return size >= strlen(magic) && memcmp(data, magic, strlen(magic)) == 0;
}

static bool is_bitcode(const unsigned char *data, size_t size)
{
    return jm_starts_with(data, size, "BC\xc0\xde") ||
           jm_starts_with(data, size, "\xde\xc0\x17\x0b");
}

bool jm_looks_like_object(const unsigned char *data, size_t size)
{
    return jm_starts_with(data, size, JM_ELF_MAGIC) || is_bitcode(data, size);
}

static int fail_kind(const jm_object *object, const char *what)
{
    return jm_fail(-ENOEXEC, "%.200s %s", object->name, what);
}

static const char *machine_name(unsigned machine)
{
    return machine == JM_EM_X86_64    ? "x86-64"
           : machine == JM_EM_AARCH64 ? "aarch64"
           : machine == JM_EM_386     ? "32-bit x86"
           : machine == JM_EM_RISCV   ? "riscv"
                                      : "unknown";
}

static int check_header(const jm_arch *arch, const jm_object *object)
{
    const jm_elf_header *header = (const jm_elf_header *)object->data;
    if (is_bitcode(object->data, object->size))
        return fail_kind(object, "is LLVM bitcode, not machine code; compile it without -flto");
    if (object->size == 0)
        return fail_kind(object, "is empty, not an ELF object or an archive");
    if (memcmp(object->data, JM_ELF_MAGIC, jm_min(object->size, sizeof header->magic)) != 0)
        return fail_kind(object, "is not an ELF object or an archive; compile it with cc -c");
    if (object->size < sizeof *header)
        return jm_fail_damaged(object, "it has only %zu bytes", object->size);
    if (header->word_class != JM_ELFCLASS64 || header->byte_order != JM_ELFDATA2LSB ||
        header->machine != arch->machine)
        return jm_fail(-ENOEXEC,
                       "%.200s is for another architecture (%s, ELF machine %u, class %u); "
                       "compile it for 64-bit %s",
                       object->name, machine_name(header->machine), header->machine,
                       header->word_class, arch->name);
    if (header->type == JM_ET_DYN)
        return fail_kind(object, "is a shared library or an executable, not a relocatable object; "
                                 "open it with dlopen, or load the output of cc -c");
    if (header->type != JM_ET_REL)
        return fail_kind(object, "is an executable or a core file, not a relocatable object; "
                                 "load the output of cc -c");
    return 0;
}

static int find_sections(jm_object *object, size_t *names_index)
{
    const jm_elf_header *header = (const jm_elf_header *)object->data;
    if (header->section_size != sizeof(jm_elf_section) || header->sections_offset == 0 ||
        header->sections_offset > object->size - sizeof(jm_elf_section))
        return jm_fail_damaged(object, "its section table is not within its %zu bytes",
                               object->size);
    object->headers = (const jm_elf_section *)(object->data + header->sections_offset);
    /* Counts that do not fit the header are in the first section's. */
    uint64_t count = header->section_count ? header->section_count : object->headers[0].size;
    if (count > (object->size - header->sections_offset) / sizeof(jm_elf_section))
        return jm_fail_damaged(object, "its %ju sections do not fit its %zu bytes",
                               (uintmax_t)count, object->size);
    object->section_count = (size_t)count;
    *names_index =
        header->names_section == JM_SHN_XINDEX ? object->headers[0].link : header->names_section;
    return 0;
}

static bool section_fits(const jm_object *object, const jm_elf_section *header)
{
    return header->offset <= object->size && header->size <= object->size - header->offset;
}

/* Sections that overlap could make the work grow with the square of the file's size. */
static int check_sections(const jm_object *object)
{
    uint64_t total = 0;
    for (size_t index = 1; index < object->section_count; index++) {
        const jm_elf_section *header = &object->headers[index];
        if (header->name >= object->section_names_size)
            return jm_fail_damaged(object, "section %zu has no valid name", index);
        if (header->type == JM_SHT_NOBITS)
            continue;
        total += header->size;
        if (!section_fits(object, header) || total > object->size)
            return jm_fail_damaged(object, "section %.200s does not fit its %zu bytes",
                                   jm_section_name(object, index), object->size);
    }
    return 0;
}

static int find_strings(const jm_object *object, size_t index, const char **strings, size_t *size)
{
    const jm_elf_section *header =
        index > 0 && index < object->section_count ? &object->headers[index] : NULL;
    if (!header || header->type != JM_SHT_STRTAB || header->size == 0 ||
        !section_fits(object, header) || object->data[header->offset + header->size - 1] != '\0')
        return jm_fail_damaged(object, "section %zu is not a string table", index);
    *strings = (const char *)object->data + header->offset;
    *size = (size_t)header->size;
    return 0;
}

static int take_symbols(jm_object *object, size_t index)
{
    const jm_elf_section *header = &object->headers[index];
    if (object->entries || header->entry_size != sizeof(jm_elf_symbol) ||
        header->size % sizeof(jm_elf_symbol) != 0 || header->info == 0 ||
        header->info > header->size / sizeof(jm_elf_symbol))
        return jm_fail_damaged(object, "section %zu is not a valid symbol table", index);
    object->entries = (const jm_elf_symbol *)(object->data + header->offset);
    object->symbol_count = (size_t)header->size / sizeof(jm_elf_symbol);
    object->local_count = header->info;
    return find_strings(object, header->link, &object->names, &object->names_size);
}

static int find_symbols(jm_object *object)
{
    size_t large_count = SIZE_MAX;
    int error = 0;
    for (size_t index = 1; index < object->section_count && !error; index++) {
        const jm_elf_section *header = &object->headers[index];
        if (header->type == JM_SHT_SYMTAB)
            error = take_symbols(object, index);
        if (header->type == JM_SHT_SYMTAB_SHNDX) {
            object->large_indexes = (const jm_elf_word *)(object->data + header->offset);
            large_count = (size_t)header->size / sizeof(jm_elf_word);
        }
    }
    if (!error && large_count < object->symbol_count)
        return jm_fail_damaged(object, "it has section indexes for only %zu symbols", large_count);
    return error;
}

static int check_names(const jm_object *object)
{
    for (size_t index = 0; index < object->symbol_count; index++) {
        const jm_elf_symbol *entry = &object->entries[index];
        if (entry->name >= object->names_size)
            return jm_fail_damaged(object, "symbol %zu has no valid name", index);
        if (entry->section == JM_SHN_COMMON &&
            strcmp(object->names + entry->name, "__gnu_lto_slim") == 0)
            return fail_kind(object,
                             "holds GCC's LTO bitcode, not machine code; compile it without "
                             "-flto or with -ffat-lto-objects");
    }
    return 0;
}

int jm_object_open(const jm_arch *arch, jm_object *object)
{
    size_t names = 0;
    int error = check_header(arch, object);
    if (!error)
        error = find_sections(object, &names);
    if (!error)
        error = find_strings(object, names, &object->section_names, &object->section_names_size);
    if (!error)
        error = check_sections(object);
    if (!error)
        error = find_symbols(object);
    return error ? error : check_names(object);
}

const char *jm_section_name(const jm_object *object, size_t index)
{
    return index > 0 ? object->section_names + object->headers[index].name : "";
}

size_t jm_symbol_section(const jm_object *object, size_t index)
{
    size_t section = object->entries[index].section;
    if (section == JM_SHN_XINDEX && object->large_indexes)
        return object->large_indexes[index].value;
    return section < JM_SHN_LORESERVE ? section : SIZE_MAX;
}

const char *jm_symbol_name(const jm_object *object, size_t index)
{
    const jm_elf_symbol *entry = &object->entries[index];
    size_t section = jm_symbol_section(object, index);
    if (jm_type_of(entry) == JM_STT_SECTION && section < object->section_count)
        return jm_section_name(object, section);
    return object->names + entry->name;
}
