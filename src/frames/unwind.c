/*
 * Keeps every table of frames, and registers each by itself with each unwinder. That suits libgcc
 * from version 13 and both libunwinds. For the list that an older libgcc has, it turns to groups.c.
 */
#include "frames/groups.h"

#include "base/tree.h"
#include "frames/libgcc.h"
#include "frames/libunwind.h"

enum { MOST_UNWINDERS = 8 };

typedef struct registered {
    jm_node node; /* first; its key is where the code starts */
    uintptr_t table;
    jm_libunwind_table *sorted;
} registered;

static jm_unwinder unwinders[MOST_UNWINDERS];
static size_t unwinder_count;
static const jm_unwinder *grouped;
static jm_libunwind libunwind;
static jm_node *tables;
static registered *reserved;

static registered *last_below(uintptr_t address)
{
    return address ? (registered *)jm_tree_floor(tables, address - 1) : NULL;
}

static void tell(const jm_unwinder *unwinder, bool is_added, uintptr_t table)
{
    void (*function)(uintptr_t) = is_added ? unwinder->add : unwinder->remove;
    if (unwinder->takes_functions)
        for (uintptr_t fde; (fde = jm_next_fde(&table));)
            function(fde);
    else if (unwinder != grouped)
        function(table);
}

/*
 * No name tells libgcc from LLVM's libunwind, which is libgcc_s on FreeBSD. But of a table that
 * starts with an FDE, the second takes only that. One that takes nothing has its calls bound to
 * another's.
 */
static bool try_out(jm_unwinder *unwinder)
{
    static const unsigned char units[] = {1, 1};
    static char code[2][8];
    _Alignas(uintptr_t) unsigned char table[160] = {0};
    uintptr_t fdes[2], bases[3];
    jm_writer writer = {table, 0};
    for (size_t index = 0; index < 2; index++) {
        const jm_frame frame = {.cie.units = jm_reader_of(units, sizeof units),
                                .start = (uintptr_t)code[index],
                                .size = sizeof *code};
        fdes[index] = (uintptr_t)table + jm_frame_write(&writer, &frame, false);
    }
    unwinder->add(fdes[0]);
    const bool works = unwinder->find((uintptr_t)code[0] + 4, bases) == fdes[0];
    unwinder->takes_functions = unwinder->find((uintptr_t)code[1] + 4, bases) != fdes[1];
    unwinder->remove(fdes[0]);
    return works;
}

void jm_unwinder_use(const jm_unwinder *found)
{
    for (size_t index = 0; index < unwinder_count; index++)
        if (unwinders[index].add == found->add)
            return;
    if (unwinder_count == MOST_UNWINDERS)
        return;
    jm_unwinder *added = &unwinders[unwinder_count];
    *added = *found;
    if (!try_out(added))
        return;
    unwinder_count++;
    if (!grouped && !tables && jm_libgcc_has_list(added))
        grouped = added;
    for (registered *each = last_below(UINTPTR_MAX); each; each = last_below(each->node.key))
        tell(added, true, each->table);
}

int jm_unwinder_use_libunwind(const jm_libunwind *found)
{
    if (!libunwind.add)
        libunwind = *found;
    for (registered *each = last_below(UINTPTR_MAX); each && !libunwind.has_all;
         each = last_below(each->node.key)) {
        if (each->sorted)
            continue;
        if (!(each->sorted = jm_libunwind_prepare(&libunwind, each->table)))
            return -ENOMEM;
        libunwind.add(each->sorted);
    }
    libunwind.has_all = true;
    return 0;
}

static void drop_reserved(void)
{
    if (reserved)
        jm_heap_free(reserved->sorted);
    jm_heap_free(reserved);
    reserved = NULL;
}

int jm_unwind_reserve(const jm_frames *frames)
{
    if (!frames->count)
        return 0;
    if (!(reserved = jm_heap_zeroed(1, sizeof *reserved)))
        return -ENOMEM;
    *reserved = (registered){{.key = frames->fdes[0].key}, frames->table, NULL};
    int error =
        libunwind.add && !(reserved->sorted = jm_libunwind_prepare(&libunwind, frames->table))
            ? -ENOMEM
        : grouped ? jm_groups_reserve(frames)
                  : 0;
    if (error)
        drop_reserved();
    return error;
}

void jm_unwind_cancel(const jm_frames *frames)
{
    if (grouped && frames->count)
        jm_groups_cancel(frames->range);
    drop_reserved();
}

void jm_unwind_set(const jm_frames *frames)
{
    if (grouped)
        jm_groups_set(frames);
    for (registered *old;
         (old = last_below(frames->range.high)) && old->node.key >= frames->range.low;
         jm_heap_free(old)) {
        for (size_t index = 0; index < unwinder_count; index++)
            tell(&unwinders[index], false, old->table);
        if (old->sorted)
            jm_libunwind_remove(&libunwind, old->sorted);
        jm_tree_remove(&tables, &old->node);
    }
    if (!reserved)
        return;
    jm_tree_insert(&tables, &reserved->node);
    for (size_t index = 0; index < unwinder_count; index++)
        tell(&unwinders[index], true, reserved->table);
    if (reserved->sorted)
        libunwind.add(reserved->sorted);
    reserved = NULL;
}
