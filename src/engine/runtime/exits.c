/*
 * The handlers of atexit. To remove a hook, glibc searches all that the process has. So the hooks
 * come in batches, and a batch is removed once it is full and none of its handlers is left, or
 * once no handler is left at all.
 *
 * Other C libraries keep every hook for good, so there the batches run out. Handlers that come
 * later have no hook of their own, and the first hook that runs calls them.
 */
#include "engine/runtime/lifetime.h"

enum { BATCH_SIZE = 64, LASTING_BATCHES = JM_CAN_FORGET_HANDLERS ? 1 : 16 };

typedef struct exit_handler exit_handler;

/* The argument of each hook is its slot. */
typedef struct hook_batch {
    jm_list in_all; /* first */
    size_t used, live;
    exit_handler *slots[BATCH_SIZE];
} hook_batch;

struct exit_handler {
    jm_list in_engine; /* first */
    jm_function function;
    void *argument;
    bool takes_status;
    hook_batch *batch; /* NULL if it is late */
    exit_handler **slot;
    jm_list in_late;
};

static jm_list all_batches = JM_EMPTY_LIST(all_batches);
static jm_list late_handlers = JM_EMPTY_LIST(late_handlers);
static size_t live_exit_handlers, lasting_batches_used;

/* The lock is held. Returns the handler's batch if that is of no more use. */
static hook_batch *drop_exit_handler(exit_handler *self)
{
    hook_batch *batch = self->batch;
    if (batch)
        *self->slot = NULL;
    else
        jm_list_remove(&self->in_late);
    jm_list_remove(&self->in_engine);
    jm_heap_free(self);
    live_exit_handlers--;
    if (!batch)
        return NULL;
    batch->live--;
    return batch->live == 0 && batch->used == BATCH_SIZE ? batch : NULL;
}

static void call_exit_handler(const exit_handler *self, int status)
{
    if (self->takes_status)
        ((void (*)(int, void *))self->function)(status, self->argument);
    else
        ((jm_callback)self->function)(self->argument);
}

/* The handler that a hook calls next. Its function is NULL if there is no more. */
static exit_handler take_for_hook(exit_handler *const *slot)
{
    jm_lock(JM_LOCK_ENGINE);
    exit_handler *next = jm_list_is_empty(&late_handlers)
                             ? *slot
                             : JM_OWNER(late_handlers.next, exit_handler, in_late);
    const exit_handler taken = next ? *next : (exit_handler){0};
    if (next)
        drop_exit_handler(next);
    jm_unlock(JM_LOCK_ENGINE);
    return taken;
}

static void exit_hook(void *argument, int status)
{
    exit_handler taken;
    do {
        taken = take_for_hook(argument);
        if (!taken.function)
            return;
        jm_thread_handlers_run(); /* for a C library that has not done so */
        call_exit_handler(&taken, status);
    } while (!JM_CAN_FORGET_HANDLERS); /* or else the slot may have gone by now */
}

static void retire_batch(hook_batch *batch)
{
    if (!batch || !JM_CAN_FORGET_HANDLERS)
        return;
    jm_forget_handlers(batch);
    jm_lock(JM_LOCK_ENGINE);
    jm_list_remove(&batch->in_all);
    jm_unlock(JM_LOCK_ENGINE);
    jm_heap_free(batch);
}

/* The lock is held. NULL if all batches are full. */
static hook_batch *open_batch(void)
{
    hook_batch *newest = (hook_batch *)all_batches.next;
    return !jm_list_is_empty(&all_batches) && newest->used < BATCH_SIZE ? newest : NULL;
}

static hook_batch *batch_with_room(void)
{
    hook_batch *batch = open_batch();
    if (batch)
        return batch;
    static hook_batch lasting[LASTING_BATCHES];
    if (JM_CAN_FORGET_HANDLERS)
        batch = jm_heap_zeroed(1, sizeof *batch);
    else if (lasting_batches_used < LASTING_BATCHES)
        batch = &lasting[lasting_batches_used++];
    if (batch)
        jm_list_push(&all_batches, &batch->in_all);
    return batch;
}

int jm_exit_handler_add(jm_lifetime *lifetime, jm_function function, void *argument,
                        bool takes_status)
{
    exit_handler *made = jm_heap_zeroed(1, sizeof *made);
    jm_lock(JM_LOCK_ENGINE);
    hook_batch *batch = made ? batch_with_room() : NULL;
    if (!made || (!batch && JM_CAN_FORGET_HANDLERS)) {
        jm_unlock(JM_LOCK_ENGINE);
        jm_heap_free(made);
        return -ENOMEM;
    }
    exit_handler **slot = batch ? &batch->slots[batch->used++] : NULL;
    *made = (exit_handler){{0}, function, argument, takes_status, batch, slot, {0}};
    live_exit_handlers++;
    jm_list_push(&lifetime->exit_handlers, &made->in_engine);
    if (batch) {
        batch->live++;
        *slot = made;
    } else {
        jm_list_push(&late_handlers, &made->in_late);
    }
    jm_unlock(JM_LOCK_ENGINE);
    int error = batch ? jm_at_exit(exit_hook, slot, batch) : 0;
    if (error) {
        jm_lock(JM_LOCK_ENGINE);
        batch = drop_exit_handler(made);
        jm_unlock(JM_LOCK_ENGINE);
        retire_batch(batch);
    }
    return error;
}

void jm_exit_handlers_run(jm_lifetime *lifetime)
{
    jm_lock(JM_LOCK_ENGINE);
    while (!jm_list_is_empty(&lifetime->exit_handlers)) {
        exit_handler *newest = (exit_handler *)lifetime->exit_handlers.next;
        const exit_handler taken = *newest;
        hook_batch *spent = drop_exit_handler(newest);
        jm_unlock(JM_LOCK_ENGINE);
        retire_batch(spent);
        call_exit_handler(&taken, 0);
        jm_lock(JM_LOCK_ENGINE);
    }
    hook_batch *idle = JM_CAN_FORGET_HANDLERS && live_exit_handlers == 0 ? open_batch() : NULL;
    if (idle)
        idle->used = BATCH_SIZE;
    jm_unlock(JM_LOCK_ENGINE);
    retire_batch(idle);
}
