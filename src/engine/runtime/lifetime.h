/*
 * What loaded code wants run later: destructors, and handlers for exit, for the end of a thread and
 * for fork. We keep the handlers ourselves, and give the C library a hook for each, so that it runs
 * in its turn with the host's.
 *
 * JM_LOCK_ENGINE guards the lists, each of which has the newest first. No lock is held while a
 * handler runs, so it may register more or call us.
 */
#ifndef JM_LIFETIME_H
#define JM_LIFETIME_H

#include "base/list.h"
#include "engine/runtime/runtime.h"

#include <jitmem/engine.h>

typedef struct jm_lifetime {
    jm_list in_all;
    jm_list exit_handlers, thread_handlers, fork_handlers;
    size_t thread_handler_count;            /* those in the list, and those that are running */
    void (*release)(jitmem_engine *engine); /* while only those keep the engine */
    jitmem_engine *engine;
    uintptr_t *destructors;
    size_t count, plain_count, done;
    bool has_quick_exit_handlers;
} jm_lifetime;

typedef void (*jm_callback)(void *argument);

/* lifetime.c. All but the first two take NULL for an engine that has needed none. */

int jm_lifetime_new(jm_lifetime **lifetime);
/*
 * Takes over destructors, a heap array in the order in which they run. dlclose runs the atexit
 * handlers after the first plain_count of them, which are those without a priority.
 */
void jm_lifetime_begin(jm_lifetime *lifetime, uintptr_t *destructors, size_t count,
                       size_t plain_count);
void jm_lifetime_skip_destructors(jm_lifetime *lifetime);
/* Runs the destructors and exit handlers. False if a fork has yet to call its fork handlers. */
bool jm_lifetime_wind_down(jm_lifetime *lifetime, jitmem_engine *engine);
/* An engine for which that was so, and whose fork has ended since; or NULL. */
jitmem_engine *jm_lifetime_take_unforked(void);
/* Frees it once it has wound down. False if the code may yet be called, and so must stay. */
bool jm_lifetime_end(jm_lifetime *lifetime);
/* Our version of atexit and its like, which takes the lifetime as its fourth argument, or NULL. */
jm_function jm_lifetime_find(const char *name);

/* exits.c. With takes_status, function is one for on_exit. */

int jm_exit_handler_add(jm_lifetime *lifetime, jm_function function, void *argument,
                        bool takes_status);
void jm_exit_handlers_run(jm_lifetime *lifetime);

/* threads.c: the destructors of thread-locals. */

int jm_thread_handler_add(jm_lifetime *lifetime, jm_callback function, void *argument);
/* Runs this thread's, of all engines. */
void jm_thread_handlers_run(void);
/*
 * Runs this thread's, and says whether other threads have some left. The last of those then calls
 * release, unless that is NULL. lifetime may be NULL.
 */
bool jm_lifetime_lingers(jm_lifetime *lifetime, void (*release)(jitmem_engine *engine),
                         jitmem_engine *engine);

/* forks.c */

int jm_fork_handlers_add(jm_lifetime *lifetime, jm_function prepare, jm_function parent,
                         jm_function child);
/* False if a fork that has yet to call one of them does not end. */
bool jm_fork_handlers_remove(jm_lifetime *lifetime);
/* Whether there is such a fork. The lock is held. */
bool jm_fork_handlers_are_due(const jm_lifetime *lifetime);

#endif
