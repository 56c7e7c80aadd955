/* The contract of jitmem_protect, and W^X, held against real faults. */
#include "lib/test.h"

enum { WX = JITMEM_WRITE | JITMEM_EXEC };

static void every_change_takes_effect_and_keeps_contents(void)
{
    jitmem_mapper *mapper = NEW_MAPPER(.flags = JITMEM_ALLOW_WX);
    const jitmem_block block = new_function(mapper, 123456789);
    for (unsigned pair = 0; pair < 64; pair++) {
        const unsigned prot = pair % 8;
        if (!system_has(for_writable_code()) && (pair / 8 >= WX || prot >= WX))
            continue;
        test_context("from %u to %u", pair / 8, prot);
        CHECK_OK(jitmem_protect(mapper, block, pair / 8));
        CHECK_OK(jitmem_protect(mapper, block, prot));
        CHECK_INT(can_read(block.base), prot != JITMEM_NONE);
        CHECK_INT(can_write(block.base), (prot & JITMEM_WRITE) != 0);
        CHECK_INT(can_run(block.base), (prot & JITMEM_EXEC) != 0);
        if (prot & JITMEM_EXEC)
            CHECK_INT(code_run(block.base), 123456789);
    }
    jitmem_mapper_free(mapper);
}

static void a_range_covers_the_pages_it_touches(void)
{
    const struct {
        size_t offset;
        size_t size;
        const char *pages;
    } ranges[] = {
        {0, 1, "rwww"},
        {PAGE - 1, 1, "rwww"},
        {PAGE - 1, 2, "rrww"},
        {PAGE, PAGE, "wrww"},
        {PAGE + 1, PAGE, "wrrw"},
        {4 * PAGE - 1, 1, "wwwr"},
        {1, 4 * PAGE - 1, "rrrr"},
        {PAGE + 1, 0, "wwww"},
    };
    jitmem_mapper *mapper = new_mapper();
    for (size_t i = 0; i < COUNT(ranges); i++) {
        const jitmem_block block = new_block(mapper, 4 * PAGE);
        CHECK_OK(
            jitmem_protect(mapper, part_of(block, ranges[i].offset, ranges[i].size), JITMEM_READ));
        char pages[5] = "";
        for (size_t page = 0; page < 4; page++)
            pages[page] = can_write(page_of(block, page).base) ? 'w' : 'r';
        CHECK_STRING(pages, ranges[i].pages);
    }
    CHECK_OK(jitmem_protect(mapper, (jitmem_block){NULL, 0}, READ_EXEC));
    jitmem_mapper_free(mapper);
}

static void any_purpose_splits_into_code_and_data(void)
{
    jitmem_mapper *mapper = new_mapper();
    for (jitmem_purpose purpose = JITMEM_CODE; purpose <= JITMEM_RWDATA; purpose++) {
        jitmem_block block;
        CHECK_OK(jitmem_allocate(mapper, purpose, 3 * PAGE, NULL, READ_WRITE, &block));
        code_write(page_of(block, 0).base, 1);
        code_write(page_of(block, 2).base, 2);
        set_function(mapper, part_of(block, PAGE + 16, CODE_SIZE), 3);
        CHECK_OK(jitmem_protect(mapper, page_of(block, 0), JITMEM_READ));
        CHECK(!can_run(page_of(block, 0).base) && !can_write(page_of(block, 0).base));
        CHECK(!can_run(page_of(block, 2).base) && can_write(page_of(block, 2).base));
        CHECK_OK(jitmem_release(mapper, &block));
    }
    jitmem_mapper_free(mapper);
}

static void rewritten_code_is_never_stale(void)
{
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block block = new_block(mapper, PAGE);
    for (int value = 0; value < 500; value++)
        set_function(mapper, block, value * 4099);
    jitmem_mapper_free(mapper);
}

static void ranges_that_leave_a_block_are_refused(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_block blocks[64]; /* enough that many are neighbours */
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = new_block(mapper, PAGE);
    for (size_t i = 0; i < COUNT(blocks); i++) {
        char *base = blocks[i].base;
        const jitmem_block ranges[] = {{base, PAGE + 1},
                                       {base - 1, 2},
                                       {base + PAGE - 1, 2},
                                       {base, SIZE_MAX},
                                       {base + 2, SIZE_MAX}};
        for (size_t range = 0; range < COUNT(ranges); range++)
            CHECK_RESULT(jitmem_protect(mapper, ranges[range], JITMEM_NONE), -EINVAL);
    }
    for (size_t i = 0; i < COUNT(blocks); i++)
        CHECK(can_write(blocks[i].base));
    jitmem_mapper_free(mapper);
}

static void foreign_and_released_ranges_are_refused(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_mapper *other = new_mapper();
    const jitmem_block foreign[] = {new_block(other, PAGE), map_foreign(PAGE)};
    for (size_t i = 0; i < COUNT(foreign); i++) {
        CHECK_RESULT(jitmem_protect(mapper, foreign[i], JITMEM_NONE), -EINVAL);
        CHECK(can_write(foreign[i].base));
    }
    CHECK_RESULT(jitmem_protect(mapper, (jitmem_block){NULL, 1}, JITMEM_READ), -EINVAL);
    jitmem_block block = new_function(mapper, 1);
    const jitmem_block released = block;
    CHECK_OK(jitmem_release(mapper, &block));
    CHECK_RESULT(jitmem_protect(mapper, released, READ_EXEC), -EINVAL);
    CHECK(!can_run(released.base));
    jitmem_mapper_free(other);
    jitmem_mapper_free(mapper);
}

static void write_with_exec_is_refused_by_default(void)
{
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block live = new_function(mapper, 7);
    for (unsigned prot = JITMEM_WRITE | JITMEM_EXEC; prot < 8; prot++) {
        jitmem_block block;
        CHECK_RESULT(jitmem_allocate(mapper, JITMEM_CODE, 1, NULL, prot, &block), -EPERM);
        CHECK_RESULT(jitmem_protect(mapper, live, prot), -EPERM);
        CHECK_CONTAINS(jitmem_last_error(), "JITMEM_ALLOW_WX");
    }
    CHECK(!can_write(live.base));
    CHECK_INT(code_run(live.base), 7);
    jitmem_mapper_free(mapper);
}

static void write_with_exec_can_be_allowed(void)
{
    need(WRITABLE_CODE);
    jitmem_mapper *mapper = NEW_MAPPER(.flags = JITMEM_ALLOW_WX);
    jitmem_block block;
    CHECK_OK(jitmem_allocate(mapper, JITMEM_CODE, 1, NULL, READ_WRITE | JITMEM_EXEC, &block));
    code_write(block.base, 8);
    __builtin___clear_cache(block.base, (char *)block.base + CODE_SIZE);
    CHECK_INT(code_run(block.base), 8);
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {
    CASE(every_change_takes_effect_and_keeps_contents),
    CASE(a_range_covers_the_pages_it_touches),
    CASE(any_purpose_splits_into_code_and_data),
    CASE(rewritten_code_is_never_stale),
    CASE(ranges_that_leave_a_block_are_refused),
    CASE(foreign_and_released_ranges_are_refused),
    CASE(write_with_exec_is_refused_by_default),
    CASE(write_with_exec_can_be_allowed),
};

TEST_MAIN(cases)
