/* Running out of address space or of mappings is an error, and harms nothing that exists. */
#include "lib/test.h"

#include <sys/mman.h>

static void address_space_runs_out(void)
{
    skip_under_sanitizer("the sanitizer needs unlimited address space");
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block early = new_function(mapper, 1);
    const size_t room = 32 * MIB;
    const rlim_t old = set_limit(RLIMIT_AS, mapping_bytes("") + room);
    jitmem_block block;
    CHECK_RESULT(jitmem_allocate(mapper, JITMEM_CODE, 2 * room, NULL, 0, &block), -ENOMEM);

    jitmem_block last = {0};
    size_t total = 0;
    int result = 0;
    while ((result = jitmem_allocate(mapper, JITMEM_CODE, PAGE, NULL, READ_WRITE, &block)) == 0) {
        last = block;
        total += block.size;
        CHECK_AT_MOST(total, 2 * room);
    }
    CHECK_RESULT(result, -ENOMEM);
    CHECK_AT_LEAST(total, room / 2);
    CHECK_SIZE(stats_of(mapper).live_bytes[JITMEM_CODE], early.size + total);
    CHECK_INT(code_run(early.base), 1);
    CHECK_OK(jitmem_release(mapper, &last));
    new_function(mapper, 2);
    set_limit(RLIMIT_AS, old);
    jitmem_mapper_free(mapper);
}

static void protect_and_release_need_no_address_space(void)
{
    need(for_code_in_place());
    skip_under_sanitizer("the sanitizer needs unlimited address space");
    jitmem_mapper *mapper = NEW_MAPPER(.flags = JITMEM_NO_CACHE);
    jitmem_block block = new_block(mapper, MIB), other;
    set_function(mapper, page_of(block, 0), 0); /* takes heap, for which musl needs addresses */
    const rlim_t old = set_limit(RLIMIT_AS, mapping_bytes("") - MIB / 4);
    CHECK_RESULT(jitmem_allocate(mapper, JITMEM_CODE, PAGE, NULL, 0, &other), -ENOMEM);
    CHECK_CONTAINS(jitmem_last_error(), "RLIMIT_AS");
    set_function(mapper, page_of(block, 1), 1);
    CHECK_OK(jitmem_release(mapper, &block));
    new_function(mapper, 2);
    set_limit(RLIMIT_AS, old);
    jitmem_mapper_free(mapper);
}

static void writable_memory_runs_out_in_protect(void)
{
    skip_under_sanitizer("the sanitizer needs unlimited writable memory");
    jitmem_mapper *mapper = new_mapper();
    jitmem_block block;
    CHECK_OK(jitmem_allocate(mapper, JITMEM_CODE, 256 * MIB, NULL, JITMEM_READ, &block));
    set_function(mapper, page_of(block, 0), 1); /* the kernel changes it, and fails further on */
    const rlim_t old = set_limit(RLIMIT_DATA, 128 * MIB);
    const int result = jitmem_protect(mapper, block, READ_WRITE);
    if (result == 0)
        test_skip("this system does not count mappings toward RLIMIT_DATA");
    CHECK_RESULT(result, -ENOMEM);
    CHECK_CONTAINS(jitmem_last_error(), "RLIMIT_DATA");
    CHECK(can_read(block.base) && !can_write(block.base));
    CHECK_INT(code_run(block.base), 1);
    set_function(mapper, page_of(block, 0), 2);
    set_limit(RLIMIT_DATA, old);
    jitmem_mapper_free(mapper);
}

static void the_same_where_code_cannot_get_its_permission_back(void)
{
    deny_exec_by_mdwe();
    writable_memory_runs_out_in_protect();
}

static void protect_itself_uses_up_the_mappings(void)
{
    need_to_survive_without_mappings();
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block early = new_function(mapper, 1);
    const size_t pages = 70000;
    jitmem_block block;
    CHECK_OK(jitmem_allocate(mapper, JITMEM_CODE, pages * PAGE, NULL, JITMEM_NONE, &block));
    int result = 0;
    for (size_t page = 1; result == 0; page += 2) {
        if (page >= pages)
            test_skip("this system allows more than %zu mappings", pages);
        result = jitmem_protect(mapper, page_of(block, page), JITMEM_READ);
    }
    CHECK_RESULT(result, -ENOMEM);
    CHECK_CONTAINS(jitmem_last_error(), "max_map_count");
    CHECK_INT(code_run(early.base), 1);
    CHECK_OK(jitmem_release(mapper, &block));
    new_function(mapper, 2);
    jitmem_mapper_free(mapper);
}

static void a_failed_protect_leaves_the_old_protections(void)
{
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block early = new_function(mapper, 1);
    const jitmem_block block = new_block(mapper, 64 * PAGE); /* no page is a mapping by itself */
    const jitmem_block filler = use_up_mappings();
    CHECK_RESULT(jitmem_protect(mapper, page_of(block, 1), READ_EXEC), -ENOMEM);
    CHECK_CONTAINS(jitmem_last_error(), "max_map_count");
    for (size_t page = 0; page < 3; page++)
        CHECK(can_write(page_of(block, page).base));
    CHECK_INT(code_run(early.base), 1);
    CHECK_SYSTEM(munmap(filler.base, filler.size));
    set_function(mapper, page_of(block, 1), 2);
    jitmem_mapper_free(mapper);
}

static void a_failed_release_leaves_the_block_live(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_block blocks[200];
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = new_function(mapper, (int)i);
    const jitmem_block filler = use_up_mappings();
    size_t failures = 0;
    for (size_t i = COUNT(blocks) / 2; i < COUNT(blocks); i += 2) {
        const void *code = blocks[i].base;
        const int result = jitmem_release(mapper, &blocks[i]);
        CHECK_RESULT(result, blocks[i].base ? -ENOMEM : 0);
        CHECK_INT(can_run(code), result != 0);
        failures += result ? 1 : 0;
    }
    CHECK_AT_LEAST(failures, 1);
    CHECK_SIZE(stats_of(mapper).live_blocks, COUNT(blocks) / 4 * 3 + failures);
    CHECK_SYSTEM(munmap(filler.base, filler.size));
    for (size_t i = 0; i < COUNT(blocks); i++) {
        if (blocks[i].base)
            CHECK_INT(code_run(blocks[i].base), (int)i);
        CHECK_OK(jitmem_release(mapper, &blocks[i]));
    }
    jitmem_mapper_free(mapper);
}

static void allocation_fails_cleanly_without_mappings(void)
{
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block early = new_function(mapper, 1);
    const jitmem_block filler = use_up_mappings();
    size_t count = 0;
    int result = 0;
    for (jitmem_block block; result == 0 && count < 100; count++)
        result = jitmem_allocate(mapper, JITMEM_CODE, 2 * MIB, NULL,
                                 count % 2 ? JITMEM_READ : READ_WRITE, &block);
    CHECK_RESULT(result, -ENOMEM);
    CHECK_SIZE(stats_of(mapper).live_blocks, count);
    CHECK_INT(code_run(early.base), 1);
    CHECK_SYSTEM(munmap(filler.base, filler.size));
    new_function(mapper, 2);
    jitmem_mapper_free(mapper);
}

static bool on_anon(void)
{
    return backend_is("anon");
}

/* Anonymous blocks of two mappers merge, so that one's cannot go without a split. */
static void what_a_freed_mapper_could_not_unmap_goes_later(void)
{
    jitmem_mapper *mappers[] = {new_mapper(), new_mapper()};
    jitmem_block blocks[16];
    for (size_t i = 0; i < COUNT(blocks); i++)
        CHECK_OK(jitmem_allocate(mappers[i % 2], JITMEM_CODE, MIB, NULL, READ_WRITE, &blocks[i]));
    const jitmem_block filler = use_up_mappings();
    jitmem_mapper_free(mappers[1]);
    size_t left = 0;
    for (size_t i = 1; i < COUNT(blocks); i += 2)
        left += can_read(blocks[i].base);
    CHECK_SYSTEM(munmap(filler.base, filler.size));
    if (left == 0)
        test_skip("the blocks did not merge");
    CHECK_OK(jitmem_mapper_trim(mappers[0]));
    for (size_t i = 0; i < COUNT(blocks); i++)
        CHECK_INT(can_read(blocks[i].base), i % 2 == 0);
    jitmem_mapper_free(mappers[0]);
}

static const test_case cases[] = {
    CASE(address_space_runs_out),
    CASE(protect_and_release_need_no_address_space),
    CASE(writable_memory_runs_out_in_protect),
    CASE_IF(the_same_where_code_cannot_get_its_permission_back, backend_survives_hardening),
    CASE(protect_itself_uses_up_the_mappings),
    CASE(a_failed_protect_leaves_the_old_protections),
    CASE(a_failed_release_leaves_the_block_live),
    CASE(allocation_fails_cleanly_without_mappings),
    CASE_IF(what_a_freed_mapper_could_not_unmap_goes_later, on_anon),
};

TEST_MAIN(cases)
