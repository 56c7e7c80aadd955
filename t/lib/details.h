/* The frames that another linker writes, and the lines and frames that arrive where they should. */
#ifndef TEST_DETAILS_H
#define TEST_DETAILS_H

#include "symbols.h"

/* What the tools get for the function there, as "0=a.c:7 4=a.c:8 ". It must have no pool. */
const char *lines_at(const void *address);

/* Room for a table of a few frames, and the zero word at its end. */
enum { TABLE_SIZE = 512 };

/* Adds the frame of a leaf function to zeros at write, which will be read at address. */
void add_frame(void *write, const void *address, jitmem_block code, bool is_relative);

/* As unwound_at, for one unwinder. */
typedef void *(*frame_search)(void *address);

/* Each opens an unwinder that the tests are not linked with, or skips the case. */
frame_search open_llvm_unwinder(void);
frame_search open_libunwind(void);

#endif
