/*
 * Gives an engine's functions their source lines, from the .debug_line sections of its objects.
 * Lines that are damaged, compressed or out of all proportion to their input are left out.
 */
#include "engine/link/link.h"

#include "dwarf/lines.h"
#include "dwarf/programs.h"

typedef struct line_collector {
    jm_row_consumer consumer; /* first */
    jm_link *link;
    int error;
    jm_description *functions;
    size_t count;
    jm_description *current; /* that the rows are for, or NULL */
    jitmem_line *rows;
    size_t row_count, row_room;
} line_collector;

/* NULL if the load has no budget left for it, or the heap no room. */
static void *take_for_lines(line_collector *self, size_t count, size_t size)
{
    if (count > self->link->name_budget / size)
        return NULL;
    self->link->name_budget -= count * size;
    void *memory = jm_scratch(self->link, count, size);
    if (!memory)
        self->error = -ENOMEM;
    return memory;
}

static jm_source_file *take_source_files(jm_row_consumer *consumer, size_t count)
{
    return take_for_lines((line_collector *)consumer, count, sizeof(jm_source_file));
}

static bool end_functions_lines(line_collector *self)
{
    jm_description *function = self->current;
    const size_t count = self->row_count;
    self->current = NULL;
    self->row_count = 0;
    if (!function)
        return true;
    jm_writer writer = {0};
    const bool was_muted = jm_mute_errors(true);
    const bool fits = jm_lines_write(&writer, self->rows, count, function->size) == 0;
    jm_mute_errors(was_muted);
    if (!fits)
        return false;
    writer = (jm_writer){take_for_lines(self, writer.size, 1), 0};
    if (!writer.bytes)
        return false;
    jm_lines_write(&writer, self->rows, count, function->size);
    function->lines = (const jm_lines *)writer.bytes;
    function->details_size = writer.size;
    return true;
}

/* The one that holds address and has no lines yet, or NULL. */
static jm_description *function_without_lines(const line_collector *self, uint64_t address)
{
    jm_description *found = self->functions;
    for (size_t count = self->count; count > 1; count -= count / 2)
        found += found[count / 2].start <= address ? count / 2 : 0;
    return address - found->start < found->size && !found->lines ? found : NULL;
}

/* NULL if there is no memory. */
static const char *join_path(line_collector *self, const char *directory, const char *name)
{
    if (!name || !*directory || *name == '/')
        return name;
    const size_t first = strnlen(directory, JM_LONGEST_FILE_NAME);
    const size_t second = strnlen(name, JM_LONGEST_FILE_NAME);
    char *path = take_for_lines(self, first + second + 2, 1);
    if (path) {
        memcpy(path, directory, first);
        path[first] = '/';
        memcpy(path + first + 1, name, second);
    }
    return path;
}

static const char *path_of_source(line_collector *self, jm_source_file *file)
{
    if (!file->path && !*file->name)
        file->path = "?";
    if (!file->path)
        file->path = join_path(self, file->base, join_path(self, file->directory, file->name));
    return file->path;
}

/* Of the rows for one address the last counts, and a row that repeats a line says nothing new. */
static bool add_row(line_collector *self, jitmem_line row)
{
    size_t count = self->row_count;
    if (count > 0 && row.offset < self->rows[count - 1].offset)
        return true;
    if (count > 0 && row.offset == self->rows[count - 1].offset)
        self->row_count = --count;
    if (count > 0 && row.line == self->rows[count - 1].line &&
        row.file == self->rows[count - 1].file)
        return true;
    if (count == self->row_room) {
        self->row_room = jm_max(2 * count, 32);
        jitmem_line *larger = take_for_lines(self, self->row_room, sizeof row);
        if (!larger)
            return false;
        if (count > 0)
            memcpy(larger, self->rows, count * sizeof row);
        self->rows = larger;
    }
    self->rows[self->row_count++] = row;
    return true;
}

static bool take_source_row(jm_row_consumer *consumer, uint64_t address, uint32_t line,
                            jm_source_file *file)
{
    line_collector *self = (line_collector *)consumer;
    const bool goes_on =
        file && self->current && address - self->current->start < self->current->size;
    if (!goes_on && !end_functions_lines(self))
        return false;
    if (!goes_on && file)
        self->current = function_without_lines(self, address);
    if (!self->current)
        return true;
    const char *path = path_of_source(self, file);
    return path &&
           add_row(self, (jitmem_line){(uint32_t)(address - self->current->start), line, path});
}

static bool is_debugging_section(const jm_object *object, size_t index, const char *name)
{
    const jm_elf_section *header = &object->headers[index];
    return header->type == JM_SHT_PROGBITS &&
           !(header->flags & (JM_SHF_ALLOC | JM_SHF_COMPRESSED)) &&
           strcmp(jm_section_name(object, index), name) == 0;
}

static jm_reader debugging_section(const jm_object *object, const char *name)
{
    for (size_t index = 1; index < object->section_count; index++)
        if (is_debugging_section(object, index, name))
            return jm_reader_of(object->data + object->headers[index].offset,
                                (size_t)object->headers[index].size);
    return jm_reader_of(NULL, 0);
}

/* A symbol in another debugging section is its offset there. Code that is left out lies nowhere. */
static uint64_t value_for_lines(const jm_link *link, const jm_object *object, size_t index)
{
    const jm_symbol *symbol = object->symbols[index];
    if (symbol->object != object || (symbol->section && symbol->section->kind == JM_DISCARDED))
        return UINT64_MAX / 2;
    return jm_symbol_address(link, symbol);
}

static void relocate_lines(const jm_link *link, const jm_object *object, jm_relocations list,
                           unsigned char *bytes, size_t size)
{
    const jm_arch *arch = link->arch;
    for (size_t index = 0; index < list.count; index++) {
        const jm_elf_relocation *entry = &list.entries[index];
        const uint32_t number = (uint32_t)entry->info;
        const size_t symbol = (size_t)(entry->info >> 32), offset = (size_t)entry->offset;
        const jm_relocation_type *type = number < arch->type_count ? &arch->types[number] : NULL;
        const bool is_plain =
            type && type->size && type->need != JM_NEED_UNSUPPORTED && type->need <= JM_NEED_NEAR;
        if (!is_plain || symbol >= object->symbol_count || offset > size ||
            type->size > size - offset)
            continue;
        const jm_operands operands = {.symbol = value_for_lines(link, object, symbol),
                                      .addend = (uint64_t)entry->addend,
                                      .room = size - offset};
        arch->relocate(number, bytes + offset, &operands);
    }
}

/* list is the section that relocates the programs. False if no more lines can be taken. */
static bool collect_lines(line_collector *self, jm_object *object, size_t list)
{
    const jm_elf_section *header = &object->headers[object->headers[list].info];
    const size_t size = (size_t)header->size;
    jm_relocations relocations;
    self->error = jm_relocations_get(self->link, object, list, &relocations);
    unsigned char *copy = self->error ? NULL : take_for_lines(self, size, 1);
    if (!copy)
        return false;
    memcpy(copy, object->data + header->offset, size);
    relocate_lines(self->link, object, relocations, copy, size);
    const jm_line_sections sections = {jm_reader_of(copy, size),
                                       debugging_section(object, ".debug_line_str"),
                                       debugging_section(object, ".debug_str")};
    return jm_line_programs_run(sections, &self->consumer) && end_functions_lines(self);
}

/* An assembler gives an object one such section. Every list of relocations has been checked. */
static size_t find_list_for_lines(const jm_object *object)
{
    for (size_t index = 1; index < object->section_count; index++)
        if (jm_holds_relocations(&object->headers[index]) &&
            is_debugging_section(object, object->headers[index].info, ".debug_line"))
            return index;
    return 0;
}

int jm_lines_give(jm_link *link, jm_description *functions, size_t count)
{
    line_collector self = {.consumer = {take_source_files, take_source_row},
                           .link = link,
                           .functions = functions,
                           .count = count};
    for (jm_object *object = link->objects; object && count > 0; object = object->next) {
        const size_t list = find_list_for_lines(object);
        if (list && !collect_lines(&self, object, list))
            break;
    }
    return self.error == -ENOMEM ? self.error : 0;
}
