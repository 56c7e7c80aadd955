/* Which granules of a chunk are taken. Finds the lowest run that fits in logarithmic time. */
#ifndef JM_RUNS_H
#define JM_RUNS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The free runs of a stretch of granules: the one at its start, at its end, and the longest. */
typedef struct jm_summary {
    uint32_t head, tail, longest;
} jm_summary;

typedef struct jm_runs {
    uint64_t *taken;     /* a bit a granule */
    jm_summary *summary; /* a binary tree over those words: 1 is the root, n has 2n and 2n + 1 */
    size_t words;        /* a power of two */
} jm_runs;

size_t jm_runs_storage(size_t granules);

/* storage is zeros, aligned to 8. All granules start free. */
void jm_runs_init(jm_runs *runs, size_t granules, void *storage);

void jm_runs_mark(jm_runs *runs, size_t first, size_t count, bool taken);

static inline size_t jm_runs_longest(const jm_runs *runs)
{
    return runs->summary[1].longest;
}

/* The start of the lowest free run of count granules. There must be one. */
size_t jm_runs_find(const jm_runs *runs, size_t count);

/* How many granules from first on are free, counting no further than most. */
size_t jm_runs_length(const jm_runs *runs, size_t first, size_t most);

/* The first free granule from first on, or end if there is none before that. */
size_t jm_runs_next_free(const jm_runs *runs, size_t first, size_t end);

#endif
