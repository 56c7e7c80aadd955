/* Puts the functions that are live in a process into the spool, as if they had just come. */
#ifndef JM_SNAPSHOT_H
#define JM_SNAPSHOT_H

#include "cli/record/spool.h"

/* For the records of one root. False if they pass the limit on their size. */
bool snapshot_write(FILE *spool, const target *from, root chosen, uint64_t stream);

#endif
