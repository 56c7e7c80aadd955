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

/* Whether a unit of pages takes memory. JM_IDLE ones do, and are about to be discarded. */
enum { JM_UNBACKED, JM_BACKED, JM_IDLE };

/* The pages of one chunk. A storage that has more to remember starts its own struct with this. */
typedef struct jm_region {
    jitmem_mapper *mapper;
    uintptr_t base;
    size_t size;
    size_t unit; /* memory is taken and returned in these: a page or a huge page */
    atomic_uchar *units;
    unsigned prot;
    unsigned tools;

    /* The storage sets these. */
    uintptr_t direct; /* where a plain store is all that a write takes, or 0 */
    uintptr_t view;   /* where the user may write, for as long as the region lasts, or 0 */
    bool is_shared;   /* another process may have the same pages */
    bool is_settled;  /* cleared for new pages, which mlockall may have filled */
    bool is_advised;  /* cleared for a new mapping, all of which a core file would hold */
} jm_region;

/*
 * write and discard are required. A storage with back also needs relocate, and one that sets
 * is_shared needs unshare. The other functions may be NULL.
 */
typedef struct jm_storage {
    jitmem_strategy strategy; /* what the pool calls itself */
    bool packs;               /* a write disturbs no other function, so they may share pages */
    bool has_view;       /* it has a dual block of the mapper, whose second view the user gets */
    bool maps_itself;    /* it needs only addresses from the mapper */
    unsigned first_prot; /* or else pages with this protection; 0 for the region's own */
    size_t region_size;

    int (*open)(jm_region *region);
    void (*close)(jm_region *region);

    /*
     * Gives memory to pages, which may not even be read before it. The pool takes such a storage
     * for a file: its chunks may have huge pages, and keep to the limit on the size of files.
     */
    int (*back)(jm_region *region, size_t offset, size_t size);
    /* After back has failed with cause, finds other pages. Nothing may use direct meanwhile. */
    int (*relocate)(jm_region *region, int cause);
    /* Also flushes the caches and tells the tools, but leaves other cores to the caller. */
    int (*write)(jm_region *region, const jm_edit *edit);
    /* Frees the memory of pages that are not shared, if it can. */
    bool (*discard)(jm_region *region, size_t offset, size_t size);

    /* Lets a range that has had names get new ones, without perf mixing the two up. */
    void (*renew)(jm_region *region, size_t offset, size_t size);

    void (*before_fork)(jm_region *region);
    /* Whether the pages are this process's alone now. With may_move it copies those in use. */
    bool (*unshare)(jm_region *region, bool may_move);
    /* In a child of fork: whether it has got the pages. */
    bool (*in_child)(jm_region *region);
} jm_storage;

extern const jm_storage jm_storage_dual, jm_storage_view, jm_storage_replace, jm_storage_flip,
    jm_storage_plain, jm_storage_jit, jm_storage_jit_flip;

/* The best storage for pages of this purpose that keeps what the options promise. */
int jm_storage_choose(jitmem_mapper *mapper, jitmem_purpose purpose, unsigned tools,
                      const jitmem_pool_options *options, const jm_storage **storage);

/* How many units from first on, up to end, are in the same state as the first. */
static inline size_t jm_units_alike(const jm_region *region, size_t first, size_t end)
{
    size_t count = 1;
    while (first + count < end && region->units[first + count] == region->units[first])
        count++;
    return count;
}

/* For storages whose pages are a dual mapping. */
static inline void jm_region_store(const jm_region *region, const jm_dual *dual,
                                   const jm_edit *edit)
{
    jm_edit_store(edit, dual->alias + (edit->address - region->base));
    jm_flush_code(edit->address, edit->end);
}

/* place is where the region starts in perf's image, or 0. */
static inline void jm_region_announce(const jm_region *region, size_t place, const jm_edit *edit)
{
    size_t offset = place ? place + (edit->address - region->base) : 0;
    if (region->tools && edit->size)
        jm_code_announce(
            (jm_code_event){JM_CODE_NEW | JM_CODE_CHANGED, edit->address, edit->size, offset});
}

/* For storages whose pages are the mapper's own. */
static inline bool jm_region_discard(jm_region *region, size_t offset, size_t size)
{
    return jm_block_discard(region->mapper, region->base + offset, size, region->prot);
}

static inline void jm_region_renew(jm_region *region, size_t offset, size_t size)
{
    jm_block_leave_image(region->mapper,
                         (jm_bounds){region->base + offset, region->base + offset + size});
}

#endif
