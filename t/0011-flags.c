/* A flag works only where it belongs. Anywhere else it is refused, with advice. */
#include "lib/engines.h"

enum { MAPPER = 1, BLOCK = 2, POOL = 4, ENGINE = 8, LAYOUT = 16, PROTECTION = 32 };

static const struct {
    unsigned value, places;
    const char *advice;
} flags[] = {
    {JITMEM_ALLOW_WX, MAPPER, "to the mapper"},
    {JITMEM_REQUIRE_NAME, MAPPER, "to the mapper"},
    {JITMEM_NO_CACHE, MAPPER, "to the mapper"},
    {JITMEM_TOOL_PERF, MAPPER | ENGINE, "to the mapper or the engine"},
    {JITMEM_TOOL_PERFMAP, MAPPER | ENGINE, "to the mapper or the engine"},
    {JITMEM_TOOL_JITDUMP, MAPPER | ENGINE, "to the mapper or the engine"},
    {JITMEM_TOOL_GDB, MAPPER | ENGINE, "to the mapper or the engine"},
    {JITMEM_HUGE_PAGES, BLOCK | POOL, "to a block or a pool"},
    {JITMEM_POOL_HUGE_PAGES, BLOCK | POOL, "to a block or a pool"},
    {JITMEM_FORK_OMIT, BLOCK | POOL, "to a block or a pool"},
    {JITMEM_POOL_WRITE_VIEW, POOL, "to a pool"},
    {JITMEM_ENGINE_LINK_ONLY, ENGINE, "to the engine"},
    {JITMEM_ENGINE_NO_PROCESS, ENGINE, "to the engine"},
    {JITMEM_ENGINE_NO_UNWIND, ENGINE, "to the engine"},
    {JITMEM_ENGINE_KEEP_INPUTS, ENGINE, "to the engine"},
    {JITMEM_ENGINE_WHOLE_ARCHIVES, ENGINE, "to the engine"},
    {JITMEM_BUFFERS_ENTRY_PARAMETERS, LAYOUT, "of buffers"},
    {JITMEM_BUFFERS_ANNOTATE_INITIALIZED, LAYOUT, "of buffers"},
    {JITMEM_READ, PROTECTION, "a protection"},
    {JITMEM_WRITE, PROTECTION, "a protection"},
    {JITMEM_EXEC, PROTECTION, "a protection"},
    {JITMEM_STRATEGY_DUAL, PROTECTION, "strategy"},
    {JITMEM_STRATEGY_FLIP, PROTECTION, "strategy"},
    {JITMEM_BUFFER_ENTRY_PARAMETER, 0, "role"},
    {JITMEM_BUFFER_RESULT, 0, "role"},
};

/* Gives the call every bit that does not belong in its place. */
static void check_place(unsigned place, int (*call_with)(unsigned flags))
{
    unsigned known = 0;
    for (size_t i = 0; i < COUNT(flags); i++) {
        test_context("flag 0x%x", flags[i].value);
        if (flags[i].places & place) {
            known |= flags[i].value;
            continue;
        }
        CHECK_RESULT(call_with(flags[i].value), -EINVAL);
        CHECK_MESSAGE(flags[i].advice);
    }
    for (unsigned bit = 1; bit; bit <<= 1) {
        test_context("bit 0x%x", bit);
        if (!(bit & known))
            CHECK_RESULT(call_with(bit), -EINVAL);
    }
}

static int make_mapper(unsigned given)
{
    jitmem_mapper *mapper;
    return jitmem_mapper_new(TEST_NAME, &(jitmem_mapper_options){.flags = given}, &mapper);
}

static int make_rtdyld(unsigned given)
{
    jitmem_rtdyld *memory;
    return jitmem_rtdyld_new(TEST_NAME, given, &memory);
}

static int make_block(unsigned given)
{
    jitmem_block block;
    return jitmem_allocate_with(case_mapper(), JITMEM_CODE, 1, READ_WRITE,
                                &(jitmem_block_options){.flags = given}, &block);
}

static int make_protected_block(unsigned given)
{
    jitmem_block block;
    return jitmem_allocate(case_mapper(), JITMEM_CODE, 1, NULL, given, &block);
}

static int make_pool(unsigned given)
{
    jitmem_pool *pool;
    return jitmem_pool_new(case_mapper(), &(jitmem_pool_options){.flags = given}, &pool);
}

static int make_engine(unsigned given)
{
    return LOAD_RESULT("tiny.o", .flags = given);
}

static int make_layout(unsigned given)
{
    size_t bytes;
    return jitmem_buffers_size(NULL, 0, given, &bytes);
}

static void of_mappers(void)
{
    check_place(MAPPER, make_mapper);
    check_place(MAPPER, make_rtdyld);
}

static void of_blocks(void)
{
    check_place(BLOCK, make_block);
    check_place(PROTECTION, make_protected_block);
}

static void of_pools(void)
{
    check_place(POOL, make_pool);
}

static void of_engines(void)
{
    check_place(ENGINE, make_engine);
}

static void of_layouts(void)
{
    check_place(LAYOUT, make_layout);
}

static const test_case cases[] = {
    CASE(of_mappers), CASE(of_blocks), CASE(of_pools), CASE(of_engines), CASE(of_layouts),
};

TEST_MAIN(cases, .ignores_backend = true)
