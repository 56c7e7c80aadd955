/*
 * What lives where: the names of the process's live code, which are passed on to the tools. These
 * calls take JM_LOCK_CODE themselves. What a tool cannot do is counted, and fails no call.
 */
#ifndef JM_CODE_H
#define JM_CODE_H

#include "tools/image.h"

/* What the code of one mapper has in common. All zeros but for the name is a new one. */
typedef struct jm_code_owner {
    const char *name;
    size_t failures;
    jm_perf_image image;
} jm_code_owner;

/* Adds the tools that JITMEM_TOOLS lists. Sets the text on failure. */
int jm_tools_from_environment(unsigned *tools);

/* The JM_NEEDS_* of these tools together. */
unsigned jm_tools_needs(unsigned tools);

/* Gives back what the tools hold for the whole process, for dlclose. */
void jm_tools_end(void);

void jm_code_owner_open(jm_code_owner *owner, const char *name, unsigned tools);
void jm_code_owner_close(jm_code_owner *owner);

/* Counts a failure if error is one. */
void jm_code_count(jm_code_owner *owner, int error);
size_t jm_code_failures(const jm_code_owner *owner);

/*
 * Names code; NULL stands for the owner's name. The tools hear of it at the next jm_code_announce.
 * With stale it replaces the names that it overlaps, and gives their range. Without, there are
 * none.
 */
int jm_code_name(jm_code_owner *owner, jm_bounds range, const char *name, unsigned tools,
                 jm_bounds *stale);

/*
 * Tells the tools about the named code in a range that can run. JM_CODE_NEW is passed on only for
 * symbols that they have not heard of, and without it those are left out.
 */
void jm_code_announce(jm_code_owner *owner, jm_code_event event);

/* Returns the range that the names had. With an owner this counts as a change to code, at which a
 * child of fork makes its files. */
jm_bounds jm_code_forget(jm_code_owner *owner, jm_bounds range);

#endif
