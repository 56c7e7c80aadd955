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
#include "base/tree.h"
#include "pool/private.h"
#include "pool/runs.h"
#include "pool/storage/storage.h"

enum {
    JM_SHARDS = 16,
    JM_CLASSES = JM_MOST_TAGGED_GRANULES, /* a small function has at most this many granules */
    JM_BIN_SLOTS = 48,
    JM_LARGEST_CHUNK = 16 * JM_MIB, /* but for one that a single function needs */
    JM_LARGEST_CACHED = 64 * JM_KIB /* the most that a shard usually serves from its cache */
};

typedef struct jm_chunk {
    uintptr_t base;
    size_t size;
    uintptr_t direct;                /* what its storage says, as the shards see it */
    atomic_uchar *units;             /* region.units */
    jm_tags tags;                    /* of its small functions */
    jm_chunk_frames *_Atomic frames; /* or NULL */

    jm_region region;
    jm_ref record; /* by which other processes name its functions after the pool's symbol; or 0 */
    jm_runs runs;  /* the granules that are taken or dead */
    size_t taken_bytes; /* by functions, spans and the shards' caches */
    size_t dead_bytes;
    size_t idle_bytes;   /* that its last purge had to leave */
    size_t refused_size; /* for which it had no unused run when it last changed; or 0 */
    unsigned mappings;   /* region.dual->mappings, when the two fields below were right */
    uint32_t undumped;   /* a bit for each part of it that is kept out of core files */
    bool is_unfilled;    /* mlockall has not given memory to its unbacked units */
    bool has_freed;      /* since its last purge */
    bool lacks_frames;   /* for good: its functions that have a frame get extents */
    bool has_dead_code;  /* its dead granules may lack their traps */
    struct jm_chunk *next;
    jitmem_block block;
    jitmem_block metadata; /* holds this struct and its arrays */
    jm_deferred deferred;
} jm_chunk;

/* A function that has no tag, because it or its details are large. */
typedef struct jm_extent {
    jm_node node; /* first; its key is the address */
    size_t size;
} jm_extent;

/* An open span is followed by the buffer that the user writes to, unless there is a write view. */
typedef struct jm_open_span {
    jm_node node; /* first; its key is the address */
    size_t size, capacity;
    unsigned char *write;
} jm_open_span;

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
    bool has_oversized_spans;   /* its last span used less than half of its room */
    size_t streak;              /* releases since it last handed out a slot */
    jm_tally live;
    jm_node *open_spans;
    jm_node *closing; /* spans whose commit waits for the pool, and that can still be found */
    jm_open_span *spare;
    jm_cursor cursor; /* for the records of small functions */
} jm_shard;

typedef struct jm_index_entry {
    uintptr_t base;
    jm_chunk *chunk;
} jm_index_entry;

/* A pool's backed bytes on either side of its last purge. */
typedef struct jm_purged {
    size_t before, after;
} jm_purged;

struct jitmem_pool {
    jm_shard shards[JM_SHARDS];

    atomic_uint open_shards; /* a bit for each */
    jitmem_mapper *mapper;
    const jm_storage *storage;
    jitmem_purpose purpose;
    jm_bounds bounds;
    jm_needs needs;
    bool names_functions; /* an engine names its own */
    bool delays_reuse;    /* a released address is used again only when the pool must */
    bool refuses_patches; /* they would stop running code, and the caller did not ask for that */
    bool is_omitted;      /* from a child of fork */
    bool is_stale;        /* this is such a child, and has yet to free what it did not get */
    size_t alignment;
    unsigned shift;        /* of a granule's size */
    unsigned unit_shift;   /* of a region's unit */
    size_t small_limit;    /* the size of the largest small function */
    jm_index_entry *index; /* by address */
    size_t chunk_count;
    jm_list in_all; /* in the root */

    jm_chunk *chunks; /* oldest first */
    jm_node *extents;
    jm_shelf shelf;
    jm_tally live;
    size_t mapped_bytes, backed_bytes;
    size_t failures; /* times that it found no room */
    size_t taken_bytes;
    size_t largest_taken;     /* at once, lately, up to 1 MiB */
    size_t least_idle_bytes;  /* since the last purge */
    size_t ahead_bytes;       /* that it has last backed ahead of need, since then */
    uint64_t backed_ahead_at; /* when that was */
    uint64_t locks_seen_at;   /* when the statistics last asked about mlockall */
    jm_purged purged;
    char symbol[]; /* of the functions that are given none; it may be empty */
};

static inline size_t jm_padded(const jitmem_pool *pool, size_t size)
{
    return jm_round_up(size, (size_t)1 << pool->shift);
}

static inline size_t jm_unit(const jitmem_pool *pool)
{
    return (size_t)1 << pool->unit_shift;
}

/* Memory that no function, span or cache has. A span that lacks memory makes it seem less. */
static inline size_t jm_idle_bytes(const jitmem_pool *pool)
{
    return pool->backed_bytes - jm_min(pool->taken_bytes, pool->backed_bytes);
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

static inline jm_bounds jm_chunk_range(const jm_chunk *chunk)
{
    return jm_bounds_of(chunk->base, chunk->size);
}

/* Where the shards may store to a chunk, or 0. They would take dead code for live by its tags. */
static inline uintptr_t jm_chunk_direct(const jitmem_pool *pool, const jm_chunk *chunk)
{
    bool may_be_direct = pool->storage->direct && !chunk->has_dead_code;
    return may_be_direct ? pool->storage->direct(&chunk->region) : 0;
}

/* Whether a range has memory, and the byte before it. A shard's lock will do. */
static inline bool jm_is_backed(const jitmem_pool *pool, const jm_chunk *chunk, uintptr_t address,
                                size_t size)
{
    size_t offset = address - chunk->base, last = (offset + size - 1) >> pool->unit_shift;
    for (size_t unit = (offset - 1) >> pool->unit_shift; unit <= last; unit++)
        if (atomic_load_explicit(&chunk->units[unit], memory_order_relaxed) != JM_BACKED)
            return false;
    return true;
}

/* Ends the record of a function that has lost its tag. True if jm_code_reclaim_slab is due. */
static inline bool jm_end_record(const jm_chunk *chunk, jm_ref ref, const jm_description *function)
{
    if (function->frame)
        chunk->frames->set(chunk->frames, jm_bounds_of(function->start, function->size), 0);
    return jm_record_remove(ref);
}

/* What the mapper can give at most, to this pool and to all else. */
static inline size_t jm_mappers_room(const jitmem_pool *pool)
{
    return jm_min(jm_mapper_limit(pool->mapper), jm_bounds_size(jm_mapper_bounds(pool->mapper)));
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

/* The oldest chunk that has a free run of size bytes and is not frozen, or NULL. */
jm_chunk *jm_space_find(const jitmem_pool *pool, size_t size);
/* Takes the lowest such run of the chunk, up to *most bytes of it. */
uintptr_t jm_space_take(jitmem_pool *pool, jm_chunk *chunk, size_t size, size_t *most);
/* Each ends the use of taken granules: the first makes them free, and the second dead. */
void jm_space_give(jitmem_pool *pool, uintptr_t address, size_t size);
void jm_space_kill(jitmem_pool *pool, jm_chunk *chunk, uintptr_t address, size_t size);
/* Makes all that is free dead. */
void jm_space_kill_free(jitmem_pool *pool, jm_chunk *chunk);
/* Makes what is dead in a range free. */
void jm_space_revive(jitmem_pool *pool, jm_chunk *chunk, jm_bounds range);
/* The next run from an address on that is dead; or that is unused, which is dead or free. */
jm_bounds jm_space_next_dead(const jitmem_pool *pool, const jm_chunk *chunk, uintptr_t from);
jm_bounds jm_space_next_unused(const jitmem_pool *pool, const jm_chunk *chunk, uintptr_t from);

/* cache.c */

/* Makes a taken run the one that the shard hands out, and gives back the rest of the last. */
void jm_cache_refill(jitmem_pool *pool, jm_shard *shard, uintptr_t address, size_t size);
/* Gives the shard a small slot, and flushes others to make room. False without heap. */
bool jm_cache_keep(jitmem_pool *pool, jm_shard *shard, uintptr_t address, size_t size);
/* Takes back the slots of every shard; with frees, their heap memory too. The pool is stopped. */
void jm_caches_empty(jitmem_pool *pool, bool frees);

/* memory.c */

/* Counts units that get memory, or lose it. */
void jm_units_set(jitmem_pool *pool, jm_chunk *chunk, size_t first, size_t count,
                  unsigned char state);
/* Keeps the parts of a chunk that have no memory out of core files. */
void jm_memory_advise(const jitmem_pool *pool, jm_chunk *chunk);
/* Follows any change that a storage or a fork has made to a chunk's pages. */
void jm_memory_refresh(jitmem_pool *pool, jm_chunk *chunk);
/* Moves the backed units to new pages. It sets no text. */
int jm_memory_clone(jitmem_pool *pool, jm_chunk *chunk, jm_choice choice);
/* Gives memory to taken granules. Sets the text on failure. */
int jm_memory_back(jitmem_pool *pool, jm_chunk *chunk, uintptr_t address, size_t size);
/* Does that, and makes the edit. Sets the text on failure. */
int jm_memory_write(jitmem_pool *pool, jm_chunk *chunk, const jm_edit *edit);
/* Fills granules of a chunk that is not frozen with traps. False if that needs what is short. */
bool jm_memory_erase(jitmem_pool *pool, jm_chunk *chunk, jm_bounds range);
/* Erases the dead code of a chunk that is not frozen, and frees its room if that may be reused. */
void jm_memory_erase_dead(jitmem_pool *pool, jm_chunk *chunk);
/* Whether the chunk is not frozen, or no longer. */
bool jm_memory_thaw(jitmem_pool *pool, jm_chunk *chunk);

/* purge.c */

/* Takes back the shards' slots, and with drops gives the empty chunks to the mapper. */
void jm_purge_caches(jitmem_pool *pool, bool drops);
/* Clones a chunk without its idle units. */
int jm_purge_by_clone(jitmem_pool *pool, jm_chunk *chunk);
/* Each returns idle memory to the system: the first when it has become worth it, the second all. */
void jm_purge_if_due(jitmem_pool *pool);
void jm_purge_all(jitmem_pool *pool);
/* Returns the memory that mlockall has given to unbacked units; without again, only to new ones. */
void jm_purge_filled(jitmem_pool *pool, bool again);
/* Whether the pool would rather grow than use a released address again. */
bool jm_prefers_new_addresses(const jitmem_pool *pool);

/* room.c */

/* Finds, makes or adds a chunk with a free run of size bytes. Sets the text on failure. */
int jm_room_find(jitmem_pool *pool, size_t size, jm_chunk **chunk);

/* fork.c */

/* Has fork deal with a new pool. */
void jm_pool_watch(jitmem_pool *pool);
/* Drops every function and span. No other thread is using the pool. */
void jm_pool_empty(jitmem_pool *pool);
/* Takes JM_LOCK_POOL for a call on this pool. */
void jm_pool_lock(jitmem_pool *pool);

/* allocate.c: each is entered and left with the shard locked, and unlocks it for its slow path. */

/* What is to be published. */
typedef struct jm_addition {
    jm_description function;
    const void *code;
    jm_open_span *span; /* or NULL */
} jm_addition;

void jm_enter_slow_path(jitmem_pool *pool, jm_shard *shard);
void jm_leave_slow_path(jm_shard *shard);
int jm_check_function_size(size_t size);
int jm_take_room(jitmem_pool *pool, jm_shard *shard, size_t size, uintptr_t *address);
/* For whole granules that were taken and hold no code. */
void jm_give_back(jitmem_pool *pool, jm_shard *shard, uintptr_t address, size_t size);
/* The caller synchronises the code, once the shard is unlocked. */
int jm_publish(jitmem_pool *pool, jm_shard *shard, jm_addition *added);

/* spans.c */

/* The open span that holds address, or zeros. The pool is stopped. */
jitmem_span jm_span_find(const jitmem_pool *pool, uintptr_t address);
/* Gives up the open span that starts at address. False if there is none. Needs no lock. */
bool jm_span_give_up(jitmem_pool *pool, uintptr_t address);

#endif
