/* Source lines: the form in which we keep them, and DWARF's for debuggers. */
#ifndef JM_LINES_H
#define JM_LINES_H

#include "base/bytes.h"

#include <jitmem/symbols.h>

enum { JM_LONGEST_FILE_NAME = 4096, JM_LARGEST_LINES = 64 * JM_MIB };

/* It is followed by size bytes of rows. docs/records.md has their format. */
typedef struct jm_lines {
    uint32_t size;
} jm_lines;

/* Checks the user's lines, and writes a jm_lines with its rows. Sets the text on failure. */
int jm_lines_write(jm_writer *writer, const jitmem_line *lines, size_t count, size_t size);

typedef struct jm_row_reader {
    jm_reader rest;
    jitmem_line row;
    bool is_new_file;
} jm_row_reader;

/* lines may be NULL. */
jm_row_reader jm_rows_of(const jm_lines *lines);
bool jm_rows_next(jm_row_reader *rows);

/* A function, or the part of one that begins after skipped bytes, as a compilation unit. */
typedef struct jm_line_unit {
    const char *name;
    const jm_lines *lines;
    uintptr_t address;
    size_t skipped, size;
} jm_line_unit;

/* The contents of .debug_abbrev for all units, and of .debug_line and .debug_info for one. */
void jm_debug_abbrev_write(jm_writer *writer);
void jm_debug_line_write(jm_writer *writer, const jm_line_unit *unit);
void jm_debug_info_write(jm_writer *writer, const jm_line_unit *unit, size_t line_offset);

#endif
