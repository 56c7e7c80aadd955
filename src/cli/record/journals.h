/* The journals that a recording reads. What they hold goes to the spool. */
#ifndef JM_JOURNALS_H
#define JM_JOURNALS_H

#include "cli/record/spool.h"

typedef struct journals {
    FILE *spool;
    jm_node *open; /* by inode */
} journals;

/*
 * Makes a journal, and a descriptor that appends to it, for a program that is yet to start.
 * Returns 0 or an errno.
 */
int journals_make(journals *self, int *writer, uint64_t *inode);

/* Opens the journal that a process's switch names, unless it is open. Returns 0 or an errno. */
int journals_open(journals *self, const target *from, int descriptor, uint64_t inode);

/* Copies all that is new, and closes those that nobody can write to any more; or all. */
void journals_drain(journals *self, bool closes_all);

#endif
