/* Packs source lines into rows, and writes those as DWARF 4. */
#include "dwarf/lines.h"

#include "base/error.h"
#include "base/text.h"
#include "dwarf/frames.h"

enum { DWARF_VERSION = 4 };

static const char *fault_of(const jitmem_line *lines, size_t index, size_t size)
{
    if (!lines[index].file || !*lines[index].file)
        return "has no file";
    if (lines[index].offset >= size)
        return "lies outside the function";
    return index && lines[index].offset < lines[index - 1].offset ? "is out of order" : NULL;
}

int jm_lines_write(jm_writer *writer, const jitmem_line *lines, size_t count, size_t size)
{
    size_t begun = jm_begin_length(writer);
    for (size_t index = 0; index < count; index++) {
        const char *fault = fault_of(lines, index, size);
        if (fault)
            return jm_fail(-EINVAL, "lines[%zu] %s", index, fault);
        const jitmem_line *line = &lines[index];
        char file[JM_LONGEST_FILE_NAME + 1];
        bool is_same = index && (line->file == line[-1].file ||
                                 strncmp(line->file, line[-1].file, sizeof file) == 0);
        jm_text_clean(file, sizeof file, is_same ? "" : line->file, "");
        jm_put_number(writer, line->offset);
        jm_put_number(writer, line->line);
        jm_put_text(writer, file);
        if (writer->size - begun > JM_LARGEST_LINES)
            return jm_fail(-E2BIG, "the lines and their files' names pass the limit of 64 MiB");
    }
    jm_end_length(writer, begun);
    return 0;
}

jm_row_reader jm_rows_of(const jm_lines *lines)
{
    return (jm_row_reader){.rest = lines ? jm_reader_of(lines + 1, lines->size) : (jm_reader){0},
                           .row.file = ""};
}

bool jm_rows_next(jm_row_reader *rows)
{
    if (!jm_bytes_left(&rows->rest))
        return false;
    rows->row.offset = (uint32_t)jm_read_number(&rows->rest);
    rows->row.line = (uint32_t)jm_read_number(&rows->rest);
    const char *file = jm_read_text(&rows->rest);
    rows->is_new_file = *file;
    if (*file)
        rows->row.file = file;
    return !rows->rest.has_failed;
}

/* DW_TAG_*, DW_AT_*, DW_FORM_*, DW_LNS_* and DW_LNE_*. */
enum { TAG_UNIT = 0x11, TAG_FUNCTION = 0x2e };
enum { AT_NAME = 3, AT_LINES = 0x10, AT_LOW = 0x11, AT_HIGH = 0x12, AT_EXTERNAL = 0x3f };
enum { FORM_ADDRESS = 1, FORM_TEXT = 8, FORM_OFFSET = 0x17, FORM_PRESENT = 0x19 };
enum { COPY = 1, ADVANCE_ADDRESS = 2, ADVANCE_LINE = 3, SET_FILE = 4 };
enum { END_SEQUENCE = 1, SET_ADDRESS = 2 };

/* The two kinds of entry that we have. */
enum { ABBREV_UNIT = 1, ABBREV_FUNCTION = 2 };

void jm_debug_abbrev_write(jm_writer *writer)
{
    static const unsigned char heads[][5] = {
        {ABBREV_UNIT, TAG_UNIT, true, AT_LINES, FORM_OFFSET},
        {ABBREV_FUNCTION, TAG_FUNCTION, false, AT_EXTERNAL, FORM_PRESENT}};
    static const unsigned char common[] = {AT_NAME, FORM_TEXT,    AT_LOW, FORM_ADDRESS,
                                           AT_HIGH, FORM_ADDRESS, 0,      0};
    for (size_t index = 0; index < sizeof heads / sizeof *heads; index++) {
        jm_put(writer, heads[index], sizeof *heads);
        jm_put(writer, common, sizeof common);
    }
    jm_put_number(writer, 0);
}

static void put_common(jm_writer *writer, const jm_line_unit *unit, const char *name)
{
    jm_put_text(writer, name);
    jm_put_fixed(writer, unit->address, sizeof(uintptr_t));
    jm_put_fixed(writer, unit->address + unit->size, sizeof(uintptr_t));
}

void jm_debug_info_write(jm_writer *writer, const jm_line_unit *unit, size_t line_offset)
{
    jm_row_reader rows = jm_rows_of(unit->lines);
    jm_rows_next(&rows);
    size_t begun = jm_begin_length(writer);
    jm_put_fixed(writer, DWARF_VERSION, 2);
    jm_put_fixed(writer, 0, JM_DWARF_WORD); /* in .debug_abbrev */
    jm_put_fixed(writer, sizeof(uintptr_t), 1);
    jm_put_number(writer, ABBREV_UNIT);
    jm_put_fixed(writer, line_offset, JM_DWARF_WORD);
    put_common(writer, unit, rows.row.file);
    jm_put_number(writer, ABBREV_FUNCTION);
    put_common(writer, unit, unit->name);
    jm_put_number(writer, 0);
    jm_end_length(writer, begun);
}

static void put_line_header(jm_writer *writer, const jm_lines *lines)
{
    /* Units of 1, every row a statement, the usual standard opcodes, and no directories. */
    static const unsigned char fixed[] = {1, 1, true, 0, 1, 13, 0, 1, 1, 1,
                                          1, 0, 0,    0, 1, 0,  0, 1, 0};
    jm_put_fixed(writer, DWARF_VERSION, 2);
    size_t begun = jm_begin_length(writer);
    jm_put(writer, fixed, sizeof fixed);
    for (jm_row_reader rows = jm_rows_of(lines); jm_rows_next(&rows);)
        if (rows.is_new_file) {
            jm_put_text(writer, rows.row.file);
            jm_put(writer, NULL, 3); /* its directory, time and size */
        }
    jm_put_number(writer, 0);
    jm_end_length(writer, begun);
}

static void put_opcode(jm_writer *writer, unsigned opcode, uint64_t operand)
{
    jm_put_fixed(writer, opcode, 1);
    jm_put_number(writer, operand);
}

static void put_extended(jm_writer *writer, unsigned opcode, uintptr_t operand, size_t size)
{
    put_opcode(writer, 0, 1 + size);
    jm_put_fixed(writer, opcode, 1);
    jm_put_fixed(writer, operand, size);
}

void jm_debug_line_write(jm_writer *writer, const jm_line_unit *unit)
{
    size_t begun = jm_begin_length(writer);
    put_line_header(writer, unit->lines);
    put_extended(writer, SET_ADDRESS, unit->address, sizeof(uintptr_t));
    size_t at = unit->skipped, end = unit->skipped + unit->size, files = 0;
    int64_t line = 1;
    for (jm_row_reader rows = jm_rows_of(unit->lines);
         jm_rows_next(&rows) && rows.row.offset < end;) {
        if (rows.is_new_file)
            put_opcode(writer, SET_FILE, ++files);
        if (rows.row.offset > at)
            put_opcode(writer, ADVANCE_ADDRESS, rows.row.offset - at);
        at = jm_max(at, rows.row.offset);
        jm_put_fixed(writer, ADVANCE_LINE, 1);
        jm_put_signed(writer, rows.row.line - line);
        line = rows.row.line;
        jm_put_fixed(writer, COPY, 1);
    }
    put_opcode(writer, ADVANCE_ADDRESS, end - at);
    put_extended(writer, END_SEQUENCE, 0, 0);
    jm_end_length(writer, begun);
}
