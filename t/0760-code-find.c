/* jitmem_find_code for pools, blocks and engines, with no tool. */
#include "lib/engines.h"
#include "lib/symbols.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Each side of every limit between the ways in which a pool keeps a name. */
static const size_t sizes[] = {1,   16,  17,   32,   33,   64,   128,  129,  511,
                               512, 513, 1024, 1025, 4096, 4097, 8191, 8192, 300 * KIB};

static void check_sizes(jitmem_pool *pool)
{
    static const char *const names[] = {NULL, "", "f", "four", "a longer name"};
    jitmem_block added[COUNT(sizes)];
    for (size_t turn = 0; turn < 2; turn++) {
        /* In the second turn the room of a named function goes to one without a name. */
        for (size_t i = 0; i < COUNT(sizes); i++)
            added[i] = add_zeros(pool, sizes[i], names[turn == i % 2 ? i / 2 % 2 : 2 + i % 3]);
        for (size_t i = 0; i < COUNT(sizes); i++) {
            CHECK_FOUND(added[i], turn == i % 2 ? "" : names[2 + i % 3]);
            if (sizes[i] % 2)
                CHECK_NOT_FOUND((char *)added[i].base + sizes[i]);
        }
        for (size_t i = 0; i < COUNT(sizes); i++) {
            CHECK_OK(jitmem_pool_release(pool, added[i].base));
            CHECK_NOT_FOUND(added[i].base);
            CHECK_NOT_FOUND((char *)added[i].base + sizes[i] - 1);
        }
    }
    jitmem_pool_free(pool);
}

static void pool_functions_of_every_size_and_alignment(void)
{
    jitmem_mapper *mapper = new_mapper();
    for (size_t alignment = 1; alignment <= PAGE; alignment *= 2) {
        test_context("alignment %zu", alignment);
        check_sizes(NEW_POOL(mapper, .alignment = alignment));
    }
    jitmem_mapper_free(mapper);
}

static void a_pools_symbol_names_the_functions_that_have_none(void)
{
    char symbol[] = "a\ttrampoline";
    jitmem_mapper *mapper = new_mapper();
    jitmem_pool *pool = NEW_POOL(mapper, .symbol = symbol);
    memset(symbol, 'x', strlen(symbol));
    for (size_t i = 0; i < COUNT(sizes); i++) {
        const jitmem_block unnamed = add_zeros(pool, sizes[i], i % 2 ? NULL : "");
        const jitmem_block named = add_zeros(pool, sizes[i], "own");
        CHECK_FOUND(unnamed, "a_trampoline");
        CHECK_FOUND(named, "own");
        CHECK_OK(jitmem_pool_release(pool, unnamed.base));
        CHECK_NOT_FOUND(unnamed.base);
        CHECK_OK(jitmem_pool_release(pool, named.base));
        CHECK_OK(jitmem_pool_trim(pool));
    }
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

static void skip_without_views(void)
{
    if (is_emulated() || !dual_can_work())
        test_skip("there are no write views here");
}

static void a_pool_with_a_write_view(void)
{
    skip_without_views();
    jitmem_mapper *mapper = new_mapper();
    jitmem_pool *pool = NEW_POOL(mapper, .flags = JITMEM_POOL_WRITE_VIEW);
    jitmem_span span = open_span(pool, 100, 1);
    CHECK_OK(jitmem_pool_commit(pool, &span, 100, "viewed"));
    CHECK_FOUND(((jitmem_block){span.exec, 100}), "viewed");
    CHECK_NOT_FOUND(span.write);
    check_sizes(pool);
    jitmem_mapper_free(mapper);
}

static void a_span_is_found_from_its_commit_on(void)
{
    jitmem_pool *pool = new_pool();
    char name[] = "copied";
    const jitmem_line line = {0, 1, "file"};
    for (size_t count = 0; count < 2; count++) {
        jitmem_span span = open_span(pool, 1000, 1);
        CHECK_NOT_FOUND(span.exec);
        name[0] = 'c';
        CHECK_OK(jitmem_pool_commit_with(
            pool, &span, 99,
            DETAILS(.symbol = name, .lines = count ? &line : NULL, .line_count = count)));
        name[0] = 'X';
        CHECK_FOUND(((jitmem_block){span.exec, 99}), "copied");
        CHECK_NOT_FOUND((char *)span.exec + 99);
    }
    jitmem_pool_free(pool);
}

static void names_outlast_a_trim_and_end_with_their_pool(void)
{
    jitmem_pool *pool = new_pool();
    jitmem_block added[600];
    char name[16];
    for (size_t i = 0; i < COUNT(added); i++) {
        (void)snprintf(name, sizeof name, "f%zu", i);
        added[i] = add_zeros(pool, i % 100 ? 20 + i : 9000, name);
    }
    for (size_t i = 1; i < COUNT(added); i += 2)
        CHECK_OK(jitmem_pool_release(pool, added[i].base));
    CHECK_OK(jitmem_pool_trim(pool));
    for (size_t i = 0; i < COUNT(added); i += 2) {
        (void)snprintf(name, sizeof name, "f%zu", i);
        CHECK_FOUND(added[i], name);
        CHECK_NOT_FOUND(added[i + 1].base);
    }
    jitmem_pool_free(pool);
    for (size_t i = 0; i < COUNT(added); i++)
        CHECK_NOT_FOUND(added[i].base);
}

static jitmem_block name_part(jitmem_mapper *mapper, jitmem_block block, size_t offset, size_t size,
                              const char *symbol)
{
    const jitmem_block part = part_of(block, offset, size);
    CHECK_OK(jitmem_name_code(mapper, part, symbol));
    CHECK_FOUND(part, symbol ? symbol : "");
    return part;
}

/* The block has four pages, and is released. */
static void check_block(jitmem_mapper *mapper, jitmem_block block)
{
    char *base = block.base;
    CHECK_NOT_FOUND(base);
    const jitmem_block first = name_part(mapper, block, 0, 10, "first");
    name_part(mapper, block, 10, 10, "second");
    name_part(mapper, block, 10, 10, "renamed");
    name_part(mapper, block, 20, 1, NULL);
    name_part(mapper, block, 30, 10, "third");
    CHECK_NOT_FOUND(base + 21);

    name_part(mapper, block, 19, 12, "overlapping");
    CHECK_NOT_FOUND(base + 18);
    CHECK_NOT_FOUND(base + 31);

    name_part(mapper, block, PAGE - 1, 2, "reaches in");
    name_part(mapper, block, PAGE + 8, 8, "inside");
    const jitmem_block last = name_part(mapper, block, 2 * PAGE, 2 * PAGE, "last");
    CHECK_OK(jitmem_discard(mapper, part_of(block, PAGE, PAGE + 100)));
    CHECK_NOT_FOUND(base + PAGE - 1);
    CHECK_NOT_FOUND(base + PAGE + 8);
    CHECK_OK(jitmem_mapper_trim(mapper));
    CHECK_FOUND(first, "first");
    CHECK_FOUND(last, "last");

    CHECK_OK(jitmem_release(mapper, &block));
    CHECK_NOT_FOUND(first.base);
    CHECK_NOT_FOUND(last.base);
}

static void names_in_blocks(void)
{
    for (unsigned flags = 0; flags <= JITMEM_NO_CACHE; flags += JITMEM_NO_CACHE) {
        jitmem_mapper *mapper = NEW_MAPPER(.flags = flags);
        check_block(mapper, new_block(mapper, 4 * PAGE));
        check_block(mapper, new_block(mapper, 4 * PAGE));
        const jitmem_block left = name_part(mapper, new_function(mapper, 1), 0, PAGE, "left");
        jitmem_mapper_free(mapper);
        CHECK_NOT_FOUND(left.base);
    }
}

static void names_in_a_dual_block(void)
{
    skip_without_views();
    jitmem_mapper *mapper = new_mapper();
    jitmem_span span;
    CHECK_OK(jitmem_allocate_dual(mapper, 4 * PAGE, NULL, &span));
    check_block(mapper, (jitmem_block){span.exec, span.size});
    jitmem_mapper_free(mapper);
}

/* The first few get a block each, and the later ones share pages. */
static void the_functions_of_engines(void)
{
    const jitmem_input input = fixture("tiny.o");
    jitmem_engine_options options = {.struct_size = sizeof options, .mapper = new_mapper()};
    jitmem_engine *engines[8];
    jitmem_block found[COUNT(engines)];
    for (size_t i = 0; i < COUNT(engines); i++) {
        CHECK_OK(jitmem_engine_load(&input, 1, &options, &engines[i]));
        jitmem_code_info info = {.struct_size = sizeof info};
        found[i].base = address_of(engines[i], "answer");
        CHECK_INT(jitmem_find_code(found[i].base, &info), 0);
        found[i].size = info.size;
        CHECK(info.size >= 6 && info.size <= 16);
    }
    CHECK(stats_of(options.mapper).live_blocks < COUNT(engines));
    for (size_t i = 0; i < COUNT(engines); i++) {
        CHECK_FOUND(found[i], "answer");
        jitmem_engine_free(engines[i]);
        CHECK_NOT_FOUND(found[i].base);
    }
    jitmem_mapper_free(options.mapper);
}

static void a_child_has_the_names_of_the_code_that_it_gets(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_pool *pools[2];
    jitmem_block code[2][3];
    for (size_t omits = 0; omits < 2; omits++) {
        const jitmem_block_options options = {.flags = omits ? JITMEM_FORK_OMIT : 0};
        pools[omits] = NEW_POOL(mapper, .flags = options.flags);
        code[omits][0] = add_zeros(pools[omits], 40, "name");
        code[omits][1] = add_zeros(pools[omits], 9000, "name");
        CHECK_OK(
            jitmem_allocate_with(mapper, JITMEM_CODE, 1, READ_WRITE, &options, &code[omits][2]));
        name_part(mapper, code[omits][2], 0, PAGE, "name");
    }
    const pid_t child = test_fork();
    if (child == 0) {
        for (size_t i = 0; i < COUNT(*code); i++) {
            CHECK_FOUND(code[0][i], "name");
            CHECK_NOT_FOUND(code[1][i].base);
        }
        CHECK_OK(jitmem_pool_release(pools[0], code[0][0].base));
        CHECK_FOUND(add_zeros(pools[0], 40, "child"), "child");
        CHECK_FOUND(add_zeros(pools[1], 40, "child"), "child");
        _exit(0);
    }
    test_wait(child);
    for (size_t omits = 0; omits < 2; omits++) {
        for (size_t i = 0; i < COUNT(*code); i++)
            CHECK_FOUND(code[omits][i], "name");
        jitmem_pool_free(pools[omits]);
    }
    jitmem_mapper_free(mapper);
}

static void check_shown(jitmem_pool *pool, const char *given, const char *shown)
{
    CHECK_FOUND(add_zeros(pool, 40, given), shown);
    CHECK_FOUND(add_zeros(pool, 9000, given), shown);
}

static void names_are_plain_text_and_cut_at_whole_characters(void)
{
    static const char wide[] = "\xf0\x9f\x98\x80";
    static char given[100000], shown[256];
    jitmem_pool *pool = new_pool();
    check_shown(pool, "a\nb\x1b[0m\x7f \xc2\x9b/\xff\xc3\xa9\xc3", "a_b_[0m_ _/_\xc3\xa9_");
    for (size_t before = 250; before <= 256; before++) {
        test_context("%zu bytes before a wide character", before);
        memset(given, 'n', sizeof given - 1);
        memcpy(given + before, wide, sizeof wide - 1);
        memset(shown, 0, sizeof shown);
        memcpy(shown, given, before + 4 <= 255 || before > 255 ? 255 : before);
        check_shown(pool, given, shown);
    }
    jitmem_pool_free(pool);
}

static void the_size_of_the_info(void)
{
    jitmem_pool *pool = new_pool();
    void *code = add_zeros(pool, 40, "name").base;
    struct {
        jitmem_code_info info;
        char later[16], beyond[16];
    } room;
    const size_t own = sizeof room.info;
    const size_t refused[] = {sizeof(size_t), own - 4, MIB}, accepted[] = {0, own, own + 16};
    jitmem_set_error("untouched");
    CHECK_INT(jitmem_find_code(code, NULL), -EINVAL);
    for (size_t i = 0; i < COUNT(refused); i++) {
        memset(&room, FILLER, sizeof room);
        room.info.struct_size = refused[i];
        CHECK_INT(jitmem_find_code(code, &room.info), -EINVAL);
        CHECK_FILLED((char *)&room + sizeof(size_t), sizeof room - sizeof(size_t), FILLER);
    }
    for (size_t i = 0; i < COUNT(accepted); i++) {
        memset(&room, FILLER, sizeof room);
        room.info.struct_size = accepted[i];
        CHECK_INT(jitmem_find_code(code, &room.info), 0);
        CHECK_STRING(room.info.symbol, "name");
        CHECK_INT(jitmem_find_code(&room, &room.info), -ENOENT);
        CHECK(!room.info.start && !room.info.size && !*room.info.symbol && !*room.info.mapper);
        CHECK_SIZE(room.info.struct_size, accepted[i]);
        CHECK_FILLED(room.later, sizeof room.later, accepted[i] > own ? 0 : FILLER);
        CHECK_FILLED(room.beyond, sizeof room.beyond, FILLER);
    }
    CHECK_NOT_FOUND(NULL);
    CHECK_NOT_FOUND((void *)UINTPTR_MAX);
    CHECK_STRING(jitmem_last_error(), "untouched");
    jitmem_pool_free(pool);
}

enum { MEASURED = 20000 };

static size_t cost_of_filling(jitmem_pool *pool, size_t least, size_t most, const char *symbol)
{
    uint64_t seed = 1;
    const size_t before = memory_cost();
    for (size_t i = 0; i < MEASURED; i++)
        add_zeros(pool, least + random_below(&seed, most - least + 1), symbol);
    return memory_cost() - before;
}

static void a_name_costs_its_length_and_32_bytes(void)
{
    static const char symbol[] = "seventeen_letters";
    static const size_t ranges[][2] = {{64, 64}, {32, 1024}};
    skip_under_sanitizer("its own memory would count");
    need(EXACT_RSS);
    if (is_emulated())
        test_skip("the emulator's memory would count");
    for (size_t i = 0; i < COUNT(ranges); i++) {
        test_context("sizes from %zu to %zu", ranges[i][0], ranges[i][1]);
        jitmem_pool *plain = new_pool(), *named = new_pool();
        const size_t without = cost_of_filling(plain, ranges[i][0], ranges[i][1], NULL);
        const size_t with = cost_of_filling(named, ranges[i][0], ranges[i][1], symbol);
        CHECK_AT_MOST(with, without + MEASURED * (strlen(symbol) + 32) + 4 * PAGE);
        jitmem_pool_free(plain);
        jitmem_pool_free(named);
    }
}

static const test_case cases[] = {
    CASE(pool_functions_of_every_size_and_alignment),
    CASE(a_pools_symbol_names_the_functions_that_have_none),
    CASE_IF(a_pool_with_a_write_view, on_dual),
    CASE(a_span_is_found_from_its_commit_on),
    CASE(names_outlast_a_trim_and_end_with_their_pool),
    CASE_IF(names_in_blocks, on_dual),
    CASE_IF(names_in_a_dual_block, on_dual),
    CASE_IF(the_functions_of_engines, on_dual),
    CASE(a_child_has_the_names_of_the_code_that_it_gets),
    CASE_IF(names_are_plain_text_and_cut_at_whole_characters, on_dual),
    CASE_IF(the_size_of_the_info, on_dual),
    CASE_IF(a_name_costs_its_length_and_32_bytes, on_dual),
};

TEST_MAIN(cases, VARIANTS(strategies))
