/*
 * The handlers of pthread_atfork. From 2.36 glibc runs its list without a lock, and aborts if that
 * shrinks meanwhile. So hooks are removed only while the process has one thread, and after
 * MOST_FORK_HOOKS the handlers share the last.
 *
 * A hook has no argument. It knows its handlers by how many hooks the fork has called before it.
 */
#include "engine/runtime/lifetime.h"

enum { MOST_FORK_HOOKS = 1024, FORK_PATIENCE = 2000000000 /* nanoseconds */ };

typedef struct fork_handler {
    jm_list in_all; /* first */
    jm_list in_engine;
    jm_function prepare, parent, child;
    unsigned hook;       /* how many had been installed when it came */
    uint64_t came, went; /* by fork_clock */
    size_t forks;        /* that will call it */
} fork_handler;

static jm_list all_fork_handlers = JM_EMPTY_LIST(all_fork_handlers);
static uint64_t fork_clock;
static unsigned fork_hooks;
static bool has_oldest_hook; /* threads that come at once each install one */

/* This thread's fork. It calls the handlers that there were when it began. */
static _Thread_local struct {
    uint64_t began;
    unsigned hook, open_hooks; /* whose turn it is; and how many have yet to run after the fork */
    jm_list *latest;           /* the handler that it has called last, or the list's head */
    bool has_forked;
} own_fork;

static bool is_in_own_fork(const jm_list *node)
{
    const fork_handler *self = (const fork_handler *)node;
    return self->came <= own_fork.began && (!self->went || self->went > own_fork.began);
}

static void call_fork_handler(jm_list *node, jm_function function)
{
    own_fork.latest = node;
    if (!function)
        return;
    jm_unlock(JM_LOCK_ENGINE);
    function();
    jm_lock(JM_LOCK_ENGINE);
}

static void begin_own_fork(void)
{
    own_fork.began = fork_clock;
    own_fork.hook = fork_hooks;
    own_fork.has_forked = false;
    own_fork.latest = &all_fork_handlers;
    for (jm_list *node = all_fork_handlers.next; node != &all_fork_handlers; node = node->next)
        ((fork_handler *)node)->forks += is_in_own_fork(node);
}

static void prepare_up_to(bool is_oldest_hook)
{
    jm_lock(JM_LOCK_ENGINE);
    if (own_fork.open_hooks++ == 0)
        begin_own_fork();
    else
        own_fork.hook--;
    for (jm_list *node = own_fork.latest->next; node != &all_fork_handlers; node = node->next) {
        const fork_handler *each = (const fork_handler *)node;
        if (each->hook < own_fork.hook && !is_oldest_hook)
            break;
        if (is_in_own_fork(node))
            call_fork_handler(node, each->prepare);
    }
    jm_unlock(JM_LOCK_ENGINE);
}

/* In a child, the forks of the parent's other threads are over too. */
static void end_own_fork(bool is_child)
{
    for (jm_list *node = all_fork_handlers.next; node != &all_fork_handlers; node = node->next) {
        fork_handler *each = (fork_handler *)node;
        each->forks = is_child ? 0 : each->forks - is_in_own_fork(node);
    }
}

static void finish_up_to(bool is_child)
{
    jm_lock(JM_LOCK_ENGINE);
    const bool is_last_hook = own_fork.open_hooks == 1;
    if (!own_fork.has_forked)
        own_fork.latest = &all_fork_handlers;
    own_fork.has_forked = true;
    for (jm_list *node = own_fork.latest->previous; node != &all_fork_handlers;
         node = node->previous) {
        const fork_handler *each = (const fork_handler *)node;
        if (each->hook > own_fork.hook && !is_last_hook)
            break;
        if (is_in_own_fork(node))
            call_fork_handler(node, is_child ? each->child : each->parent);
    }
    own_fork.hook++;
    own_fork.open_hooks--;
    if (is_last_hook)
        end_own_fork(is_child);
    jm_unlock(JM_LOCK_ENGINE);
}

static void oldest_prepare_hook(void)
{
    prepare_up_to(true);
}

static void prepare_hook(void)
{
    prepare_up_to(false);
}

static void parent_hook(void)
{
    finish_up_to(false);
}

static void child_hook_of_engines(void)
{
    finish_up_to(true);
}

/* fork_hooks may come out too high, but never too low. */
static int add_fork_hook(void)
{
    jm_lock(JM_LOCK_ENGINE);
    const bool is_first = !has_oldest_hook, adds = is_first || fork_hooks < MOST_FORK_HOOKS;
    fork_hooks += adds;
    jm_unlock(JM_LOCK_ENGINE);
    if (!adds)
        return 0;
    int error = jm_add_fork_handlers(is_first ? oldest_prepare_hook : prepare_hook, parent_hook,
                                     child_hook_of_engines, &fork_hooks);
    jm_lock(JM_LOCK_ENGINE);
    has_oldest_hook |= is_first && !error;
    jm_unlock(JM_LOCK_ENGINE);
    return error;
}

int jm_fork_handlers_add(jm_lifetime *lifetime, jm_function prepare, jm_function parent,
                         jm_function child)
{
    fork_handler *made = jm_heap_zeroed(1, sizeof *made);
    if (!made || add_fork_hook() != 0) {
        jm_heap_free(made);
        return -ENOMEM;
    }
    jm_lock(JM_LOCK_ENGINE);
    *made = (fork_handler){{0}, {0}, prepare, parent, child, fork_hooks, ++fork_clock, 0, 0};
    jm_list_push(&all_fork_handlers, &made->in_all);
    jm_list_push(&lifetime->fork_handlers, &made->in_engine);
    jm_unlock(JM_LOCK_ENGINE);
    return 0;
}

/* Frees the handlers that no fork needs, and says whether that was all. */
static bool drop_fork_handlers(jm_list *list)
{
    jm_lock(JM_LOCK_ENGINE);
    const uint64_t now = ++fork_clock;
    for (jm_list *node = list->next, *next; node != list; node = next) {
        fork_handler *each = JM_OWNER(node, fork_handler, in_engine);
        next = node->next;
        each->went = each->went ? each->went : now;
        if (each->forks > 0)
            continue;
        jm_list_remove(&each->in_all);
        jm_list_remove(&each->in_engine);
        jm_heap_free(each);
    }
    jm_unlock(JM_LOCK_ENGINE);
    return jm_list_is_empty(list);
}

/* The wait has a limit, since the fork may need a lock that this thread holds, or be its own. */
bool jm_fork_handlers_remove(jm_lifetime *lifetime)
{
    if (jm_list_is_empty(&lifetime->fork_handlers))
        return true;
    const uint64_t start = jm_nanoseconds();
    for (unsigned attempt = 0; !drop_fork_handlers(&lifetime->fork_handlers); jm_pause(attempt++))
        if (own_fork.open_hooks || jm_nanoseconds() - start > FORK_PATIENCE)
            return false;
    const bool are_hooks_idle =
        jm_is_only_thread() && !own_fork.open_hooks && jm_list_is_empty(&all_fork_handlers);
    if (are_hooks_idle && JM_CAN_FORGET_HANDLERS) {
        jm_forget_handlers(&fork_hooks);
        fork_hooks = 0;
        has_oldest_hook = false;
    }
    return true;
}

bool jm_fork_handlers_are_due(const jm_lifetime *lifetime)
{
    const jm_list *list = &lifetime->fork_handlers;
    for (jm_list *node = list->next; node != list; node = node->next)
        if (JM_OWNER(node, fork_handler, in_engine)->forks > 0)
            return true;
    return false;
}
