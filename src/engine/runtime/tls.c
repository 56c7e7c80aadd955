/*
 * Each module has a slot, and each thread has a vector with its copy of every module that it has
 * touched. Slots are reused, so an entry counts only if it has the module's serial number. A copy
 * is freed with its module, or once its thread has ended, whichever is first.
 */
#include "engine/runtime/tls.h"

#include "base/list.h"

#include <stdatomic.h>

/* A kernel address, with any offset. From NULL, a large offset could reach the program's data. */
#define NO_COPY ((uintptr_t)0 - ((uintptr_t)1 << 31))

struct jm_tls_module {
    size_t slot; /* the descriptors' assembly reads these two, an entry, and a state's first two */
    uint64_t serial;
    jm_tls_template tls_template;
    size_t process_module; /* 0 if it is an engine's */
    atomic_bool is_static;
    bool is_used; /* code may have the address of a copy */
    uintptr_t distance;
    jm_tls_room *room;
    jm_list copies;
    struct jm_tls_module *next; /* of its engine, or of the spare ones */
};

/* Follows the bytes of the copy. */
typedef struct tls_copy {
    jm_list in_module, in_thread;
    unsigned char *bytes;
} tls_copy;

typedef struct tls_entry {
    uint64_t serial;
    unsigned char *bytes;
} tls_entry;

typedef struct thread_state {
    tls_entry *entries;
    size_t count;
    jm_list copies;
    jm_function at_end;
    bool is_ending;
    struct thread_state *next_ending;
    jm_thread_mark mark;
} thread_state;

typedef unsigned char *(*address_function)(const size_t module_and_offset[2]);

static _Thread_local thread_state *own_state;
static _Atomic address_function process_address;
static jm_tls_module *spare_modules; /* kept for their slots */
static thread_state *ending_threads;
static size_t slots_given;
static uint64_t serials_given;

static void free_copy(tls_copy *self)
{
    jm_list_remove(&self->in_module);
    jm_list_remove(&self->in_thread);
    jm_heap_free(self->bytes);
}

/* The lock is held. */
static void free_ended_threads(void)
{
    for (thread_state **place = &ending_threads, *state; (state = *place);) {
        if (state == own_state || !jm_has_thread_ended(state->mark)) {
            place = &state->next_ending;
            continue;
        }
        *place = state->next_ending;
        while (!jm_list_is_empty(&state->copies))
            free_copy(JM_OWNER(state->copies.next, tls_copy, in_thread));
        jm_heap_free(state->entries);
        jm_heap_free(state);
    }
}

/* Other destructors of thread-specific data may use thread-locals later, in any round. */
static void note_thread_end(void *value)
{
    thread_state *state = value;
    if (state->at_end)
        state->at_end();
    if (state->is_ending)
        return;
    state->is_ending = true;
    state->mark = jm_own_thread_mark();
    jm_lock(JM_LOCK_ENGINE);
    free_ended_threads();
    state->next_ending = ending_threads;
    ending_threads = state;
    jm_unlock(JM_LOCK_ENGINE);
}

/* A module that has a slot and nothing else, or NULL. The lock is held. */
static jm_tls_module *take_module(void)
{
    jm_tls_module *module = spare_modules;
    if (module) {
        spare_modules = module->next;
        return module;
    }
    module = jm_heap_zeroed(1, sizeof *module);
    if (module)
        module->slot = slots_given++;
    return module;
}

int jm_tls_new(const jm_tls_template *tls_template, jm_tls_module **list)
{
    if (!jm_thread_key_make(note_thread_end))
        return jm_fail(-ENOMEM, "the process has no key left for thread-specific data");
    jm_lock(JM_LOCK_ENGINE);
    jm_tls_module *made = take_module();
    if (made) {
        *made = (jm_tls_module){made->slot, ++serials_given, *tls_template, .next = *list};
        jm_list_init(&made->copies);
        *list = made;
    }
    jm_unlock(JM_LOCK_ENGINE);
    return made ? 0 : jm_fail_heap("the engine's thread-locals");
}

int jm_tls_borrow(size_t process_module, jm_tls_module **list)
{
    if (!atomic_load(&process_address))
        process_address = (address_function)jm_process_symbol("__tls_get_addr");
    if (!atomic_load(&process_address))
        return jm_fail(-ENOTSUP, "a statically linked program's thread-locals cannot be imported");
    int error = jm_tls_new(&(jm_tls_template){0}, list);
    if (!error)
        (*list)->process_module = process_module;
    return error;
}

void jm_tls_free(jm_tls_module *list)
{
    for (jm_tls_module *module; (module = list);) {
        list = module->next;
        if (module->room)
            jm_room_close(module->room);
        jm_lock(JM_LOCK_ENGINE);
        while (!jm_list_is_empty(&module->copies))
            free_copy(JM_OWNER(module->copies.next, tls_copy, in_module));
        module->next = spare_modules;
        spare_modules = module;
        free_ended_threads();
        jm_unlock(JM_LOCK_ENGINE);
    }
}

void jm_tls_note_static(jm_tls_module *module, uintptr_t distance)
{
    module->distance = distance;
    module->is_static = true;
}

int jm_tls_make_static(const jm_arch *arch, jm_tls_module *module, const void *initial)
{
    if (module->is_static)
        return 0;
    jm_tls_template tls_template = module->tls_template;
    tls_template.initial = initial ? initial : tls_template.initial;
    jm_tls_room *room;
    uintptr_t distance;
    int error = jm_room_open(arch, &tls_template, &room, &distance);
    if (error)
        return error;
    jm_lock(JM_LOCK_ENGINE);
    const bool is_in_time = !module->is_used && !module->is_static;
    if (is_in_time) {
        module->room = room;
        jm_tls_note_static(module, distance);
    }
    jm_unlock(JM_LOCK_ENGINE);
    if (!is_in_time)
        jm_room_close(room);
    return module->is_static ? 0
                             : jm_fail(-ENOTSUP, "its engine's thread-locals are already in use "
                                                 "outside static TLS; compile with -fPIC");
}

void jm_tls_prefer_static(const jm_arch *arch, jm_tls_module *module, const void *initial)
{
    enum { SPARE_BYTES = 256 };
    if (module->tls_template.size + jm_rooms_size() > SPARE_BYTES)
        return;
    const bool was_muted = jm_mute_errors(true);
    jm_tls_make_static(arch, module, initial);
    jm_mute_errors(was_muted);
}

uintptr_t jm_tls_distance(const jm_tls_module *module)
{
    return module && module->is_static ? module->distance : 0;
}

static bool watch_thread(void)
{
    if (own_state)
        return true;
    if (!jm_thread_key_make(note_thread_end))
        return false;
    thread_state *state = jm_heap_zeroed(1, sizeof *state);
    if (!state || jm_thread_key_set(state) != 0) {
        jm_heap_free(state);
        return false;
    }
    jm_list_init(&state->copies);
    own_state = state;
    return true;
}

bool jm_tls_at_thread_end(jm_function function)
{
    if (!watch_thread())
        return false;
    /* The key has no value once its destructor has run. */
    if (jm_thread_key_set(own_state) != 0)
        return false;
    own_state->at_end = function;
    return true;
}

/* This thread's entry for the module's slot, or NULL if there is no memory for it. */
static tls_entry *own_entry(const jm_tls_module *module)
{
    if (!watch_thread())
        return NULL;
    thread_state *state = own_state;
    if (!state->entries || module->slot >= state->count) {
        tls_entry *old = state->entries,
                  *entries = jm_heap_zeroed(2 * module->slot + 1, sizeof *entries);
        if (!entries)
            return NULL;
        if (old)
            memcpy(entries, old, state->count * sizeof *entries);
        state->entries = entries;
        state->count = 2 * module->slot + 1;
        jm_heap_free(old);
    }
    return &state->entries[module->slot];
}

/* A copy that nobody has asked for yet has the inverted serial number, so no lookup finds it. */
static tls_entry *prepare_copy(jm_tls_module *module)
{
    const jm_tls_template *tls_template = &module->tls_template;
    tls_entry *own = own_entry(module);
    if (!own || own->serial == ~module->serial)
        return own;
    const size_t size = jm_round_up(tls_template->size, _Alignof(tls_copy));
    unsigned char *bytes = jm_heap_aligned(jm_max(tls_template->alignment, _Alignof(tls_copy)),
                                           size + sizeof(tls_copy));
    if (!bytes)
        return NULL;
    if (tls_template->initial_size)
        memcpy(bytes, tls_template->initial, tls_template->initial_size);
    memset(bytes + tls_template->initial_size, 0, size - tls_template->initial_size);
    tls_copy *made = (tls_copy *)(bytes + size);
    made->bytes = bytes;
    jm_lock(JM_LOCK_ENGINE);
    free_ended_threads();
    jm_list_push(&module->copies, &made->in_module);
    jm_list_push(&own_state->copies, &made->in_thread);
    jm_unlock(JM_LOCK_ENGINE);
    *own = (tls_entry){~module->serial, bytes};
    return own;
}

/* The dynamic linker allocates a library's copy at the thread's first access. */
static unsigned char *block_from_dynamic_linker(const jm_tls_module *module)
{
    JM_KEEP_ERRNO;
    return process_address((size_t[]){module->process_module, -(size_t)JM_TLS_BIAS});
}

/* NULL if this thread has none yet. */
static unsigned char *find_copy(const jm_tls_module *module)
{
    const thread_state *state = own_state;
    if (state && module->slot < state->count &&
        state->entries[module->slot].serial == module->serial)
        return state->entries[module->slot].bytes;
    if (module->is_static)
        return jm_pointer(jm_thread_pointer() + module->distance);
    return module->process_module ? block_from_dynamic_linker(module) : NULL;
}

static unsigned char *make_thread_copy(jm_tls_module *module)
{
    tls_entry *own = prepare_copy(module);
    if (!own)
        return NULL;
    jm_lock(JM_LOCK_ENGINE);
    module->is_used = true;
    if (!module->is_static)
        own->serial = module->serial;
    jm_unlock(JM_LOCK_ENGINE);
    return find_copy(module);
}

static int fail_copy(void)
{
    return jm_fail_heap("this thread's thread-locals");
}

int jm_tls_get(jm_tls_module *module, unsigned char **bytes)
{
    JM_KEEP_ERRNO;
    *bytes = find_copy(module);
    if (!*bytes)
        *bytes = make_thread_copy(module);
    return *bytes ? 0 : fail_copy();
}

int jm_tls_start(jm_tls_module *module)
{
    const jm_tls_template *tls_template = &module->tls_template;
    if (module->is_static || jm_max(tls_template->size, tls_template->alignment) > JM_MIB)
        return 0;
    return prepare_copy(module) ? 0 : fail_copy();
}

void *jm_tls_address(const jm_tls_index *index)
{
    if (!index->module)
        return NULL;
    unsigned char *bytes = find_copy(index->module);
    if (!bytes && jm_tls_get(index->module, &bytes) != 0)
        return jm_pointer(NO_COPY + index->offset);
    return bytes + index->offset;
}

/* Marked as used because its callers are in assembly. */
__attribute__((used)) void *jm_tls_address_for_descriptor(const jm_tls_index *index)
{
    const jm_tls_module *module = index->module;
    JM_KEEP_ERRNO;
    tls_entry *own =
        module && (module->is_static || module->process_module) ? own_entry(module) : NULL;
    if (own) /* which spares the next access all this */
        *own = (tls_entry){module->serial, find_copy(module)};
    return jm_tls_address(index);
}

#undef NO_COPY
