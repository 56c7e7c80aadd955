/* Sorting by address. */
#ifndef JM_SORT_H
#define JM_SORT_H

#include "base/basics.h"

typedef struct jm_pair {
    uintptr_t key, value;
} jm_pair;

/* Stable, and linear for pairs that are nearly in order. spare has room for as many. */
void jm_sort(jm_pair *pairs, jm_pair *spare, size_t count);

/* How many of the sorted pairs have a key that is not above key. */
static inline size_t jm_rank(const jm_pair *pairs, size_t count, uintptr_t key)
{
    const jm_pair *first = pairs;
    for (; count > 1; count -= count / 2)
        first += first[count / 2].key <= key ? count / 2 : 0;
    return (size_t)(first - pairs) + (count && first->key <= key);
}

#endif
