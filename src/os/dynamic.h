/* The dynamic linker, for the frames and the engine. No lock of ours may be held. */
#ifndef JM_OS_DYNAMIC_H
#define JM_OS_DYNAMIC_H

#include "os/os.h"

typedef struct jm_library jm_library;

/* Each gives 0 if there is no such symbol. The last looks in libgcc_s, and loads it for that. */
uintptr_t jm_process_symbol(const char *name);
uintptr_t jm_library_symbol(jm_library *library, const char *name);
uintptr_t jm_runtime_symbol(const char *name);

/* What dlopen gives for NULL. */
jm_library *jm_program(void);

/* Keeps dlclose from unmapping the file that holds this library. */
void jm_stay_loaded(void);

/* libraries.c */

/* After a lookup that failed, or the host would take the failure for its own. */
void jm_library_clear_error(void);

typedef struct jm_libc_visit {
    unsigned generation;
    int cancellation;
} jm_libc_visit;

/* For a call that takes a lock of glibc's which fork does not reset. A fork waits for its end. */
jm_libc_visit jm_enter_libc(void);
void jm_leave_libc(jm_libc_visit visit);

/* dlopen and dlclose, during which no fork comes. why may be NULL, and so may library. */
jm_library *jm_library_open(const char *path, int mode, const char **why);
void jm_library_close(jm_library *library);

/* As dl_iterate_phdr, where there is one. Returns whether visit has ended the walk. */
struct dl_phdr_info;
typedef int jm_library_visitor(struct dl_phdr_info *library, size_t size, void *data);
bool jm_libraries_visit(jm_library_visitor *visit, void *data);

/* Rises when the process loads a library. */
uint64_t jm_library_count(void);

/* The loaded library with this index among those whose file's name starts with text, or NULL. It
 * stays. */
jm_library *jm_library_like(const char *text, size_t index);

#endif
