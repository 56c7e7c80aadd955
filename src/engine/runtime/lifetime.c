/*
 * What loaded code wants run later: destructors, and the handlers of atexit and its like.
 *
 * We keep the lists ourselves. glibc searches all of the process's handlers at each unload, and
 * musl cannot remove any. No lock is held while a handler runs, so it may register more or call us.
 */
#include "engine/engine.h"

#include "base/error.h"
#include "base/list.h"

typedef void (*callback)(void *argument);

typedef struct sequence sequence;

typedef struct handler {
    jm_list in_engine;
    jm_list in_order; /* of its sequence */
    callback function;
    void *argument;
    unsigned hook; /* how many had been installed before it came */
    const sequence *sequence;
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
 * Handlers in the order of the process's exit, or of one thread's. Each gets a hook in the C
 * library's list, so that it runs in its turn with the host's. A hook cannot be removed, so after
 * MOST_HOOKS the handlers share the last.
 */
struct sequence {
    jm_list handlers;
    unsigned hooks;
};

enum { MOST_HOOKS = 1024 };

/* Each list has the newest first. */
static jm_list all_lifetimes = JM_EMPTY_LIST(all_lifetimes);
static sequence at_process_exit = {JM_EMPTY_LIST(at_process_exit.handlers), 0};
static _Thread_local sequence *at_thread_exit;

static void drop_handler(handler *self)
{
    jm_list_remove(&self->in_engine);
    jm_list_remove(&self->in_order);
    jm_heap_free(self);
}

/* The lock is held, but not while the handler runs. */
static void run_handler(handler *self)
{
    callback function = self->function;
    void *argument = self->argument;
    drop_handler(self);
    jm_unlock(JM_LOCK_ENGINE);
    function(argument);
    jm_lock(JM_LOCK_ENGINE);
}

/* Runs those that came after the latest hook, and retires that. */
static void run_turn(sequence *order)
{
    const jm_list *list = &order->handlers;
    while (!jm_list_is_empty(list) && JM_OWNER(list->next, handler, in_order)->hook >= order->hooks)
        run_handler(JM_OWNER(list->next, handler, in_order));
    order->hooks -= order->hooks > 0;
}

static void run_rest(sequence *order)
{
    while (!jm_list_is_empty(&order->handlers))
        run_handler(JM_OWNER(order->handlers.next, handler, in_order));
}

static void run_engines_handlers(const jm_lifetime *lifetime)
{
    while (!jm_list_is_empty(&lifetime->handlers))
        run_handler(JM_OWNER(lifetime->handlers.next, handler, in_engine));
}

static void run_next_destructor(jm_lifetime *lifetime)
{
    jm_function destructor = (jm_function)lifetime->destructors[lifetime->done++];
    jm_unlock(JM_LOCK_ENGINE);
    destructor();
    jm_lock(JM_LOCK_ENGINE);
}

/* As for libraries that are open at exit: every handler first, and then the destructors. */
static void exit_hook(void)
{
    jm_lock(JM_LOCK_ENGINE);
    if (at_thread_exit)
        run_rest(at_thread_exit);
    run_turn(&at_process_exit);
    while (at_process_exit.hooks == 0 && !jm_list_is_empty(&all_lifetimes)) {
        jm_lifetime *lifetime = JM_OWNER(all_lifetimes.next, jm_lifetime, in_all);
        if (lifetime->done < lifetime->count)
            run_next_destructor(lifetime);
        else
            jm_list_remove(&lifetime->in_all);
    }
    if (at_process_exit.hooks == 0)
        run_rest(&at_process_exit);
    jm_unlock(JM_LOCK_ENGINE);
}

static void thread_hook(void)
{
    jm_lock(JM_LOCK_ENGINE);
    if (at_thread_exit)
        run_turn(at_thread_exit);
    jm_unlock(JM_LOCK_ENGINE);
}

/* Whether the sequence has a hook afterwards. */
static bool add_hook(sequence *order, unsigned most)
{
    jm_lock(JM_LOCK_ENGINE);
    unsigned hooks = order->hooks;
    jm_unlock(JM_LOCK_ENGINE);
    if (hooks >= most || (order == &at_process_exit ? jm_at_exit(exit_hook)
                                                    : jm_with_thread_locals(thread_hook)) != 0)
        return hooks > 0;
    jm_lock(JM_LOCK_ENGINE);
    order->hooks++;
    jm_unlock(JM_LOCK_ENGINE);
    return true;
}

/* Runs the destructors of this thread's thread-locals. */
static void run_thread_destructors(void)
{
    if (!at_thread_exit)
        return;
    jm_lock(JM_LOCK_ENGINE);
    run_rest(at_thread_exit);
    jm_unlock(JM_LOCK_ENGINE);
    jm_heap_free(at_thread_exit);
    at_thread_exit = NULL;
}

int jm_lifetime_new(jm_lifetime **lifetime)
{
    bool is_ready = add_hook(&at_process_exit, 1);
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
static handler *newest_thread_handler(const jm_lifetime *lifetime)
{
    const jm_list *list = &lifetime->thread_handlers;
    for (jm_list *node = list->next; node != list; node = node->next)
        if (JM_OWNER(node, handler, in_engine)->sequence == at_thread_exit)
            return JM_OWNER(node, handler, in_engine);
    return NULL;
}

bool jm_lifetime_end(jm_lifetime *lifetime)
{
    if (!lifetime)
        return true;
    jm_lock(JM_LOCK_ENGINE);
    jm_list_remove(&lifetime->in_all);
    for (handler *own; (own = newest_thread_handler(lifetime));)
        run_handler(own);
    while (lifetime->done < lifetime->plain_count)
        run_next_destructor(lifetime);
    run_engines_handlers(lifetime);
    while (lifetime->done < lifetime->count)
        run_next_destructor(lifetime);
    run_engines_handlers(lifetime);
    /* Other threads' objects cannot be destroyed from here, and by their end the code is gone. */
    while (!jm_list_is_empty(&lifetime->thread_handlers))
        drop_handler(JM_OWNER(lifetime->thread_handlers.next, handler, in_engine));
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

static int add_handler(callback function, void *argument, jm_list *in_engine, sequence *order)
{
    handler *made = jm_heap_zeroed(1, sizeof *made);
    if (!made)
        return -1;
    *made = (handler){.function = function, .argument = argument, .sequence = order};
    add_hook(order, MOST_HOOKS);
    jm_lock(JM_LOCK_ENGINE);
    made->hook = order->hooks;
    jm_list_push(in_engine, &made->in_engine);
    jm_list_push(&order->handlers, &made->in_order);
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
    return add_handler(function, argument, &lifetime->handlers, &at_process_exit);
}

static int own_thread_atexit(callback function, void *argument, const void *unused,
                             jm_lifetime *lifetime)
{
    (void)unused;
    if (!at_thread_exit) {
        at_thread_exit = jm_tls_at_thread_end(run_thread_destructors)
                             ? jm_heap_zeroed(1, sizeof *at_thread_exit)
                             : NULL;
        if (!at_thread_exit)
            return -1;
        jm_list_init(&at_thread_exit->handlers);
    }
    return add_handler(function, argument, &lifetime->thread_handlers, at_thread_exit);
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
    static const jm_substitute own[] = {
        {"atexit", (jm_function)own_atexit},
        {"__cxa_atexit", (jm_function)own_atexit},
        {"__cxa_thread_atexit", (jm_function)own_thread_atexit},
        {"__cxa_thread_atexit_impl", (jm_function)own_thread_atexit},
        {"pthread_atfork", (jm_function)own_atfork},
        {"at_quick_exit", (jm_function)own_at_quick_exit},
        {NULL, NULL}};
    return jm_substitute_find(own, name);
}
