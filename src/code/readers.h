/*
 * Lets jitmem_find_code read without a lock. Memory that it may have reached is first unlinked, and
 * is freed only once every reader of that time has left. Neither side ever waits.
 */
#ifndef JM_READERS_H
#define JM_READERS_H

#include "os/os.h"

#include <jitmem/symbols.h>
#include <stdatomic.h>

/* A part of the memory that waits to be freed. */
typedef struct jm_deferred {
    struct jm_deferred *next;
    void (*free)(struct jm_deferred *node); /* NULL if the node starts a block of the heap */
} jm_deferred;

/*
 * These are async-signal-safe. Between them, links are loaded with sequential consistency. Any lane
 * will do, and threads in different ones do not slow each other.
 */
atomic_uint *jm_reader_enter(unsigned lane);

static inline void jm_reader_leave(atomic_uint *entered)
{
    atomic_fetch_sub_explicit(entered, 1, memory_order_release);
}

/* Calls read between those two, for a caller that a signal handler may jump out of. */
typedef bool jm_reading(uintptr_t address, jitmem_code_info *info);
bool jm_read_among_signals(jm_reading *read, uintptr_t address, jitmem_code_info *info);

/* The rest need JM_LOCK_CODE. Nothing is freed before the next jm_deferred_collect. */
void jm_free_later(jm_deferred *node, void (*free_node)(jm_deferred *));
void jm_deferred_collect(void);

/* For a child of fork, which has none of the threads that were reading. */
void jm_readers_reset(void);

#endif
