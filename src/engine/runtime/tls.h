/*
 * Thread-locals of loaded code. They come in modules: an engine's own, or a library's of the
 * process. Code that was compiled without -fPIC needs its module in static TLS, where it has the
 * same distance from the thread pointer in every thread.
 */
#ifndef JM_TLS_H
#define JM_TLS_H

#include "engine/runtime/runtime.h"

/* What the linker calls the start of an engine's thread-locals. */
#define JM_TLS_BASE "_TLS_MODULE_BASE_"

typedef struct jm_arch jm_arch;
typedef struct jm_tls_module jm_tls_module;

/* What the code passes to __tls_get_addr. module is NULL for a weak symbol that nothing defines. */
typedef struct jm_tls_index {
    jm_tls_module *module;
    uintptr_t offset;
} jm_tls_index;

/* What each thread's copy starts as: initial_size bytes from initial, and then zeros. */
typedef struct jm_tls_template {
    const void *initial;
    size_t initial_size, size, alignment;
} jm_tls_template;

/* tls.c. Each sets the error text. */

/* These two add a module to an engine's list. The second stands for one of the process's. */
int jm_tls_new(const jm_tls_template *tls_template, jm_tls_module **list);
int jm_tls_borrow(size_t process_module, jm_tls_module **list);
void jm_tls_free(jm_tls_module *list);

/* Puts an engine's module in static TLS. initial, unless NULL, replaces that of its template. */
int jm_tls_make_static(const jm_arch *arch, jm_tls_module *module, const void *initial);
/* The same for a module that does not need static TLS, while engines have taken little of it. */
void jm_tls_prefer_static(const jm_arch *arch, jm_tls_module *module, const void *initial);
/* Notes where in static TLS a borrowed module is. */
void jm_tls_note_static(jm_tls_module *module, uintptr_t distance);
/* A module's distance from the thread pointer; 0 unless it is in static TLS. */
uintptr_t jm_tls_distance(const jm_tls_module *module);

/* Has function called when this thread ends, before its copies are freed. */
bool jm_tls_at_thread_end(jm_function function);
/* Makes this thread's copy now, while a failure can be reported, unless it is very large. */
int jm_tls_start(jm_tls_module *module);
/* This thread's copy. */
int jm_tls_get(jm_tls_module *module, unsigned char **bytes);
/* For loaded code, which cannot be told of a failure: it then gets an address that faults. */
void *jm_tls_address(const jm_tls_index *index);

/*
 * A descriptor's function gives a variable's distance from the thread pointer, and must keep every
 * other register. Its usual path saves only the general ones: it gets the thread's state through
 * jm_thread_key, and compares an entry with the module. Otherwise it saves all, and calls this.
 */
void *jm_tls_address_for_descriptor(const jm_tls_index *index);

/* rooms.c: no lock of ours may be held. */

typedef struct jm_tls_room jm_tls_room;

/* Gets room in static TLS, and has it filled in every thread. Sets the error text. */
int jm_room_open(const jm_arch *arch, const jm_tls_template *tls_template, jm_tls_room **room,
                 uintptr_t *distance);
void jm_room_close(jm_tls_room *room);
/* The bytes of static TLS that we have taken. */
size_t jm_rooms_size(void);

/* shim.c: no lock of ours may be held. */

/* A library that has nothing but thread-locals in static TLS. */
typedef struct jm_shim {
    jm_library *library;
    uintptr_t distance;     /* of those, from the thread pointer */
    unsigned char *initial; /* what they start as in a new thread */
} jm_shim;

/* -ENOEXEC if the dynamic linker refuses it, and then *why is its message. */
int jm_shim_open(const jm_arch *arch, const jm_tls_template *tls_template, jm_shim *opened,
                 const char **why);
/*
 * Has the template written to every thread's static TLS, from the start of that of holder on, and
 * says whether that has worked. One thread at a time may call it, and a shim that was opened later
 * must stay open meanwhile.
 */
bool jm_shim_refill(const jm_arch *arch, const jm_shim *holder,
                    const jm_tls_template *tls_template);

/* Where in static TLS the process has this thread-local. That puts it there, if it still can be. */
bool jm_find_static_tls(const jm_arch *arch, const char *name, uintptr_t *distance);

#endif
