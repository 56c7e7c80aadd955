/*
 * What lives where: the names, frames and lines of the process's live code. They are kept for
 * jitmem_find_code and for other processes, and are passed on to the unwinder and the tools. These
 * calls take JM_LOCK_CODE themselves. What a tool cannot do is counted, and fails no call.
 */
#ifndef JM_CODE_H
#define JM_CODE_H

#include "code/tags.h"
#include "code/unwind.h"
#include "tools/image.h"

/* What the code of one mapper has in common. */
typedef struct jm_code_owner {
    const char *name;
    size_t failures;
    jm_shelf shelf;
    jm_cursor cursor;
    jm_perf_image image;
} jm_code_owner;

/* tools.c */

/* Adds the tools that JITMEM_TOOLS lists. Sets the text on failure. */
int jm_tools_from_environment(unsigned *tools);

/* The JM_NEEDS_* of these tools together. */
unsigned jm_tools_needs(unsigned tools);
/* Those of the tools that do not have this need. */
unsigned jm_tools_without(unsigned tools, unsigned need);

/* Gives back what the tools hold for the whole process, for dlclose. */
void jm_tools_end(void);

/* Counts a failure if error is one. */
void jm_code_count(jm_code_owner *owner, int error);
size_t jm_code_failures(const jm_code_owner *owner);

/*
 * Tells the tools about the named code in a range that can run. JM_CODE_NEW is passed on only for
 * symbols that they have not heard of, and without it those are left out.
 */
void jm_code_announce(jm_code_event event);

/* code.c: the records. */

/* owner is all zeros. */
void jm_code_owner_open(jm_code_owner *owner, const char *name, unsigned tools);
void jm_code_owner_close(jm_code_owner *owner);

/* New code in a range of a mapper's block, and the tools that are to hear of it. */
typedef struct jm_code_place {
    jm_code_owner *owner;
    jm_bounds range, block;
    unsigned tools;
    jm_bounds stale; /* set on return: the range of the names that the tools had there */
} jm_code_place;

/*
 * Each replaces all functions that overlap the range, or fails for lack of heap and changes
 * nothing. The tools hear of the new ones at the next jm_code_announce. The first is for sorted
 * functions whose frames stay where they are, and the second copies details that have been checked.
 */
int jm_code_name(jm_code_place *place, const jm_description *functions, size_t count,
                 const jm_frames *frames);
int jm_code_describe(jm_code_place *place, const jitmem_code_details *details);

/* Ends all functions that overlap the range. Returns the range of the names that the tools had. */
jm_bounds jm_code_forget(jm_bounds range);

/* For a used block, whose next user may register frames itself. False if the heap has no room. */
bool jm_code_vacate(jm_bounds range);

/* jm_unmap for a mapper's pages, around which the unwinder may know of code. */
int jm_code_unmap(jm_bounds range);
/* That may keep their addresses. This gives back the latest of those, or is false for none. */
bool jm_code_free_addresses(void);

/* A pool keeps the records of its small functions itself, with tags.h, slabs.h and these. */

/* False if the heap has no room. */
bool jm_code_add_chunk(jm_tags *tags);
void jm_code_remove_chunk(const jm_tags *tags);
/* Unmaps the memory that holds the tags, as soon as no reader can be in it. */
void jm_code_retire_chunk(jm_tags *tags, jitmem_block memory);

/* Its failure is counted. */
jm_ref jm_code_add_record(jm_code_owner *owner, jm_shelf *shelf, jm_cursor *cursor,
                          const jm_description *function);
void jm_code_add_symbol(jm_code_owner *owner, const jm_description *function, unsigned tools);
void jm_code_tend(jm_ref ref);
void jm_code_close_cursor(jm_cursor *cursor);
void jm_code_empty_shelf(jm_shelf *shelf);

#endif
