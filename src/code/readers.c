/*
 * Two counts of readers. New ones join the count of the present epoch, so the other drains even
 * under constant use. What was unlinked is out of reach once both have been seen at zero.
 */
#include "code/readers.h"

static _Alignas(JM_CACHE_LINE) atomic_uint readers[2];
static atomic_uint epoch;
static jm_deferred *young_nodes, *old_nodes;

atomic_uint *jm_reader_enter(void)
{
    atomic_uint *count = &readers[atomic_load_explicit(&epoch, memory_order_relaxed)];
    atomic_fetch_add(count, 1);
    return count;
}

void jm_free_later(jm_deferred *node, void (*free_node)(jm_deferred *))
{
    *node = (jm_deferred){young_nodes, free_node};
    young_nodes = node;
}

void jm_deferred_collect(void)
{
    while ((young_nodes || old_nodes) && readers[!epoch] == 0) {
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
    readers[0] = readers[1] = 0;
}
