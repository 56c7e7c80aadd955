/* Large functions, patches, and questions to a pool. */
#include "asmjit.h"
#include "table.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { LIVE = 1000, QUESTIONS = 100000, SMALL = 256, PATCH_AT = 32 };
enum { OURS, ASMJIT, BARE };
enum { HIT, MISS, STATISTICS, PATCH };

typedef struct heap {
    unsigned kind;
    jitmem_pool *pool;
    asmjit_peer *asmjit;
    size_t largest, count; /* the smallest function is a quarter of the largest */
    unsigned question;
    uint64_t seed;
    void *functions[LIVE];
} heap;

static unsigned char code[1024 * 1024];

/* The bare stores are those that a pool cannot do without: the traps, and the new code. */
static void replace(heap *self, void **function)
{
    const size_t size = self->largest - random_below(&self->seed, self->largest * 3 / 4);
    if (self->kind == BARE) {
        *function = *function ? *function : malloc(self->largest);
        CHECK(*function);
        memset(*function, 0xcc, size);
        __asm__ volatile("" : : "r"(*function) : "memory");
        memcpy(*function, code, size);
        return;
    }
    if (self->kind == OURS) {
        CHECK_OK(jitmem_pool_release(self->pool, *function));
        CHECK_OK(jitmem_pool_add(self->pool, code, size, NULL, function));
    }
#ifdef HAVE_ASMJIT
    if (self->kind == ASMJIT) {
        CHECK(!*function || asmjit_release(self->asmjit, *function));
        *function = asmjit_add(self->asmjit, code, size);
    }
#endif
    CHECK_INT(code_run(*function), 1);
}

/* False if that allocator is not installed. */
static bool open_heap(heap *self, unsigned kind, size_t largest)
{
    *self = (heap){.kind = kind, .largest = largest, .seed = 1};
    self->count = largest > 64 * KIB ? 32 : LIVE;
    code_write(code, 1);
    if (kind == OURS)
        CHECK_OK(jitmem_pool_new(new_mapper(), NULL, &self->pool));
#ifdef HAVE_ASMJIT
    if (kind == ASMJIT)
        self->asmjit = asmjit_new(true);
#endif
    if (kind == ASMJIT && !self->asmjit)
        return false;
    for (size_t index = 0; index < self->count; index++)
        replace(self, &self->functions[index]);
    return true;
}

static double replace_round(void *state)
{
    heap *self = state;
    const double start = seconds_now();
    for (size_t step = 0; step < 10 * self->count; step++)
        replace(self, &self->functions[random_below(&self->seed, self->count)]);
    return seconds_now() - start;
}

static heap ours, peer;

static double compare_replacing(size_t largest, unsigned own_kind, unsigned kind)
{
    if (!open_heap(&ours, own_kind, largest) || !open_heap(&peer, kind, largest))
        return NO_FIGURE;
    return times_faster((side){replace_round, &peer}, (side){replace_round, &ours});
}

static double replacing(size_t largest, unsigned kind)
{
    return compare_replacing(largest, OURS, kind);
}

static double bare_stores(size_t largest, unsigned kind)
{
    return compare_replacing(largest, BARE, kind);
}

static void ask(const heap *self, char *function, uint32_t word)
{
    jitmem_span span;
    jitmem_pool_stats stats = {.struct_size = sizeof stats};
#ifdef HAVE_ASMJIT
    if (self->kind == ASMJIT) {
        CHECK(asmjit_patch(self->asmjit, function, PATCH_AT, word));
        return;
    }
#endif
    if (self->question == PATCH)
        CHECK_OK(jitmem_pool_patch(self->pool, function + PATCH_AT, &word, sizeof word));
    else if (self->question == STATISTICS)
        CHECK_OK(jitmem_pool_get_stats(self->pool, &stats));
    else if (self->question == MISS)
        CHECK(jitmem_pool_find(self->pool, self, &span) != 0);
    else
        CHECK_OK(jitmem_pool_find(self->pool, function, &span));
}

static double ask_round(void *state)
{
    const heap *self = state;
    const double start = seconds_now();
    for (uint32_t turn = 0; turn < QUESTIONS; turn++)
        ask(self, self->functions[turn % LIVE], turn);
    return seconds_now() - start;
}

static void *ask_beside(void *state)
{
    ask_round(state);
    return NULL;
}

static double ask_on_two_threads(void *state)
{
    pthread_t second;
    const double start = seconds_now();
    CHECK_INT(pthread_create(&second, NULL, ask_beside, state), 0);
    ask_round(state);
    CHECK_INT(pthread_join(second, NULL), 0);
    return seconds_now() - start;
}

static double asking(size_t threads, unsigned question)
{
    double (*round)(void *) = threads == 2 ? ask_on_two_threads : ask_round;
    if (!open_heap(&ours, OURS, SMALL) ||
        !open_heap(&peer, question == PATCH ? ASMJIT : OURS, SMALL))
        return NO_FIGURE;
    ours.question = question;
    return times_faster((side){round, &peer}, (side){round, &ours});
}

static const row rows[] = {
    {"Replace functions of 4 to 16 KiB: time over dual asmjit's", "<= 1.5", replacing, 16 * KIB,
     ASMJIT},
    {"Bare stores for 4 to 16 KiB: time over dual asmjit's", "", bare_stores, 16 * KIB, ASMJIT},
    {"Replace functions of 0.25 to 1 MiB: time over the bare stores", "<= 1.5", replacing, MIB,
     BARE},
    {"Patch a word: time over asmjit's query and store", "<= 1", asking, 1, PATCH},
    {"Patch a word on two threads", "<= 1", asking, 2, PATCH},
    {"A find that misses: time over one that succeeds", "<= 3", asking, 1, MISS},
    {"A pool's statistics: time over a find", "<= 3", asking, 1, STATISTICS},
};

BENCH_MAIN(rows)
