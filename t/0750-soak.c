/*
 * Threads use every layer at once, start other threads and fork, and check every result. They rest
 * between phases, and the process must then use no more than it did after the first.
 *
 * A phase has SOAK_STEPS steps a thread. With SOAK_SECONDS the phases of all backends together take
 * that long instead, and each is reported.
 */
#include "fixtures/soak/usage.h"
#include "fixtures/soak/work.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { WORKERS = 4, SHORT_PHASES = 3, LONG_PHASES = 10, STEPS_AFTER_FORK = 30 };
enum { SECONDS_TO_HANG = 120 };

static void thread_step(worker *self);
static void fork_step(worker *self);

enum { BLOCKS, FUNCTIONS, HANDLES, ENGINES, REFUSALS, THROWS, THREADS, FORKS, KINDS };

static struct {
    const char *name;
    void (*take)(worker *self);
    size_t weight;
} kinds[KINDS] = {
    [BLOCKS] = {"blocks", block_step, 120},     [FUNCTIONS] = {"functions", pool_step, 200},
    [HANDLES] = {"handles", handle_step, 4},    [ENGINES] = {"engines", engine_step, 60},
    [REFUSALS] = {"refusals", refusal_step, 8}, [THROWS] = {"throws", throw_step, 16},
    [THREADS] = {"threads", thread_step, 8},    [FORKS] = {"forks", fork_step, 1},
};

static worker workers[WORKERS];
static size_t counts[WORKERS][KINDS];
static size_t phases, steps, seconds;
static double phase_end;

/*
 * Keeps a fork away from steps that take a lock which is not ours and which the child would find
 * taken: libgcc's in a throw, and that of a sanitizer's heap.
 */
static pthread_rwlock_t fork_gate = PTHREAD_RWLOCK_INITIALIZER;

static double now(void)
{
    struct timespec time;
    CHECK_SYSTEM(clock_gettime(CLOCK_MONOTONIC, &time));
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* One of the kinds before end. */
static size_t choose_kind(worker *self, size_t end)
{
    size_t total = 0, kind = 0;
    for (size_t i = 0; i < end; i++)
        total += kinds[i].weight;
    for (size_t rest = random_below(&self->seed, total); rest >= kinds[kind].weight; kind++)
        rest -= kinds[kind].weight;
    return kind;
}

static void take_steps(worker *self, size_t count, size_t end)
{
    while (count-- > 0)
        kinds[choose_kind(self, end)].take(self);
}

static size_t take_gated_step(worker *self, size_t end)
{
    const size_t kind = choose_kind(self, end);
    const bool is_gated = kind == THROWS || (is_sanitized() && kind != FORKS);
    if (is_gated)
        CHECK_INT(pthread_rwlock_rdlock(&fork_gate), 0);
    kinds[kind].take(self);
    if (is_gated)
        CHECK_INT(pthread_rwlock_unlock(&fork_gate), 0);
    return kind;
}

/* It changes and releases what another thread made, and leaves that thread what it makes. */
static void *visit(void *host)
{
    worker *self = host;
    use_notebook(&self->notes);
    take_steps(self, 8, ENGINES);
    visit_engines(self);
    return NULL;
}

/* With a stack of ours, since the C library keeps as many of its own as were ever in use at once.
 */
static void thread_step(worker *self)
{
    const jitmem_block stack = map_foreign(4 * MIB);
    pthread_attr_t attributes;
    pthread_t visitor;
    CHECK_INT(pthread_attr_init(&attributes), 0);
    CHECK_INT(pthread_attr_setstack(&attributes, stack.base, stack.size), 0);
    CHECK_INT(pthread_create(&visitor, &attributes, visit, self), 0);
    CHECK_INT(pthread_join(visitor, NULL), 0);
    CHECK_INT(pthread_attr_destroy(&attributes), 0);
    CHECK_SYSTEM(munmap(stack.base, stack.size));
    check_visit(self);
}

static void release_all(worker *self)
{
    release_memory(self);
    release_engines(self);
}

/* Both sides go on with the same blocks, functions and engines, but make other choices. */
static void fork_step(worker *self)
{
    CHECK_INT(pthread_rwlock_wrlock(&fork_gate), 0);
    const pid_t child = test_fork();
    if (child == 0) {
        self->seed = ~self->seed;
        take_steps(self, STEPS_AFTER_FORK, THREADS);
        release_all(self);
        _exit(0);
    }
    CHECK_INT(pthread_rwlock_unlock(&fork_gate), 0);
    for (size_t i = 0; i < STEPS_AFTER_FORK; i++)
        take_gated_step(self, THREADS);
    test_wait(child);
}

/* The pages that engines share cannot be trimmed, but go with the mapper's last engine. */
static void trim(void)
{
    engines_end();
    for (size_t i = 0; i < POOLS; i++)
        CHECK_OK(jitmem_pool_trim(pools[i]));
    for (size_t i = 0; i < MAPPERS; i++)
        CHECK_OK(jitmem_mapper_trim(mappers[i]));
}

static void report(size_t phase, size_t untrimmed, usage used)
{
    printf("# %s, phase %zu:", jitmem_backend(), phase + 1);
    for (size_t kind = 0; kind < KINDS; kind++) {
        size_t sum = 0;
        for (size_t i = 0; i < WORKERS; i++)
            sum += counts[i][kind];
        printf(" %zu %s%s", sum, kinds[kind].name, kind + 1 < KINDS ? "," : "\n");
    }
    printf("#     resident %zu KiB (%zu before trimming), heap %zu bytes, %zu mappings of %zu KiB, "
           "%zu descriptors\n",
           used.resident / KIB, untrimmed / KIB, used.heap, used.mappings, used.mapped / KIB,
           used.descriptors);
    CHECK_SYSTEM(fflush(stdout));
}

/* The slack is the same however long the soak is. */
static void measure(size_t phase)
{
    static usage first;
    const usage slack = {.resident = 256 * PAGE,
                         .heap = 4 * KIB,
                         .mappings = 4,
                         .mapped = 4 * MIB,
                         .descriptors = 6};
    const usage caches = {.resident = 2048 * PAGE,
                          .heap = 4 * MIB,
                          .mappings = 300,
                          .mapped = 64 * MIB + 8192 * PAGE,
                          .descriptors = 6};
    const usage untrimmed = usage_now();
    trim();
    const usage trimmed = usage_now();
    if (seconds)
        report(phase, untrimmed.resident, trimmed);
    if (phase == 0)
        first = trimmed;
    test_context("after phase %zu and a trim", phase + 1);
    check_flat(first, trimmed, slack);
    test_context("after phase %zu", phase + 1);
    check_flat(first, untrimmed, caches);
}

static void start_phase(void)
{
    const double length = (double)seconds / (double)(phases * backend_count());
    phase_end = now() + length;
    alarm((unsigned)length + SECONDS_TO_HANG);
}

/* The threads last, so that what piles up in one is seen too. The first also leads the others. */
static void *work(void *argument)
{
    const size_t index = *(size_t *)argument;
    worker *self = &workers[index];
    self->seed = index;
    use_notebook(&self->notes);
    if (kinds[ENGINES].weight && can_measure_memory())
        fill_engine_stores(self);
    for (size_t phase = 0; phase < phases; phase++) {
        if (index == 0)
            start_phase();
        meet(WORKERS);
        for (size_t step = 0; seconds ? now() < phase_end : step < steps; step++)
            counts[index][take_gated_step(self, KINDS)]++;
        meet(WORKERS);
        release_all(self);
        settle_heap();
        meet(WORKERS);
        if (index == 0)
            measure(phase);
        if (index == 0 && kinds[ENGINES].weight)
            engines_begin();
    }
    meet(WORKERS);
    return NULL;
}

static void begin(void)
{
    steps = setting("SOAK_STEPS", affordable(2000));
    memory_begin();
    if (!engine_is_supported())
        kinds[ENGINES].weight = kinds[REFUSALS].weight = 0;
    if (!engine_is_supported() || !engines_begin())
        kinds[THROWS].weight = 0;
}

static void end(void)
{
    engines_end();
    memory_end();
    CHECK_SIZE(mapping_count(TEST_NAME), 0);
}

static void many_threads_leave_memory_flat(void)
{
    seconds = setting("SOAK_SECONDS", 0);
    phases = seconds ? LONG_PHASES : SHORT_PHASES;
    begin();
    run_threads(WORKERS, work);
    end();
}

/* For leak checkers, to which all that a child's lost threads held is a leak. */
static void one_thread_takes_every_kind_of_step(void)
{
    worker *self = &workers[0];
    use_notebook(&self->notes);
    begin();
    for (size_t kind = 0; kind < KINDS; kind++) {
        take_steps(self, steps / KINDS, FORKS);
        if (kinds[kind].weight)
            kinds[kind].take(self);
    }
    release_all(self);
    end();
}

static const test_case cases[] = {
    CASE(many_threads_leave_memory_flat),
    CASE(one_thread_takes_every_kind_of_step),
};

TEST_MAIN(cases)
