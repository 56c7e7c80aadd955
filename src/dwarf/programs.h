/* Runs the line programs of a .debug_line section, in DWARF 2 to 5, and trusts none of them. */
#ifndef JM_PROGRAMS_H
#define JM_PROGRAMS_H

#include "base/bytes.h"

/* The section, relocated, and the two that its names may lie in. */
typedef struct jm_line_sections {
    jm_reader programs, line_strings, strings;
} jm_line_sections;

typedef struct jm_source_file {
    /* Each counts from the one before, unless it is absolute. Any may be "". */
    const char *base, *directory, *name;
    const char *path; /* starts as NULL, and is the consumer's to set */
} jm_source_file;

/* Either function may end the reading: the first by giving NULL, and the second by giving false. */
typedef struct jm_row_consumer {
    /* Zeroed memory that lasts until the reading is over. */
    jm_source_file *(*take_files)(struct jm_row_consumer *self, size_t count);
    /* The code from address on comes from this line. With NULL for file, no code follows. */
    bool (*take_row)(struct jm_row_consumer *self, uint64_t address, uint32_t line,
                     jm_source_file *file);
} jm_row_consumer;

/* Passes over a program that is damaged or of no known form. False if the consumer has stopped. */
bool jm_line_programs_run(jm_line_sections sections, jm_row_consumer *consumer);

#endif
