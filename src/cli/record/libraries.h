/*
 * The ELF files from which perf report takes generated functions: one for each mapper's name. Each
 * is a plain shared library, with the functions that have samples side by side.
 */
#ifndef JM_LIBRARIES_H
#define JM_LIBRARIES_H

#include "cli/record/spool.h"
#include "tools/elf.h"

typedef struct library {
    jm_node node; /* first; its key is a hash of its path */
    char *path;
    char *other_path; /* of the same file, which perf takes for another */
    jm_build_id build_id;
    size_t number;             /* from 0 */
    jm_description *functions; /* each starts at its offset in the file */
    jm_reader *codes;
    size_t count, end;
} library;

/* Where a function is. Functions that are alike in all but their addresses have the same. */
typedef struct place {
    jm_node node; /* first; its key is a hash of the entry's body */
    entry came;
    library *library;
    size_t offset;
} place;

typedef struct libraries {
    const char *folder;
    arena memory;
    jm_node *by_path, *places;
    library **all;
    size_t count;
} libraries;

/* For the entry by which a function came, which has to last. NULL if its library is full. */
const place *libraries_place(libraries *self, const entry *came);

/* Returns 0 or an errno. */
int libraries_write(const libraries *self);
void libraries_free(libraries *self);

#endif
