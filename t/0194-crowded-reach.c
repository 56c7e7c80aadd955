/* In a reach that is nearly full, placement finds every hole with few system calls. */
#include "failing/calls.h"
#include "lib/test.h"

enum { PAGES = 1024, MOST_CALLS = 40 };

static jitmem_mapper *mapper;
static jitmem_block blocks[PAGES];
static size_t count;

/* The walls keep the room from joining a larger hole. What malloc maps goes to the hole above. */
static void fill_reach(size_t size, const jitmem_block_options *options)
{
    const jitmem_block walls = map_foreign((2 * PAGES + 2) * PAGE);
    const jitmem_block above = part_of(walls, (PAGES + 2) * PAGE, PAGES * PAGE);
    const jitmem_block room = part_of(walls, PAGE, PAGES * PAGE);
    mapper = NEW_MAPPER(.flags = JITMEM_NO_CACHE, .anchor = page_of(room, PAGES / 2).base,
                        .reach = room.size / 2);
    CHECK_SYSTEM(munmap(above.base, above.size));
    CHECK_SYSTEM(munmap(room.base, room.size));
    while (count < PAGES && jitmem_allocate_with(mapper, JITMEM_CODE, size, READ_WRITE, options,
                                                 &blocks[count]) == 0)
        count++;
    CHECK_AT_LEAST(count, room.size / size * 3 / 4);
}

static void each_hole_is_found_quickly(void)
{
    uint64_t seed = 1;
    fill_reach(2 * PAGE, NULL);
    for (size_t round = 0; round < 200; round++) {
        jitmem_block *block = &blocks[random_below(&seed, count)];
        CHECK_OK(jitmem_release(mapper, block));
        /* Nothing is to fail: the stand-ins only count. */
        faults_start(ONCE, MOST_CALLS);
        const int result = jitmem_allocate(mapper, JITMEM_CODE, 2 * PAGE, NULL, READ_WRITE, block);
        faults_stop();
        CHECK_SIZE(faults_struck(), 0);
        CHECK_OK(result);
    }
    jitmem_mapper_free(mapper);
}

static void an_aligned_block_needs_no_more_room_than_its_size(void)
{
    const size_t size = 8 * PAGE;
    const jitmem_block_options options = {.struct_size = sizeof options, .alignment = size};
    fill_reach(size, &options);
    CHECK_AT_LEAST(count, PAGES / 8 - 1);
    for (size_t i = 0; i < count; i++) {
        const void *hole = blocks[i].base;
        CHECK_SIZE((uintptr_t)hole % size, 0);
        CHECK_OK(jitmem_release(mapper, &blocks[i]));
        CHECK_OK(jitmem_allocate_with(mapper, JITMEM_CODE, size, READ_WRITE, &options, &blocks[i]));
        CHECK_POINTER(blocks[i].base, hole);
    }
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {
    CASE(each_hole_is_found_quickly),
    CASE(an_aligned_block_needs_no_more_room_than_its_size),
};

TEST_MAIN(cases)
