/* A merge sort of the runs that are already there. qsort would take a tenth of an engine's load. */
#include "base/sort.h"

static size_t end_of_run(const jm_pair *pairs, size_t start, size_t count)
{
    size_t end = jm_min(start + 1, count);
    while (end < count && pairs[end - 1].key <= pairs[end].key)
        end++;
    return end;
}

void jm_sort(jm_pair *pairs, jm_pair *spare, size_t count)
{
    jm_pair *from = pairs, *to = spare;
    while (end_of_run(from, 0, count) < count) {
        for (size_t out = 0; out < count;) {
            size_t left = out, middle = end_of_run(from, left, count);
            size_t right = middle, end = end_of_run(from, middle, count);
            while (out < end) {
                bool takes_left =
                    right == end || (left < middle && from[left].key <= from[right].key);
                to[out++] = from[takes_left ? left++ : right++];
            }
        }
        jm_pair *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != pairs)
        memcpy(pairs, from, count * sizeof *pairs);
}
