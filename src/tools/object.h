/* An ELF file that tells a debugger about functions in memory. It holds none of their code. */
#ifndef JM_OBJECT_H
#define JM_OBJECT_H

#include "tools/tool.h"

/* The functions are sorted, and their names are clean. */
void jm_object_write(jm_writer *writer, const jm_description *functions, size_t count);

#endif
