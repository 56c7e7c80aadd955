/*
 * What the pool's files share.
 *
 * A pool cuts chunks from its mapper into granules. Small functions come and go through a shard,
 * which is one thread's stock of free slots and has a lock of its own. All else happens under
 * JM_LOCK_POOL, which every function here needs unless it says otherwise. What the shards read (the
 * index of chunks, and a chunk's pages) changes only while the pool is stopped: all shards locked.
 */
#ifndef JM_POOL_INTERNAL_H
#define JM_POOL_INTERNAL_H

#include "mapper/service.h"
#include "mapper/twin.h"
#include "os/list.h"
#include "os/tree.h"
#include "pool/runs.h"
#include "pool/service.h"

#include <stdatomic.h>

enum {
    JM_SHARDS = 16,
    JM_CLASSES = 64, /* a small function has at most this many granules */
    JM_BIN_SLOTS = 48,
    JM_CACHE_LINE = 64,
    JM_LARGEST_CHUNK = 8 * JM_MIB /* but for one that a single function needs */
};

typedef struct jm_chunk {
    uintptr_t base;
    size_t size;
    uintptr_t alias;        /* where its bytes are written; 0 if that takes a flip */
    _Atomic uint16_t *tags; /* by granule: the size of the small function that starts there, or 0 */
    bool is_frozen;         /* another process may have the same pages */

    jm_runs runs;
    size_t taken_bytes;
    bool *is_backed; /* by unit: it takes memory */
    struct jm_chunk *next;
    jm_twin *twin;    /* on dual: one of twins */
    jm_twin twins[2]; /* the other is for the next move */
    jitmem_block block;
    jitmem_block metadata; /* holds this struct and its arrays */
} jm_chunk;

/* An open span, or a function that is not small. */
typedef struct jm_extent {
    jm_node node; /* first; its key is the address */
    size_t size;
    unsigned char *staging; /* what the user writes to; NULL once committed */
} jm_extent;

typedef struct jm_bin {
    size_t count;
    uintptr_t slots[JM_BIN_SLOTS];
} jm_bin;

/* Counts that one shard raises and another lowers, so only their sum over all means anything. */
typedef struct jm_tally {
    size_t functions, bytes;
} jm_tally;

typedef struct jm_shard {
    _Alignas(2 * JM_CACHE_LINE) atomic_uint is_locked; /* lines are prefetched in pairs */
    jm_bin *bins;                                      /* by granules - 1; NULL until needed */
    size_t binned_bytes;
    uintptr_t fresh, fresh_end; /* a run that is handed out in order */
    size_t streak;              /* releases since the last add */
    jm_tally live;
} jm_shard;

typedef struct jm_index_entry {
    uintptr_t base;
    jm_chunk *chunk;
} jm_index_entry;

struct jitmem_pool {
    jitmem_mapper *mapper;
    jitmem_purpose purpose;
    jm_bounds bounds;
    jitmem_strategy strategy; /* for writable data, which needs none, flip */
    bool is_huge;
    bool uses_shards; /* writing needs no system call, and no tool has to be told */
    unsigned tools;
    bool names_functions;  /* an engine names its own */
    bool patches_running;  /* it would be dual but for a tool */
    unsigned shift;        /* of a granule's size */
    size_t unit;           /* memory is taken and returned in these: a page or a huge page */
    size_t small_limit;    /* the size of the largest small function */
    jm_index_entry *index; /* by address */
    size_t chunk_count;

    jm_shard shards[JM_SHARDS];

    jm_chunk *chunks; /* oldest first */
    jm_node *extents;
    jm_tally live;
    size_t open_spans;
    size_t mapped_bytes, backed_bytes;
    size_t taken_bytes, peak_taken_bytes; /* the peak is since the last purge */
    jm_list in_all;                       /* all pools, for fork */
};

static inline size_t jm_padded(const jitmem_pool *pool, size_t size)
{
    return jm_round_up(size, (size_t)1 << pool->shift);
}

static inline _Atomic uint16_t *jm_tag(const jitmem_pool *pool, const jm_chunk *chunk,
                                       uintptr_t address)
{
    return &chunk->tags[(address - chunk->base) >> pool->shift];
}

/* Clears a tag if it still is size. Of two threads that release one function, only one does. */
static inline bool jm_tag_clear(_Atomic uint16_t *tag, uint16_t size)
{
    /* Through the word that holds it, since some processors need libatomic for anything smaller. */
    size_t half = (uintptr_t)tag / sizeof *tag % 2;
    _Atomic uint32_t *word = jm_pointer((uintptr_t)(tag - half));
    union {
        uint32_t whole;
        uint16_t tags[2];
    } old = {atomic_load_explicit(word, memory_order_relaxed)}, cleared;
    do {
        cleared = old;
        cleared.tags[half] = 0;
    } while (old.tags[half] == size &&
             !atomic_compare_exchange_weak(word, &old.whole, cleared.whole));
    return old.tags[half] == size;
}

static inline unsigned char *jm_alias(const jm_chunk *chunk, uintptr_t address)
{
    return jm_pointer(chunk->alias + (address - chunk->base));
}

/* The chunk that holds address, or NULL. A shard's lock will do. */
static inline jm_chunk *jm_chunk_find(const jitmem_pool *pool, uintptr_t address)
{
    if (pool->chunk_count == 0)
        return NULL;
    const jm_index_entry *entry = pool->index;
    for (size_t count = pool->chunk_count; count > 1; count -= count / 2)
        entry += entry[count / 2].base <= address ? count / 2 : 0;
    return address - entry->base < entry->chunk->size ? entry->chunk : NULL;
}

/* functions.c */

/* Forgets an extent, and leaves its granules taken. */
void jm_extent_drop(jitmem_pool *pool, jm_extent *extent);

/* shards.c */

/* The fast paths, which need no lock. They fail, having done nothing, for all that is not plain. */
uintptr_t jm_shard_add(jitmem_pool *pool, const void *code, size_t size);
bool jm_shard_release(jitmem_pool *pool, uintptr_t address);

/* Makes a taken, writable run the one that this thread's shard hands out. */
void jm_shard_supply(jitmem_pool *pool, uintptr_t address, size_t size);
/* Makes room in this thread's shard for a function of size bytes. */
void jm_shard_relieve(jitmem_pool *pool, size_t size);

void jm_pool_stop(jitmem_pool *pool);
void jm_pool_resume(jitmem_pool *pool);
/* Takes back the stock of every shard. The pool is stopped. */
void jm_shards_empty(jitmem_pool *pool);

/* space.c: sizes are whole granules. */

/* Takes the lowest free run of at least size bytes, up to *most. Sets the text on failure. */
int jm_space_take(jitmem_pool *pool, size_t size, size_t *most, uintptr_t *address);
void jm_space_give(jitmem_pool *pool, uintptr_t address, size_t size);
/* Returns all idle memory to the system; jm_space_tidy does so when it has become worth it. */
void jm_space_purge(jitmem_pool *pool);
void jm_space_tidy(jitmem_pool *pool);

/* chunks.c */

/* Adds a chunk with room for size bytes. Sets the text on failure. */
int jm_chunk_add(jitmem_pool *pool, size_t size, jm_chunk **chunk);
/* Drops a chunk whose block has been released. The pool is stopped. */
void jm_chunk_forget(jitmem_pool *pool, jm_chunk **link);

/* storage.c: all that differs between the strategies. Each sets the text on failure. */

/* Moves a dual chunk to new pages of its own, or gives it its first. */
int jm_storage_renew(jitmem_pool *pool, jm_chunk *chunk);
/* Makes taken granules ready for jm_storage_edit. */
int jm_storage_prepare(jitmem_pool *pool, jm_chunk *chunk, uintptr_t address, size_t size);
int jm_storage_edit(jitmem_pool *pool, jm_chunk *chunk, const jm_edit *edit);
void jm_storage_purge(jitmem_pool *pool, jm_chunk *chunk);

#endif
