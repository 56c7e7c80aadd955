/* Lays out and writes the libraries. An address in one is its offset. */
#include "cli/record/libraries.h"

#include "base/text.h"
#include "dwarf/frames.h"
#include "tools/object.h"

#include <errno.h>
#include <stdlib.h>

enum { ALIGNMENT = 16, MOST_CODE = 1024 * JM_MIB };

static library *library_of(libraries *self, const char *mapper)
{
    char name[256];
    jm_text_clean(name, sizeof name, *mapper ? mapper : "jitmem", "/");
    const bool is_special = strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
    char *path = format_text("%s/%s%s", self->folder, name, is_special ? "_" : "");
    uintptr_t key = (uintptr_t)hash_bytes(0, path, strlen(path));
    for (jm_node *node; (node = jm_tree_find(self->by_path, key)); key++)
        if (strcmp(((library *)node)->path, path) == 0) {
            free(path);
            return (library *)node;
        }
    library *added = arena_take(&self->memory, sizeof *added);
    *added = (library){.node.key = key,
                       .path = path,
                       .other_path = format_text("%s/.%s", self->folder, strrchr(path, '/')),
                       .build_id = jm_new_build_id(path),
                       .number = self->count,
                       .end = JM_FIRST_CODE_OFFSET};
    jm_tree_insert(&self->by_path, &added->node);
    self->all = grow(self->all, self->count, sizeof(library *));
    self->all[self->count++] = added;
    return added;
}

static uintptr_t hash_of_entry(const entry *came)
{
    const uint64_t hash =
        hash_bytes(came->head.size, came->description.next, jm_bytes_left(&came->description));
    return (uintptr_t)hash_bytes(hash, came->bytes.next, jm_bytes_left(&came->bytes));
}

/* A return address may lie just past a function, so a gap follows each. */
static place *add_place(libraries *self, const entry *came)
{
    function own = entry_function(came, &self->memory);
    library *home = library_of(self, own.mapper);
    if (came->head.size >= MOST_CODE - jm_min(home->end, MOST_CODE))
        return NULL;
    own.code.start = home->end;
    if (!*own.code.name)
        own.code.name = own.mapper;
    home->end = jm_round_up(home->end + own.code.size + 1, ALIGNMENT);
    home->functions = grow(home->functions, home->count, sizeof own.code);
    home->codes = grow(home->codes, home->count, sizeof came->bytes);
    home->functions[home->count] = own.code;
    home->codes[home->count++] = came->bytes;
    place *added = arena_take(&self->memory, sizeof *added);
    *added = (place){.came = *came, .library = home, .offset = own.code.start};
    return added;
}

const place *libraries_place(libraries *self, const entry *came)
{
    const uintptr_t key = hash_of_entry(came);
    const place *known = (const place *)jm_tree_find(self->places, key);
    if (known && known->came.head.size == came->head.size &&
        are_equal(known->came.description, came->description) &&
        are_equal(known->came.bytes, came->bytes))
        return known;
    place *added = add_place(self, came);
    if (added && !known) {
        added->node.key = key;
        jm_tree_insert(&self->places, &added->node);
    }
    return added;
}

/* .eh_frame_hdr, by which libunwind finds a function's FDE. */
static void put_search_table(jm_writer *writer, const library *own,
                             jm_file_range spans[JM_SECTIONS])
{
    enum { FROM_HEADER = 0x30 };
    static const unsigned char encodings[] = {1, JM_PE_RELATIVE | JM_PE_SIGNED_4, JM_PE_UNSIGNED_4,
                                              FROM_HEADER | JM_PE_SIGNED_4};
    size_t count = 0;
    for (size_t index = 0; index < own->count; index++)
        count += own->functions[index].frame != 0;
    if (count == 0)
        return;
    jm_put_padding(writer, 0, JM_DWARF_WORD);
    const size_t header = own->end + writer->size, frames = spans[JM_FRAMES_SECTION].offset;
    jm_put(writer, encodings, sizeof encodings);
    jm_put_fixed(writer, frames - (header + sizeof encodings), JM_DWARF_WORD);
    jm_put_fixed(writer, count, JM_DWARF_WORD);
    const uintptr_t moved = (uintptr_t)writer->bytes - own->end; /* from an offset to its bytes */
    uintptr_t next = moved + frames;
    for (size_t index = 0; index < own->count; index++) {
        if (!own->functions[index].frame)
            continue;
        const size_t fde = writer->bytes ? jm_next_fde(&next) - moved : 0;
        jm_put_fixed(writer, own->functions[index].start - header, JM_DWARF_WORD);
        jm_put_fixed(writer, fde - header, JM_DWARF_WORD);
    }
    spans[JM_SEARCH_SECTION] = (jm_file_range){header, own->end + writer->size - header};
}

/* All that follows the code. */
static void put_tables(jm_writer *writer, const library *own, jm_file_range spans[JM_SECTIONS])
{
    jm_object_write_tables(writer, own->end, own->functions, own->count, spans);
    put_search_table(writer, own, spans);
    jm_put_padding(writer, 0, JM_DWARF_WORD);
    const size_t note = writer->size;
    jm_elf_build_id_write(writer, &own->build_id);
    spans[JM_BUILD_ID_SECTION] = (jm_file_range){own->end + note, writer->size - note};
}

static void fill_headers(jm_elf_headers *headers, const jm_file_range spans[JM_SECTIONS],
                         size_t size)
{
    static const size_t loaded[] = {JM_TEXT_SECTION, JM_FRAMES_SECTION, JM_SEARCH_SECTION};
    jm_elf_headers_fill(headers, spans, true);
    headers->code.file_size = headers->code.size = size;
    for (size_t index = 0; index < sizeof loaded / sizeof *loaded; index++) {
        jm_elf_section *section = &headers->sections[loaded[index]];
        if (section->size == 0)
            continue;
        section->type = JM_SHT_PROGBITS;
        section->flags |= JM_SHF_ALLOC;
        section->address = section->offset;
    }
}

/* Errors are left in the stream. A seek takes system calls, so a small gap is filled instead. */
static void write_at(FILE *file, size_t *end, size_t offset, jm_reader bytes)
{
    static const char zeros[ALIGNMENT];
    if (!jm_bytes_left(&bytes))
        return;
    if (offset - *end <= sizeof zeros)
        (void)fwrite(zeros, 1, offset - *end, file);
    else
        (void)fseeko(file, (off_t)offset, SEEK_SET);
    (void)fwrite(bytes.next, 1, jm_bytes_left(&bytes), file);
    *end = offset + jm_bytes_left(&bytes);
}

static int write_library(const library *own)
{
    FILE *file = fopen(own->path, "wbx");
    if (!file)
        return errno;
    jm_file_range spans[JM_SECTIONS] = {
        [JM_TEXT_SECTION] = {JM_FIRST_CODE_OFFSET, own->end - JM_FIRST_CODE_OFFSET}};
    jm_writer tables = {0};
    put_tables(&tables, own, spans);
    tables = (jm_writer){needed(malloc(tables.size)), 0};
    put_tables(&tables, own, spans);
    jm_elf_headers headers;
    fill_headers(&headers, spans, own->end + tables.size);
    (void)fwrite(&headers, sizeof headers, 1, file);
    size_t end = sizeof headers;
    for (size_t index = 0; index < own->count; index++)
        write_at(file, &end, own->functions[index].start, own->codes[index]);
    write_at(file, &end, own->end, jm_reader_of(tables.bytes, tables.size));
    const int error = close_written(file);
    free(tables.bytes);
    return error;
}

int libraries_write(const libraries *self)
{
    int error = 0;
    for (size_t index = 0; index < self->count && !error; index++)
        if (self->all[index]->count > 0)
            error = write_library(self->all[index]);
    return error;
}

void libraries_free(libraries *self)
{
    for (size_t index = 0; index < self->count; index++) {
        free(self->all[index]->path);
        free(self->all[index]->other_path);
        free(self->all[index]->functions);
        free(self->all[index]->codes);
    }
    free(self->all);
    arena_free(&self->memory);
}
