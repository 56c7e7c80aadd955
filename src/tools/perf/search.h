/*
 * How perf report finds the frames of code in perf files. Every call needs JM_LOCK_CODE.
 *
 * With libunwind, perf takes a file's lowest mapping for its base, and from there goes to the
 * address of its .eh_frame_hdr. It searches the table that follows in whatever file was mapped at
 * that address when the sample was taken. A perf file's code lies anywhere, so it has no such base
 * of its own. It therefore gets a mapping below all others, and its header leads to one table for
 * the whole process, whose FDEs have the addresses at which the code runs.
 */
#ifndef JM_SEARCH_H
#define JM_SEARCH_H

#include "tools/tool.h"

/* perf reads the count only once, so it never changes. */
enum { JM_SEARCH_ENTRIES = 1 << 22, JM_SEARCH_HEADER_SIZE = 12 };

/* Opens the table's file. */
int jm_search_prepare(void);
void jm_search_end(void);

/* For a symbol that has a frame. */
int jm_search_add(jm_code_symbol *symbol);
void jm_search_remove(jm_code_symbol *symbol);

/* Where the table's header would be, once it has a symbol. */
uintptr_t jm_search_header_address(void);

/* A header, for an .eh_frame that starts this far from its second word. */
void jm_search_header_write(jm_writer *writer, uintptr_t distance, size_t count);

/* Takes inaccessible pages that lie below any that code at this address could be mapped with. */
int jm_reserve_below(uintptr_t code, size_t size, uintptr_t *address);

#endif
