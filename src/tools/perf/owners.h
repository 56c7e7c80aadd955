/* Which mapper has which perf file. Every call needs JM_LOCK_CODE. */
#ifndef JM_OWNERS_H
#define JM_OWNERS_H

#include "tools/perf/file.h"

/* The owner's file, which may be unmade. NULL if the heap has no room. */
jm_perf_file *jm_perf_file_of(const jm_code_owner *owner);
void jm_perf_file_drop(const jm_code_owner *owner);

/* Closes the files that no mapper has. */
void jm_perf_files_end(void);

#endif
