/*
 * The destructors of C++ thread-locals. Each runs in its own thread, so as with dlclose an engine
 * lasts until every thread that has one has ended.
 */
#include "engine/runtime/lifetime.h"

#include "engine/runtime/tls.h"

/* A thread's handlers. A hook cannot be removed, so after MOST_THREAD_HOOKS they share the last. */
typedef struct thread_sequence {
    jm_list handlers;
    unsigned hooks;
    unsigned generation; /* of the last process that had the thread */
} thread_sequence;

enum { MOST_THREAD_HOOKS = 1024 };

typedef struct thread_handler {
    jm_list in_engine; /* first */
    jm_list in_thread;
    jm_callback function;
    void *argument;
    unsigned hook; /* how many had been installed when it came */
    const thread_sequence *sequence;
    jm_lifetime *lifetime;
} thread_handler;

static _Thread_local thread_sequence *own_sequence;

static void drop_thread_handler(thread_handler *self)
{
    jm_list_remove(&self->in_engine);
    jm_list_remove(&self->in_thread);
    jm_heap_free(self);
}

/* The lock is held, but not while the handler runs, nor while its engine ends. */
static void run_thread_handler(thread_handler *self)
{
    const thread_handler taken = *self;
    drop_thread_handler(self);
    jm_unlock(JM_LOCK_ENGINE);
    taken.function(taken.argument);
    jm_lock(JM_LOCK_ENGINE);
    void (*release)(jitmem_engine *) = taken.lifetime->release;
    taken.lifetime->thread_handler_count--;
    if (taken.lifetime->thread_handler_count > 0 || !release)
        return;
    taken.lifetime->release = NULL;
    jm_unlock(JM_LOCK_ENGINE);
    release(taken.lifetime->engine);
    jm_lock(JM_LOCK_ENGINE);
}

/* Runs this thread's handlers that came with that hook or after it. */
static void run_from_hook(unsigned hook)
{
    const jm_list *list = &own_sequence->handlers;
    jm_lock(JM_LOCK_ENGINE);
    while (!jm_list_is_empty(list) && JM_OWNER(list->next, thread_handler, in_thread)->hook >= hook)
        run_thread_handler(JM_OWNER(list->next, thread_handler, in_thread));
    jm_unlock(JM_LOCK_ENGINE);
}

static void thread_hook(void)
{
    if (own_sequence && own_sequence->hooks > 0)
        run_from_hook(own_sequence->hooks--);
}

void jm_thread_handlers_run(void)
{
    if (own_sequence)
        run_from_hook(0);
}

static void end_own_sequence(void)
{
    jm_thread_handlers_run();
    jm_heap_free(own_sequence);
    own_sequence = NULL;
}

static void note_surviving_thread(bool is_child)
{
    if (is_child && own_sequence)
        own_sequence->generation = jm_process_generation();
}

static bool begin_own_sequence(void)
{
    if (own_sequence)
        return true;
    if (jm_tls_at_thread_end(end_own_sequence))
        own_sequence = jm_heap_zeroed(1, sizeof *own_sequence);
    if (!own_sequence)
        return false;
    jm_list_init(&own_sequence->handlers);
    own_sequence->generation = jm_process_generation();
    return true;
}

int jm_thread_handler_add(jm_lifetime *lifetime, jm_callback function, void *argument)
{
    thread_handler *made = begin_own_sequence() ? jm_heap_zeroed(1, sizeof *made) : NULL;
    if (!made)
        return -ENOMEM;
    if (own_sequence->hooks < MOST_THREAD_HOOKS && jm_with_thread_locals(thread_hook) == 0)
        own_sequence->hooks++;
    *made =
        (thread_handler){{0}, {0}, function, argument, own_sequence->hooks, own_sequence, lifetime};
    jm_lock(JM_LOCK_ENGINE);
    jm_on_fork(JM_LOCK_ENGINE, NULL, note_surviving_thread);
    jm_list_push(&lifetime->thread_handlers, &made->in_engine);
    jm_list_push(&own_sequence->handlers, &made->in_thread);
    lifetime->thread_handler_count++;
    jm_unlock(JM_LOCK_ENGINE);
    return 0;
}

/* This thread's newest handler, or NULL. It drops those of threads that a fork has left behind. */
static thread_handler *newest_own_handler(jm_lifetime *lifetime)
{
    const jm_list *list = &lifetime->thread_handlers;
    for (jm_list *node = list->next, *next; node != list; node = next) {
        thread_handler *each = (thread_handler *)node;
        next = node->next;
        if (each->sequence == own_sequence)
            return each;
        if (each->sequence->generation != jm_process_generation()) {
            drop_thread_handler(each);
            lifetime->thread_handler_count--;
        }
    }
    return NULL;
}

bool jm_lifetime_lingers(jm_lifetime *lifetime, void (*release)(jitmem_engine *engine),
                         jitmem_engine *engine)
{
    if (!lifetime)
        return false;
    jm_lock(JM_LOCK_ENGINE);
    for (thread_handler *own; (own = newest_own_handler(lifetime));)
        run_thread_handler(own);
    const bool lingers = lifetime->thread_handler_count > 0;
    if (lingers) {
        lifetime->release = release;
        lifetime->engine = engine;
    }
    jm_unlock(JM_LOCK_ENGINE);
    return lingers;
}
