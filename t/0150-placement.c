/* Hints and reach, in address spaces laid out for the purpose. */
#include "lib/test.h"

#include <sys/mman.h>

#define REACH (16 * MIB)

/* Takes all the space within reach of the anchor that it returns, and as much again beyond. */
static char *occupy(void)
{
    return (char *)map_foreign(4 * REACH).base + 2 * REACH;
}

/* Marks the bytes on both sides, so that a replaced neighbour shows. */
static void make_hole(char *start, size_t size)
{
    need(VISIBLE_HOLES);
    start[-1] = 'L';
    start[size] = 'R';
    CHECK_SYSTEM(munmap(start, size));
}

static void check_neighbours(const char *start, size_t size)
{
    CHECK_INT(start[-1], 'L');
    CHECK_INT(start[size], 'R');
}

static void check_no_room(jitmem_mapper *mapper, size_t size)
{
    jitmem_block block;
    CHECK_RESULT(jitmem_allocate(mapper, JITMEM_CODE, size, NULL, READ_WRITE, &block), -ENOMEM);
}

static void a_hint_is_followed_where_there_is_room(void)
{
    jitmem_mapper *mapper = warmed(new_mapper());
    jitmem_block block = new_block(mapper, PAGE);
    if (is_emulated()) /* qemu-user maps upward from the heap, whose room is avoided */
        map_foreign((sizeof(void *) > 4 ? 1024 : 128) * MIB);
    char *middle = (char *)map_foreign(16 * REACH).base + 8 * REACH;
    CHECK_OK(jitmem_release(mapper, &block)); /* a cached block far away must not win */
    make_hole(middle, REACH);
    const char *const hints[] = {middle + REACH / 2 + 1, middle - 1, middle + REACH};
    for (size_t i = 0; i < 30; i++) {
        test_context("allocation %zu", i);
        CHECK_OK(jitmem_allocate(mapper, JITMEM_CODE, PAGE, hints[i % 3], READ_WRITE, &block));
        CHECK_AT_MOST(distance_to(block, hints[i % 3]), REACH);
    }
    check_neighbours(middle, REACH);
    jitmem_mapper_free(mapper);
}

static void a_hopeless_hint_does_no_harm(void)
{
    jitmem_mapper *mapper = new_mapper();
    char *taken = occupy();
    *taken = 'T';
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the ends of the address space
    const void *const hints[] = {taken, (void *)1, (void *)UINTPTR_MAX, (void *)(UINTPTR_MAX / 2)};
    for (size_t i = 0; i < COUNT(hints); i++) {
        jitmem_block block;
        CHECK_OK(jitmem_allocate(mapper, JITMEM_CODE, PAGE, hints[i], READ_WRITE, &block));
        CHECK(block.base != NULL);
        /* qemu-arm hands out the kernel's last pages, and aborts if code runs there. */
        if (!is_emulated() || (uintptr_t)block.base < UINTPTR_MAX - UINT16_MAX)
            set_function(mapper, block, 1);
    }
    CHECK_INT(*taken, 'T');
    jitmem_mapper_free(mapper);
}

static void blocks_stay_in_reach_of_the_program(void)
{
    static const char anchor = 0;
    jitmem_mapper *mapper = NEW_MAPPER(.anchor = &anchor, .reach = 1024 * MIB);
    const void *far = map_foreign(PAGE).base;
    for (size_t i = 0; i < 200; i++) {
        jitmem_block block;
        CHECK_OK(jitmem_allocate(mapper, JITMEM_CODE, (i % 7 + 1) * PAGE, i % 2 ? far : NULL,
                                 READ_WRITE, &block));
        CHECK_AT_MOST(distance_to(block, &anchor), 1024 * MIB);
        set_function(mapper, block, 1);
    }
    jitmem_mapper_free(mapper);
}

/* Among many holes that are too small, the one at offset from the anchor must be found. */
static void find_single_hole(ptrdiff_t offset, bool with_descriptors)
{
    const size_t size = 3 * PAGE;
    char *anchor = occupy();
    jitmem_mapper *mapper = NEW_MAPPER(.anchor = anchor, .reach = REACH);
    test_context("hole at %td", offset);
    for (char *at = anchor - REACH + MIB; at < anchor + REACH; at += MIB)
        make_hole(at, size - PAGE);
    make_hole(anchor + offset, size);

    const rlim_t old = with_descriptors ? 0 : set_limit(RLIMIT_NOFILE, 0);
    check_no_room(mapper, size + PAGE);
    const jitmem_block block = new_block(mapper, size);
    check_no_room(mapper, size);
    if (!with_descriptors)
        set_limit(RLIMIT_NOFILE, old);

    CHECK_POINTER(block.base, anchor + offset);
    check_neighbours(block.base, size);
    set_function(mapper, block, 1);
    jitmem_mapper_free(mapper);
}

static void find_single_holes(bool with_descriptors)
{
    const ptrdiff_t page = (ptrdiff_t)PAGE;
    const ptrdiff_t reach = (ptrdiff_t)REACH;
    const ptrdiff_t offsets[] = {-reach, -reach / 2 + 5 * page, 7 * page, reach - 3 * page};
    for (size_t i = 0; i < COUNT(offsets); i++)
        find_single_hole(offsets[i], with_descriptors);
}

static void the_only_fitting_hole_is_found(void)
{
    find_single_holes(true);
}

static void the_only_fitting_hole_is_found_without_descriptors(void)
{
    find_single_holes(false);
}

static void holes_partly_out_of_reach_are_not_used(void)
{
    char *anchor = occupy();
    jitmem_mapper *mapper = NEW_MAPPER(.anchor = anchor, .reach = REACH);
    make_hole(anchor - REACH - PAGE, 3 * PAGE);
    make_hole(anchor + REACH - 2 * PAGE, 3 * PAGE);
    check_no_room(mapper, 3 * PAGE);
    CHECK_CONTAINS(jitmem_last_error(), "reach");
    for (int side = 0; side < 2; side++)
        CHECK_AT_MOST(distance_to(new_block(mapper, 2 * PAGE), anchor), REACH);
    jitmem_mapper_free(mapper);
}

/* What the mapper has cached or set aside must not count as taken. */
static void all_the_room_in_reach_can_be_used_and_reused(void)
{
    char *anchor = occupy();
    jitmem_mapper *mapper = NEW_MAPPER(.anchor = anchor, .reach = REACH);
    jitmem_block blocks[100];
    make_hole(anchor, COUNT(blocks) * PAGE);
    for (size_t i = 0; i < COUNT(blocks); i++)
        CHECK_OK(
            jitmem_allocate(mapper, (jitmem_purpose)(i % 3), PAGE, NULL, READ_WRITE, &blocks[i]));
    check_no_room(mapper, PAGE);
    for (size_t i = 0; i < COUNT(blocks); i++)
        CHECK_OK(jitmem_release(mapper, &blocks[i]));
    CHECK_POINTER(new_block(mapper, COUNT(blocks) * PAGE).base, anchor);
    check_neighbours(anchor, COUNT(blocks) * PAGE);
    jitmem_mapper_free(mapper);
}

static void a_reach_past_the_ends_of_memory_does_not_wrap(void)
{
    jitmem_mapper *mapper = NEW_MAPPER(.anchor = map_foreign(PAGE).base, .reach = SIZE_MAX);
    new_function(mapper, 1);
    jitmem_mapper_free(mapper);
}

/* A block in the stack's way makes this crash. */
__attribute__((noinline)) static void use_stack(size_t size)
{
    volatile char *room = __builtin_alloca(size);
    for (size_t left = size; left >= KIB; left -= KIB)
        room[left - 1] = 1;
}

static void crowd_the_stack(size_t reach, bool with_descriptors)
{
    struct rlimit stack;
    CHECK_SYSTEM(getrlimit(RLIMIT_STACK, &stack));
    const size_t eighth =
        (stack.rlim_cur < (rlim_t)(8 * MIB) ? (size_t)stack.rlim_cur : 8 * MIB) / 8;
    /* The deepest point so far, to which the room below is nearer than the room above. */
    use_stack(eighth);
    const void *top = (const char *)__builtin_frame_address(0) - eighth;
    jitmem_mapper *mapper = reach ? NEW_MAPPER(.anchor = top, .reach = reach) : new_mapper();
    const rlim_t old = with_descriptors ? 0 : set_limit(RLIMIT_NOFILE, 0);
    for (size_t i = 0; i < 32; i++) {
        jitmem_block block;
        const int result = jitmem_allocate(mapper, JITMEM_CODE, 256 * KIB, reach ? NULL : top,
                                           JITMEM_READ, &block);
        if (result != 0 && reach && (rlim_t)reach <= stack.rlim_cur)
            CHECK_RESULT(result, -ENOMEM); /* nothing but the stack may be that near */
        else
            CHECK_OK(result);
    }
    if (!with_descriptors)
        set_limit(RLIMIT_NOFILE, old);
    use_stack(7 * eighth);
    jitmem_mapper_free(mapper);
}

static void the_stack_grows_after_a_hint_on_it(void)
{
    crowd_the_stack(0, true);
}

static void the_stack_grows_after_an_anchor_on_it(void)
{
    crowd_the_stack(1024 * MIB, true);
}

static void the_stack_grows_after_a_short_reach_from_it(void)
{
    crowd_the_stack(4 * MIB, true);
}

static void the_stack_grows_after_an_anchor_without_descriptors(void)
{
    crowd_the_stack(1024 * MIB, false);
}

static const test_case cases[] = {
    CASE(a_hint_is_followed_where_there_is_room),
    CASE(a_hopeless_hint_does_no_harm),
    CASE(blocks_stay_in_reach_of_the_program),
    CASE(the_only_fitting_hole_is_found),
    CASE(the_only_fitting_hole_is_found_without_descriptors),
    CASE(holes_partly_out_of_reach_are_not_used),
    CASE(all_the_room_in_reach_can_be_used_and_reused),
    CASE(a_reach_past_the_ends_of_memory_does_not_wrap),
    CASE(the_stack_grows_after_a_hint_on_it),
    CASE(the_stack_grows_after_an_anchor_on_it),
    CASE(the_stack_grows_after_a_short_reach_from_it),
    CASE(the_stack_grows_after_an_anchor_without_descriptors),
};

TEST_MAIN(cases)
