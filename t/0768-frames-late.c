/* An unwinder that is opened late gets the frames that there are, and hears when they go. */
#include "lib/details.h"
#include "lib/engines.h"

enum { LLVM, LIBUNWIND };
enum { SIZE = 48 };

static const test_variant unwinders[] = {{"libunwind.so.1", LLVM}, {"libunwind.so.8", LIBUNWIND}};

static frame_search search;
static jitmem_mapper *mapper;

static void describe(jitmem_block range)
{
    CHECK_OK(jitmem_describe_code(mapper, range, DETAILS(LEAF_FRAME)));
}

static jitmem_block new_described_block(void)
{
    const jitmem_block range = part_of(new_block(mapper, PAGE), 0, SIZE);
    describe(range);
    return range;
}

/* The library looks for unwinders whenever a block's function is described. */
static void open_unwinder(unsigned which)
{
    search = which == LLVM ? open_llvm_unwinder() : open_libunwind();
    new_described_block();
}

/* libgcc must not lose what the other gains. */
static void check_unwound(const void *start, bool is_known)
{
    void *inside = (void *)((uintptr_t)start + 2);
    CHECK_POINTER(search(inside), is_known ? start : NULL);
    CHECK_POINTER(unwound_at(inside), is_known ? start : NULL);
}

static void begin(void)
{
    need_frames();
    mapper = new_mapper();
}

static void a_pools_functions_from_before_and_after(void)
{
    begin();
    jitmem_pool *pool;
    CHECK_OK(jitmem_pool_new(mapper, NULL, &pool));
    void *functions[6];
    for (size_t i = 0; i < COUNT(functions); i++) {
        if (i == COUNT(functions) / 2)
            open_unwinder(test_variant_value());
        functions[i] = add_described(pool, SIZE, DETAILS(LEAF_FRAME)).base;
    }
    check_unwound(add_zeros(pool, SIZE, "frameless").base, false);
    for (size_t i = 0; i < COUNT(functions); i += 2)
        CHECK_OK(jitmem_pool_release(pool, functions[i]));
    for (size_t i = 0; i < COUNT(functions); i++)
        check_unwound(functions[i], i % 2);
    jitmem_pool_free(pool);
    check_unwound(functions[1], false);
    jitmem_mapper_free(mapper);
}

static void a_blocks_function_as_it_is_described_again_and_again(void)
{
    begin();
    const jitmem_block block = new_block(mapper, PAGE);
    describe(part_of(block, SIZE, SIZE));
    open_unwinder(test_variant_value());
    static const size_t starts[] = {SIZE, SIZE + 16, SIZE - 16, (size_t)4 * SIZE};
    for (size_t i = 0; i < COUNT(starts); i++) {
        const jitmem_block range = part_of(block, starts[i], SIZE);
        if (i > 0)
            describe(range);
        check_unwound(range.base, true);
        CHECK_OK(jitmem_name_code(mapper, range, "frameless"));
        check_unwound(range.base, false);
    }
    jitmem_mapper_free(mapper);
}

static void every_function_of_an_engine(void)
{
    begin();
    jitmem_engine *engine = LOAD("relay.o tiny.o", .mapper = mapper);
    const void *functions[] = {address_of(engine, "relay"), address_of(engine, "answer")};
    open_unwinder(test_variant_value());
    for (size_t i = 0; i < COUNT(functions); i++)
        check_unwound(functions[i], true);
    jitmem_engine_free(engine);
    for (size_t i = 0; i < COUNT(functions); i++)
        check_unwound(functions[i], false);
    jitmem_mapper_free(mapper);
}

/* If the first were told twice, it would keep the frame of a function that has gone. */
static void a_further_unwinder_changes_nothing_for_the_first(void)
{
    begin();
    jitmem_pool *pool;
    CHECK_OK(jitmem_pool_new(mapper, NULL, &pool));
    void *function = add_described(pool, SIZE, DETAILS(LEAF_FRAME)).base;
    open_unwinder(test_variant_value());
    const frame_search first = search;
    open_unwinder(!test_variant_value());
    check_unwound(function, true);
    CHECK_POINTER(first((char *)function + 2), function);
    CHECK_OK(jitmem_pool_release(pool, function));
    check_unwound(function, false);
    CHECK_POINTER(first((char *)function + 2), NULL);
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {
    CASE(a_pools_functions_from_before_and_after),
    CASE(a_blocks_function_as_it_is_described_again_and_again),
    CASE(every_function_of_an_engine),
    CASE(a_further_unwinder_changes_nothing_for_the_first),
};

TEST_MAIN(cases, VARIANTS(unwinders), .ignores_backend = true)
