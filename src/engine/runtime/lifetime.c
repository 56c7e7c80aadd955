/* The order in which an engine ends, and the functions by which its code registers handlers. */
#include "engine/runtime/lifetime.h"

#include "base/error.h"

#include <stdatomic.h>

static jm_list all_lifetimes = JM_EMPTY_LIST(all_lifetimes);
static jm_list awaiting_forks = JM_EMPTY_LIST(awaiting_forks);
static atomic_uint has_last_hook;

/* The lock is held, but not while the destructor runs. */
static void run_next_destructor(jm_lifetime *lifetime)
{
    jm_function destructor = (jm_function)lifetime->destructors[lifetime->done++];
    jm_unlock(JM_LOCK_ENGINE);
    destructor();
    jm_lock(JM_LOCK_ENGINE);
}

/* As for libraries that are open at exit: every handler first, and then the destructors. */
static void run_all_destructors(void *unused, int status)
{
    (void)unused;
    (void)status;
    jm_thread_handlers_run();
    jm_lock(JM_LOCK_ENGINE);
    while (!jm_list_is_empty(&all_lifetimes)) {
        jm_lifetime *lifetime = JM_OWNER(all_lifetimes.next, jm_lifetime, in_all);
        if (lifetime->done < lifetime->count)
            run_next_destructor(lifetime);
        else
            jm_list_remove(&lifetime->in_all);
    }
    has_last_hook = false;
    jm_unlock(JM_LOCK_ENGINE);
}

static bool add_last_hook(void)
{
    if (atomic_exchange(&has_last_hook, true))
        return true;
    const bool is_added = jm_at_exit(run_all_destructors, NULL, &all_lifetimes) == 0;
    has_last_hook = is_added;
    return is_added;
}

int jm_lifetime_new(jm_lifetime **lifetime)
{
    jm_lifetime *made = add_last_hook() ? jm_heap_zeroed(1, sizeof *made) : NULL;
    if (!made)
        return jm_fail_heap("the engine's exit handlers");
    jm_list_init(&made->in_all);
    jm_list_init(&made->exit_handlers);
    jm_list_init(&made->thread_handlers);
    jm_list_init(&made->fork_handlers);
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

void jm_lifetime_skip_destructors(jm_lifetime *lifetime)
{
    if (!lifetime)
        return;
    jm_lock(JM_LOCK_ENGINE);
    lifetime->done = lifetime->count;
    jm_unlock(JM_LOCK_ENGINE);
}

static void run_destructors_up_to(jm_lifetime *lifetime, size_t end)
{
    jm_lock(JM_LOCK_ENGINE);
    jm_list_remove(&lifetime->in_all);
    while (lifetime->done < end)
        run_next_destructor(lifetime);
    jm_unlock(JM_LOCK_ENGINE);
    jm_exit_handlers_run(lifetime);
}

bool jm_lifetime_wind_down(jm_lifetime *lifetime, jitmem_engine *engine)
{
    if (!lifetime)
        return true;
    run_destructors_up_to(lifetime, lifetime->plain_count);
    run_destructors_up_to(lifetime, lifetime->count);
    if (jm_fork_handlers_remove(lifetime))
        return true;
    jm_lock(JM_LOCK_ENGINE);
    lifetime->release = NULL;
    lifetime->engine = engine;
    jm_list_push(&awaiting_forks, &lifetime->in_all);
    jm_unlock(JM_LOCK_ENGINE);
    return false;
}

jitmem_engine *jm_lifetime_take_unforked(void)
{
    jitmem_engine *engine = NULL;
    jm_lock(JM_LOCK_ENGINE);
    jm_list *node = awaiting_forks.next;
    while (node != &awaiting_forks && jm_fork_handlers_are_due(JM_OWNER(node, jm_lifetime, in_all)))
        node = node->next;
    if (node != &awaiting_forks) {
        engine = JM_OWNER(node, jm_lifetime, in_all)->engine;
        jm_list_remove(node);
    }
    jm_unlock(JM_LOCK_ENGINE);
    return engine;
}

bool jm_lifetime_end(jm_lifetime *lifetime)
{
    if (!lifetime)
        return true;
    /* The destructors may have used thread-locals, and so made more thread handlers. */
    bool may_be_called = jm_lifetime_lingers(lifetime, NULL, NULL);
    may_be_called |= !jm_fork_handlers_remove(lifetime);
    if (lifetime->has_quick_exit_handlers) {
        jm_forget_handlers(lifetime);
        may_be_called |= !JM_CAN_FORGET_HANDLERS;
    }
    if (may_be_called)
        return false;
    jm_heap_free(lifetime->destructors);
    jm_heap_free(lifetime);
    return true;
}

/*
 * The functions below stand in for the C library's. A thunk passes the lifetime as the fourth
 * argument, so those that have fewer than three of their own find junk in the others.
 */

static int own_atexit(jm_function function, void *argument, const void *unused,
                      jm_lifetime *lifetime)
{
    (void)unused;
    return jm_exit_handler_add(lifetime, function, argument, false) ? -1 : 0;
}

static int own_on_exit(jm_function function, void *argument, const void *unused,
                       jm_lifetime *lifetime)
{
    (void)unused;
    return jm_exit_handler_add(lifetime, function, argument, true) ? -1 : 0;
}

static int own_thread_atexit(jm_callback function, void *argument, const void *unused,
                             jm_lifetime *lifetime)
{
    (void)unused;
    return jm_thread_handler_add(lifetime, function, argument) ? -1 : 0;
}

static int own_atfork(jm_function prepare, jm_function parent, jm_function child,
                      jm_lifetime *lifetime)
{
    return -jm_fork_handlers_add(lifetime, prepare, parent, child);
}

static int own_at_quick_exit(jm_function function, const void *unused, const void *also_unused,
                             jm_lifetime *lifetime)
{
    (void)unused;
    (void)also_unused;
    int error = jm_add_quick_exit_handler(function, lifetime);
    jm_lock(JM_LOCK_ENGINE);
    lifetime->has_quick_exit_handlers |= !error;
    jm_unlock(JM_LOCK_ENGINE);
    return -error;
}

jm_function jm_lifetime_find(const char *name)
{
    static const jm_substitute own[] = {
        {"atexit", (jm_function)own_atexit},
        {"__cxa_atexit", (jm_function)own_atexit},
        {"on_exit", (jm_function)own_on_exit},
        {"__cxa_thread_atexit", (jm_function)own_thread_atexit},
        {"__cxa_thread_atexit_impl", (jm_function)own_thread_atexit},
        {"pthread_atfork", (jm_function)own_atfork},
        {"__pthread_atfork", (jm_function)own_atfork},
        {"__register_atfork", (jm_function)own_atfork},
        {"at_quick_exit", (jm_function)own_at_quick_exit},
        {"__cxa_at_quick_exit", (jm_function)own_at_quick_exit},
        {NULL, NULL}};
    return jm_substitute_find(own, name);
}
