/*
 * The rest of the process: its functions, its thread-locals and its C runtime. These calls may take
 * the dynamic linker's lock, under which a constructor may call us, so none of our locks may be
 * held.
 */
#ifndef JM_DYNAMIC_H
#define JM_DYNAMIC_H

#include "os/os.h"

typedef void (*jm_function)(void);

/* Whether address is certainly a function. is_dynamic says that jm_process_symbol gave it. */
bool jm_is_function(uintptr_t address, bool is_dynamic);

/* Finds the module and offset of a thread-local of the process, from this thread's copy. */
bool jm_find_thread_local(uintptr_t address, size_t *module, size_t *offset);

/* Registers handlers that jm_forget_handlers(owner) removes. *removable is false if it cannot. */
int jm_add_fork_handlers(jm_function prepare, jm_function parent, jm_function child, void *owner,
                         bool *removable);
int jm_add_quick_exit_handler(jm_function handler, void *owner, bool *removable);
void jm_forget_handlers(void *owner);

/* The arguments that this processor's IFUNC resolvers expect; returns the function chosen. */
uintptr_t jm_call_resolver(uintptr_t resolver);

void jm_call_constructor(uintptr_t constructor, int argument_count, char **arguments);

int jm_at_exit(jm_function function);
/* Calls it among the destructors of this thread's C++ thread-locals, where libc has those. */
int jm_with_thread_locals(jm_function function);
/* Calls it after them. It is the same function at every call. */
int jm_at_thread_exit(jm_function function);

/* Copies the runtime's __cpu_model or __cpu_features2, if copy is given. False for other names. */
enum { JM_CPU_DATA_SIZE = 32 };
bool jm_copy_cpu_data(const char *name, unsigned char *copy);

#endif
