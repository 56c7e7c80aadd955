/*
 * Which page of code has which place in a perf file. Every call needs JM_LOCK_CODE.
 *
 * perf knows a sample by its offset in the file, so a place must keep its names for good. A page
 * therefore moves to a new place when one of its functions has gone.
 */
#ifndef JM_PLACES_H
#define JM_PLACES_H

#include "tools/perf/file.h"

typedef struct jm_page_place {
    uint32_t page;    /* of the file, or 0 */
    unsigned forks;   /* jm_fork_count when it was given */
    uint16_t opening; /* mappings merge only if they were made through one descriptor */
    bool is_spent;    /* its functions have gone */
} jm_page_place;

/* The places of one block's pages. */
typedef struct jm_places {
    jm_node node; /* first; its key is the block's start */
    size_t size;
    jm_perf_file *perf;
    bool is_reserved; /* its pages take room on the disk even if they are zeros */
    bool is_fixed;    /* it is a dual block of the user's, which cannot move */
    jm_node *named;   /* the ranges of such a block that have had a name */
    jm_page_place pages[];
} jm_places;

/* Of the block that holds address, or NULL. The second makes them, if the heap has room. */
jm_places *jm_places_at(uintptr_t address);
jm_places *jm_places_make(jm_perf_file *perf, jm_bounds block);
void jm_places_drop(jm_places *places);

/* NULL if the page's block has no places. */
jm_page_place *jm_place_at(uintptr_t address);

/* The offset of a page in this process's file, or 0 if it has none or that is spent. */
size_t jm_place_offset(const jm_page_place *place);

/* Whether no other process can have mapped the place. */
static inline bool jm_place_is_own(const jm_page_place *place)
{
    return place && place->page && place->forks == jm_fork_count();
}

/* The start of the range that has consecutive places, or none. *offset is its first byte's. */
jm_bounds jm_places_run(jm_bounds range, size_t *offset);

/* Each byte of a block that cannot move may have one name, ever. */
int jm_places_claim(jm_places *places, jm_bounds range);

/* pages.c */

extern const jm_source jm_perf_source;

/* The pages that the latest copy or clone has given new places. */
jm_bounds jm_perf_latest_move(void);

#endif
