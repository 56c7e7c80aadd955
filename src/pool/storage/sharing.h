/*
 * Which other processes may have a region's pages. Regions that were first shared by the same fork
 * are in one group, so that children from before that fork do not count against them.
 */
#ifndef JM_SHARING_H
#define JM_SHARING_H

#include <stdbool.h>

typedef struct jm_sharing jm_sharing;

/* Before a fork, for pages that no other process has. NULL if their sharers cannot be counted. */
jm_sharing *jm_sharing_join(void);
void jm_sharing_leave(jm_sharing *group);

/* Whether all other processes have ended, run exec or left the group. False for NULL. */
bool jm_sharing_is_over(jm_sharing *group);

#endif
