/*
 * Tells the process's unwinder about loaded code.
 *
 * libgcc up to version 12 keeps what is registered in a list, which every throw and every removal
 * walks. There, engines that are neighbours in one chunk are registered together, as one table that
 * is replaced at each change. It assumes that tables do not interleave, hence only neighbours.
 * Later versions have a tree, and LLVM's libunwind takes one function at a time.
 */
#include "engine/engine.h"

#include "base/elf.h"
#include "base/error.h"
#include "base/tree.h"

#include <stdatomic.h>

/* libgcc's record of a registration. Its first word is all ones until a throw has looked at it. */
typedef struct record {
    uintptr_t words[8];
    struct record *next_retired;
} record;

typedef struct unwinder {
    void (*add)(uintptr_t frames);
    void (*remove)(uintptr_t frames);
    void (*add_table)(const uintptr_t *table, record *record); /* NULL unless it has the list */
    record *(*remove_table)(const uintptr_t *table);
    bool takes_functions;
} unwinder;

typedef struct jm_unwind_group {
    jm_node node;     /* first; its key is the neighbourhood */
    uintptr_t *table; /* what is registered: the frames of each member, and then 0 */
    uintptr_t *spare; /* as large, so that a removal needs no memory */
    record *spare_record, *first_record; /* the second is there until the first switch */
    size_t count, capacity;
} group;

/*
 * A throw reads a record for a moment after it has let go of libgcc's lock. So one that a throw has
 * seen is not reused until this many others have been retired after it.
 */
enum { RETIRED_KEPT = 4096 };

static unwinder found; /* complete once is_found is set */
static atomic_bool is_found;
static jm_node *groups;
static record *oldest_retired, **retired_end = &oldest_retired;
static size_t retired_count;

static void find_unwinder(void)
{
    if (is_found)
        return;
    /* glibc's backtrace and a C++ library that is opened later will both use libgcc_s. */
    uintptr_t (*find)(const char *) =
        jm_process_symbol("__register_frame") ? jm_process_symbol : jm_runtime_symbol;
    unwinder result = {.add = (void (*)(uintptr_t))find("__register_frame"),
                       .remove = (void (*)(uintptr_t))find("__deregister_frame"),
                       .takes_functions = jm_in_same_library(find("__register_frame"),
                                                             find("unw_local_addr_space"))};
    bool has_tree = find("__extendbfsf2"); /* both came with version 13 */
    if (!result.takes_functions && !has_tree) {
        result.add_table =
            (void (*)(const uintptr_t *, record *))find("__register_frame_info_table");
        result.remove_table = (record * (*)(const uintptr_t *)) find("__deregister_frame_info");
    }
    jm_lock(JM_LOCK_ENGINE);
    if (!is_found)
        found = result;
    is_found = true;
    jm_unlock(JM_LOCK_ENGINE);
}

static void tell(void (*function)(uintptr_t), uintptr_t frames)
{
    if (!found.takes_functions) {
        function(frames);
        return;
    }
    for (const jm_elf_word *words; (words = jm_pointer(frames))[0].value != 0;
         frames += sizeof *words + words[0].value)
        if (words[1].value != 0)
            function(frames);
}

/* Returns a record that may be reused. */
static record *retire(record *old)
{
    if (old->words[0] == UINTPTR_MAX)
        return old;
    old->next_retired = NULL;
    *retired_end = old;
    retired_end = &old->next_retired;
    record *fresh = retired_count < RETIRED_KEPT ? jm_heap_zeroed(1, sizeof *fresh) : NULL;
    if (fresh) {
        retired_count++;
        return fresh;
    }
    fresh = oldest_retired;
    oldest_retired = fresh->next_retired;
    if (!oldest_retired)
        retired_end = &oldest_retired;
    return fresh;
}

/* Registers the spare table, and only then removes the old one, so a throw always finds one. */
static void switch_tables(group *self, size_t count)
{
    uintptr_t *old = self->table;
    self->table = self->spare;
    self->spare = old;
    self->table[count] = 0;
    record *idle = self->spare_record;
    if (count > 0)
        found.add_table(self->table, idle);
    else
        jm_heap_free(idle);
    self->spare_record = self->count > 0 ? retire(found.remove_table(old)) : self->first_record;
    self->first_record = NULL;
    self->count = count;
}

static void free_if_empty(group *self)
{
    if (self->count > 0)
        return;
    jm_tree_remove(&groups, &self->node);
    jm_heap_free(self->table);
    jm_heap_free(self->spare);
    jm_heap_free(self->spare_record);
    jm_heap_free(self->first_record);
    jm_heap_free(self);
}

static bool join(group *self, uintptr_t frames)
{
    uintptr_t *next_spare = NULL;
    if (self->count == self->capacity) {
        size_t capacity = 2 * self->count + 1;
        uintptr_t *larger = jm_heap_zeroed(capacity + 1, sizeof *larger);
        next_spare = larger ? jm_heap_zeroed(capacity + 1, sizeof *next_spare) : NULL;
        jm_heap_free(next_spare ? self->spare : larger);
        if (!next_spare)
            return false;
        self->spare = larger;
        self->capacity = capacity;
    }
    if (self->count)
        memcpy(self->spare, self->table, self->count * sizeof *self->table);
    self->spare[self->count] = frames;
    switch_tables(self, self->count + 1);
    if (next_spare) {
        jm_heap_free(self->spare);
        self->spare = next_spare;
    }
    return true;
}

static void leave(group *self, uintptr_t frames)
{
    size_t kept = 0;
    for (size_t index = 0; index < self->count; index++)
        if (self->table[index] != frames)
            self->spare[kept++] = self->table[index];
    switch_tables(self, kept);
    free_if_empty(self);
}

static group *join_neighbours(uintptr_t neighbourhood, uintptr_t frames)
{
    group *self = (group *)jm_tree_floor(groups, neighbourhood);
    if (!self || self->node.key != neighbourhood) {
        self = jm_heap_zeroed(1, sizeof *self);
        if (!self)
            return NULL;
        self->node.key = neighbourhood;
        self->spare_record = jm_heap_zeroed(1, sizeof(record));
        self->first_record = jm_heap_zeroed(1, sizeof(record));
        jm_tree_insert(&groups, &self->node);
    }
    if (self->spare_record && (self->count > 0 || self->first_record) && join(self, frames))
        return self;
    free_if_empty(self);
    return NULL;
}

int jm_unwind_register(uintptr_t frames, uintptr_t neighbourhood, jm_unwind *unwind)
{
    find_unwinder();
    if (!found.add || !found.remove || ((const jm_elf_word *)jm_pointer(frames))->value == 0)
        return 0;
    bool is_grouped = neighbourhood && found.add_table && found.remove_table;
    jm_lock(JM_LOCK_ENGINE);
    if (is_grouped)
        unwind->group = join_neighbours(neighbourhood, frames);
    else
        tell(found.add, frames);
    jm_unlock(JM_LOCK_ENGINE);
    if (is_grouped && !unwind->group)
        return jm_fail_heap("the unwind tables");
    unwind->frames = frames;
    return 0;
}

void jm_unwind_deregister(const jm_unwind *unwind)
{
    if (!unwind->frames)
        return;
    jm_lock(JM_LOCK_ENGINE);
    if (unwind->group)
        leave(unwind->group, unwind->frames);
    else
        tell(found.remove, unwind->frames);
    jm_unlock(JM_LOCK_ENGINE);
}
