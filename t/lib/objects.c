/* Spoils fixtures, and builds objects and archives. */
#include "objects.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

unsigned char spoilt_bytes[32 * KIB];
jitmem_input spoilt;

static const jm_elf_header *const spoilt_header = (jm_elf_header *)spoilt_bytes;

void start_from(const char *name)
{
    const jitmem_input original = fixture(name);
    CHECK_AT_MOST(original.size, sizeof spoilt_bytes);
    memcpy(spoilt_bytes, original.data, original.size);
    spoilt = (jitmem_input){"spoilt.o", spoilt_bytes, original.size};
}

jm_elf_section *spoilt_sections(void)
{
    return (jm_elf_section *)(spoilt_bytes + spoilt_header->sections_offset);
}

static const char *string_at(size_t section, size_t offset)
{
    return (const char *)spoilt_bytes + spoilt_sections()[section].offset + offset;
}

jm_elf_section *section_named(const char *name)
{
    for (size_t i = 0; i < spoilt_header->section_count; i++)
        if (strcmp(string_at(spoilt_header->names_section, spoilt_sections()[i].name), name) == 0)
            return &spoilt_sections()[i];
    FAIL("there is no section %s", name);
}

jm_elf_symbol *symbol_named(const char *name)
{
    const jm_elf_section *table = section_named(".symtab");
    jm_elf_symbol *symbols = (jm_elf_symbol *)(spoilt_bytes + table->offset);
    for (size_t i = 0; i < table->size / sizeof *symbols; i++)
        if (strcmp(string_at(table->link, symbols[i].name), name) == 0)
            return &symbols[i];
    FAIL("there is no symbol %s", name);
}

int link_result(jitmem_input input)
{
    jitmem_engine *engine = NULL;
    const int result = try_inputs(&input, 1, OPTIONS(.flags = JITMEM_ENGINE_LINK_ONLY), &engine);
    finish(engine);
    return result;
}

void *resolve_anything(void *context, const char *name)
{
    return *name ? context : NULL;
}

typedef struct buffer {
    unsigned char *data;
    size_t size, capacity;
    size_t zeros; /* that it starts with */
} buffer;

static buffer object = {.zeros = sizeof(jm_elf_header)};
static buffer sections = {.zeros = sizeof(jm_elf_section)};
static buffer symbols = {.zeros = sizeof(jm_elf_symbol)};
static buffer strings = {.zeros = 1};
static buffer archive;
static uint32_t local_count = 1;

/* Returns the offset of the bytes. */
static size_t append(buffer *self, const void *bytes, size_t size)
{
    const size_t offset = self->size ? self->size : self->zeros;
    if (offset + size > self->capacity) {
        self->capacity = 2 * (offset + size);
        self->data = realloc(self->data, self->capacity);
        CHECK(self->data != NULL);
    }
    memset(self->data, 0, self->zeros);
    memcpy(self->data + offset, bytes, size);
    self->size = offset + size;
    return offset;
}

uint32_t add_string(const char *text)
{
    return (uint32_t)append(&strings, text, strlen(text) + 1);
}

uint16_t add_section(jm_elf_section header, const void *bytes)
{
    if (bytes)
        header.offset = append(&object, bytes, header.size);
    const size_t index = append(&sections, &header, sizeof header) / sizeof header;
    CHECK_AT_MOST(index, JM_SHN_LORESERVE - 1);
    return (uint16_t)index;
}

uint32_t add_symbol(jm_elf_symbol symbol)
{
    local_count += symbol.info < GLOBAL;
    return (uint32_t)(append(&symbols, &symbol, sizeof symbol) / sizeof symbol);
}

jitmem_input end_object(void)
{
    jm_elf_header header = *(const jm_elf_header *)fixture("tiny.o").data;
    append(&strings, "", 0);
    append(&symbols, "", 0);
    header.names_section = ADD_SECTION(strings.data, .type = JM_SHT_STRTAB, .size = strings.size);
    ADD_SECTION(symbols.data, .type = JM_SHT_SYMTAB, .size = symbols.size,
                .link = header.names_section, .info = local_count,
                .entry_size = sizeof(jm_elf_symbol));
    header.section_count = (uint16_t)(header.names_section + 2);
    header.sections_offset = append(&object, sections.data, sections.size);
    const jitmem_input result = {"built", memcpy(object.data, &header, sizeof header), object.size};
    object.size = sections.size = symbols.size = strings.size = 0;
    local_count = 1;
    return result;
}

void add_member(const char *name, const void *bytes, size_t size)
{
    char header[128];
    const int length = snprintf(header, sizeof header, "%s%-16s%-32d%-10zu`\n",
                                archive.size ? "" : "!<arch>\n", name, 0, size);
    append(&archive, header, (size_t)length);
    append(&archive, bytes, size);
    append(&archive, "\n", size % 2);
}

jitmem_input end_archive(void)
{
    const jitmem_input result = {"built", archive.data, archive.size};
    archive.size = 0;
    return result;
}
