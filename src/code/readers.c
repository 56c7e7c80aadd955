/*
 * Readers join the present epoch, so the other drains even under constant use. What was unlinked is
 * out of reach once both have been seen empty.
 *
 * A signal handler may jump out of a reader, which would then never leave. glibc's longjmp calls
 * the cleanup handlers that it passes, so there a reader takes a slot that its handler can find and
 * free. Any other keeps signals waiting, which takes two system calls, and is only counted.
 */
#include "code/readers.h"

enum { READER_SLOTS = 64, READER_LANES = 8 };

static struct {
    _Alignas(JM_CACHE_LINE) atomic_uint by_epoch[2];
} readers[READER_LANES];
static atomic_uintptr_t reader_slots[READER_SLOTS]; /* an even token plus the epoch, or 0 */
static atomic_uint epoch;
static jm_deferred *young_nodes, *old_nodes;

atomic_uint *jm_reader_enter(unsigned lane)
{
    const unsigned present = atomic_load_explicit(&epoch, memory_order_relaxed);
    atomic_uint *count = &readers[lane % READER_LANES].by_epoch[present];
    atomic_fetch_add(count, 1);
    return count;
}

/* NULL if all are taken. Threads start at different ones, since their stacks differ. */
static atomic_uintptr_t *take_reader_slot(uintptr_t token)
{
    const uintptr_t value = token + atomic_load_explicit(&epoch, memory_order_relaxed);
    const size_t first = (size_t)((uint64_t)(token >> 12) * 0x9e3779b97f4a7c15U >> 58);
    for (size_t tried = 0; tried < READER_SLOTS; tried++) {
        atomic_uintptr_t *slot = &reader_slots[(first + tried) % READER_SLOTS];
        uintptr_t none = 0;
        if (atomic_compare_exchange_strong(slot, &none, value))
            return slot;
    }
    return NULL;
}

static void free_reader_slot(void *token)
{
    for (size_t index = 0; index < READER_SLOTS; index++)
        if (jm_round_down(reader_slots[index], 2) == (uintptr_t)token)
            reader_slots[index] = 0;
}

static bool read_without_signals(jm_reading *read, uintptr_t address, jitmem_code_info *info)
{
    jm_signals signals = {.are_held = false};
    jm_hold_signals(&signals);
    atomic_uint *entered = jm_reader_enter(0);
    const bool result = read(address, info);
    jm_reader_leave(entered);
    jm_resume_signals(&signals);
    return result;
}

bool jm_read_among_signals(jm_reading *read, uintptr_t address, jitmem_code_info *info)
{
    jm_jump_guard guard;
    if (!jm_jump_guard_begin(&guard, free_reader_slot))
        return read_without_signals(read, address, info);
    atomic_uintptr_t *slot = take_reader_slot((uintptr_t)&guard);
    const bool result = slot ? read(address, info) : read_without_signals(read, address, info);
    if (slot)
        atomic_store_explicit(slot, 0, memory_order_release);
    jm_jump_guard_end(&guard);
    return result;
}

void jm_free_later(jm_deferred *node, void (*free_node)(jm_deferred *))
{
    *node = (jm_deferred){young_nodes, free_node};
    young_nodes = node;
}

static bool has_readers(unsigned of_epoch)
{
    for (size_t index = 0; index < READER_SLOTS; index++) {
        const uintptr_t value = reader_slots[index];
        if (value && value % 2 == of_epoch)
            return true;
    }
    for (size_t lane = 0; lane < READER_LANES; lane++)
        if (readers[lane].by_epoch[of_epoch] != 0)
            return true;
    return false;
}

void jm_deferred_collect(void)
{
    while ((young_nodes || old_nodes) && !has_readers(!epoch)) {
        for (jm_deferred *node; (node = old_nodes);) {
            old_nodes = node->next;
            if (node->free)
                node->free(node);
            else
                jm_heap_free(node);
        }
        old_nodes = young_nodes;
        young_nodes = NULL;
        atomic_store_explicit(&epoch, !epoch, memory_order_relaxed);
    }
}

void jm_readers_reset(void)
{
    for (size_t lane = 0; lane < READER_LANES; lane++)
        readers[lane].by_epoch[0] = readers[lane].by_epoch[1] = 0;
    for (size_t index = 0; index < READER_SLOTS; index++)
        reader_slots[index] = 0;
}
