/*
 * libunwind walks its list of dynamic tables without a lock, and its own removal clears the links
 * of a node that a walk may be standing on. So we register only two nodes, and link ours between
 * them.
 *
 * A node that we unlink keeps its link, and is never freed. It serves again only for a range that
 * overlaps its last, so that a walk that reads one old bound and one new finds no other function in
 * it.
 */
#include "frames/libunwind.h"

#include "base/tree.h"

#if defined __x86_64__
#define PROCESSOR "x86_64"
#elif defined __i386__
#define PROCESSOR "x86"
#elif defined __aarch64__
#define PROCESSOR "aarch64"
#elif defined __riscv
#define PROCESSOR "riscv"
#else
#define PROCESSOR "unknown" /* no frames are registered there */
#endif

/* UNW_INFO_FORMAT_DYNAMIC and UNW_INFO_FORMAT_IP_OFFSET. */
enum { ONE_FUNCTION = 0, SORTED_OFFSETS = 4 };

typedef struct unwind_entry {
    int32_t function, fde; /* from the table's low, and from its frames */
} unwind_entry;

/* unw_dyn_info_t, and then our own field. */
struct jm_libunwind_node {
    jm_libunwind_node *_Atomic next, *previous;
    atomic_uintptr_t low, high;
    uintptr_t global_pointer;
    int32_t format, padding;
    uintptr_t words[6];
    jm_node in_unlinked; /* its key is low */
};

struct jm_libunwind_table {
    jm_libunwind_node *node;
    bool is_added;
    jm_bounds code;
    uintptr_t frames;
    size_t count;
    unwind_entry entries[];
};

static jm_libunwind_node first_anchor, last_anchor;
static jm_node *unlinked_nodes;
static size_t unused_words; /* in a node, before the part that depends on its format */

static void link_node(jm_libunwind_node *node)
{
    node->previous = &first_anchor;
    node->next = first_anchor.next;
    node->next->previous = node;
    first_anchor.next = node;
}

static void unlink_node(const jm_libunwind_node *node)
{
    node->next->previous = node->previous;
    node->previous->next = node->next;
}

/*
 * Later versions have one word more in a node, under the same soname. A trial node shows that, by
 * which of its words libunwind takes for the handler.
 */
bool jm_libunwind_start(const jm_libunwind *self)
{
    enum { HANDLER = 3, ROOM = 64, TRIAL_ADDRESS = 16 };
    static jm_libunwind_node trial = {.low = TRIAL_ADDRESS,
                                      .high = TRIAL_ADDRESS + 4,
                                      .format = ONE_FUNCTION,
                                      .words = {0, 1, 2}};
    if (first_anchor.next)
        return false;
    jm_hold_signals(&jm_unwinder_signals);
    self->add(&last_anchor);
    self->add(&first_anchor);
    if (first_anchor.next != &last_anchor)
        return false;
    uintptr_t description[ROOM] = {0};
    link_node(&trial);
    int error = self->describe(self->space, TRIAL_ADDRESS, description, NULL);
    unlink_node(&trial);
    unused_words = description[HANDLER] - 1;
    return !error && unused_words <= 1;
}

bool jm_libunwind_find(jm_library *library, jm_libunwind *found)
{
    const uintptr_t *space =
        jm_pointer(jm_library_symbol(library, "_UL" PROCESSOR "_local_addr_space"));
    if (!space)
        return false;
    *found = (jm_libunwind){
        .add = (__typeof__(found->add))jm_library_symbol(library, "_U_dyn_register"),
        .flush =
            (__typeof__(found->flush))jm_library_symbol(library, "_U" PROCESSOR "_flush_cache"),
        .describe = (__typeof__(found->describe))jm_library_symbol(library, "_UL" PROCESSOR
                                                                            "_get_proc_info_by_ip"),
        .space = *space};
    return found->add && found->flush && found->describe;
}

jm_libunwind_table *jm_libunwind_prepare(uintptr_t frames, const jm_fde_array *sorted)
{
    const size_t count = sorted->count;
    jm_libunwind_table *table = jm_heap_zeroed(1, sizeof *table + count * sizeof(unwind_entry));
    jm_libunwind_node *node = table ? jm_heap_zeroed(1, sizeof *node) : NULL;
    if (!node) {
        jm_heap_free(table);
        return NULL;
    }
    const uintptr_t low = jm_frame_at(sorted->fdes[0]).start;
    *table = (jm_libunwind_table){.node = node, .code.low = low, .frames = frames, .count = count};
    for (size_t index = 0; index < count; index++) {
        const uintptr_t fde = sorted->fdes[index];
        const jm_frame frame = jm_frame_at(fde);
        table->entries[index] =
            (unwind_entry){(int32_t)(frame.start - low), (int32_t)(fde - frames)};
        table->code.high = jm_max(table->code.high, frame.start + frame.size);
    }
    return table;
}

/* Takes the unlinked node that starts last at or below address, if it overlaps code; or NULL. */
static jm_libunwind_node *take_unlinked(uintptr_t address, jm_bounds code)
{
    jm_node *found = jm_tree_floor(unlinked_nodes, address);
    jm_libunwind_node *node = found ? JM_OWNER(found, jm_libunwind_node, in_unlinked) : NULL;
    if (!node || node->high <= code.low)
        return NULL;
    jm_tree_remove(&unlinked_nodes, found);
    return node;
}

void jm_libunwind_add(jm_libunwind_table *table)
{
    if (table->is_added)
        return;
    jm_libunwind_node *node = take_unlinked(table->code.low, table->code);
    if (!node)
        node = take_unlinked(table->code.high - 1, table->code);
    if (node) {
        jm_heap_free(table->node);
        table->node = node;
    }
    const uintptr_t words[] = {0, table->frames,
                               table->count * sizeof(unwind_entry) / sizeof(uintptr_t),
                               (uintptr_t)table->entries};
    memcpy(table->node->words + unused_words, words, sizeof words);
    table->node->format = SORTED_OFFSETS;
    table->node->low = table->code.low;
    table->node->high = table->code.high;
    link_node(table->node);
    table->is_added = true;
}

void jm_libunwind_remove(const jm_libunwind *self, jm_libunwind_table *table)
{
    if (table->is_added) {
        unlink_node(table->node);
        self->flush(self->space, table->code.low, table->code.high);
        table->node->in_unlinked.key = table->code.low;
        jm_tree_insert(&unlinked_nodes, &table->node->in_unlinked);
    } else {
        jm_heap_free(table->node);
    }
    jm_heap_free(table);
}

#undef PROCESSOR
