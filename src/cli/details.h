/* Clean copies of a function's name, frame and lines, from bytes that are not trusted. */
#ifndef JM_CLI_DETAILS_H
#define JM_CLI_DETAILS_H

#include "cli/cli.h"
#include "code/slabs.h"
#include "dwarf/frames.h"
#include "dwarf/lines.h"

/* The text ends at a zero, or with the reader. longest is at most JM_LONGEST_SYMBOL. */
const char *keep_text(arena *memory, jm_reader text, size_t longest);

/* Returns the address of the copy's FDE. */
uintptr_t keep_frame(arena *memory, const jm_frame *frame);

/* Sets the function's lines, unless there are no rows. False if the library would refuse them. */
bool keep_lines(arena *memory, jm_reader rows, jm_description *code);

#endif
