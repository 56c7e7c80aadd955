/*
 * The handlers of atexit. To remove a hook, glibc searches all that the process has. So the hooks
 * come in batches, and a batch is removed once it is full and none of its handlers is left, or
 * once no handler is left at all.
 */
#include "engine/runtime/lifetime.h"

enum { BATCH_SIZE = 64 };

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
    hook_batch *batch;
    exit_handler **slot;
};

static jm_list all_batches = JM_EMPTY_LIST(all_batches);
static size_t live_exit_handlers;

/* The lock is held. Returns its batch if that is of no more use. */
static hook_batch *drop_exit_handler(exit_handler *self)
{
    hook_batch *batch = self->batch;
    *self->slot = NULL;
    jm_list_remove(&self->in_engine);
    jm_heap_free(self);
    live_exit_handlers--;
    return --batch->live == 0 && batch->used == BATCH_SIZE ? batch : NULL;
}

static void call_exit_handler(const exit_handler *self, int status)
{
    if (self->takes_status)
        ((void (*)(int, void *))self->function)(status, self->argument);
    else
        ((jm_callback)self->function)(self->argument);
}

static void exit_hook(void *argument, int status)
{
    exit_handler *const *slot = argument;
    jm_lock(JM_LOCK_ENGINE);
    const exit_handler taken = *slot ? **slot : (exit_handler){0};
    if (*slot)
        drop_exit_handler(*slot);
    jm_unlock(JM_LOCK_ENGINE);
    if (!taken.function)
        return;
    jm_thread_handlers_run(); /* for a C library that has not done so */
    call_exit_handler(&taken, status);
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

/* The lock is held. NULL if all are full. */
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
    batch = jm_heap_zeroed(1, sizeof *batch);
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
    if (!batch) {
        jm_unlock(JM_LOCK_ENGINE);
        jm_heap_free(made);
        return -ENOMEM;
    }
    exit_handler **slot = &batch->slots[batch->used++];
    batch->live++;
    live_exit_handlers++;
    *made = (exit_handler){{0}, function, argument, takes_status, batch, slot};
    *slot = made;
    jm_list_push(&lifetime->exit_handlers, &made->in_engine);
    jm_unlock(JM_LOCK_ENGINE);
    int error = jm_at_exit(exit_hook, slot, batch);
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
