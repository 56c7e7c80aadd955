/* Random naming and releasing, with jitmem_find_code compared to a plain model. */
#include "lib/symbols.h"

#include <stdio.h>
#include <string.h>

typedef struct entry {
    jitmem_block range; /* empty if the entry is free */
    size_t serial;
} entry;

static uint64_t seed = 1;

/* The lengths vary, so that records of one size take the room of those of another. */
static const char *name_of(size_t serial)
{
    static char name[128];
    (void)snprintf(name, sizeof name, "%0*zu", (int)(serial * 7 % 90), serial);
    return serial % 5 ? name : "";
}

static void check_entries(const entry *entries, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (entries[i].range.size)
            CHECK_FOUND(entries[i].range, name_of(entries[i].serial));
}

static void functions_of_two_pools(void)
{
    static entry entries[1500];
    static const size_t limits[] = {32, 32, 128, 128, 1024, 1024, 1024, 10000};
    jitmem_mapper *mapper = new_mapper();
    jitmem_pool *pools[] = {NEW_POOL(mapper, .alignment = 16), new_pool_on(mapper)};
    const size_t rounds = affordable(on_dual() ? 24000 : 3000);
    for (size_t round = 1; round <= rounds; round++) {
        const size_t index = random_below(&seed, on_dual() ? COUNT(entries) : 200);
        const bool is_draining = round * 6 / rounds % 2;
        entry *self = &entries[index];
        jitmem_pool *pool = pools[index % 2];
        if (self->range.size) {
            CHECK_FOUND(self->range, name_of(self->serial));
            CHECK_OK(jitmem_pool_release(pool, self->range.base));
            CHECK_NOT_FOUND((char *)self->range.base + random_below(&seed, self->range.size));
            self->range.size = 0;
        }
        if (!is_draining || round % 16 == 0) {
            const size_t size = 1 + random_below(&seed, limits[random_below(&seed, COUNT(limits))]);
            *self = (entry){add_zeros(pool, size, name_of(round)), round};
        }
        if (round % 997 == 0) {
            CHECK_OK(jitmem_pool_trim(pool));
            check_entries(entries, COUNT(entries));
        }
    }
    check_entries(entries, COUNT(entries));
    jitmem_pool_free(pools[0]);
    jitmem_pool_free(pools[1]);
    jitmem_mapper_free(mapper);
}

enum { UNITS = 4096 };

/* The block is named in whole units. Each has a copy of the entry that holds it. */
static entry units[UNITS];

static void forget(jitmem_block block, size_t first, size_t end)
{
    const size_t unit = block.size / UNITS;
    for (size_t i = first; i < end; i++) {
        const jitmem_block old = units[i].range;
        if (old.size)
            memset(&units[(size_t)((char *)old.base - (char *)block.base) / unit], 0,
                   old.size / unit * sizeof *units);
    }
}

static void check_units(jitmem_block block)
{
    for (size_t i = 0; i < UNITS; i++) {
        const char *address = (char *)block.base + i * (block.size / UNITS);
        if (!units[i].range.size)
            CHECK_NOT_FOUND(address);
        else if (units[i].range.base == address)
            check_entries(&units[i], 1);
    }
}

/* Long names and discards take out whole leaves of the index. */
static void overlapping_names_in_a_block(void)
{
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block block = new_block(mapper, 16 * PAGE);
    const size_t unit = block.size / UNITS, per_page = PAGE / unit;
    for (size_t round = 1; round <= affordable(20000); round++) {
        const size_t first = random_below(&seed, UNITS);
        size_t count = 1 + random_below(&seed, round % 331 ? 3 : UNITS / 3);
        count = count < UNITS - first ? count : UNITS - first;
        const entry named = {part_of(block, first * unit, count * unit), round};
        CHECK_OK(jitmem_name_code(mapper, named.range, name_of(round)));
        forget(block, first, first + count);
        for (size_t i = first; i < first + count; i++)
            units[i] = named;
        if (round % 499 == 0) {
            const size_t page = random_below(&seed, 14);
            CHECK_OK(jitmem_discard(mapper, part_of(block, page * PAGE, 3 * PAGE)));
            forget(block, page * per_page, (page + 3) * per_page);
        }
        if (round % 499 == 0 || round % 331 == 0)
            check_units(block);
    }
    check_units(block);
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {
    CASE(functions_of_two_pools),
    CASE_IF(overlapping_names_in_a_block, on_dual),
};

TEST_MAIN(cases, VARIANTS(strategies))
