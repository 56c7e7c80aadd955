/* Under PR_SET_MDWE, code runs from copies. They cost neither memory nor mappings for long. */
#include "fixtures/views/settings.h"

#include <sys/mman.h>
#include <unistd.h>

static jitmem_mapper *mapper;

static jitmem_block pages_of(jitmem_block block, size_t first, size_t count)
{
    return part_of(block, first * PAGE, count * PAGE);
}

/* Page i returns i. */
static jitmem_block new_written_block(size_t pages, unsigned flags)
{
    jitmem_block block;
    CHECK_OK(jitmem_allocate_with(mapper, JITMEM_CODE, pages * PAGE, READ_WRITE,
                                  BLOCK_OPTIONS(.flags = flags), &block));
    for (size_t page = 0; page < pages; page++)
        code_write(page_of(block, page).base, (int)page);
    return block;
}

static unsigned long long file_of(jitmem_block block, size_t page)
{
    mapping found;
    CHECK(mapping_find(page_of(block, page).base, &found));
    return found.inode;
}

enum { PAGES = 128, KEPT = 8 };

/* One copy, of which only the last pages are kept. The last of all gets prot. */
static jitmem_block thin_out(unsigned flags, unsigned prot, unsigned long long *old_file)
{
    deny_exec_by_mdwe();
    mapper = new_mapper();
    const jitmem_block block = new_written_block(PAGES, flags);
    CHECK_OK(jitmem_protect(mapper, block, READ_EXEC));
    *old_file = file_of(block, 0);
    CHECK_OK(jitmem_protect(mapper, page_of(block, PAGES - 1), prot));
    CHECK_OK(jitmem_discard(mapper, pages_of(block, 0, PAGES - KEPT)));
    for (size_t page = PAGES - KEPT; page < PAGES - 1; page++)
        CHECK_INT(code_run(page_of(block, page).base), (int)page);
    return block;
}

static void check_last_page(jitmem_block block)
{
    CHECK_OK(jitmem_protect(mapper, page_of(block, PAGES - 1), READ_EXEC));
    CHECK_INT(code_run(page_of(block, PAGES - 1).base), PAGES - 1);
    jitmem_mapper_free(mapper);
}

static void a_copy_that_is_mostly_discarded_gives_up_its_file(void)
{
    unsigned long long old_file;
    const jitmem_block block = thin_out(0, JITMEM_READ, &old_file);
    for (size_t page = PAGES - KEPT; page < PAGES; page++)
        CHECK(file_of(block, page) != old_file);
    CHECK(!can_run(page_of(block, PAGES - 1).base));
    check_last_page(block);
}

static void an_inaccessible_page_of_such_a_copy_keeps_its_code(void)
{
    unsigned long long old_file;
    const jitmem_block block = thin_out(0, JITMEM_NONE, &old_file);
    CHECK(!can_read(page_of(block, PAGES - 1).base));
    check_last_page(block);
}

static void a_writable_page_of_such_a_copy_stays_writable(void)
{
    unsigned long long old_file;
    const jitmem_block block = thin_out(0, READ_WRITE, &old_file);
    CHECK(can_write(page_of(block, PAGES - 1).base));
    check_last_page(block);
}

static void the_rest_of_an_omitted_copy_is_still_kept_from_children(void)
{
    unsigned long long old_file;
    const jitmem_block block = thin_out(JITMEM_FORK_OMIT, READ_EXEC, &old_file);
    const pid_t child = test_fork();
    if (child == 0) {
        CHECK(!can_read(page_of(block, PAGES - 1).base));
        _exit(0);
    }
    test_wait(child);
    check_last_page(block);
}

static void code_that_the_host_has_made_unrunnable_is_made_to_run_again(void)
{
    deny_exec_by_mdwe();
    mapper = new_mapper();
    const jitmem_block block = new_function(mapper, 1);
    CHECK_SYSTEM(mprotect(block.base, block.size, PROT_READ));
    CHECK_OK(jitmem_protect(mapper, block, READ_EXEC));
    CHECK_INT(code_run(block.base), 1);
    jitmem_mapper_free(mapper);
}

/* From about this many on, the library counts each mapping. */
static void make_many_copies(void)
{
    enum { COPIES = 2000 };
    if (PAGE > 16 * KIB)
        test_skip("with this page size, so many copies take too much memory");
    deny_exec_by_mdwe();
    mapper = new_mapper();
    const jitmem_block block = new_block(mapper, PAGE * 2 * COPIES);
    for (size_t i = 0; i < COPIES; i++)
        set_function(mapper, page_of(block, 2 * i), 1);
}

static void among_many_copies_a_discard_adds_few_mappings(void)
{
    make_many_copies();
    const jitmem_block block = new_written_block(PAGES, 0);
    CHECK_OK(jitmem_protect(mapper, block, READ_EXEC));
    const size_t before = mapping_count("");
    for (size_t page = 0; page < PAGES; page += 3)
        CHECK_OK(jitmem_discard(mapper, page_of(block, page)));
    CHECK_OK(jitmem_discard(mapper, page_of(block, PAGES - 1)));
    CHECK_AT_MOST(mapping_count(""), before + PAGES / 3);
    for (size_t page = 0; page < PAGES - 1; page++) {
        if (page % 3 == 0)
            CHECK_FILLED(page_of(block, page).base, PAGE, 0);
        else
            CHECK_INT(code_run(page_of(block, page).base), (int)page);
    }
    jitmem_mapper_free(mapper);
}

static void among_many_copies_neighbours_keep_what_sets_them_apart(void)
{
    enum { BLOCKS = 24 };
    make_many_copies();
    jitmem_block blocks[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = new_written_block(2, i % 2 ? JITMEM_FORK_OMIT : 0);
    for (size_t i = 0; i < BLOCKS; i++) {
        CHECK_OK(jitmem_protect(mapper, blocks[i], READ_EXEC));
        CHECK_OK(jitmem_protect(mapper, page_of(blocks[i], 0), JITMEM_READ));
    }
    for (size_t i = 0; i < BLOCKS; i++)
        set_function(mapper, page_of(blocks[i], 1), (int)i);
    const pid_t child = test_fork();
    for (size_t i = 0; i < BLOCKS; i++) {
        CHECK(!can_run(blocks[i].base));
        if (child == 0 && i % 2)
            CHECK(!can_read(page_of(blocks[i], 1).base));
        else
            CHECK_INT(code_run(page_of(blocks[i], 1).base), (int)i);
    }
    if (child == 0)
        _exit(0);
    test_wait(child);
    jitmem_mapper_free(mapper);
}

static void among_many_copies_a_pools_trim_adds_few_mappings(void)
{
    make_many_copies();
    jitmem_pool *pool = NULL;
    CHECK_OK(jitmem_pool_new(mapper, POOL_OPTIONS(.strategy = JITMEM_STRATEGY_REPLACE), &pool));
    function functions[PAGES];
    add_functions(pool, functions, PAGES, PAGE);
    const size_t before = mapping_count("");
    for (size_t i = 1; i < PAGES; i += 2)
        release_function(pool, &functions[i]);
    CHECK_OK(jitmem_pool_trim(pool));
    CHECK_AT_MOST(mapping_count(""), before + PAGES / 3);
    check_functions(functions, PAGES);
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

/* The others have the same code, and /dev/shm may be small. */
static bool is_memfd(void)
{
    return backend_is("memfd") && backend_has_names();
}

static const test_case cases[] = {
    CASE_IF(a_copy_that_is_mostly_discarded_gives_up_its_file, backend_has_names),
    CASE_IF(an_inaccessible_page_of_such_a_copy_keeps_its_code, backend_has_names),
    CASE_IF(a_writable_page_of_such_a_copy_stays_writable, backend_has_names),
    CASE_IF(the_rest_of_an_omitted_copy_is_still_kept_from_children, backend_has_names),
    CASE_IF(code_that_the_host_has_made_unrunnable_is_made_to_run_again, backend_has_names),
    CASE_IF(among_many_copies_a_discard_adds_few_mappings, is_memfd),
    CASE_IF(among_many_copies_neighbours_keep_what_sets_them_apart, is_memfd),
    CASE_IF(among_many_copies_a_pools_trim_adds_few_mappings, is_memfd),
};

TEST_MAIN(cases)
