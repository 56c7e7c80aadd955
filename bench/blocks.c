/* The mapper against the system calls that XLA's mapper makes. */
#include "table.h"
#include "xla.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { NO_REUSE = 1, SECOND_THREAD = 2 };
enum { COST, MAPPINGS, UNNAMED };

typedef struct cycle {
    jitmem_mapper *mapper;
    size_t size;
} cycle;

static int cycles_in_round(const cycle *self)
{
    return (int)(8 * MIB / self->size) + 24;
}

static void fill(void *base, size_t size, int value)
{
    memset(base, 0xcc, size);
    code_write(base, value);
}

static double our_cycles(void *state)
{
    const cycle *self = state;
    double start = seconds_now();
    for (int count = cycles_in_round(self); count > 0; count--) {
        jitmem_block block = new_block(self->mapper, self->size);
        fill(block.base, self->size, count);
        CHECK_OK(jitmem_protect(self->mapper, block, READ_EXEC));
        CHECK_INT(code_run(block.base), count);
        CHECK_OK(jitmem_release(self->mapper, &block));
    }
    return seconds_now() - start;
}

#ifdef CAN_BUILD_MEMFD
static double xla_cycles(void *state)
{
    const cycle *self = state;
    double start = seconds_now();
    for (int count = cycles_in_round(self); count > 0; count--) {
        void *base = xla_allocate(JITMEM_CODE, self->size, NULL);
        fill(base, self->size, count);
        CHECK_SYSTEM(mprotect(base, self->size, PROT_READ | PROT_EXEC));
        __builtin___clear_cache((char *)base, (char *)base + self->size); /* XLA omits this */
        CHECK_INT(code_run(base), count);
        munmap(base, self->size);
    }
    return seconds_now() - start;
}
#else
#define xla_cycles NULL
#endif

/* Keeps another core in this address space, so that each change of protection interrupts it. */
static void *spin(void *done)
{
    while (!atomic_load_explicit((atomic_bool *)done, memory_order_relaxed))
        continue;
    return NULL;
}

static double block_cycle(size_t size, unsigned variant)
{
    cycle state = {NEW_MAPPER(.flags = variant & NO_REUSE ? JITMEM_NO_CACHE : 0), size};
    side peer = {xla_cycles, &state};
    static atomic_bool done;
    pthread_t thread;
    if (variant & SECOND_THREAD)
        CHECK_INT(pthread_create(&thread, NULL, spin, &done), 0);
    return peer.round ? times_faster((side){our_cycles, &state}, peer) : NO_FIGURE;
}

static double live_blocks(size_t count, unsigned figure)
{
    size_t cost = memory_cost(), mappings = mapping_count("");
    jitmem_mapper *mapper = new_mapper();
    for (size_t index = 0; index < count; index++)
        new_function(mapper, (int)index);
    if (figure == COST)
        return (double)(memory_cost() - cost) / (double)(count * PAGE);
    return (double)(figure == MAPPINGS ? mapping_count("") - mappings
                                       : stats_of(mapper).unnamed_blocks);
}

static const row rows[] = {
    {"Block cycle, 4 KiB: times faster than XLA", ">= 5", block_cycle, 4 * KIB, 0},
    {"Block cycle, 64 KiB", ">= 8", block_cycle, 64 * KIB, 0},
    {"Block cycle, 1 MiB", ">= 12", block_cycle, MIB, 0},
    {"Block cycle, no reuse, 4 KiB", ">= 1", block_cycle, 4 * KIB, NO_REUSE},
    {"Block cycle, no reuse, 1 MiB", ">= 1", block_cycle, MIB, NO_REUSE},
    {"Block cycle, second thread running, 4 KiB", ">= 1", block_cycle, 4 * KIB, SECOND_THREAD},
    {"Block cycle, second thread running, 1 MiB", ">= 1", block_cycle, MIB, SECOND_THREAD},
    {"Block cycle, no reuse and second thread, 4 KiB", ">= 1", block_cycle, 4 * KIB,
     NO_REUSE | SECOND_THREAD},
    {"100,000 live blocks: memory over payload", "<= 1.10", live_blocks, 100000, COST},
    {"100,000 live blocks: mappings", "<= 2000", live_blocks, 100000, MAPPINGS},
    {"100,000 live blocks: unnamed", "0", live_blocks, 100000, UNNAMED},
};

BENCH_MAIN(rows)
