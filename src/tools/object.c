/*
 * Writes symbols, frames and lines at the addresses where the functions run. Each cluster of
 * neighbours is a section, since one for all of them would cover the libraries that lie between.
 */
#include "tools/object.h"

#include "dwarf/frames.h"

enum { LEAST_GAP = 4 * JM_KIB, MOST_CLUSTERS = 16 * JM_KIB };

typedef struct list {
    const jm_description *functions;
    size_t count;
    size_t gap;    /* the least that parts two clusters */
    size_t origin; /* of the writer in a library, or 0 */
    jm_object_form form;
} list;

static bool starts_cluster(const list *self, size_t index)
{
    const jm_description *function = &self->functions[index];
    return index > 0 && function->start - (function[-1].start + function[-1].size) >= self->gap;
}

/* The cluster that starts at *next, which moves on to the one after it. */
static jm_file_range take_cluster(const list *self, size_t *next)
{
    uintptr_t start = self->functions[*next].start;
    do
        ++*next;
    while (*next < self->count && !starts_cluster(self, *next));
    const jm_description *last = &self->functions[*next - 1];
    return (jm_file_range){start, last->start + last->size - start};
}

static size_t count_clusters(const list *self)
{
    size_t count = 0;
    for (size_t next = 0; next < self->count; count++)
        take_cluster(self, &next);
    return count;
}

static void put_symbols(jm_writer *writer, const list *self)
{
    jm_put(writer, NULL, sizeof(jm_elf_symbol));
    if (self->form == JM_BY_DWARF)
        return;
    for (size_t index = 0, name = 1, cluster = 0; index < self->count; index++) {
        const jm_description *function = &self->functions[index];
        cluster += starts_cluster(self, index);
        const jm_elf_symbol symbol =
            jm_elf_function(name, (jm_file_range){function->start, function->size},
                            cluster ? JM_SECTIONS + cluster - 1 : JM_TEXT_SECTION);
        jm_put(writer, &symbol, sizeof symbol);
        name += strlen(function->name) + 1;
    }
}

static void put_strings(jm_writer *writer, const list *self)
{
    jm_put_text(writer, "");
    for (size_t index = 0; index < self->count; index++)
        jm_put_text(writer, self->functions[index].name);
}

static void put_frames(jm_writer *writer, const list *self)
{
    for (size_t index = 0; index < self->count; index++)
        if (self->functions[index].frame) {
            jm_frame frame = jm_frame_at(self->functions[index].frame);
            frame.start = self->functions[index].start - self->origin;
            jm_frame_write(writer, &frame, self->origin != 0);
        }
}

static jm_line_unit unit_of(const jm_description *function)
{
    return (jm_line_unit){function->name, function->lines, function->start, 0, function->size};
}

static bool has_unit(const list *self, size_t index)
{
    return self->functions[index].lines || self->form == JM_BY_DWARF;
}

static void put_lines(jm_writer *writer, const list *self)
{
    for (size_t index = 0; index < self->count; index++) {
        const jm_line_unit unit = unit_of(&self->functions[index]);
        if (has_unit(self, index))
            jm_debug_line_write(writer, &unit);
    }
}

static void put_units(jm_writer *writer, const list *self)
{
    jm_writer lines = {0};
    for (size_t index = 0; index < self->count; index++) {
        const jm_line_unit unit = unit_of(&self->functions[index]);
        if (has_unit(self, index)) {
            jm_debug_info_write(writer, &unit, lines.size);
            jm_debug_line_write(&lines, &unit);
        }
    }
}

static void put_abbreviations(jm_writer *writer, const list *self)
{
    size_t index = 0;
    while (index < self->count && !has_unit(self, index))
        index++;
    if (index < self->count)
        jm_debug_abbrev_write(writer);
}

static void put_tables(jm_writer *writer, const list *self, jm_file_range spans[JM_SECTIONS])
{
    static void (*const puts[])(jm_writer *, const list *) = {
        [JM_SYMBOLS_SECTION] = put_symbols, [JM_STRINGS_SECTION] = put_strings,
        [JM_FRAMES_SECTION] = put_frames,   [JM_LINE_SECTION] = put_lines,
        [JM_INFO_SECTION] = put_units,      [JM_ABBREV_SECTION] = put_abbreviations};
    for (size_t index = JM_SYMBOLS_SECTION; index <= JM_ABBREV_SECTION; index++) {
        jm_put_padding(writer, 0, sizeof(uintptr_t));
        const size_t offset = writer->size;
        puts[index](writer, self);
        spans[index] = (jm_file_range){self->origin + offset, writer->size - offset};
    }
}

void jm_object_write_tables(jm_writer *writer, size_t origin, const jm_description *functions,
                            size_t count, jm_file_range spans[JM_SECTIONS])
{
    put_tables(writer, &(list){functions, count, SIZE_MAX, origin, JM_BY_SECTIONS}, spans);
}

void jm_object_write(jm_writer *writer, const jm_description *functions, size_t count,
                     jm_object_form form)
{
    list self = {functions, count, LEAST_GAP, 0, form};
    while (count_clusters(&self) > MOST_CLUSTERS)
        self.gap *= 2;
    size_t next = form == JM_BY_DWARF ? count : 0, section_count = JM_SECTIONS;
    jm_file_range spans[JM_SECTIONS] = {{0}};
    if (next < count)
        spans[JM_TEXT_SECTION] = take_cluster(&self, &next);
    jm_put(writer, NULL, sizeof(jm_elf_headers));
    for (; next < count; section_count++) {
        const jm_elf_section section = jm_elf_code(take_cluster(&self, &next), 0);
        jm_put(writer, &section, sizeof section);
    }
    put_tables(writer, &self, spans);
    if (!writer->bytes)
        return;
    jm_elf_headers headers;
    jm_elf_headers_fill(&headers, spans, false);
    headers.file.section_count = (uint16_t)section_count;
    jm_put_at(writer, 0, &headers, sizeof headers);
}
