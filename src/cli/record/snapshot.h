/* Puts the functions that are live in a process into the spool. */
#ifndef JM_SNAPSHOT_H
#define JM_SNAPSHOT_H

#include "cli/record/spool.h"

/* The functions of the latest snapshot. All zeros has none. */
typedef struct snapshot {
    struct spooled *functions; /* by address; on the heap */
    size_t count;
} snapshot;

/* Makes *latest that of one root's records. False if they pass the limit on their size. */
bool snapshot_write(snapshot *latest, FILE *spool, const target *from, root chosen);

#endif
