/*
 * The rest of the process: its functions, its thread-locals and its C runtime. These calls may take
 * the dynamic linker's lock, under which a constructor may call us, so none of our locks may be
 * held.
 */
#ifndef JM_RUNTIME_H
#define JM_RUNTIME_H

#include "os/dynamic.h"

typedef void (*jm_function)(void);

/* Our own version of a function that loaded code imports. A list of them ends with a NULL name. */
typedef struct jm_substitute {
    const char *name;
    jm_function function;
} jm_substitute;

static inline jm_function jm_substitute_find(const jm_substitute *list, const char *name)
{
    while (list->name && strcmp(list->name, name) != 0)
        list++;
    return list->function;
}

/* dynamic.c */

/* Whether address is certainly a function. is_dynamic says that jm_process_symbol gave it. */
bool jm_is_function(uintptr_t address, bool is_dynamic);

/* The executable's _DYNAMIC, or 0. */
uintptr_t jm_dynamic_section(void);

/* Whether the executable has taken this variable over from a library, by a copy relocation. */
bool jm_is_host_copy(const char *name);

typedef struct jm_thread_local {
    size_t module, offset;
    bool is_executables;
} jm_thread_local;

/* Finds a thread-local of the process, from this thread's copy. */
bool jm_find_thread_local(uintptr_t address, jm_thread_local *found);

/* Opens a library whose path will soon mean something else. If that gives NULL, it sets *why. */
jm_library *jm_library_open_unnamed(const char *path, uintptr_t *base, const char **why);
void jm_library_close(jm_library *library);

/* crt.c */

/* Registers handlers that jm_forget_handlers(owner) removes. *removable is false if it cannot. */
int jm_add_fork_handlers(jm_function prepare, jm_function parent, jm_function child, void *owner,
                         bool *removable);
int jm_add_quick_exit_handler(jm_function handler, void *owner, bool *removable);
void jm_forget_handlers(void *owner);

/* AT_HWCAP, and for 1 AT_HWCAP2; 0 where the system does not tell. */
uint64_t jm_hardware_features(unsigned index);

/* The arguments that this processor's IFUNC resolvers expect; returns the function chosen. */
uintptr_t jm_call_resolver(uintptr_t resolver);

char *const *jm_variables(void); /* the environment */
void jm_call_constructor(uintptr_t constructor, int argument_count, char **arguments);

int jm_at_exit(jm_function function);
/* Calls it among the destructors of this thread's C++ thread-locals, where libc has those. */
int jm_with_thread_locals(jm_function function);

/*
 * Our one key for thread-specific data, whose destructor runs after those. Assembly calls get(key).
 * That is pthread_getspecific, which does too little to need any but general registers.
 */
extern struct jm_thread_key {
    uintptr_t key;
    jm_function get;
} jm_thread_key;
bool jm_thread_key_make(void (*destructor)(void *value));
int jm_thread_key_set(void *value);

/* Tells LeakSanitizer, if it is there, that the range holds pointers to the heap, or no longer. */
void jm_mark_roots(jm_bounds range, bool are_roots);

/* floats.c: the address to use for an import, given the one that was found for it, or 0. */
uintptr_t jm_floats_supply(const char *name, uintptr_t found);

/* features.c: copies what the compiler's runtime knows of the processor, if copy is given. */
enum { JM_CPU_DATA_SIZE = 32 };
bool jm_copy_cpu_data(const char *name, unsigned char *copy);

#endif
