/* The layout of contiguous buffers. */
#include "lib/test.h"

#include <string.h>

enum {
    TEMP = JITMEM_BUFFER_TEMP,
    PARAMETER = JITMEM_BUFFER_ENTRY_PARAMETER,
    RESULT = JITMEM_BUFFER_RESULT,
    NO_ROOM = -1,
    MOST_BUFFERS = 8
};

static void check_layout(const jitmem_buffer *buffers, size_t count, unsigned flags,
                         const int *offsets, size_t total)
{
    size_t bytes = 1;
    void *slots[MOST_BUFFERS];
    void *block = &bytes;
    memset((void *)slots, 0xff, sizeof slots);
    CHECK_OK(jitmem_buffers_size(buffers, count, flags, &bytes));
    CHECK_SIZE(bytes, total);
    CHECK_OK(jitmem_buffers_allocate(buffers, count, flags, slots, &block));
    CHECK_INT(block != NULL, total != 0);
    CHECK_SIZE((uintptr_t)block % 64, 0);
    for (size_t i = 0; i < count; i++)
        CHECK_POINTER(slots[i], offsets[i] == NO_ROOM ? NULL : (char *)block + offsets[i]);
    if (block)
        memset(block, 1, total); /* for AddressSanitizer to judge */
    jitmem_buffers_free(block);
}

static void check_refused(const jitmem_buffer buffers[2], unsigned flags, int error)
{
    size_t bytes = 1;
    void *slots[2] = {&bytes, &bytes};
    void *block = &bytes;
    CHECK_RESULT(jitmem_buffers_size(buffers, 2, flags, &bytes), error);
    CHECK_SIZE(bytes, 0);
    CHECK_RESULT(jitmem_buffers_allocate(buffers, 2, flags, slots, &block), error);
    CHECK_POINTER(block, NULL);
    CHECK_POINTER(slots[0], NULL);
    CHECK_POINTER(slots[1], NULL);
}

static void sizes_are_rounded_to_64_in_order(void)
{
    const jitmem_buffer buffers[] = {{1, TEMP}, {32, TEMP}, {64, TEMP}, {2, TEMP}, {3, TEMP}};
    const int offsets[] = {0, 64, 128, 192, 256};
    check_layout(buffers, COUNT(buffers), 0, offsets, 320);
    check_layout(buffers, COUNT(buffers), JITMEM_BUFFERS_ANNOTATE_INITIALIZED, offsets, 320);
}

static void roles_decide_who_gets_room(void)
{
    const jitmem_buffer buffers[] = {
        {8, JITMEM_BUFFER_CONSTANT},
        {65, PARAMETER},
        {8, JITMEM_BUFFER_ON_STACK},
        {8, RESULT},
        {8, 0},
        {8, PARAMETER | RESULT},
        {8, TEMP},
    };
    const int without[] = {NO_ROOM, NO_ROOM, NO_ROOM, 0, NO_ROOM, 64, 128};
    const int with[] = {NO_ROOM, 0, NO_ROOM, 128, NO_ROOM, 192, 256};
    check_layout(buffers, COUNT(buffers), 0, without, 192);
    check_layout(buffers, COUNT(buffers), JITMEM_BUFFERS_ENTRY_PARAMETERS, with, 320);
}

static void an_empty_buffer_gets_the_current_position(void)
{
    const jitmem_buffer buffers[] = {{0, TEMP}, {1, TEMP}, {0, RESULT}};
    check_layout(buffers, COUNT(buffers), 0, (const int[]){0, 0, 64}, 64);
}

static void a_total_of_zero_gives_null(void)
{
    const jitmem_buffer buffers[] = {{0, TEMP}, {SIZE_MAX, PARAMETER}};
    check_layout(buffers, COUNT(buffers), 0, (const int[]){NO_ROOM, NO_ROOM}, 0);
    check_layout(NULL, 0, 0, NULL, 0);
}

static void overflow_is_out_of_memory(void)
{
    const size_t half = SIZE_MAX / 2 + 1;
    check_refused((const jitmem_buffer[]){{1, TEMP}, {SIZE_MAX - 62, TEMP}}, 0, -ENOMEM);
    check_refused((const jitmem_buffer[]){{1, TEMP}, {SIZE_MAX - 63, TEMP}}, 0, -ENOMEM);
    check_refused((const jitmem_buffer[]){{half, TEMP}, {half, RESULT}}, 0, -ENOMEM);
}

static void a_block_that_cannot_be_had_is_out_of_memory(void)
{
    skip_under_sanitizer("the sanitizer aborts on a huge allocation");
    const jitmem_buffer buffer = {SIZE_MAX - MIB, TEMP};
    void *slot = &slot;
    void *block = &block;
    CHECK_RESULT(jitmem_buffers_allocate(&buffer, 1, 0, &slot, &block), -ENOMEM);
    CHECK_POINTER(slot, NULL);
    CHECK_POINTER(block, NULL);
}

static void unknown_flags_and_roles_are_refused(void)
{
    for (unsigned flag = 1; flag; flag <<= 1)
        if (flag != JITMEM_BUFFERS_ENTRY_PARAMETERS && flag != JITMEM_BUFFERS_ANNOTATE_INITIALIZED)
            check_refused((const jitmem_buffer[]){{1, TEMP}, {1, TEMP}}, flag, -EINVAL);
    for (unsigned role = RESULT << 1; role; role <<= 1)
        check_refused((const jitmem_buffer[]){{1, TEMP}, {1, TEMP | role}}, 0, -EINVAL);
}

static void null_arguments_are_refused(void)
{
    const jitmem_buffer buffer = {1, TEMP};
    void *pointer = NULL;
    check_refused(NULL, 0, -EINVAL);
    CHECK_RESULT(jitmem_buffers_size(&buffer, 1, 0, NULL), -EINVAL);
    CHECK_RESULT(jitmem_buffers_allocate(&buffer, 1, 0, NULL, &pointer), -EINVAL);
    CHECK_RESULT(jitmem_buffers_allocate(&buffer, 1, 0, &pointer, NULL), -EINVAL);
}

static const test_case cases[] = {
    CASE(sizes_are_rounded_to_64_in_order),
    CASE(roles_decide_who_gets_room),
    CASE(an_empty_buffer_gets_the_current_position),
    CASE(a_total_of_zero_gives_null),
    CASE(overflow_is_out_of_memory),
    CASE(a_block_that_cannot_be_had_is_out_of_memory),
    CASE(unknown_flags_and_roles_are_refused),
    CASE(null_arguments_are_refused),
};

TEST_MAIN(cases, .ignores_backend = true)
