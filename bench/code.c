/* What the records of live code cost: naming, finding, describing and listing functions. */
#include "table.h"
#include "throw.h"

#include "../t/lib/pools.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MANY = 100000, MILLION = 1000000, SMALL = 64, LARGEST = 1024, NAME_SIZE = 16 };
enum { UNIFORM, MIXED };
enum { IN_POOL, IN_ONE_BLOCK, IN_BLOCKS };
enum { OLDEST_FIRST, NEWEST_FIRST, AT_RANDOM };

static unsigned char code[LARGEST];
static char names[MILLION][NAME_SIZE];
static void *functions[MILLION];

static void prepare(size_t count)
{
    code_write(code, 1);
    for (size_t index = 0; index < count; index++) {
        (void)snprintf(names[index], NAME_SIZE, "function_%06zu", index % MILLION);
        functions[index] = NULL;
    }
}

typedef struct filling {
    size_t count;
    unsigned sizes;
    bool is_named, churns;
} filling;

static void add(jitmem_pool *pool, const filling *self, size_t index, uint64_t *seed)
{
    const size_t size = self->sizes == MIXED ? 32 + random_below(seed, LARGEST - 31) : SMALL;
    CHECK_OK(
        jitmem_pool_add(pool, code, size, self->is_named ? names[index] : NULL, &functions[index]));
}

static jitmem_pool *fill(const filling *self)
{
    jitmem_pool *pool = new_automatic_pool();
    uint64_t seed = 1;
    for (size_t index = 0; index < self->count; index++)
        add(pool, self, index, &seed);
    return pool;
}

static double fill_round(void *state)
{
    const filling *self = state;
    double start = seconds_now();
    jitmem_pool *pool = fill(self);
    if (self->churns)
        start = seconds_now();
    uint64_t seed = 2;
    for (size_t round = 0; self->churns && round < MANY; round++) {
        const size_t index = random_below(&seed, self->count);
        CHECK_OK(jitmem_pool_release(pool, functions[index]));
        add(pool, self, index, &seed);
    }
    const double seconds = seconds_now() - start;
    jitmem_pool_free(pool);
    return seconds;
}

static double named_over_unnamed(filling work)
{
    prepare(work.count);
    filling named = work;
    named.is_named = true;
    return times_faster((side){fill_round, &work}, (side){fill_round, &named});
}

static double named_add(size_t count, unsigned sizes)
{
    return named_over_unnamed((filling){count, sizes, false, false});
}

static double named_churn(size_t count, unsigned sizes)
{
    return named_over_unnamed((filling){count, sizes, false, true});
}

typedef struct replacing {
    jitmem_pool *pool;
    size_t first, count;
    bool is_described;
} replacing;

static void replace_one(const replacing *self, size_t index, uint64_t *seed)
{
    static const jitmem_frame_step frame = {0, JITMEM_FRAME_POINTER, 0, 0};
    static const jitmem_line lines[] = {
        {0, 10, "query.sql"}, {8, 11, "query.sql"}, {16, 12, "query.sql"}};
    const size_t size = 32 + random_below(seed, LARGEST - 31);
    const jitmem_code_details details = {
        .symbol = names[index], .lines = lines, .line_count = 3, .steps = &frame, .step_count = 1};
    CHECK_OK(jitmem_pool_release(self->pool, functions[index]));
    CHECK_OK(self->is_described
                 ? jitmem_pool_add_with(self->pool, code, size, &details, &functions[index])
                 : jitmem_pool_add(self->pool, code, size, names[index], &functions[index]));
}

static void *replace_at_random(void *state)
{
    const replacing *self = state;
    uint64_t seed = 2 + self->first;
    for (size_t round = 0; round < MANY; round++)
        replace_one(self, self->first + random_below(&seed, self->count), &seed);
    return NULL;
}

typedef struct described_work {
    size_t count, threads;
    bool is_described;
} described_work;

/* Seconds for each replacement. Each thread has its own share of one pool's functions. */
static double replace_round(void *state)
{
    const described_work *work = state;
    const size_t share = work->count / work->threads;
    jitmem_pool *pool = new_automatic_pool();
    replacing sides[] = {{pool, 0, share, work->is_described},
                         {pool, share, share, work->is_described}};
    uint64_t seed = 1;
    for (size_t index = 0; index < work->count; index++) {
        functions[index] = NULL;
        replace_one(sides, index, &seed);
    }
    pthread_t second;
    const double start = seconds_now();
    CHECK(work->threads == 1 || pthread_create(&second, NULL, replace_at_random, &sides[1]) == 0);
    replace_at_random(sides);
    CHECK(work->threads == 1 || pthread_join(second, NULL) == 0);
    const double seconds = seconds_now() - start;
    jitmem_pool_free(pool);
    return seconds / (double)work->threads;
}

static double described_over_named(size_t count, unsigned variant)
{
    (void)variant;
    prepare(count);
    return times_faster((side){replace_round, &(described_work){count, 1, false}},
                        (side){replace_round, &(described_work){count, 1, true}});
}

static double two_threads_over_one(size_t count, unsigned variant)
{
    (void)variant;
    prepare(count);
    return times_faster((side){replace_round, &(described_work){count, 2, true}},
                        (side){replace_round, &(described_work){count, 1, true}});
}

static double bytes_of_a_name(size_t count, unsigned sizes)
{
    prepare(count);
    const size_t empty = memory_cost();
    fill(&(filling){count, sizes, false, false});
    const size_t unnamed = memory_cost();
    fill(&(filling){count, sizes, true, false});
    return ((double)(memory_cost() - unnamed) - (double)(unnamed - empty)) / (double)count -
           (double)strlen(names[0]);
}

/* Of random functions among the first few. */
static double find(size_t few, unsigned sizes)
{
    static const void *asked[MILLION];
    prepare(MILLION);
    fill(&(filling){MILLION, sizes, true, false});
    uint64_t seed = 1;
    for (size_t index = 0; index < MILLION; index++)
        asked[index] =
            (char *)functions[random_below(&seed, few) * (MILLION / few)] + random_below(&seed, 32);
    double seconds[5];
    for (size_t round = 0; round < COUNT(seconds); round++) {
        jitmem_code_info info = {.struct_size = sizeof info};
        const double start = seconds_now();
        for (size_t index = 0; index < MILLION; index++)
            CHECK(jitmem_find_code(asked[index], &info) == 0 && info.symbol[0] == 'f');
        seconds[round] = seconds_now() - start;
    }
    return median_of(seconds, COUNT(seconds)) / MILLION * 1e9;
}

static double list_seconds(size_t count, unsigned sizes)
{
    prepare(count);
    fill(&(filling){count, sizes, true, false});
    char command[64];
    (void)snprintf(command, sizeof command, "./jitmem symbols -p %ld", (long)getpid());
    const double start = seconds_now();
    FILE *list = popen(command, "r"); // NOLINT(cert-env33-c)
    CHECK(list != NULL);
    size_t lines = 0;
    for (char line[128]; fgets(line, sizeof line, list);)
        lines++;
    const double seconds = seconds_now() - start;
    return pclose(list) == 0 && lines == count ? seconds : NO_FIGURE;
}

static jitmem_mapper *mapper;
static jitmem_pool *pool;

static void describe_all(size_t count, unsigned home)
{
    static const jitmem_frame_step step = {4, JITMEM_FRAME_SIZE, 32, 0};
    prepare(count);
    mapper = new_mapper();
    CHECK_OK(jitmem_pool_new(mapper, NULL, &pool));
    const jitmem_block whole = new_block(mapper, count * SMALL);
    for (size_t index = 0; index < count; index++) {
        const jitmem_code_details details = {sizeof details, names[index], .steps = &step,
                                             .step_count = 1};
        jitmem_span span;
        if (home == IN_POOL) {
            CHECK_OK(jitmem_pool_reserve(pool, SMALL, &span));
            memcpy(span.write, code, SMALL);
            CHECK_OK(jitmem_pool_commit_with(pool, &span, SMALL, &details));
        } else {
            span.exec = home == IN_BLOCKS ? new_block(mapper, PAGE).base
                                          : part_of(whole, index * SMALL, SMALL).base;
            CHECK_OK(jitmem_describe_code(mapper, (jitmem_block){span.exec, SMALL}, &details));
        }
        functions[index] = span.exec;
    }
}

static double describe_microseconds(size_t count, unsigned home)
{
    const double start = seconds_now();
    describe_all(count, home);
    return (seconds_now() - start) / (double)count * 1e6;
}

static void release(size_t index, unsigned home)
{
    CHECK_OK(home == IN_POOL ? jitmem_pool_release(pool, functions[index])
                             : jitmem_release(mapper, &(jitmem_block){functions[index], PAGE}));
}

#ifdef HAVE_EXCEPTIONS
static double time_throws(void)
{
    double seconds[9];
    for (size_t round = 0; round < COUNT(seconds); round++) {
        const double start = seconds_now();
        for (int value = 0; value < 5000; value++)
            CHECK(throw_and_catch(value) == value);
        seconds[round] = seconds_now() - start;
    }
    return median_of(seconds, COUNT(seconds));
}
#endif

/* A quarter of the blocks are released at random, so that there are holes between them. */
static double throw_over_none(size_t count, unsigned home)
{
#ifdef HAVE_EXCEPTIONS
    const double before = time_throws();
    describe_all(count, home);
    uint64_t seed = 1;
    for (size_t index = 0; home == IN_BLOCKS && index < count; index++)
        if (random_below(&seed, 4) == 0)
            release(index, home);
    return time_throws() / before;
#else
    (void)count;
    (void)home;
    return NO_FIGURE;
#endif
}

typedef struct releasing {
    size_t count;
    unsigned order;
} releasing;

static double release_round(void *state)
{
    const releasing *self = state;
    describe_all(self->count, IN_POOL);
    uint64_t seed = 1;
    for (size_t index = 0; self->order == AT_RANDOM && index < self->count; index++) {
        const size_t other = random_below(&seed, index + 1);
        void *moved = functions[index];
        functions[index] = functions[other];
        functions[other] = moved;
    }
    const double start = seconds_now();
    for (size_t index = 0; index < self->count; index++)
        release(self->order == NEWEST_FIRST ? self->count - 1 - index : index, IN_POOL);
    const double seconds = seconds_now() - start;
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
    return seconds / (double)self->count;
}

static double release_over_few(size_t count, unsigned order)
{
    return times_faster((side){release_round, &(releasing){count / 10, order}},
                        (side){release_round, &(releasing){count, order}});
}

static const row rows[] = {
    {"Names: add 100,000 of 64 bytes, over unnamed", "<= 1.5", named_add, MANY, UNIFORM},
    {"Names: add 100,000 of mixed sizes, over unnamed", "<= 1.5", named_add, MANY, MIXED},
    {"Names: release and add, 1,000 live, over unnamed", "", named_churn, 1000, MIXED},
    {"Names: bytes beyond the length, 64 bytes", "<= 32", bytes_of_a_name, MANY, UNIFORM},
    {"Names: bytes beyond the length, mixed sizes", "<= 32", bytes_of_a_name, MANY, MIXED},
    {"Find among 1,000,000: nanoseconds, any of them", "< 200", find, MILLION, UNIFORM},
    {"Find among 1,000,000: nanoseconds, 1,000 hot ones", "< 200", find, 1000, UNIFORM},
    {"List 1,000,000 from outside: seconds", "< 2", list_seconds, MILLION, UNIFORM},
    {"Frames: replace with a frame and lines over a name, 1,000 live", "<= 4", described_over_named,
     1000, 0},
    {"Frames: the same, 100,000 live", "<= 4", described_over_named, MANY, 0},
    {"Frames: work of two threads over one, 1,000 live", ">= 1.3", two_threads_over_one, 1000, 0},
    {"Frames: the same with two threads, 100,000 live", ">= 1.3", two_threads_over_one, MANY, 0},
    {"Frames: microseconds to add a function", "", describe_microseconds, MANY, IN_POOL},
    {"Frames: a C++ throw over none, 100,000 in a pool", "<= 1.5", throw_over_none, MANY, IN_POOL},
    {"Frames: the same, in one block", "<= 1.5", throw_over_none, MANY, IN_ONE_BLOCK},
    {"Frames: the same, a block each, with holes", "<= 1.5", throw_over_none, MANY, IN_BLOCKS},
    {"Frames: release one of 100,000 over 10,000, oldest first", "about 1", release_over_few, MANY,
     OLDEST_FIRST},
    {"Frames: the same, newest first", "about 1", release_over_few, MANY, NEWEST_FIRST},
    {"Frames: the same, in random order", "about 1", release_over_few, MANY, AT_RANDOM},
};

BENCH_MAIN(rows)
