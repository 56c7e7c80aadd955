/* What many blocks cost in mappings and in memory. */
#include "lib/test.h"

#include <string.h>

enum { MOST = 100000, FEW_MAPPINGS = 2000 };
#define MANY affordable(MOST)

static jitmem_block blocks[MOST];

/* The pages stay untouched: mappings are the subject, and 100,000 written pages are slow. */
static void fill_gaps(jitmem_mapper *mapper, size_t purposes)
{
    static const unsigned final[] = {READ_EXEC, JITMEM_READ, READ_WRITE};
    for (size_t i = 0; i < MANY; i++) {
        if (blocks[i].base)
            continue;
        const jitmem_purpose purpose = (jitmem_purpose)(i % purposes);
        CHECK_OK(jitmem_allocate(mapper, purpose, 1, NULL, READ_WRITE, &blocks[i]));
        if (i % 999 == 0)
            code_write(blocks[i].base, (int)i);
        CHECK_OK(jitmem_protect(mapper, blocks[i], final[purpose]));
    }
}

static void check_few_mappings(jitmem_mapper *mapper, size_t before)
{
    CHECK_AT_MOST(mapping_count(""), before + FEW_MAPPINGS);
    CHECK_SIZE(stats_of(mapper).live_blocks, MANY);
    if (backend_has_names())
        CHECK_SIZE(stats_of(mapper).unnamed_blocks, 0);
    for (size_t i = 0; i < MANY; i += 999)
        CHECK_INT(code_run(blocks[i].base), (int)i);
}

static void interleaved_purposes_take_few_mappings(void)
{
    const size_t before = mapping_count("");
    jitmem_mapper *mapper = new_mapper();
    fill_gaps(mapper, 3);
    check_few_mappings(mapper, before);
    jitmem_mapper_free(mapper);
}

static void blocks_in_reach_take_few_mappings(void)
{
    const size_t before = mapping_count("");
    const size_t reach = 2 * PAGE * MANY;
    jitmem_mapper *mapper = NEW_MAPPER(.anchor = blocks, .reach = reach);
    fill_gaps(mapper, 1);
    for (size_t i = 0; i < MANY; i++)
        CHECK_AT_MOST(distance_to(blocks[i], blocks), reach);
    check_few_mappings(mapper, before);
    jitmem_mapper_free(mapper);
}

static void many_blocks_and_refilled_gaps_take_few_mappings(void)
{
    const size_t before = mapping_count("");
    jitmem_mapper *mapper = new_mapper();
    fill_gaps(mapper, 1);
    check_few_mappings(mapper, before);
    uint64_t seed = 1;
    for (size_t i = 0; i < MANY; i++)
        if (random_below(&seed, 2))
            CHECK_OK(jitmem_release(mapper, &blocks[i]));
    fill_gaps(mapper, 1);
    check_few_mappings(mapper, before);
    jitmem_mapper_free(mapper);
}

static void check_cost(size_t block_size)
{
    const size_t payload = 32 * MIB;
    const size_t bookkeeping = 2 * MIB; /* roomy, for sanitizers */
    const size_t before = memory_cost();
    jitmem_mapper *mapper = new_mapper();
    for (size_t i = 0; i < payload / block_size; i++) {
        blocks[i] = new_block(mapper, block_size);
        memset(blocks[i].base, 1, block_size);
        CHECK_OK(jitmem_protect(mapper, blocks[i], READ_EXEC));
    }
    const size_t full = memory_cost();
    CHECK_AT_LEAST(full, before + payload - bookkeeping);
    CHECK_AT_MOST(full, before + payload + payload / 16 + bookkeeping);
    for (size_t i = 0; i < payload / block_size; i++)
        CHECK_OK(jitmem_release(mapper, &blocks[i]));
    CHECK_OK(jitmem_mapper_trim(mapper));
    CHECK_AT_MOST(memory_cost(), full - payload + bookkeeping);
    jitmem_mapper_free(mapper);
}

static void a_written_page_of_a_small_block_costs_one_page(void)
{
    check_cost(PAGE);
}

static void a_written_page_of_a_large_block_costs_one_page(void)
{
    check_cost(32 * MIB);
}

static bool show_one_file(jitmem_block one, jitmem_block other)
{
    mapping first, second;
    CHECK(mapping_find(one.base, &first));
    CHECK(mapping_find(other.base, &second));
    return first.inode != 0 && first.inode == second.inode;
}

/* Only root can see what a file costs once it has no descriptor, so the files are compared too. */
static void a_released_large_block_leaves_no_memory_beside_live_ones(void)
{
    const size_t written = 4 * MIB;
    jitmem_mapper *mapper = new_mapper();
    blocks[0] = new_block(mapper, PAGE);
    const size_t before = memory_cost();
    for (size_t round = 1; round <= 4; round++) {
        jitmem_block large = new_block(mapper, 576 * MIB);
        memset(large.base, 1, written);
        blocks[round] = new_block(mapper, PAGE);
        CHECK(!show_one_file(large, blocks[round]));
        CHECK_OK(jitmem_release(mapper, &large));
    }
    if (!is_emulated()) /* an emulator keeps its tables of those pages */
        CHECK_AT_MOST(memory_cost(), before + written / 2);
    CHECK_INT(show_one_file(blocks[0], blocks[4]), backend_has_names());
    jitmem_mapper_free(mapper);
}

static void cycles_leave_memory_flat(void)
{
    skip_under_sanitizer("the sanitizer holds freed memory back, and checks for leaks itself");
    size_t cost = 0;
    size_t mappings = 0;
    for (int round = 0; round < 2000; round++) {
        if (round == 10 || round == 20) { /* twice, as the first look has costs of its own */
            cost = memory_cost();
            mappings = mapping_count("");
        }
        jitmem_mapper *mapper = new_mapper();
        jitmem_block block = new_block(mapper, PAGE);
        code_write(block.base, round); /* not run: an emulator's translations would count */
        CHECK_OK(jitmem_protect(mapper, block, READ_EXEC));
        code_write(new_block(mapper, PAGE).base, round);
        CHECK_OK(jitmem_release(mapper, &block));
        jitmem_mapper_free(mapper);
    }
    CHECK_AT_MOST(memory_cost(), cost + 64 * PAGE); /* an emulator's own tables grow */
    CHECK_AT_MOST(mapping_count(""), mappings + 8);
}

static const test_case cases[] = {
    CASE(interleaved_purposes_take_few_mappings),
    CASE(blocks_in_reach_take_few_mappings),
    CASE(many_blocks_and_refilled_gaps_take_few_mappings),
    CASE(a_written_page_of_a_small_block_costs_one_page),
    CASE(a_written_page_of_a_large_block_costs_one_page),
    CASE(a_released_large_block_leaves_no_memory_beside_live_ones),
    CASE(cycles_leave_memory_flat),
};

TEST_MAIN(cases)
