/*
 * The rest of the process: its functions, its thread-locals and its C runtime. These calls may take
 * the dynamic linker's lock, under which a constructor may call us, so none of our locks may be
 * held.
 */
#ifndef JM_RUNTIME_H
#define JM_RUNTIME_H

#include "os/dynamic.h"
#include "os/hardware.h"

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

/* The executable's _DYNAMIC, or 0. */
uintptr_t jm_dynamic_section(void);

/* Whether the executable has taken this variable over from a library, by a copy relocation. */
bool jm_is_host_copy(const char *name, uintptr_t address);

/* The library that holds an address, in a segment or among this thread's thread-locals. */
typedef struct jm_holder {
    jm_bounds bounds; /* of its segments */
    char path[JM_PATH_SIZE];
    bool is_executable, has_it_in_tls;
    size_t module, offset; /* of the address, if it is a thread-local's */
} jm_holder;
bool jm_find_holder(uintptr_t address, jm_holder *found);

/* This thread's block of the process's first module with thread-locals, or 0. */
uintptr_t jm_first_tls_block(void);

typedef struct jm_thread_local {
    size_t module, offset;
    bool is_executables;
} jm_thread_local;

/* Finds a thread-local of the process, from this thread's copy. */
bool jm_find_thread_local(uintptr_t address, jm_thread_local *found);

/* Opens a library whose path will soon mean something else. If that gives NULL, it sets *why. */
jm_library *jm_library_open_unnamed(const char *path, uintptr_t *base, const char **why);

/* symbols.c */

/* A list of libraries that stay loaded for an engine's sake. */
typedef struct jm_held_library jm_held_library;

/* Gives a symbol of the process, or 0, and holds its library. Sets the text on failure. */
int jm_import_take(const char *name, jm_held_library **held, uintptr_t *address);
void jm_imports_release(jm_held_library *held);

/* Whether a library that was opened now would find this symbol. */
bool jm_is_global_symbol(const char *name);

/* crt.c */

#ifdef __GLIBC__
#define JM_CAN_FORGET_HANDLERS true
#else
#define JM_CAN_FORGET_HANDLERS false
#endif

/* Each registers a handler, which jm_forget_handlers(owner) removes if it can. */
int jm_at_exit(void (*function)(void *argument, int status), void *argument, void *owner);
int jm_add_fork_handlers(jm_function prepare, jm_function parent, jm_function child, void *owner);
int jm_add_quick_exit_handler(jm_function handler, void *owner);
void jm_forget_handlers(void *owner); /* it calls those of jm_at_exit */

/* The arguments that this processor's IFUNC resolvers expect; returns the function chosen. */
uintptr_t jm_call_resolver(uintptr_t resolver);

char *const *jm_variables(void); /* the environment */

/* The unwinder's _Unwind_Exception. */
typedef struct jm_exception {
    uint64_t language;
    void (*destroy)(int reason, struct jm_exception *self);
} jm_exception;

/* Returns what the constructor has thrown, or NULL. */
jm_exception *jm_call_constructor(uintptr_t constructor, int argument_count, char **arguments);
/* Frees an exception, through C++'s __cxa_begin_catch and __cxa_end_catch unless those are 0. */
void jm_exception_end(jm_exception *thrown, uintptr_t begin_catch, uintptr_t end_catch);

/* Tells this thread from the others, even once it has ended. */
typedef struct jm_thread_mark {
    long clock;
} jm_thread_mark;
jm_thread_mark jm_own_thread_mark(void);
bool jm_has_thread_ended(jm_thread_mark mark);

/* Has function called among the destructors of this thread's C++ thread-locals, if libc can. */
int jm_with_thread_locals(jm_function function);

/*
 * Our one key for thread-specific data, whose destructor runs after those of C++ thread-locals.
 * Assembly calls get(key). That is pthread_getspecific, which needs only general registers.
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
