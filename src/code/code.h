/*
 * What lives where: the records of the process's live functions. They are kept for jitmem_find_code
 * and for other processes, and are passed on to the listeners. These calls take JM_LOCK_CODE
 * themselves.
 */
#ifndef JM_CODE_H
#define JM_CODE_H

#include "code/root.h"
#include "code/tags.h"

/* What the code of one mapper has in common. */
struct jm_code_owner {
    const char *name;
    atomic_size_t failures; /* of listeners and of names, which fail no call */
};

static inline void jm_code_count(jm_code_owner *owner, int error)
{
    if (error)
        owner->failures++;
}

void jm_code_owner_open(jm_code_owner *owner, const char *name);
void jm_code_owner_close(const jm_code_owner *owner);

/*
 * Records the functions on the shelf, or fails for lack of heap and changes nothing. They are
 * pointed at the copies of their details, and *ended is set to the range of those that they
 * replace.
 */
int jm_code_add(jm_shelf *shelf, const jm_arrival *arrival, jm_bounds *ended);

/* Ends all functions that overlap the range, and returns the range that they had. */
jm_bounds jm_code_forget(jm_bounds range);

/* The function that holds address, unless it has a tag, without its name; or zeros. */
jm_description jm_code_at(uintptr_t address);

/* Tells the listeners what has happened to code that has an audience. */
void jm_code_announce(unsigned what, jm_bounds range, const struct jm_source *source);

/* For a block that is to be used again. False if a listener needs heap for that, and has none. */
bool jm_code_vacate(jm_bounds range);
/*
 * jm_unmap for a mapper's pages. A listener may keep their addresses. can_discard says that
 * jm_discard would leave only zeros, which a child of fork has too.
 */
int jm_code_unmap(jm_bounds range, bool can_discard);
/* Unmaps the latest addresses that a listener kept. False if there are none. */
bool jm_code_free_addresses(void);

/* A pool keeps the records of its small functions itself, with tags.h, slabs.h and these. */

/* False if the heap has no room. */
bool jm_code_add_chunk(jm_tags *tags);
void jm_code_remove_chunk(const jm_tags *tags);
void jm_code_free_later(jm_deferred *node, void (*free_node)(jm_deferred *));

/* See jm_listener's cover. */
jm_chunk_frames *jm_code_cover(const jm_tags *chunk, uintptr_t end);

/* Tells the listeners of functions whose records are the pool's. */
void jm_code_tell(const jm_arrival *arrival);

/* Their namesakes in slabs.h, with the lock. */
jm_ref jm_code_add_record(jm_shelf *shelf, jm_cursor *cursor, const jm_description *function);
void jm_code_reclaim_slab(jm_ref ref);
void jm_code_close_cursor(jm_cursor *cursor);
void jm_code_hide_shelf(jm_shelf *shelf);
void jm_code_empty_shelf(jm_shelf *shelf);

#endif
