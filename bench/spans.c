/* Reserve, copy and commit against an add, with functions of 32 to 1,024 bytes. */
#include "table.h"

#include <pthread.h>
#include <string.h>

enum { SMALLEST = 32, LARGEST = 1024, BATCH = 500, BATCHES = 200, EXACT = 0 };

typedef struct job {
    jitmem_pool *pool;
    bool uses_spans;
    size_t room; /* to reserve, or EXACT */
    unsigned threads;
} job;

typedef struct worker {
    const job *job;
    double seconds;
} worker;

static void *publish(const job *self, size_t size)
{
    static const unsigned char code[LARGEST] = {1};
    jitmem_span span;
    if (!self->uses_spans) {
        CHECK_OK(jitmem_pool_add(self->pool, code, size, NULL, &span.exec));
        return span.exec;
    }
    CHECK_OK(jitmem_pool_reserve(self->pool, self->room == EXACT ? size : self->room, &span));
    memcpy(span.write, code, size);
    CHECK_OK(jitmem_pool_commit(self->pool, &span, size, NULL));
    return span.exec;
}

/* The releases are not timed. They keep the pool in memory that it has, so faults hide nothing. */
static void *work(void *state)
{
    worker *self = state;
    uint64_t seed = 1;
    for (size_t batch = 0; batch < BATCHES; batch++) {
        void *functions[BATCH];
        const double start = seconds_now();
        for (size_t index = 0; index < BATCH; index++)
            functions[index] =
                publish(self->job, SMALLEST + random_below(&seed, LARGEST - SMALLEST + 1));
        self->seconds += seconds_now() - start;
        for (size_t index = 0; index < BATCH; index++)
            CHECK_OK(jitmem_pool_release(self->job->pool, functions[index]));
    }
    return NULL;
}

static double round_of(void *state)
{
    const job *self = state;
    worker workers[2] = {{self, 0}, {self, 0}};
    pthread_t second;
    const bool has_second = self->threads == 2;
    if (has_second)
        CHECK_INT(pthread_create(&second, NULL, work, &workers[1]), 0);
    work(&workers[0]);
    if (has_second)
        CHECK_INT(pthread_join(second, NULL), 0);
    return workers[0].seconds + workers[1].seconds;
}

static double over_add(size_t room, unsigned threads)
{
    job adds = {NULL, false, room, threads}, spans = {NULL, true, room, threads};
    jitmem_mapper *mapper = new_mapper();
    CHECK_OK(jitmem_pool_new(mapper, NULL, &adds.pool));
    CHECK_OK(jitmem_pool_new(mapper, NULL, &spans.pool));
    return times_faster((side){round_of, &adds}, (side){round_of, &spans});
}

/* Leaves one of each fifty functions, so that the pool is all holes. */
static void thin_out(const job *self)
{
    enum { MANY = 500000, KEPT_ONE_OF = 50 };
    static void *functions[MANY];
    const job adds = {.pool = self->pool};
    uint64_t seed = 1;
    for (size_t index = 0; index < MANY; index++)
        functions[index] = publish(&adds, SMALLEST + random_below(&seed, LARGEST - SMALLEST + 1));
    for (size_t index = 0; index < MANY; index++)
        if (index % KEPT_ONE_OF)
            CHECK_OK(jitmem_pool_release(self->pool, functions[index]));
}

static double over_new_pool(size_t room, unsigned threads)
{
    job sparse = {NULL, true, room, threads}, fresh = sparse;
    CHECK_OK(jitmem_pool_new(new_mapper(), NULL, &sparse.pool));
    CHECK_OK(jitmem_pool_new(new_mapper(), NULL, &fresh.pool));
    thin_out(&sparse);
    return times_faster((side){round_of, &fresh}, (side){round_of, &sparse});
}

static const row rows[] = {
    {"Span of the exact size: reserve, copy and commit over add", "<= 2", over_add, EXACT, 1},
    {"Span of the exact size, two threads", "<= 2", over_add, EXACT, 2},
    {"Span of 4 KiB for less: reserve, copy and commit over add", "<= 2", over_add, 4 * KIB, 1},
    {"Span of 4 KiB for less, two threads", "<= 2", over_add, 4 * KIB, 2},
    {"Span of 64 KiB for less", "", over_add, 64 * KIB, 1},
    {"Span of 1 MiB for less", "", over_add, MIB, 1},
    {"Span of 4 KiB in a sparse pool, over one in a new pool", "<= 2", over_new_pool, 4 * KIB, 1},
    {"Span of 64 KiB in a sparse pool", "<= 2", over_new_pool, 64 * KIB, 1},
};

BENCH_MAIN(rows)
