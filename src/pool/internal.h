/*
 * What the pool's files share, in their order: a file calls only those listed before it. The rest
 * have a header of their own (runs.c) or only serve callers from above.
 *
 * A pool cuts chunks from its mapper into granules. Each thread works in a shard, which has a cache
 * of free slots, the thread's open spans and a lock of its own. All else happens under
 * JM_LOCK_POOL, which every function here needs unless it says otherwise. What the shards read of
 * the chunks changes only while the pool is stopped: all shards locked.
 */
#ifndef JM_POOL_INTERNAL_H
#define JM_POOL_INTERNAL_H

#include "base/list.h"
#include "pool/private.h"
#include "pool/runs.h"
#include "pool/storage/storage.h"

enum {
    JM_SHARDS = 16,
    JM_CLASSES = JM_MOST_TAGGED_GRANULES, /* a small function has at most this many granules */
    JM_BIN_SLOTS = 48,
    JM_LARGEST_CHUNK = 8 * JM_MIB,  /* but for one that a single function needs */
    JM_LARGEST_CACHED = 64 * JM_KIB /* the most that a shard serves from its cache */
};

typedef struct jm_chunk {
    uintptr_t base;
    size_t size;
    uintptr_t direct;    /* region->direct, as the shards see it */
    atomic_uchar *units; /* region->units */
    jm_tags tags;        /* of its small functions */

    jm_region *region;
    jm_runs runs;  /* the granules that are in use */
    jm_runs *room; /* those and the spent ones: runs itself, where nothing is spent */
    jm_runs own_room;
    size_t taken_bytes;
    uint32_t undumped;   /* a bit for each part of it that is kept out of core files */
    bool is_inherited;   /* and so all spent */
    bool has_freed;      /* since its last purge */
    bool has_idle;       /* pages that its last purge had to leave */
    bool has_stale_code; /* in its free granules, which could not be erased */
    struct jm_chunk *next;
    jitmem_block block;
    jitmem_block metadata; /* holds this struct, the region and their arrays */
} jm_chunk;

/* A function that is not small, or that has a frame or lines. */
typedef struct jm_extent {
    jm_node node; /* first; its key is the address */
    size_t size;
} jm_extent;

/* An open span, followed by the buffer that the user writes to unless there is a write view. */
typedef struct jm_draft {
    jm_node node; /* first; its key is the address */
    size_t size, capacity;
    unsigned char *write;
} jm_draft;

typedef struct jm_bin {
    size_t count;
    uintptr_t slots[JM_BIN_SLOTS];
} jm_bin;

/* Counts that one shard raises and another lowers, so only their sum over all means anything. */
typedef struct jm_tally {
    size_t functions, bytes, spans;
} jm_tally;

typedef struct jm_shard {
    _Alignas(2 * JM_CACHE_LINE) atomic_uint is_locked; /* lines are prefetched in pairs */
    jm_bin *bins;                                      /* by granules - 1; NULL until needed */
    size_t binned_bytes;
    uintptr_t fresh, fresh_end; /* a run that is handed out in order */
    bool reuses;                /* it has handed out a binned slot since its last flush */
    bool overbooks;             /* its last span used less than half of its room */
    size_t streak;              /* releases since it last handed out a slot */
    jm_tally live;
    jm_node *drafts;
    jm_node *closing; /* spans whose commit waits for the pool, and that can still be found */
    jm_draft *spare;
    jm_cursor cursor; /* for the records of small functions */
} jm_shard;

typedef struct jm_index_entry {
    uintptr_t base;
    jm_chunk *chunk;
} jm_index_entry;

struct jitmem_pool {
    jitmem_mapper *mapper;
    const jm_storage *storage;
    jitmem_purpose purpose;
    jm_bounds bounds;
    unsigned tools;
    bool names_functions; /* an engine names its own */
    bool spends;          /* a released address is used again only when the pool must */
    bool is_omitted;      /* from a child of fork */
    size_t alignment;
    unsigned shift;        /* of a granule's size */
    unsigned unit_shift;   /* of a region's unit */
    size_t small_limit;    /* the size of the largest small function */
    jm_index_entry *index; /* by address */
    size_t chunk_count;
    jm_list in_all; /* all pools, for fork */

    jm_shard shards[JM_SHARDS];

    jm_chunk *chunks; /* oldest first */
    jm_node *extents;
    jm_shelf shelf;
    jm_tally live;
    size_t mapped_bytes, backed_bytes;
    size_t taken_bytes, peak_taken_bytes; /* the peak is since the last purge */
};

static inline size_t jm_padded(const jitmem_pool *pool, size_t size)
{
    return jm_round_up(size, (size_t)1 << pool->shift);
}

static inline size_t jm_unit(const jitmem_pool *pool)
{
    return (size_t)1 << pool->unit_shift;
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

/* shards.c; the fast paths of its locks and of cache.c are in shards.h. */

void jm_shard_lock(jm_shard *shard);
void jm_pool_stop(jitmem_pool *pool);
void jm_pool_resume(jitmem_pool *pool);

/* chunks.c */

/* Adds a chunk with room for size bytes. Sets the text on failure. */
int jm_chunk_add(jitmem_pool *pool, size_t size, jm_chunk **chunk);
/* Gives a chunk back to the mapper. If that fails it stays, unless the whole pool is going. */
bool jm_chunk_drop(jitmem_pool *pool, jm_chunk *chunk, bool is_final);

/* space.c: sizes are whole granules. */

/* The oldest chunk that has a free run of size bytes, or NULL. */
jm_chunk *jm_space_find(const jitmem_pool *pool, size_t size);
/* Takes the lowest such run of the chunk, up to *most bytes of it. */
uintptr_t jm_space_take(jitmem_pool *pool, jm_chunk *chunk, size_t size, size_t *most);
/* For granules that have had no function; jm_space_release is for those that have. */
void jm_space_give(jitmem_pool *pool, uintptr_t address, size_t size);
void jm_space_release(jitmem_pool *pool, uintptr_t address, size_t size);
/* Whether the pool would rather grow than use a released address again. */
bool jm_space_avoids_reuse(const jitmem_pool *pool);
/* Makes spent granules free again, to get room for size bytes. Without must, only if that is cheap.
 */
jm_chunk *jm_space_recycle(jitmem_pool *pool, size_t size, bool must);
/* In a child of fork: all that is free in the chunks is spent. */
void jm_space_inherit(jitmem_pool *pool);

/* cache.c */

/* Makes a taken run the one that the shard hands out, and gives back the rest of the last. */
void jm_cache_refill(jitmem_pool *pool, jm_shard *shard, uintptr_t address, size_t size);
/* Gives the shard a small slot, and flushes others to make room. False if it has no heap for that.
 */
bool jm_cache_keep(jitmem_pool *pool, jm_shard *shard, uintptr_t address, size_t size);
/* Takes back the slots of every shard; with frees, their heap memory too. The pool is stopped. */
void jm_caches_empty(jitmem_pool *pool, bool frees);

/* memory.c */

/* Keeps the parts of a chunk that have no memory out of core files. */
void jm_memory_advise(const jitmem_pool *pool, jm_chunk *chunk);
/* Gives memory to taken granules. Sets the text on failure. */
int jm_memory_back(jitmem_pool *pool, jm_chunk *chunk, uintptr_t address, size_t size);
/* Does that, and makes the edit. Sets the text on failure. */
int jm_memory_write(jitmem_pool *pool, jm_chunk *chunk, const jm_edit *edit);
/* Fills free granules with traps. If that needs what cannot be had, the next write or purge tries
 * again. */
void jm_memory_erase(jitmem_pool *pool, jm_chunk *chunk, uintptr_t address, size_t size);
/* Takes back the shards' slots, and with drops gives the empty chunks to the mapper. */
void jm_memory_reclaim(jitmem_pool *pool, bool drops);
/* Returns all idle memory to the system; jm_memory_tidy does so when it has become worth it. */
void jm_memory_purge(jitmem_pool *pool, bool drops);
void jm_memory_tidy(jitmem_pool *pool);
/* Returns the memory that mlockall has given to unused pages; without again, only to new ones. */
void jm_memory_settle(jitmem_pool *pool, bool again);

/* allocate.c */

/* The open span that holds address, or zeros. The pool is stopped. */
jitmem_span jm_span_find(const jitmem_pool *pool, uintptr_t address);
/* Commits with details that have been checked, or with NULL and only a name. Needs no lock. */
int jm_span_commit(jitmem_pool *pool, jitmem_span *span, size_t used, const char *symbol,
                   const jitmem_code_details *details);
/* Gives up the open span that starts at address. False if there is none. Needs no lock. */
bool jm_span_give_up(jitmem_pool *pool, uintptr_t address);

#endif
