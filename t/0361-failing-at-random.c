/*
 * Long sequences of calls, in most of which one system call or allocation fails. They reach states
 * that are too deep for a sweep. A call that fails must change nothing, and work when repeated.
 */
#include "failing/sweep.h"
#include "fixtures/tools/files.h"
#include "lib/symbols.h"

#include <string.h>

enum { BLOCKS = 5, PAGES = 8, FUNCTIONS = 48, LINES = 600 };

static uint64_t seed = 1;
static unsigned flags;
static bool has_policy; /* written pages cannot become executable */
static jitmem_pool_options options = {.struct_size = sizeof options};
static jitmem_mapper *mapper;
static jitmem_pool *pool;

/* A page starts with a function that returns its value, or is zeros if that is 0. */
static struct {
    jitmem_block block;
    unsigned prots[PAGES];
    int values[PAGES];
} blocks[BLOCKS];
static function functions[FUNCTIONS];
static jitmem_block unsure; /* a discard that fails may have done a part */

static size_t any_below(size_t bound)
{
    return random_below(&seed, bound);
}

/* Early calls are struck most often, and some steps not at all. */
#define RISK(call)                                                                                 \
    (faults_restart(1 + any_below(1 + any_below(40))), CHECK(STEP(call)), faults_stop())

static void check_page(size_t i, size_t page)
{
    void *base = page_of(blocks[i].block, page).base;
    const unsigned prot = blocks[i].prots[page];
    CHECK_INT(can_read(base), prot != JITMEM_NONE);
    if (prot == JITMEM_NONE || (uintptr_t)base - (uintptr_t)unsure.base < unsure.size)
        return;
    if (prot == READ_WRITE || system_has(FIRM_PROTECTION))
        CHECK_INT(can_write(base), prot == READ_WRITE);
    unsigned char expected[CODE_SIZE] = {0};
    const int value = blocks[i].values[page];
    CHECK(memcmp(base, expected, value ? code_write(expected, value) : sizeof expected) == 0);
    if (value && prot == READ_EXEC)
        CHECK_INT(code_run(base), value);
}

static void survivors(void)
{
    for (size_t i = 0; i < BLOCKS; i++)
        for (size_t page = 0; page < blocks[i].block.size / PAGE; page++)
            check_page(i, page);
    for (size_t i = 0; i < FUNCTIONS; i++)
        if (functions[i].code)
            CHECK_INT(code_run(functions[i].code), functions[i].value);
}

/* A name alone, a frame, lines, or both. Many lines do not fit in a record. */
static const jitmem_code_details *any_details(size_t size)
{
    static jitmem_line lines[LINES];
    static jitmem_code_details details;
    for (uint32_t i = 0; i < LINES; i++)
        lines[i] = (jitmem_line){i, i + 1, "source"};
    details = HAS_FRAMES && any_below(4) ? *full_details("risked") : *DETAILS(.symbol = "risked");
    const size_t counts[] = {0, 1, size < LINES ? 1 : LINES};
    details.line_count = counts[any_below(COUNT(counts))];
    details.lines = details.line_count ? lines : NULL;
    return &details;
}

static void allocate(size_t i)
{
    const jitmem_block_options block_options = {.struct_size = sizeof block_options,
                                                .flags = any_below(4) ? 0 : JITMEM_FORK_OMIT};
    const jitmem_purpose purpose = any_below(4) ? JITMEM_CODE : JITMEM_RWDATA;
    const size_t size = (1 + any_below(PAGES)) * PAGE;
    jitmem_block block;
    RISK(jitmem_allocate_with(mapper, purpose, size, READ_WRITE, &block_options, &block));
    blocks[i].block = block;
    for (size_t page = 0; page < PAGES; page++) {
        blocks[i].prots[page] = READ_WRITE;
        blocks[i].values[page] = 0;
    }
}

/* A failure is not undone yet once a writable page has become a sealed copy, so none is caused. */
static bool would_seal_writable_pages(size_t i, size_t first, size_t count, unsigned prot)
{
    bool is_writable = false;
    for (size_t page = first; page < first + count; page++)
        is_writable |= blocks[i].prots[page] == READ_WRITE;
    return is_writable && prot == READ_EXEC && has_policy && !backend_is("shm");
}

static void protect(size_t i, size_t first, size_t count, unsigned prot)
{
    const jitmem_block range = part_of(blocks[i].block, first * PAGE, count * PAGE);
    if (would_seal_writable_pages(i, first, count, prot))
        CHECK_OK(jitmem_protect(mapper, range, prot));
    else
        RISK(jitmem_protect(mapper, range, prot));
    for (size_t page = first; page < first + count; page++)
        blocks[i].prots[page] = prot;
}

static void write_functions(size_t i, size_t first, size_t count)
{
    protect(i, first, count, READ_WRITE);
    for (size_t page = first; page < first + count; page++) {
        blocks[i].values[page] = 1 + (int)any_below(1000);
        code_write(page_of(blocks[i].block, page).base, blocks[i].values[page]);
    }
}

static void discard(size_t i, size_t first, size_t count)
{
    unsure = part_of(blocks[i].block, first * PAGE, count * PAGE);
    RISK(jitmem_discard(mapper, unsure));
    unsure.size = 0;
    memset(&blocks[i].values[first], 0, count * sizeof(int));
}

static void describe(jitmem_block range)
{
    const jitmem_code_details *details = any_details(range.size);
    RISK(jitmem_describe_code(mapper, range, details));
    jitmem_code_info info = {.struct_size = sizeof info};
    CHECK_OK(jitmem_find_code(range.base, &info));
    CHECK_SIZE(info.size, range.size);
}

static void change_a_block(void)
{
    static const unsigned prots[] = {JITMEM_NONE, JITMEM_READ, READ_EXEC, READ_EXEC, READ_EXEC};
    const size_t i = any_below(BLOCKS), pages = blocks[i].block.size / PAGE;
    if (pages == 0) {
        allocate(i);
        return;
    }
    const size_t first = any_below(pages), count = 1 + any_below(pages - first);
    const size_t choice = any_below(24);
    if (choice < 1)
        RISK(jitmem_release(mapper, &blocks[i].block));
    else if (choice < 4)
        discard(i, first, count);
    else if (choice < 8)
        describe(part_of(blocks[i].block, first * PAGE, count * PAGE));
    else if (choice < 13)
        write_functions(i, first, count);
    else
        protect(i, first, count, prots[any_below(COUNT(prots))]);
}

static void add(function *added)
{
    static unsigned char code[20 * KIB];
    const size_t size = CODE_SIZE + any_below(any_below(8) ? KIB : sizeof code - CODE_SIZE);
    const int value = (int)any_below(1000);
    memset(code, FILLER, size);
    code_write(code, value);
    const jitmem_code_details *details = any_details(size);
    void *exec = NULL;
    RISK(jitmem_pool_add_with(pool, code, size, details, &exec));
    *added = (function){exec, size, value};
}

static void change_a_function(void)
{
    function *chosen = &functions[any_below(FUNCTIONS)];
    if (!chosen->code) {
        add(chosen);
    } else if (any_below(4) == 0) {
        RISK(try_patch(pool, chosen, chosen->value + 1));
    } else {
        check_function(*chosen);
        RISK(jitmem_pool_release(pool, chosen->code));
        chosen->code = NULL;
    }
}

/* As a daemon does. The library has to open its files again. */
static void close_descriptors_since(const descriptor_set *before)
{
    int opened[DESCRIPTOR_RANGE];
    for (size_t count = descriptors_since(before, opened); count > 0; count--)
        CHECK_SYSTEM(close(opened[count - 1]));
}

static void (*change)(void);

static void scenario(void)
{
    const descriptor_set before = descriptors_now();
    mapper = STEP_MAPPER(.flags = flags);
    CHECK_OK(jitmem_pool_new(mapper, &options, &pool));
    for (size_t step = 0; step < affordable(1000); step++) {
        test_context("step %zu", step);
        if (any_below(8) == 0)
            close_descriptors_since(&before);
        if (any_below(200) == 0)
            RISK(jitmem_pool_trim(pool));
        change();
    }
    jitmem_pool_free(pool);
    memset(functions, 0, sizeof functions);
    end_mapper(mapper);
}

static void run(void (*one_change)(void), unsigned mapper_flags)
{
    change = one_change;
    flags = mapper_flags;
    has_policy |= !system_has(for_code_in_place());
    run_long_scenario(scenario, survivors);
}

static void blocks_under_mdwe_and_jitdump(void)
{
    deny_exec_by_mdwe();
    has_policy = true;
    run(change_a_block, JITMEM_TOOL_JITDUMP);
}

static void blocks_that_require_a_name_under_mdwe(void)
{
    deny_exec_by_mdwe();
    has_policy = true;
    run(change_a_block, JITMEM_REQUIRE_NAME);
}

static void blocks_under_perf(void)
{
    run(change_a_block, JITMEM_TOOL_PERF);
}

static void blocks_that_may_be_writable_code_under_perf_and_jitdump(void)
{
    run(change_a_block, JITMEM_TOOL_PERF | JITMEM_TOOL_JITDUMP | JITMEM_ALLOW_WX);
}

static void functions_under_perf_and_jitdump(void)
{
    run(change_a_function, JITMEM_TOOL_PERF | JITMEM_TOOL_JITDUMP);
}

static void functions_in_replaced_pages_under_perf(void)
{
    options.strategy = JITMEM_STRATEGY_REPLACE;
    run(change_a_function, JITMEM_TOOL_PERF);
}

static const test_case cases[] = {
    CASE_IF(blocks_under_mdwe_and_jitdump, backend_survives_hardening),
    CASE_IF(blocks_that_require_a_name_under_mdwe, backend_has_names),
    CASE(blocks_under_perf),
    CASE(blocks_that_may_be_writable_code_under_perf_and_jitdump),
    CASE(functions_under_perf_and_jitdump),
    CASE(functions_in_replaced_pages_under_perf),
};

static const test_variant one_fault[] = {{"once", ONCE}};

TEST_MAIN(cases, VARIANTS(one_fault))
