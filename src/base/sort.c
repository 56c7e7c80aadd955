/* A radix sort on the bytes in which keys differ. qsort would take a fifth of an engine's load. */
#include "base/sort.h"

#include <limits.h>

enum { DIGITS = UCHAR_MAX + 1 };

static void sort_by_digit(const jm_pair *from, jm_pair *to, size_t count, unsigned shift)
{
    size_t places[DIGITS] = {0};
    for (size_t index = 0; index < count; index++)
        places[(from[index].key >> shift) % DIGITS]++;
    for (size_t digit = 0, end = 0; digit < DIGITS; digit++) {
        end += places[digit];
        places[digit] = end - places[digit];
    }
    for (size_t index = 0; index < count; index++)
        to[places[(from[index].key >> shift) % DIGITS]++] = from[index];
}

void jm_sort(jm_pair *pairs, jm_pair *spare, size_t count)
{
    uintptr_t differing = 0;
    bool is_sorted = true;
    for (size_t index = 1; index < count; index++) {
        differing |= pairs[index - 1].key ^ pairs[index].key;
        is_sorted &= pairs[index - 1].key <= pairs[index].key;
    }
    if (is_sorted)
        return;
    jm_pair *from = pairs, *to = spare;
    for (unsigned shift = 0; differing; shift += CHAR_BIT, differing >>= CHAR_BIT) {
        if (differing % DIGITS == 0)
            continue;
        sort_by_digit(from, to, count, shift);
        jm_pair *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != pairs)
        memcpy(pairs, from, count * sizeof *pairs);
}
