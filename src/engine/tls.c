/*
 * Thread-locals of loaded code. Each engine is a module with a slot, and each thread has a vector
 * with its copy of every module that it has touched. Slots are reused, so an entry counts only if
 * it has the module's serial number. A copy is freed with its thread or its module, whichever is
 * first.
 */
#include "engine/engine.h"

#include "base/error.h"
#include "base/list.h"

#include <stdatomic.h>

/* The dynamic linker numbers its modules from 1, and no object of ours has so low an address. */
enum { MOST_PROCESS_MODULES = 64 * JM_KIB };

/* Other destructors of thread-specific data may still use thread-locals, so we go last. */
enum { FREEING_ROUND = 3 };

/* The kernel's, with any offset. From NULL, a large offset could reach the program's own data. */
#define NO_COPY ((uintptr_t)0 - ((uintptr_t)1 << 31))

struct jm_tls_module {
    size_t slot;
    uint64_t serial;
    const void *initial;
    size_t initial_size, size, alignment;
    jm_list copies;
    struct jm_tls_module *next_spare;
};

/* Follows the bytes of the copy. */
typedef struct copy {
    jm_list in_module, in_thread;
    unsigned char *bytes;
} copy;

typedef struct entry {
    uint64_t serial;
    unsigned char *bytes;
} entry;

typedef struct thread_state {
    jm_list copies;
    entry *entries;
    size_t count;
    unsigned rounds;
    jm_function at_end;
} thread_state;

typedef void *(*address_function)(const jm_tls_index *index);

static _Thread_local thread_state *own_state;
static _Atomic address_function process_address;
static jm_tls_module *spare_modules; /* kept for their slots */
static size_t slots_given;
static uint64_t serials_given;

int jm_tls_new(const void *initial, size_t initial_size, size_t size, size_t alignment,
               jm_tls_module **module)
{
    jm_lock(JM_LOCK_ENGINE);
    jm_tls_module *made = spare_modules ? spare_modules : jm_heap_zeroed(1, sizeof *made);
    if (made) {
        size_t slot = spare_modules ? made->slot : slots_given++;
        spare_modules = made->next_spare;
        *made = (jm_tls_module){.slot = slot,
                                .serial = ++serials_given,
                                .initial = initial,
                                .initial_size = initial_size,
                                .size = jm_round_up(size, _Alignof(copy)),
                                .alignment = jm_max(alignment, _Alignof(copy))};
        jm_list_init(&made->copies);
    }
    jm_unlock(JM_LOCK_ENGINE);
    *module = made;
    return made ? 0 : jm_fail_heap("the engine's thread-locals");
}

static void free_copy(copy *self)
{
    jm_list_remove(&self->in_module);
    jm_list_remove(&self->in_thread);
    jm_heap_free(self->bytes);
}

void jm_tls_free(jm_tls_module *module)
{
    if (!module)
        return;
    jm_lock(JM_LOCK_ENGINE);
    while (!jm_list_is_empty(&module->copies))
        free_copy(JM_OWNER(module->copies.next, copy, in_module));
    module->next_spare = spare_modules;
    spare_modules = module;
    jm_unlock(JM_LOCK_ENGINE);
}

static void end_thread(void)
{
    thread_state *state = own_state;
    if (state->at_end)
        state->at_end();
    if (++state->rounds < FREEING_ROUND && jm_at_thread_exit(end_thread) == 0)
        return;
    jm_lock(JM_LOCK_ENGINE);
    while (!jm_list_is_empty(&state->copies))
        free_copy(JM_OWNER(state->copies.next, copy, in_thread));
    jm_unlock(JM_LOCK_ENGINE);
    own_state = NULL;
    jm_heap_free(state->entries);
    jm_heap_free(state);
}

static bool watch_thread(void)
{
    if (own_state)
        return true;
    thread_state *state = jm_heap_zeroed(1, sizeof *state);
    if (!state || jm_at_thread_exit(end_thread) != 0) {
        jm_heap_free(state);
        return false;
    }
    jm_list_init(&state->copies);
    own_state = state;
    return true;
}

bool jm_tls_at_thread_end(jm_function function)
{
    bool is_watched = watch_thread();
    if (is_watched)
        own_state->at_end = function;
    return is_watched;
}

static bool make_entry(thread_state *state, size_t slot)
{
    if (slot < state->count)
        return true;
    entry *entries = jm_heap_zeroed(2 * slot + 1, sizeof *entries);
    if (!entries)
        return false;
    if (state->count)
        memcpy(entries, state->entries, state->count * sizeof *entries);
    jm_heap_free(state->entries);
    state->entries = entries;
    state->count = 2 * slot + 1;
    return true;
}

static unsigned char *make_copy(jm_tls_module *module)
{
    if (!watch_thread() || !make_entry(own_state, module->slot))
        return NULL;
    unsigned char *bytes = jm_heap_aligned(module->alignment, module->size + sizeof(copy));
    if (!bytes)
        return NULL;
    if (module->initial_size)
        memcpy(bytes, module->initial, module->initial_size);
    memset(bytes + module->initial_size, 0, module->size - module->initial_size);
    copy *made = (copy *)(bytes + module->size);
    made->bytes = bytes;
    jm_lock(JM_LOCK_ENGINE);
    jm_list_push(&module->copies, &made->in_module);
    jm_list_push(&own_state->copies, &made->in_thread);
    jm_unlock(JM_LOCK_ENGINE);
    own_state->entries[module->slot] = (entry){module->serial, bytes};
    return bytes;
}

bool jm_tls_reach_process(void)
{
    if (!process_address)
        process_address = (address_function)jm_process_symbol("__tls_get_addr");
    return process_address;
}

static unsigned char *find_copy(const jm_tls_module *module)
{
    const thread_state *state = own_state;
    return state && module->slot < state->count &&
                   state->entries[module->slot].serial == module->serial
               ? state->entries[module->slot].bytes
               : NULL;
}

int jm_tls_get(jm_tls_module *module, unsigned char **bytes)
{
    int saved_errno = errno;
    *bytes = find_copy(module);
    if (!*bytes)
        *bytes = make_copy(module);
    errno = saved_errno;
    return *bytes ? 0 : jm_fail_heap("this thread's thread-locals");
}

int jm_tls_start(jm_tls_module *module)
{
    unsigned char *bytes;
    return jm_max(module->size, module->alignment) <= JM_MIB ? jm_tls_get(module, &bytes) : 0;
}

/* Marked as used because some of its callers are in assembly. */
__attribute__((used)) void *jm_tls_address(const jm_tls_index *index)
{
    if (index->module < MOST_PROCESS_MODULES) /* 0 is a weak symbol that nothing defines */
        return index->module ? process_address(index) : NULL;
    jm_tls_module *module = jm_pointer(index->module);
    unsigned char *bytes = find_copy(module);
    if (!bytes && jm_tls_get(module, &bytes) != 0)
        return jm_pointer(NO_COPY + index->offset);
    return bytes + index->offset;
}
