/* Images, as a linker other than the engine uses them. t/0851 gives them real frames. */
#include "fixtures/tools/files.h"

#include <string.h>

enum { MANY = 12 }; /* the first few get blocks, and the others share pages */

typedef struct built {
    jitmem_image *image;
    jitmem_image_part parts[3];
} built;

static built open_image(jitmem_mapper *mapper, int value)
{
    built self = {
        .parts = {{.size = 64, .alignment = 16}, {.size = 64, .alignment = 256}, {.size = 8}}};
    CHECK_OK(jitmem_image_new(mapper, self.parts, &self.image));
    for (size_t index = 0; index < 3; index++)
        CHECK_FILLED(self.parts[index].write, self.parts[index].size, 0);
    code_write(self.parts[JITMEM_CODE].write, value);
    return self;
}

static const char *symbol_at(const void *address)
{
    static jitmem_code_info info;
    return jitmem_find_code(address, &info) == 0 ? info.symbol : "nothing";
}

static void parts_get_their_bytes_and_protections(void)
{
    jitmem_mapper *mapper = new_mapper();
    built all[MANY];
    for (int index = 0; index < MANY; index++) {
        all[index] = open_image(mapper, index);
        memset(all[index].parts[JITMEM_RODATA].write, 1, 64);
        memset(all[index].parts[JITMEM_RWDATA].write, 2, 8);
        CHECK_OK(jitmem_image_publish(all[index].image, NULL));
    }
    jitmem_mapper_free(mapper);
    for (int index = 0; index < MANY; index++) {
        const jitmem_image_part *parts = all[index].parts;
        CHECK_INT(code_run(parts[JITMEM_CODE].address), index);
        CHECK_FILLED(parts[JITMEM_RODATA].address, 64, 1);
        CHECK_FILLED(parts[JITMEM_RWDATA].address, 8, 2);
        CHECK_SIZE((uintptr_t)parts[JITMEM_RODATA].address % 256, 0);
        for (size_t part = 0; part < 3; part++)
            CHECK_INT(can_write(parts[part].address), part == JITMEM_RWDATA);
        jitmem_image_free(all[index].image);
    }
    CHECK_SIZE(mapping_count(TEST_NAME), 0);
}

static void functions_are_sorted_and_end_with_the_image(void)
{
    jitmem_mapper *mapper = new_mapper();
    const built self = open_image(mapper, 0);
    const char *code = self.parts[JITMEM_CODE].address;
    const jitmem_image_function functions[] = {
        {code + 32, 16, "inner"}, {code, 0, "empty"}, {code, 64, "outer"}, {code, 8, "alias"}};
    CHECK_OK(jitmem_image_publish(
        self.image, &(jitmem_image_details){.functions = functions, .function_count = 4}));
    CHECK_STRING(symbol_at(code + 31), "outer");
    CHECK_STRING(symbol_at(code + 32), "inner");
    CHECK_STRING(symbol_at(code + 48), "nothing");
    CHECK_RESULT(jitmem_image_publish(self.image, NULL), -EINVAL);
    jitmem_image_free(self.image);
    CHECK_STRING(symbol_at(code), "nothing");
    jitmem_mapper_free(mapper);
}

/* A line of a jitdump file has the name of its file, and a function's last line is repeated. */
SCRATCH_CASE(each_function_gets_the_lines_that_lie_in_it)
{
    jitmem_mapper *mapper = NEW_MAPPER(.flags = JITMEM_TOOL_JITDUMP);
    const built self = open_image(mapper, 0);
    const char *code = self.parts[JITMEM_CODE].address;
    const jitmem_image_function functions[] = {{code + 32, 32, "second"}, {code, 16, "first"}};
    const jitmem_line lines[] = {
        {0, 1, "one.toy"}, {16, 2, "between.toy"}, {32, 3, "two.toy"}, {63, 4, "three.toy"}};
    const jitmem_image_details details = {.functions = functions,
                                          .function_count = COUNT(functions),
                                          .lines = lines,
                                          .line_count = COUNT(lines)};
    CHECK_OK(jitmem_image_publish(self.image, &details));
    const char *dump = tool_file(JITMEM_TOOL_JITDUMP, ".");
    const size_t times = occurrences(dump, "two.toy");
    CHECK_AT_LEAST(times, 1);
    CHECK_SIZE(occurrences(dump, "one.toy"), 2 * times);
    CHECK_SIZE(occurrences(dump, "three.toy"), 2 * times);
    CHECK_SIZE(occurrences(dump, "between.toy"), 0);
    jitmem_image_free(self.image);
    jitmem_mapper_free(mapper);
}

static void bad_lines_are_refused(void)
{
    const jitmem_line unordered[] = {{8, 1, "a"}, {0, 2, "a"}},
                      nameless[] = {{0, 1, "a"}, {40, 1, NULL}};
    const jitmem_image_details bad[] = {{.lines = unordered, .line_count = 2},
                                        {.lines = nameless, .line_count = 2},
                                        {.lines = nameless},
                                        {.line_count = 1}};
    static const char *const causes[] = {"lines[1] has a lower offset", "lines[1] has no file",
                                         "line_count is 0", "lines is NULL"};
    jitmem_mapper *mapper = new_mapper();
    for (size_t index = 0; index < COUNT(bad); index++) {
        const built self = open_image(mapper, 0);
        const char *code = self.parts[JITMEM_CODE].address;
        const jitmem_image_function functions[] = {{code, 32, "first"}, {code + 32, 32, "second"}};
        jitmem_image_details details = bad[index];
        details.functions = functions;
        details.function_count = COUNT(functions);
        CHECK_RESULT(jitmem_image_publish(self.image, &details), -EINVAL);
        CHECK_CONTAINS(jitmem_last_error(), causes[index]);
        CHECK_STRING(symbol_at(code), "nothing");
        jitmem_image_free(self.image);
    }
    jitmem_mapper_free(mapper);
}

static void bad_parts_are_refused(void)
{
    jitmem_mapper *mapper = NEW_MAPPER(.limit = PAGE);
    jitmem_image *image;
    CHECK_RESULT(jitmem_image_new(mapper, (jitmem_image_part[3]){{.alignment = 3}}, &image),
                 -EINVAL);
    CHECK_RESULT(jitmem_image_new(mapper, (jitmem_image_part[3]){{.size = SIZE_MAX}}, &image),
                 -E2BIG);
    CHECK_RESULT(jitmem_image_new(mapper, (jitmem_image_part[3]){{.size = MIB}}, &image), -ENOMEM);
    CHECK_RESULT(jitmem_image_new(NULL, (jitmem_image_part[3]){{.size = 1}}, &image), -EINVAL);
    CHECK_RESULT(jitmem_image_new(mapper, NULL, &image), -EINVAL);
    CHECK_POINTER(image, NULL);
    jitmem_image_free(image);
    CHECK_RESULT(jitmem_image_new(mapper, (jitmem_image_part[3]){{.size = 1}}, NULL), -EINVAL);
    CHECK_RESULT(jitmem_image_publish(NULL, NULL), -EINVAL);
    jitmem_mapper_free(mapper);
}

static void bad_details_are_refused(void)
{
    static const struct {
        uint32_t words[5];
        int result;
    } tables[] = {{{0}, 0},
                  {{60}, -EINVAL},       /* no room for the end */
                  {{100}, -EINVAL},      /* longer than the part */
                  {{12, 100}, -ENOEXEC}, /* its CIE is outside */
                  {{4, 0, 8, 12}, -ENOEXEC}} /* its CIE is not whole */;
    jitmem_mapper *mapper = new_mapper();
    for (size_t index = 0; index < COUNT(tables); index++) {
        test_context("table %zu", index);
        const built self = open_image(mapper, 0);
        memcpy(self.parts[JITMEM_RODATA].write, tables[index].words, sizeof tables[index].words);
        const jitmem_image_details details = {.eh_frame = self.parts[JITMEM_RODATA].address};
        CHECK_RESULT(jitmem_image_publish(self.image, &details), tables[index].result);
        jitmem_image_free(self.image);
    }
    const jitmem_image_function outside = {tables, 1, "outside"};
    const jitmem_image_details others[] = {
        {.eh_frame = tables}, {.function_count = 1}, {.functions = &outside, .function_count = 1}};
    for (size_t index = 0; index < COUNT(others); index++) {
        const built self = open_image(mapper, 0);
        CHECK_RESULT(jitmem_image_publish(self.image, &others[index]), -EINVAL);
        jitmem_image_free(self.image);
    }
    CHECK_SIZE(stats_of(mapper).live_blocks, 0);
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {
    CASE(parts_get_their_bytes_and_protections),
    CASE(functions_are_sorted_and_end_with_the_image),
    CASE(bad_parts_are_refused),
    CASE(each_function_gets_the_lines_that_lie_in_it),
    CASE(bad_lines_are_refused),
    CASE(bad_details_are_refused),
};

TEST_MAIN(cases)
