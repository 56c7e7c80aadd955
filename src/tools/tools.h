/* Switches the tools on. These calls take the locks that they need. */
#ifndef JM_TOOLS_H
#define JM_TOOLS_H

#include "mapper/private.h"

/* Adds the tools that JITMEM_TOOLS names to a mapper's flags. Sets the text on failure. */
int jm_tools_choose(unsigned *flags);

/* Makes the tools among a mapper's flags listen, and returns what they need of its memory. */
jm_needs jm_tools_start(unsigned flags);

/* Has a new mapper's tools open their files now, while the process is sure to be able to. */
void jm_tools_begin(jitmem_mapper *mapper);

/* Gives back all that the tools hold, if no code has a symbol. It runs when the library goes. */
void jm_tools_end(void);

#endif
