/* Shorthands that keep the cases down to what they are about. */
#include "test.h"

#include <sys/mman.h>

jitmem_mapper *new_mapper_with(jitmem_mapper_options options)
{
    jitmem_mapper *mapper = NULL;
    options.struct_size = sizeof options;
    CHECK_OK(jitmem_mapper_new(TEST_NAME, &options, &mapper));
    return mapper;
}

jitmem_mapper *new_mapper(void)
{
    return new_named_mapper(TEST_NAME);
}

jitmem_mapper *new_named_mapper(const char *name)
{
    jitmem_mapper *mapper = NULL;
    CHECK_OK(jitmem_mapper_new(name, NULL, &mapper));
    return mapper;
}

jitmem_mapper *warmed(jitmem_mapper *mapper)
{
    for (int round = 0; round < 2; round++) {
        jitmem_block block;
        CHECK_OK(jitmem_allocate(mapper, JITMEM_RWDATA, 1, NULL, JITMEM_WRITE, &block));
        CHECK_OK(jitmem_release(mapper, &block));
    }
    CHECK_OK(jitmem_mapper_trim(mapper));
    return mapper;
}

jitmem_mapper_stats stats_of(const jitmem_mapper *mapper)
{
    jitmem_mapper_stats stats = {.struct_size = sizeof stats};
    CHECK_OK(jitmem_mapper_get_stats(mapper, &stats));
    return stats;
}

jitmem_block new_block(jitmem_mapper *mapper, size_t size)
{
    jitmem_block block;
    CHECK_OK(jitmem_allocate(mapper, JITMEM_CODE, size, NULL, READ_WRITE, &block));
    return block;
}

jitmem_block new_function(jitmem_mapper *mapper, int value)
{
    const jitmem_block block = new_block(mapper, CODE_SIZE);
    set_function(mapper, block, value);
    return block;
}

void set_function(jitmem_mapper *mapper, jitmem_block range, int value)
{
    CHECK_OK(jitmem_protect(mapper, range, READ_WRITE));
    code_write(range.base, value);
    CHECK_OK(jitmem_protect(mapper, range, READ_EXEC));
    CHECK_INT(code_run(range.base), value);
}

jitmem_block part_of(jitmem_block block, size_t offset, size_t size)
{
    return (jitmem_block){(char *)block.base + offset, size};
}

jitmem_block page_of(jitmem_block block, size_t index)
{
    return part_of(block, index * PAGE, PAGE);
}

size_t distance_to(jitmem_block block, const void *address)
{
    const uintptr_t from = (uintptr_t)address;
    const uintptr_t first = (uintptr_t)block.base;
    const uintptr_t last = first + block.size - 1;
    const size_t below = from > first ? from - first : 0;
    const size_t above = last > from ? last - from : 0;
    return below > above ? below : above;
}

jitmem_block map_foreign(size_t size)
{
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    CHECK(base != MAP_FAILED);
    return (jitmem_block){base, size};
}

size_t random_below(uint64_t *seed, size_t bound)
{
    /* Knuth's linear congruential generator for MMIX; only its high bits are good. */
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*seed >> 33) % bound;
}

void need_to_survive_without_mappings(void)
{
    skip_under_sanitizer("the sanitizer dies when it cannot map memory");
    if (is_emulated())
        test_skip("the emulator hangs when it cannot map memory for itself");
}

jitmem_block use_up_mappings(void)
{
    need_to_survive_without_mappings();
    const size_t pages = 70000;
    const jitmem_block region = map_foreign(pages * PAGE);
    for (size_t page = 0; page < pages; page++) {
        if (mprotect(page_of(region, page).base, PAGE, page % 2 ? PROT_READ : PROT_NONE) != 0) {
            CHECK_INT(errno, ENOMEM);
            return region;
        }
    }
    test_skip("this system allows more than %zu mappings", pages);
}
