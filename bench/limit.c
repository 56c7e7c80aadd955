/* A code cache at its mapper's limit: add, and while that is refused, evict at random. */
#include "table.h"

#include <stdlib.h>

enum { SMALLEST = 32, SPREAD = 16000, ADDS = 2000, SMALL = 16 * MIB };

typedef struct cache {
    jitmem_pool *pool;
    void **functions;
    size_t count;
    uint64_t seed;
} cache;

static bool add(cache *self, size_t size)
{
    static const unsigned char code[SMALLEST + SPREAD];
    const int result = jitmem_pool_add(self->pool, code, size, NULL, &self->functions[self->count]);
    CHECK(result == 0 || result == -ENOMEM);
    self->count += result == 0;
    return result == 0;
}

static size_t next_size(cache *self)
{
    return SMALLEST + random_below(&self->seed, SPREAD);
}

static cache full_cache(size_t limit)
{
    cache self = {.functions = calloc(limit / SMALLEST, sizeof(void *)), .seed = 1};
    CHECK(self.functions);
    CHECK_OK(jitmem_pool_new(NEW_MAPPER(.limit = limit), NULL, &self.pool));
    while (add(&self, next_size(&self)))
        continue;
    return self;
}

static double add_round(void *state)
{
    cache *self = state;
    const double start = seconds_now();
    for (size_t step = 0; step < ADDS; step++) {
        for (const size_t size = next_size(self); !add(self, size);) {
            void **victim = &self->functions[random_below(&self->seed, self->count)];
            CHECK_OK(jitmem_pool_release(self->pool, *victim));
            *victim = self->functions[--self->count];
        }
    }
    return seconds_now() - start;
}

static double over_small(size_t limit, unsigned variant)
{
    (void)variant;
    cache small = full_cache(SMALL), large = full_cache(limit);
    const double ratio = times_faster((side){add_round, &small}, (side){add_round, &large});
    free(small.functions);
    free(large.functions);
    return ratio;
}

/* The target leaves room for the processor's caches, which hold only the small pool. */
static const row rows[] = {
    {"Add at the mapper's limit: 256 MiB over 16 MiB", "<= 4", over_small, 256 * MIB, 0},
};

BENCH_MAIN(rows)
