/* The work of protect and discard follows the range, and not the block. */
#include "fixtures/views/settings.h"

#include <stdio.h>

static size_t bytes_written(void)
{
    FILE *file = fopen("/proc/self/io", "r");
    if (!file)
        test_skip("cannot open /proc/self/io: %s", strerror(errno));
    char figure[32];
    CHECK_INT(fscanf(file, "%*s %*s wchar: %31s", figure), 1); /* gVisor misspells the first */
    CHECK_SYSTEM(fclose(file));
    return strtoul(figure, NULL, 10);
}

/* A copy is either written to a file or faulted in. */
static size_t bytes_copied(void)
{
    struct rusage usage;
    CHECK_SYSTEM(getrusage(RUSAGE_SELF, &usage));
    return bytes_written() + (size_t)usage.ru_minflt * PAGE;
}

SCRATCH_CASE(a_page_costs_little_in_a_large_block)
{
    if (is_emulated())
        test_skip("the emulator's own faults would be counted");
    jitmem_mapper *mapper = new_setting_mapper(0);
    const size_t pages = 1024;
    const jitmem_block block = new_block(mapper, pages * PAGE);
    memset(block.base, FILLER, block.size);
    for (size_t page = 0; page < pages; page += 64)
        CHECK_OK(jitmem_name_code(mapper, page_of(block, page), "function"));
    CHECK_OK(jitmem_protect(mapper, block, READ_EXEC));
    for (size_t page = 64; page < pages; page += 256) {
        const size_t before = bytes_copied();
        CHECK_OK(jitmem_protect(mapper, page_of(block, page), READ_WRITE));
        code_write(page_of(block, page).base, (int)page);
        CHECK_OK(jitmem_protect(mapper, block, READ_EXEC));
        CHECK_OK(jitmem_protect(mapper, block, READ_EXEC));
        CHECK_OK(jitmem_discard(mapper, page_of(block, page + 1)));
        CHECK_AT_MOST(bytes_copied() - before, block.size / 8);
        CHECK_INT(code_run(page_of(block, page).base), (int)page);
        CHECK_FILLED(page_of(block, page + 1).base, PAGE, 0);
        CHECK_FILLED(page_of(block, page + 2).base, PAGE, FILLER);
    }
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {CASE_IF(a_page_costs_little_in_a_large_block, can_protect)};

TEST_MAIN(cases, VARIANTS(settings))
