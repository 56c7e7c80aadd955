/* Work on a part of a block or of a reach, against the same in a smaller or emptier whole. */
#include "table.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { STEPS = 300, SMALL_BLOCK = 256 * KIB };
enum { WHOLE = 1, DISCARDS = 2, MDWE = 4 };

typedef struct region {
    jitmem_mapper *mapper;
    jitmem_block block;
    unsigned variant;
    uint64_t seed;
} region;

static region new_region(size_t size, unsigned variant)
{
    region self = {.mapper = new_mapper(), .variant = variant, .seed = 1};
    self.block = new_block(self.mapper, size);
    memset(self.block.base, 1, size);
    CHECK_OK(jitmem_protect(self.mapper, self.block, READ_EXEC));
    return self;
}

/* The pages that change lie among the first few, so that only the block's size differs. */
static double page_round(void *state)
{
    region *self = state;
    const double start = seconds_now();
    for (int step = 0; step < STEPS; step++) {
        const jitmem_block page =
            page_of(self->block, random_below(&self->seed, SMALL_BLOCK / PAGE));
        if (self->variant & DISCARDS)
            CHECK_OK(jitmem_discard(self->mapper, page));
        CHECK_OK(jitmem_protect(self->mapper, page, READ_WRITE));
        code_write(page.base, step);
        CHECK_OK(
            jitmem_protect(self->mapper, self->variant & WHOLE ? self->block : page, READ_EXEC));
        CHECK(code_run(page.base) == step);
    }
    return seconds_now() - start;
}

static double over_small(size_t size, unsigned variant)
{
    if ((variant & MDWE) && !backend_has_names())
        return NO_FIGURE;
    if (variant & MDWE)
        deny_exec_by_mdwe();
    region small = new_region(SMALL_BLOCK, variant), large = new_region(size, variant);
    return times_faster((side){page_round, &small}, (side){page_round, &large});
}

typedef struct reach {
    jitmem_mapper *mapper;
    jitmem_block blocks[4096];
    size_t count;
    uint64_t seed;
} reach;

static int place_one(reach *self, jitmem_block *block)
{
    const size_t size = PAGE * (1 + random_below(&self->seed, 32));
    return jitmem_allocate(self->mapper, JITMEM_CODE, size, NULL, READ_EXEC, block);
}

static void fill_reach(reach *self, size_t room, size_t filled)
{
    const jitmem_block hole = map_foreign(room);
    CHECK_SYSTEM(munmap(hole.base, hole.size));
    self->mapper = NEW_MAPPER(.anchor = (char *)hole.base + room / 2, .reach = room / 2);
    self->seed = 1;
    for (size_t live = 0; live < filled; live += self->blocks[self->count++].size)
        CHECK_OK(place_one(self, &self->blocks[self->count]));
}

/* A block that finds no hole counts too. */
static double replace_round(void *state)
{
    reach *self = state;
    const double start = seconds_now();
    for (size_t step = 0; step < self->count; step++) {
        jitmem_block *victim = &self->blocks[random_below(&self->seed, self->count)];
        CHECK_OK(jitmem_release(self->mapper, victim));
        const int result = place_one(self, victim);
        CHECK(result == 0 || result == -ENOMEM);
    }
    return seconds_now() - start;
}

static double over_roomy(size_t room, unsigned percent)
{
    static reach roomy, crowded;
    const jitmem_block apart = map_foreign(room); /* keeps the crowded one's place meanwhile */
    fill_reach(&roomy, 16 * room, room / 100 * percent);
    CHECK_SYSTEM(munmap(apart.base, apart.size));
    fill_reach(&crowded, room, room / 100 * percent);
    return times_faster((side){replace_round, &roomy}, (side){replace_round, &crowded});
}

static const row rows[] = {
    {"Change a page, protect all, under MDWE: 16 MiB over 256 KiB", "", over_small, 16 * MIB,
     WHOLE | MDWE},
    {"Discard and refill a page: 16 MiB over 256 KiB", "about 1", over_small, 16 * MIB, DISCARDS},
    {"Discard and refill a page under MDWE: the same", "about 1", over_small, 16 * MIB,
     DISCARDS | MDWE},
    {"Replace a block in 64 MiB that are 88% full, over 1 GiB", "", over_roomy, 64 * MIB, 88},
};

BENCH_MAIN(rows)
