/*
 * Two counts of readers. New ones join the count of the present epoch, so the other drains even
 * under constant use. What was retired is out of reach once both have been seen at zero.
 */
#include "code/readers.h"

static _Alignas(JM_CACHE_LINE) atomic_uint readers[2];
static atomic_uint epoch;
static jm_retired *young, *old;

atomic_uint *jm_reader_enter(void)
{
    atomic_uint *count = &readers[atomic_load_explicit(&epoch, memory_order_relaxed)];
    atomic_fetch_add(count, 1);
    return count;
}

void jm_retire_mapping(jm_retired *node, jitmem_block mapping)
{
    *node = (jm_retired){young, mapping.base, mapping.size};
    young = node;
}

void jm_retired_collect(void)
{
    while ((young || old) && readers[!epoch] == 0) {
        for (jm_retired *node; (node = old);) {
            old = node->next;
            if (node->mapped_size)
                jm_drop((uintptr_t)node->base, node->mapped_size);
            else
                jm_heap_free(node->base);
        }
        old = young;
        young = NULL;
        atomic_store_explicit(&epoch, !epoch, memory_order_relaxed);
    }
}

void jm_readers_reset(void)
{
    readers[0] = readers[1] = 0;
}
