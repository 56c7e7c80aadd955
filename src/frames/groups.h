/* Few registrations for many functions, under libgcc up to version 12. All need JM_LOCK_CODE. */
#ifndef JM_GROUPS_H
#define JM_GROUPS_H

#include "frames/unwind.h"

/* As their namesakes in unwind.h. */
int jm_groups_reserve(const jm_frames *frames);
void jm_groups_cancel(jm_bounds range);
void jm_groups_set(const jm_frames *frames);

/* Unmaps pages of a mapper, or leaves a gap in their place. */
int jm_groups_unmap(jm_bounds range, bool can_discard);

/* Takes a range that has no functions out of the groups. False if the heap has no room. */
bool jm_groups_vacate(jm_bounds range);

/* Unmaps the latest gap. False if there is none, or it has to stay. */
bool jm_groups_free_gap(void);

/* These need no lock. */
bool jm_groups_exist(void);
bool jm_groups_have_gaps(void);

#endif
