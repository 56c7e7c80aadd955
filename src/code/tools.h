/* The tools' view of the code: a symbol for each function. These calls need JM_LOCK_CODE. */
#ifndef JM_TOOLS_H
#define JM_TOOLS_H

#include "code/code.h"

/* Has the tools open their files now, while the process is sure to be able to. */
void jm_tools_begin(jm_code_owner *owner, unsigned tools);

/* No other overlaps it. A failure is counted. */
void jm_tools_add(jm_code_owner *owner, const jm_description *function, unsigned tools);

/* Removes those that overlap the range, and returns the range that they had. */
jm_bounds jm_tools_remove(jm_bounds range);

#endif
