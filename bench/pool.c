/* The pool against asmjit, with functions of 32 to 1,024 bytes. */
#include "asmjit.h"
#include "table.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SMALLEST = 32, LARGEST = 1024, STEPS = 10000 };
enum { RWX = 1, TWO_THREADS = 2, CROSSED = 4 };
enum { COST, MAPPINGS, RELEASED, TRIMMED };
enum { FORK, FIRST_CHANGE };

/* One of the two allocators, and functions that are live in it. */
typedef struct heap {
    jitmem_pool *pool;
    asmjit_peer *asmjit;
    unsigned variant;
    size_t count;
    void **functions;
    size_t payload;
    uint64_t seed;
} heap;

static void open_heap(heap *self, bool is_ours)
{
    if (is_ours) {
        jitmem_mapper *mapper = new_mapper();
        CHECK_OK(jitmem_pool_new(mapper, NULL, &self->pool));
        jitmem_mapper_free(mapper);
    }
#ifdef HAVE_ASMJIT
    if (!is_ours)
        self->asmjit = asmjit_new(!(self->variant & RWX));
#endif
}

static void *add_and_call(heap *self)
{
    static _Thread_local unsigned char code[LARGEST];
    size_t size = SMALLEST + random_below(&self->seed, LARGEST - SMALLEST + 1);
    int value = (int)(self->seed % CODE_VALUES);
    code_write(code, value);
    void *exec = NULL;
    if (self->pool)
        CHECK_OK(jitmem_pool_add(self->pool, code, size, NULL, &exec));
#ifdef HAVE_ASMJIT
    else
        exec = asmjit_add(self->asmjit, code, size);
#endif
    CHECK(exec && code_run(exec) == value);
    self->payload += size;
    return exec;
}

static void release(const heap *self, void *exec)
{
    if (self->pool)
        CHECK_OK(jitmem_pool_release(self->pool, exec));
#ifdef HAVE_ASMJIT
    else
        CHECK(asmjit_release(self->asmjit, exec));
#endif
}

static heap new_heap(size_t count, unsigned variant)
{
    heap self = {.variant = variant, .count = count, .seed = 1};
    self.functions = malloc(count * sizeof *self.functions);
    CHECK(self.functions);
    for (size_t index = 0; index < count; index++) /* so that its pages are not counted later */
        self.functions[index] = &self.functions[index];
    return self;
}

static void fill(heap *self)
{
    for (size_t index = 0; index < self->count; index++)
        self->functions[index] = add_and_call(self);
}

#ifdef HAVE_ASMJIT

static double fill_round(heap *self, bool is_ours)
{
    double seconds = 0;
    for (size_t done = 0; done < STEPS; done += self->count) {
        const double start = seconds_now();
        open_heap(self, is_ours);
        fill(self);
        seconds += seconds_now() - start;
        jitmem_pool_free(self->pool);
        asmjit_free(self->asmjit);
    }
    return seconds;
}

static double our_fill(void *state)
{
    return fill_round(state, true);
}

static double peer_fill(void *state)
{
    return fill_round(state, false);
}

static double add(size_t count, unsigned variant)
{
    heap ours = new_heap(count, variant), peer = new_heap(count, variant);
    return times_faster((side){our_fill, &ours}, (side){peer_fill, &peer});
}

static void *churn_alone(void *state)
{
    heap *self = state;
    for (size_t step = 0; step < STEPS; step++) {
        void **victim = &self->functions[random_below(&self->seed, self->count)];
        release(self, *victim);
        *victim = add_and_call(self);
    }
    return NULL;
}

/* Half of the functions. Crossed, the two halves change hands after every pass over them. */
typedef struct worker {
    _Alignas(128) heap own;
    void **other;
    pthread_barrier_t *handover;
} worker;

/* Each function of a pass is one that the other thread added in the pass before. */
static void *churn_crossed(void *state)
{
    worker *self = state;
    heap *own = &self->own;
    for (size_t pass = 0; pass < 2 || pass * own->count < STEPS; pass++) {
        for (size_t left = own->count; left > 0; left--) {
            void **victim = &own->functions[random_below(&own->seed, left)];
            release(own, *victim);
            *victim = own->functions[left - 1];
            own->functions[left - 1] = add_and_call(own);
        }
        pthread_barrier_wait(self->handover);
        void **passed_on = own->functions;
        own->functions = self->other;
        self->other = passed_on;
    }
    return NULL;
}

static double churn_round(void *state)
{
    heap *self = state;
    double start = seconds_now();
    if (!(self->variant & TWO_THREADS)) {
        churn_alone(self);
        return seconds_now() - start;
    }
    worker workers[2];
    pthread_t threads[2];
    pthread_barrier_t handover;
    CHECK_INT(pthread_barrier_init(&handover, NULL, 2), 0);
    size_t half = self->count / 2;
    for (size_t index = 0; index < 2; index++) {
        workers[index] = (worker){*self, self->functions + (1 - index) * half, &handover};
        workers[index].own.count = half;
        workers[index].own.functions += index * half;
        workers[index].own.seed = random_below(&self->seed, CODE_VALUES) + 1;
        CHECK_INT(pthread_create(&threads[index], NULL,
                                 self->variant & CROSSED ? churn_crossed : churn_alone,
                                 &workers[index]),
                  0);
    }
    for (size_t index = 0; index < 2; index++)
        pthread_join(threads[index], NULL);
    pthread_barrier_destroy(&handover);
    return seconds_now() - start;
}

static double churn(size_t count, unsigned variant)
{
    heap ours = new_heap(count, variant), peer = new_heap(count, variant);
    open_heap(&ours, true);
    open_heap(&peer, false);
    if (jitmem_pool_strategy(ours.pool) == JITMEM_STRATEGY_FLIP && count > 100000)
        return NO_FIGURE; /* at a page each, they would take 4 GiB */
    fill(&ours);
    fill(&peer);
    return times_faster((side){churn_round, &ours}, (side){churn_round, &peer});
}

#else

static double without_asmjit(size_t count, unsigned variant)
{
    (void)count;
    (void)variant;
    return NO_FIGURE;
}
#define add without_asmjit
#define churn without_asmjit

#endif

static double memory(size_t count, unsigned figure)
{
    heap self = new_heap(count, 0);
    size_t cost = memory_cost(), mappings = mapping_count("");
    open_heap(&self, true);
    fill(&self);
    if (figure == COST)
        return (double)(memory_cost() - cost) / (double)self.payload;
    if (figure == MAPPINGS)
        return (double)(mapping_count("") - mappings);
    for (size_t left = count; left > 0; left--) {
        void **victim = &self.functions[random_below(&self.seed, left)];
        release(&self, *victim);
        *victim = self.functions[left - 1];
    }
    if (figure == TRIMMED)
        CHECK_OK(jitmem_pool_trim(self.pool));
    size_t now = memory_cost();
    return now > cost ? (double)(now - cost) / MIB : 0;
}

static double fork_round(void *state)
{
    double start = seconds_now();
    pid_t child = fork();
    if (child == 0)
        _exit(EXIT_SUCCESS);
    CHECK_INT(waitpid(child, NULL, 0), child);
    if (state)
        add_and_call(state);
    return seconds_now() - start;
}

static double median_fork(heap *changed)
{
    enum { FORKS = 9 };
    double sorted[FORKS];
    for (size_t count = 0; count < FORKS; count++) {
        double seconds = fork_round(changed);
        size_t place = count;
        for (; place > 0 && sorted[place - 1] > seconds; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = seconds;
    }
    return sorted[FORKS / 2];
}

static double fork_cost(size_t count, unsigned figure)
{
    heap self = new_heap(count, 0);
    double without = median_fork(NULL);
    open_heap(&self, true);
    fill(&self);
    return median_fork(figure == FIRST_CHANGE ? &self : NULL) / without;
}

static const row rows[] = {
    {"A new pool and 100 functions: times faster than dual asmjit", ">= 1", add, 100, 0},
    {"A new pool and 1,000 functions", ">= 2", add, 1000, 0},
    {"A new pool and 10,000 functions", ">= 2", add, 10000, 0},
    {"A new pool and 100,000 functions", ">= 2", add, 100000, 0},
    {"Release, add and call, 1,000 live", ">= 3", churn, 1000, 0},
    {"Release, add and call, 100,000 live", ">= 10", churn, 100000, 0},
    {"Release, add and call, 1,000,000 live", ">= 20", churn, 1000000, 0},
    {"Two threads, 1,000 live", "", churn, 1000, TWO_THREADS},
    {"Two threads, 100,000 live", ">= 10", churn, 100000, TWO_THREADS},
    {"Two threads releasing each other's, 100,000 live", ">= 10", churn, 100000,
     TWO_THREADS | CROSSED},
    {"A new pool and 10,000 functions: times faster than RWX asmjit", ">= 1", add, 10000, RWX},
    {"A new pool and 100,000 functions against RWX", ">= 2", add, 100000, RWX},
    {"Release, add and call against RWX, 1,000 live", "", churn, 1000, RWX},
    {"Release, add and call against RWX, 100,000 live", "", churn, 100000, RWX},
    {"100,000 functions: memory over payload", "<= 1.15", memory, 100000, COST},
    {"100,000 functions: mappings", "<= 32", memory, 100000, MAPPINGS},
    {"100,000 functions: MiB after releasing all", "<= 4", memory, 100000, RELEASED},
    {"100,000 functions: MiB after trim", "<= 0.5", memory, 100000, TRIMMED},
    {"100,000 functions: fork and wait, over that without a pool", "", fork_cost, 100000, FORK},
    {"100,000 functions: fork, wait and add, over the same", "", fork_cost, 100000, FIRST_CHANGE},
};

BENCH_MAIN(rows)
