/* Follows processes and all their descendants, and watches each. */
#ifndef JM_FAMILY_H
#define JM_FAMILY_H

#include "cli/record/watch.h"

typedef struct family {
    recording *shared;
    jm_node *members;
    uint32_t last_id, looked_id; /* the latest that the kernel had given, at the last two looks */
    uint64_t next_census, next_drain;
} family;

/* NULL if there is no such process. */
const watch *family_add(family *self, uint32_t process);

/* Finds all descendants that there are now. */
void family_take_census(family *self);
/* Does what is due, and returns how many milliseconds should pass until the next call. */
int family_look(family *self);

process_list family_list(const family *self);

/* Reads the rest of the journals, and lets go of all. */
void family_end(family *self);

#endif
