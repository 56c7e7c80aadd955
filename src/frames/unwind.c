/*
 * Keeps every table of frames, and registers each by itself with each unwinder. That suits libgcc
 * from version 13 and both libunwinds. For the list that an older libgcc has, it turns to groups.c.
 */
#include "base/tree.h"
#include "frames/groups.h"
#include "frames/libunwind.h"

enum { MOST_OTHERS = 4 };

/* An unwinder that has libgcc's interface, and not its inside. */
typedef struct other_unwinder {
    jm_unwinder calls;
    bool takes_functions; /* LLVM's libunwind, which is given each FDE */
} other_unwinder;

/* A table of frames. The sorted array of its FDEs follows this. */
typedef struct registered {
    jm_node node; /* first; its key is where the code starts */
    uintptr_t table;
    jm_registration in_libgcc;
    jm_libunwind_table *for_libunwind;
    size_t told_count; /* of the other unwinders */
} registered;

atomic_uint jm_has_other_unwinders;

static other_unwinder other_unwinders[MOST_OTHERS];
static size_t other_count;
static jm_libunwind libunwind;
static bool has_groups;
static jm_node *registered_tables;
static registered *reserved_table;

jm_frames jm_frames_of_one(jm_bounds range, uintptr_t frame, jm_pair *fde)
{
    *fde = (jm_pair){range.low, frame};
    jm_frames frames = {.range = range, .fdes = fde, .encoding = JM_PE_ABSOLUTE};
    if (frame) {
        const uint32_t *distance_to_cie = jm_pointer(frame + JM_DWARF_WORD);
        frames.table = (uintptr_t)distance_to_cie - *distance_to_cie;
        frames.count = 1;
    }
    return frames;
}

static registered *last_below(uintptr_t address)
{
    return address ? (registered *)jm_tree_floor(registered_tables, address - 1) : NULL;
}

bool jm_unwind_has(uintptr_t start)
{
    const registered *found = last_below(start + 1);
    return found && found->node.key == start;
}

/* call is the unwinder's add or its remove. */
static void tell_other(const other_unwinder *other, void (*call)(uintptr_t), const registered *self)
{
    const jm_fde_array *array = self->in_libgcc.array;
    jm_hold_signals(&jm_unwinder_signals);
    if (!other->takes_functions)
        call(self->table);
    else
        for (size_t index = 0; index < array->count; index++)
            call(array->fdes[index]);
}

/*
 * Of a table that starts with an FDE, LLVM's libunwind takes only that. An unwinder that takes
 * nothing has its calls bound to another's.
 */
static bool try_out(other_unwinder *other)
{
    static char code[2][8];
    _Alignas(uintptr_t) unsigned char table[160] = {0};
    uintptr_t fdes[2], bases[3];
    jm_writer writer = {table, 0};
    for (size_t index = 0; index < 2; index++) {
        const jm_bounds function = jm_bounds_of((uintptr_t)code[index], sizeof *code);
        fdes[index] = (uintptr_t)table + jm_frame_write_blank(&writer, function);
    }
    jm_hold_signals(&jm_unwinder_signals);
    other->calls.add(fdes[0]);
    const bool works = other->calls.find((uintptr_t)code[0] + 4, bases) == fdes[0];
    other->takes_functions = other->calls.find((uintptr_t)code[1] + 4, bases) != fdes[1];
    other->calls.remove(fdes[0]);
    return works;
}

bool jm_unwinder_use(const jm_unwinder *found)
{
    for (size_t index = 0; index < other_count; index++)
        if (other_unwinders[index].calls.add == found->add)
            return false;
    if (jm_libgcc_is_used(found))
        return false;
    const unsigned takes = jm_libgcc_use(found, has_groups || !registered_tables);
    has_groups |= takes == JM_TAKES_GROUPS;
    if (takes)
        return true;
    other_unwinder other = {.calls = *found};
    if (other_count == MOST_OTHERS || !try_out(&other))
        return false;
    other_unwinders[other_count++] = other;
    jm_has_other_unwinders = true;
    return true;
}

bool jm_unwinder_use_libunwind(const jm_libunwind *found)
{
    if (libunwind.add || !jm_libunwind_start(found))
        return false;
    libunwind = *found;
    jm_has_other_unwinders = true;
    return true;
}

static bool prepare_for_libunwind(registered *self)
{
    if (libunwind.add && !self->for_libunwind)
        self->for_libunwind = jm_libunwind_prepare(self->table, self->in_libgcc.array);
    return !libunwind.add || self->for_libunwind;
}

/* Gives a table to each unwinder that lacks it, other than libgcc. */
static void tell_others(registered *self)
{
    while (self->told_count < other_count) {
        const other_unwinder *other = &other_unwinders[self->told_count++];
        tell_other(other, other->calls.add, self);
    }
    if (self->for_libunwind)
        jm_libunwind_add(self->for_libunwind);
}

int jm_unwind_catch_up(void)
{
    for (registered *each = last_below(UINTPTR_MAX); each; each = last_below(each->node.key)) {
        if (!prepare_for_libunwind(each))
            return -ENOMEM;
        tell_others(each);
    }
    return jm_libgcc_catch_up();
}

static void free_registered(registered *self)
{
    if (!self)
        return;
    jm_libgcc_close(&self->in_libgcc, false);
    while (self->told_count > 0) {
        const other_unwinder *other = &other_unwinders[--self->told_count];
        tell_other(other, other->calls.remove, self);
    }
    if (self->for_libunwind)
        jm_libunwind_remove(&libunwind, self->for_libunwind);
    jm_heap_free(self);
}

static registered *new_registered(const jm_frames *frames)
{
    registered *self =
        jm_heap_zeroed(1, sizeof *self + sizeof(jm_fde_array) + frames->count * sizeof(uintptr_t));
    if (!self)
        return NULL;
    jm_fde_array *array = (jm_fde_array *)(self + 1);
    for (; array->count < frames->count; array->count++)
        array->fdes[array->count] = frames->fdes[array->count].value;
    const jm_frame last = jm_frame_at(array->fdes[array->count - 1]);
    self->node.key = frames->fdes[0].key;
    self->table = frames->table;
    self->in_libgcc = (jm_registration){.range = {self->node.key, last.start + last.size},
                                        .array = array,
                                        .encoding = frames->encoding,
                                        .takers = frames->is_in_chunk ? 0 : JM_TAKES_SINGLES};
    return self;
}

static bool are_grouped(const jm_frames *frames)
{
    return has_groups && !frames->is_in_chunk;
}

static bool reserve_in_unwinders(registered *self, const jm_frames *frames)
{
    if (!jm_libgcc_reserve(&self->in_libgcc))
        return false;
    if (!prepare_for_libunwind(self))
        return false;
    return !are_grouped(frames) || jm_groups_reserve(frames) == 0;
}

int jm_unwind_reserve(const jm_frames *frames)
{
    if (!frames->count || (frames->is_in_chunk && !jm_has_other_unwinders))
        return 0;
    registered *made = new_registered(frames);
    if (!made || !reserve_in_unwinders(made, frames)) {
        free_registered(made);
        return -ENOMEM;
    }
    reserved_table = made;
    return 0;
}

void jm_unwind_cancel(const jm_frames *frames)
{
    if (are_grouped(frames) && frames->count)
        jm_groups_cancel(frames->range);
    free_registered(reserved_table);
    reserved_table = NULL;
}

void jm_unwind_set(const jm_frames *frames)
{
    if (are_grouped(frames))
        jm_groups_set(frames);
    for (registered *old;
         (old = last_below(frames->range.high)) && old->node.key >= frames->range.low;) {
        jm_tree_remove(&registered_tables, &old->node);
        free_registered(old);
    }
    if (!reserved_table)
        return;
    jm_tree_insert(&registered_tables, &reserved_table->node);
    jm_libgcc_open(&reserved_table->in_libgcc);
    tell_others(reserved_table);
    reserved_table = NULL;
}
