/* Mappings stay few however blocks are asked for and replaced. */
#include "lib/test.h"

enum { BLOCKS = 8000, FEW_MAPPINGS = BLOCKS / 10, MOST_MAPPERS = 8 };

static jitmem_mapper *mappers[MOST_MAPPERS];
static size_t mapper_count = 1;
static jitmem_block blocks[BLOCKS];
static const void *hints[2];

static jitmem_mapper *mapper_of(size_t index)
{
    jitmem_mapper **mapper = &mappers[index % mapper_count];
    return *mapper = *mapper ? *mapper : new_mapper();
}

static void fill_gaps(void)
{
    for (size_t i = 0; i < BLOCKS; i++) {
        if (blocks[i].base)
            continue;
        CHECK_OK(
            jitmem_allocate(mapper_of(i), JITMEM_CODE, 1, hints[i % 2], READ_WRITE, &blocks[i]));
        code_write(blocks[i].base, (int)i);
        CHECK_OK(jitmem_protect(mapper_of(i), blocks[i], READ_EXEC));
    }
}

/* A third of the blocks are replaced. With no hole refilled, that would take over 3,000 mappings.
 */
static void fill_and_replace(size_t most_mappings)
{
    const size_t before = mapping_count("");
    fill_gaps();
    uint64_t seed = 1;
    for (size_t i = 0; i < BLOCKS; i++)
        if (random_below(&seed, 3) == 0)
            CHECK_OK(jitmem_release(mapper_of(i), &blocks[i]));
    fill_gaps();
    CHECK_AT_MOST(mapping_count(""), before + most_mappings);
    for (size_t i = 0; i < BLOCKS; i += 7)
        CHECK_INT(code_run(blocks[i].base), (int)i);
    for (size_t i = 0; i < mapper_count; i++)
        jitmem_mapper_free(mappers[i]);
}

static void with_one_hint(void)
{
    hints[0] = hints[1] = blocks;
    fill_and_replace(FEW_MAPPINGS);
}

static void with_two_hints_in_turn(void)
{
    need(VISIBLE_HOLES);
    hints[0] = blocks;
    if (is_emulated()) /* qemu-user maps upward from the heap, whose room is avoided */
        map_foreign((sizeof(void *) > 4 ? 1024 : 128) * MIB);
    hints[1] = map_foreign(PAGE).base;
    fill_and_replace(FEW_MAPPINGS);
}

static void with_more_mappers_than_descriptors(void)
{
    need(VISIBLE_HOLES);
    mapper_count = MOST_MAPPERS;
    /* A hole is refilled only while the file that it was cut from is open. */
    fill_and_replace(3 * (size_t)FEW_MAPPINGS);
}

static void where_code_has_to_be_remapped(void)
{
    deny_exec_by_mdwe();
    fill_and_replace(FEW_MAPPINGS);
}

static void where_names_are_refused(void)
{
    need(ANONYMOUS_CODE);
    deny_memfd(EPERM);
    fill_and_replace(FEW_MAPPINGS);
}

static void where_no_file_may_grow(void)
{
    need(ANONYMOUS_CODE);
    if (is_emulated())
        test_skip("qemu writes the list of mappings to a file");
    const rlim_t old = set_limit(RLIMIT_FSIZE, 0);
    fill_and_replace(FEW_MAPPINGS);
    set_limit(RLIMIT_FSIZE, old);
}

static bool is_on_memfd(void)
{
    return backend_is("memfd");
}

static const test_case cases[] = {
    CASE(with_one_hint),
    CASE(with_two_hints_in_turn),
    CASE(with_more_mappers_than_descriptors),
    CASE_IF(where_code_has_to_be_remapped, backend_survives_hardening),
    CASE_IF(where_names_are_refused, is_on_memfd),
    CASE_IF(where_no_file_may_grow, is_on_memfd),
};

TEST_MAIN(cases)
