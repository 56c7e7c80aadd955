/*
 * How bytes get into a chunk's pages and become executable. A mechanism is one file here with one
 * jm_storage, which is declared below and which choose.c picks. It may call the mapper and the
 * layers under that, but not the pool. The pool asks what a storage can do, and never which it is.
 *
 * Every call needs JM_LOCK_POOL, and those that return an error set the thread's text.
 */
#ifndef JM_STORAGE_H
#define JM_STORAGE_H

#include "mapper/dual.h"

#include <jitmem/pool.h>
#include <stdatomic.h>

/* The pages of one chunk. */
typedef struct jm_region {
    jitmem_mapper *mapper;
    const jm_needs *needs;
    uintptr_t base;
    size_t size;
    size_t unit; /* memory is taken and returned in these: a page or a huge page */
    atomic_uchar *units;
    size_t backed_bytes;
    unsigned prot;

    /* Only where the pages are a dual mapping. */
    jm_dual *dual;
    size_t copied_pages; /* since its last clone; its alias misses them */
    size_t clone_delay;  /* writes until it next tries to get the source that it wants */
} jm_region;

/* write and discard are required. The other functions may be NULL. */
typedef struct jm_storage {
    jitmem_strategy strategy; /* what the pool calls itself */
    bool packs;               /* a write disturbs no other function, so they may share pages */
    bool is_dual;             /* its pages are a dual mapping, and have to be backed */
    bool has_view;            /* the user gets the alias of that */
    bool needs_trial;         /* only using it shows whether it works here */
    unsigned first_prot;      /* of other pages; 0 for the region's own */

    /* Where a plain store is all that a write takes just now, or 0. */
    uintptr_t (*direct)(const jm_region *region);
    /* Also flushes the caches and tells the listeners, but leaves other cores to the caller. */
    int (*write)(jm_region *region, const jm_edit *edit);
    /* Frees the memory of pages, if it can. */
    bool (*discard)(jm_region *region, size_t offset, size_t size);
    /* Moves the backed units to new pages. Nothing may use direct meanwhile. It sets no text. */
    int (*clone)(jm_region *region, jm_choice choice);
    /* Lets a range that has had functions get new ones, without the two being confused. */
    void (*renew)(jm_region *region, size_t offset, size_t size);
} jm_storage;

extern const jm_storage jm_storage_dual, jm_storage_view, jm_storage_replace, jm_storage_flip,
    jm_storage_plain, jm_storage_jit, jm_storage_jit_flip;

/* The best storage for pages of this purpose that keeps what the options promise. */
int jm_storage_choose(jitmem_mapper *mapper, jitmem_purpose purpose,
                      const jitmem_pool_options *options, const jm_storage **storage);
/* Tries a storage that needs that, and puts another in its place if it does not work. */
int jm_storage_try(jitmem_mapper *mapper, const jm_needs *needs, jitmem_strategy strategy,
                   const jm_storage **storage);

/* Whether another process may have the same pages, so that nothing may be written to them. */
static inline bool jm_is_frozen(const jm_region *region)
{
    return region->dual && region->dual->shared_fork;
}

/* How many units from first on, up to end, are in the same state as the first. */
static inline size_t jm_units_alike(const jm_region *region, size_t first, size_t end)
{
    size_t count = 1;
    while (first + count < end && region->units[first + count] == region->units[first])
        count++;
    return count;
}

/* For storages that store to their pages themselves. */
static inline void jm_region_announce(const jm_region *region, const jm_edit *edit)
{
    if (region->needs->audience && edit->size)
        jm_code_announce(JM_CODE_RUNS | JM_CODE_CHANGED, jm_bounds_of(edit->address, edit->size),
                         NULL);
}

/* For storages whose pages are plain ones of the mapper's. */
static inline bool jm_region_discard(jm_region *region, size_t offset, size_t size)
{
    return jm_block_discard(region->mapper, region->base + offset, size, region->prot);
}

static inline void jm_region_renew(jm_region *region, size_t offset, size_t size)
{
    if (region->needs->source)
        region->needs->source->renew(jm_bounds_of(region->base + offset, size));
}

#endif
