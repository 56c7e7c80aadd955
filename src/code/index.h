/*
 * Ranges of addresses that do not overlap, each with a value that is not 0, for readers that take
 * no lock. It keeps only their starts. Changes need JM_LOCK_CODE.
 */
#ifndef JM_INDEX_H
#define JM_INDEX_H

#include "base/sort.h"
#include "code/readers.h"

/* All zeros is an empty one. */
typedef struct jm_index {
    struct jm_index_node *_Atomic top;
} jm_index;

/*
 * Where the value of the only range that can hold address is, or NULL. It turns to 0 when the range
 * is removed. A range that replaces it has another place, for as long as the reader stays.
 */
const atomic_uintptr_t *jm_index_place(const jm_index *index, uintptr_t address);

/* That value, or 0. */
static inline uintptr_t jm_index_floor(const jm_index *index, uintptr_t address)
{
    const atomic_uintptr_t *place = jm_index_place(index, address);
    return place ? *place : 0;
}

/*
 * Puts sorted ranges, which lie inside span, in the place of those that start there, at one stroke.
 * No other reaches into span. It calls drop for each that goes. False if the heap has no room.
 */
bool jm_index_replace(jm_index *index, jm_bounds span, const jm_pair *ranges, size_t count,
                      void (*drop)(uintptr_t value));

/* Removes those that start in span, which cannot fail. drop may be NULL. */
void jm_index_remove(jm_index *index, jm_bounds span, void (*drop)(uintptr_t value));

#endif
