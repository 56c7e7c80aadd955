/*
 * What loaded code wants run later: destructors, and the handlers of atexit and its like.
 *
 * We keep the lists ourselves. glibc searches all of the process's handlers at each unload, and
 * musl cannot remove any. No lock is held while a handler runs, so it may register more or call us.
 */
#include "engine/engine.h"

#include "os/error.h"
#include "os/list.h"

typedef void (*callback)(void *argument);

typedef struct handler {
    jm_list in_engine;
    jm_list in_order; /* among those of every engine: all_handlers, or its thread's */
    callback function;
    void *argument;
    unsigned hook;         /* how many had been installed before it came */
    const jm_list *thread; /* the list that in_order is on */
} handler;

struct jm_lifetime {
    jm_list in_all;
    jm_list handlers;
    jm_list thread_handlers; /* destructors of thread-locals, of every thread */
    uintptr_t *destructors;
    size_t count, plain_count, done;
    bool has_libc_handlers, is_pinned;
};

/*
 * Each load puts a hook among the C library's exit handlers, so that an engine's run in their turn
 * with the host's. A hook cannot be removed, so after this many, engines share the last.
 */
enum { MOST_HOOKS = 1024 };
static unsigned hooks;

/* Each list has the newest first. */
static jm_list all_lifetimes = JM_EMPTY_LIST(all_lifetimes);
static jm_list all_handlers = JM_EMPTY_LIST(all_handlers);
static _Thread_local jm_list *own_handlers;

static void drop(handler *self)
{
    jm_list_remove(&self->in_engine);
    jm_list_remove(&self->in_order);
    jm_heap_free(self);
}

/* The lock is held, but not while the handler runs. */
static void run(handler *self)
{
    callback function = self->function;
    void *argument = self->argument;
    drop(self);
    jm_unlock(JM_LOCK_ENGINE);
    function(argument);
    jm_lock(JM_LOCK_ENGINE);
}

static void run_in_order(const jm_list *list)
{
    while (!jm_list_is_empty(list))
        run(JM_OWNER(list->next, handler, in_order));
}

static void run_engines_handlers(const jm_lifetime *lifetime)
{
    while (!jm_list_is_empty(&lifetime->handlers))
        run(JM_OWNER(lifetime->handlers.next, handler, in_engine));
}

static void run_next_destructor(jm_lifetime *lifetime)
{
    jm_function destructor = (jm_function)lifetime->destructors[lifetime->done++];
    jm_unlock(JM_LOCK_ENGINE);
    destructor();
    jm_lock(JM_LOCK_ENGINE);
}

/* As for libraries that are open at exit: every handler first, and then the destructors. */
static void at_exit(void)
{
    jm_lock(JM_LOCK_ENGINE);
    if (own_handlers)
        run_in_order(own_handlers);
    while (!jm_list_is_empty(&all_handlers) &&
           JM_OWNER(all_handlers.next, handler, in_order)->hook >= hooks)
        run(JM_OWNER(all_handlers.next, handler, in_order));
    bool is_last = --hooks == 0;
    while (is_last && !jm_list_is_empty(&all_lifetimes)) {
        jm_lifetime *lifetime = JM_OWNER(all_lifetimes.next, jm_lifetime, in_all);
        if (lifetime->done < lifetime->count)
            run_next_destructor(lifetime);
        else
            jm_list_remove(&lifetime->in_all);
    }
    if (is_last)
        run_in_order(&all_handlers);
    jm_unlock(JM_LOCK_ENGINE);
}

void jm_lifetime_end_thread(void)
{
    if (!own_handlers)
        return;
    jm_lock(JM_LOCK_ENGINE);
    run_in_order(own_handlers);
    jm_unlock(JM_LOCK_ENGINE);
    jm_heap_free(own_handlers);
    own_handlers = NULL;
}

int jm_lifetime_new(jm_lifetime **lifetime)
{
    jm_lock(JM_LOCK_ENGINE);
    hooks += hooks < MOST_HOOKS && jm_at_exit(at_exit) == 0;
    bool is_ready = hooks > 0;
    jm_unlock(JM_LOCK_ENGINE);
    jm_lifetime *made = is_ready ? jm_heap_zeroed(1, sizeof *made) : NULL;
    if (!made)
        return jm_fail_heap("the engine's exit handlers");
    jm_list_init(&made->in_all);
    jm_list_init(&made->handlers);
    jm_list_init(&made->thread_handlers);
    *lifetime = made;
    return 0;
}

void jm_lifetime_begin(jm_lifetime *lifetime, uintptr_t *destructors, size_t count,
                       size_t plain_count)
{
    lifetime->destructors = destructors;
    lifetime->count = count;
    lifetime->plain_count = plain_count;
    jm_lock(JM_LOCK_ENGINE);
    jm_list_push(&all_lifetimes, &lifetime->in_all);
    jm_unlock(JM_LOCK_ENGINE);
}

/* The newest of this thread's destructors of the engine's thread-locals, or NULL. */
static handler *find_own(const jm_lifetime *lifetime)
{
    const jm_list *list = &lifetime->thread_handlers;
    for (jm_list *node = list->next; node != list; node = node->next)
        if (JM_OWNER(node, handler, in_engine)->thread == own_handlers)
            return JM_OWNER(node, handler, in_engine);
    return NULL;
}

bool jm_lifetime_end(jm_lifetime *lifetime)
{
    if (!lifetime)
        return true;
    jm_lock(JM_LOCK_ENGINE);
    jm_list_remove(&lifetime->in_all);
    for (handler *own; (own = find_own(lifetime));)
        run(own);
    while (lifetime->done < lifetime->plain_count)
        run_next_destructor(lifetime);
    run_engines_handlers(lifetime);
    while (lifetime->done < lifetime->count)
        run_next_destructor(lifetime);
    run_engines_handlers(lifetime);
    /* Other threads' objects cannot be destroyed from here, and by their end the code is gone. */
    while (!jm_list_is_empty(&lifetime->thread_handlers))
        drop(JM_OWNER(lifetime->thread_handlers.next, handler, in_engine));
    bool is_pinned = lifetime->is_pinned;
    jm_unlock(JM_LOCK_ENGINE);
    if (is_pinned)
        return false;
    if (lifetime->has_libc_handlers)
        jm_forget_handlers(lifetime);
    jm_heap_free(lifetime->destructors);
    jm_heap_free(lifetime);
    return true;
}

static int add_handler(callback function, void *argument, jm_list *in_engine, jm_list *in_order)
{
    handler *made = jm_heap_zeroed(1, sizeof *made);
    if (!made)
        return -1;
    *made = (handler){.function = function, .argument = argument, .thread = in_order};
    jm_lock(JM_LOCK_ENGINE);
    made->hook = hooks;
    jm_list_push(in_engine, &made->in_engine);
    jm_list_push(in_order, &made->in_order);
    jm_unlock(JM_LOCK_ENGINE);
    return 0;
}

/*
 * The functions below stand in for the C library's. A thunk passes the lifetime as the fourth
 * argument, so those that have fewer than three of their own find junk in the others.
 */

static int own_atexit(callback function, void *argument, const void *unused, jm_lifetime *lifetime)
{
    (void)unused;
    return add_handler(function, argument, &lifetime->handlers, &all_handlers);
}

static int own_thread_atexit(callback function, void *argument, const void *unused,
                             jm_lifetime *lifetime)
{
    (void)unused;
    if (!own_handlers) {
        own_handlers = jm_tls_watch_thread() ? jm_heap_zeroed(1, sizeof *own_handlers) : NULL;
        if (!own_handlers)
            return -1;
        jm_list_init(own_handlers);
    }
    return add_handler(function, argument, &lifetime->thread_handlers, own_handlers);
}

static int note_libc_handler(jm_lifetime *lifetime, int error, bool is_removable)
{
    jm_lock(JM_LOCK_ENGINE);
    lifetime->has_libc_handlers = true;
    lifetime->is_pinned |= !error && !is_removable;
    jm_unlock(JM_LOCK_ENGINE);
    return -error;
}

static int own_atfork(jm_function prepare, jm_function parent, jm_function child,
                      jm_lifetime *lifetime)
{
    bool is_removable;
    int error = jm_add_fork_handlers(prepare, parent, child, lifetime, &is_removable);
    return note_libc_handler(lifetime, error, is_removable);
}

static int own_at_quick_exit(jm_function function, const void *unused, const void *also_unused,
                             jm_lifetime *lifetime)
{
    (void)unused;
    (void)also_unused;
    bool is_removable;
    int error = jm_add_quick_exit_handler(function, lifetime, &is_removable);
    return note_libc_handler(lifetime, error, is_removable);
}

jm_function jm_lifetime_find(const char *name)
{
    static const struct {
        const char *name;
        jm_function function;
    } own[] = {{"atexit", (jm_function)own_atexit},
               {"__cxa_atexit", (jm_function)own_atexit},
               {"__cxa_thread_atexit", (jm_function)own_thread_atexit},
               {"__cxa_thread_atexit_impl", (jm_function)own_thread_atexit},
               {"pthread_atfork", (jm_function)own_atfork},
               {"at_quick_exit", (jm_function)own_at_quick_exit}};
    for (size_t index = 0; index < sizeof own / sizeof own[0]; index++)
        if (strcmp(name, own[index].name) == 0)
            return own[index].function;
    return NULL;
}
