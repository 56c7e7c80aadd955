/* What a user says of a function: checking it, and keeping a copy. */
#ifndef JM_DETAILS_H
#define JM_DETAILS_H

#include "tools/tool.h"

/* It is followed by the rows of its lines, and then by a table with its frame. */
typedef struct jm_details {
    jm_list in_all; /* first; leak checkers would not see the pointer in its record */
    jm_lines lines;
} jm_details;

static inline bool jm_details_have_frame(const jitmem_code_details *details)
{
    return details->cfi || details->step_count;
}

/* Whether there is more to them than a name. */
static inline bool jm_details_need_copy(const jitmem_code_details *details)
{
    return jm_details_have_frame(details) || details->line_count;
}

/* Reads the user's struct into own, for a function of size bytes. Sets the text on failure. */
int jm_details_check(const jitmem_code_details *given, size_t size, jitmem_code_details *own);

/* Sets the function's lines and frame, and *table. NULL if the heap has no room. */
jm_details *jm_details_copy(const jitmem_code_details *details, jm_description *function,
                            uintptr_t *table);

#endif
