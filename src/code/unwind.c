/*
 * Registers each table of frames by itself, which suits libgcc from version 13 and LLVM's
 * libunwind. For the list that an older libgcc has, it turns to groups.c.
 */
#include "code/groups.h"

#include "base/elf.h"
#include "base/tree.h"
#include "code/libgcc.h"

typedef struct registered {
    jm_node node; /* first; its key is where the code starts */
    uintptr_t table;
} registered;

static jm_unwinder unwinder;
static bool has_list;
static jm_node *tables;
static registered *reserved;

void jm_unwinder_use(const jm_unwinder *found)
{
    unwinder = *found;
    has_list = jm_libgcc_has_list(&unwinder);
}

static void tell(void (*function)(uintptr_t), uintptr_t table)
{
    if (!unwinder.takes_functions) {
        function(table);
        return;
    }
    for (const jm_elf_word *words; (words = jm_pointer(table))[0].value != 0;
         table += sizeof *words + words[0].value)
        if (words[1].value != 0)
            function(table);
}

int jm_unwind_reserve(const jm_frames *frames)
{
    if (!frames->count || !unwinder.add)
        return 0;
    if (has_list)
        return jm_groups_reserve(frames);
    reserved = jm_heap_zeroed(1, sizeof *reserved);
    return reserved ? 0 : -ENOMEM;
}

void jm_unwind_cancel(const jm_frames *frames)
{
    if (has_list && frames->count)
        jm_groups_cancel(frames->range);
    jm_heap_free(reserved);
    reserved = NULL;
}

void jm_unwind_set(const jm_frames *frames)
{
    if (has_list) {
        jm_groups_set(frames);
        return;
    }
    for (jm_node *node;
         (node = jm_tree_floor(tables, frames->range.high - 1)) && node->key >= frames->range.low;
         jm_heap_free(node)) {
        tell(unwinder.remove, ((registered *)node)->table);
        jm_tree_remove(&tables, node);
    }
    if (reserved) {
        *reserved = (registered){{.key = frames->fdes[0].key}, frames->table};
        jm_tree_insert(&tables, &reserved->node);
        tell(unwinder.add, frames->table);
        reserved = NULL;
    }
}
