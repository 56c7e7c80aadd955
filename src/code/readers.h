/*
 * Lets jitmem_find_code read without a lock. Memory that it may have reached is first unlinked,
 * then retired, and freed once every reader of that time has left. Neither side ever waits.
 */
#ifndef JM_READERS_H
#define JM_READERS_H

#include "os/os.h"

#include <stdatomic.h>

/* A part of the memory that it stands for. */
typedef struct jm_retired {
    struct jm_retired *next;
    void *base;
    size_t mapped_size; /* 0 for the heap */
} jm_retired;

/* These are async-signal-safe. Between them, links are loaded with sequential consistency. */
atomic_uint *jm_reader_enter(void);

static inline void jm_reader_leave(atomic_uint *entered)
{
    atomic_fetch_sub_explicit(entered, 1, memory_order_release);
}

/* The rest need JM_LOCK_CODE. Nothing is freed before the next jm_retired_collect. */
void jm_retire_mapping(jm_retired *node, jitmem_block mapping);

/* node is the start of a block of the heap. */
static inline void jm_retire(jm_retired *node)
{
    jm_retire_mapping(node, (jitmem_block){node, 0});
}

void jm_retired_collect(void);

/* For a child of fork, which has none of the threads that were reading. */
void jm_readers_reset(void);

#endif
