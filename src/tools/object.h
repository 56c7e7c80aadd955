/* ELF files that tell a debugger or a profiler about functions. */
#ifndef JM_OBJECT_H
#define JM_OBJECT_H

#include "tools/elf.h"
#include "tools/tool.h"

/* For both, the functions are sorted and their names are clean. */

/* How GDB learns which addresses are a function's. */
typedef enum jm_object_form {
    JM_BY_SECTIONS,
    /* GDB is silent when it cannot put a breakpoint in a section of a file that the user added. */
    JM_BY_DWARF
} jm_object_form;

/* A whole file for functions in memory. It holds none of their code. */
void jm_object_write(jm_writer *writer, const jm_description *functions, size_t count,
                     jm_object_form form);

/*
 * The sections from the symbols to the abbreviations, for a library in which an address is an
 * offset. The writer's first byte belongs at origin, and the functions lie in JM_TEXT_SECTION.
 */
void jm_object_write_tables(jm_writer *writer, size_t origin, const jm_description *functions,
                            size_t count, jm_file_range spans[JM_SECTIONS]);

#endif
