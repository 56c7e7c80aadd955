/* How names are cleaned, and that the kernel shows them. */
#include "lib/test.h"

#include <string.h>

static void check_name(const char *given, const char *expected)
{
    jitmem_mapper *mapper = new_named_mapper(given);
    CHECK_STRING(jitmem_mapper_name(mapper), expected);
    const jitmem_block block = new_function(mapper, 1);
    CHECK_INT(shows_name(block.base, block.size, expected), backend_has_names());
    jitmem_mapper_free(mapper);
}

static void ordinary_names_are_kept(void)
{
    static const char *const names[] = {"x", "fused add<f32>", "%s%n",
                                        "\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80"};
    for (size_t i = 0; i < COUNT(names); i++)
        check_name(names[i], names[i]);
}

static void awkward_names_are_cleaned(void)
{
    static const char *const names[][2] = {
        {NULL, "jitmem"},
        {"", "jitmem"},
        {"/a/../b/", "_a_.._b_"},
        {"a\nb\tc\x7f", "a_b_c_"},
        {"\xff\x80", "__"},
        {"cut\xe2\x82", "cut__"},
        {"overlong\xc0\xaf", "overlong__"},
        {"surrogate\xed\xa0\x80", "surrogate___"},
        {"beyond\xf4\x90\x80\x80", "beyond____"},
    };
    for (size_t i = 0; i < COUNT(names); i++)
        check_name(names[i][0], names[i][1]);
}

static void long_names_are_cut_between_characters(void)
{
    static const char euro[] = {'\xe2', '\x82', '\xac'};
    for (size_t start = 196; start <= 200; start++) {
        char given[5000] = "";
        char expected[201] = "";
        memset(given, 'n', sizeof given - 1);
        memcpy(given + start, euro, sizeof euro);
        memcpy(expected, given, start + sizeof euro <= 200 ? 200 : start);
        check_name(given, expected);
    }
}

/* No file can have these names, so only their presence is required. */
static void names_of_directories_work(void)
{
    static const char *const names[] = {".", ".."};
    for (size_t i = 0; i < COUNT(names); i++) {
        jitmem_mapper *mapper = new_named_mapper(names[i]);
        new_function(mapper, 1);
        CHECK_SIZE(stats_of(mapper).unnamed_blocks, backend_has_names() ? 0 : 1);
        jitmem_mapper_free(mapper);
    }
}

static void the_name_is_copied(void)
{
    char name[] = "original";
    jitmem_mapper *mapper = new_named_mapper(name);
    name[0] = 'X';
    CHECK_STRING(jitmem_mapper_name(mapper), "original");
    jitmem_mapper_free(mapper);
}

static void every_block_shows_the_name(void)
{
    jitmem_mapper *mapper = new_mapper();
    for (size_t i = 0; i < 90; i++) {
        jitmem_block block;
        const size_t size = i % 10 ? PAGE : 3 * MIB;
        CHECK_OK(jitmem_allocate(mapper, (jitmem_purpose)(i % 3), size, NULL, READ_WRITE, &block));
        set_function(mapper, block, 1);
        CHECK_INT(shows_name(block.base, block.size, TEST_NAME), backend_has_names());
        if (i % 4 == 0)
            CHECK_OK(jitmem_release(mapper, &block));
    }
    jitmem_mapper_free(mapper);
}

static void mappers_may_share_a_name(void)
{
    jitmem_mapper *first = new_mapper();
    jitmem_mapper *second = new_mapper();
    const jitmem_block one = new_function(first, 1);
    const jitmem_block two = new_function(second, 2);
    CHECK_INT(code_run(one.base), 1);
    jitmem_mapper_free(first);
    new_function(second, 3);
    CHECK_INT(code_run(two.base), 2);
    CHECK_INT(shows_name(two.base, two.size, TEST_NAME), backend_has_names());
    jitmem_mapper_free(second);
}

static void a_required_name_needs_a_named_backend(void)
{
    if (!backend_is("anon"))
        need(FILE_CODE);
    jitmem_mapper *mapper = NEW_MAPPER(.flags = JITMEM_REQUIRE_NAME);
    jitmem_block block;
    CHECK_RESULT(jitmem_allocate(mapper, JITMEM_CODE, 1, NULL, READ_WRITE, &block),
                 backend_has_names() ? 0 : -ENOTSUP);
    CHECK_SIZE(stats_of(mapper).unnamed_blocks, 0);
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {
    CASE(ordinary_names_are_kept),
    CASE(awkward_names_are_cleaned),
    CASE(long_names_are_cut_between_characters),
    CASE(names_of_directories_work),
    CASE(the_name_is_copied),
    CASE(every_block_shows_the_name),
    CASE(mappers_may_share_a_name),
    CASE(a_required_name_needs_a_named_backend),
};

TEST_MAIN(cases)
