/* The dynamic linker, for the frames and the engine. No lock of ours may be held. */
#ifndef JM_OS_DYNAMIC_H
#define JM_OS_DYNAMIC_H

#include "os/os.h"

typedef struct jm_library jm_library;

/* Each gives 0 if there is no such symbol. The last looks in libgcc_s, and loads it for that. */
uintptr_t jm_process_symbol(const char *name);
uintptr_t jm_library_symbol(jm_library *library, const char *name);
uintptr_t jm_runtime_symbol(const char *name);

/* After a lookup that failed, or the host would take the failure for its own. */
void jm_library_clear_error(void);

/* Rises when the process loads a library. */
uint64_t jm_library_count(void);

/* The loaded library with this index among those whose file's name starts with text, or NULL. It
 * stays. */
jm_library *jm_library_like(const char *text, size_t index);

/* Keeps dlclose from unmapping the file that holds this library. */
void jm_stay_loaded(void);

#endif
