/* Malformed details are refused with their cause, before anything changes. */
#include "lib/engines.h"
#include "lib/symbols.h"

#include <string.h>

enum { SIZE = 60 };

#define CFI(bytes) DETAILS(.cfi = (bytes), .cfi_size = sizeof(bytes) - 1)
#define LIST(type, name, count, ...)                                                               \
    DETAILS(.name = (const type[]){__VA_ARGS__}, .count = COUNT(((const type[]){__VA_ARGS__})))
#define STEPS(...) LIST(jitmem_frame_step, steps, step_count, __VA_ARGS__)
#define LINES(...) LIST(jitmem_line, lines, line_count, __VA_ARGS__)

/* Tries the details in a pool and in a block. cause is NULL if they are to be accepted. */
static void try_details(const jitmem_code_details *details, int expected, const char *cause)
{
    need_frames();
    test_context("%s", cause ? cause : "details that are sound");
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block range = part_of(new_block(mapper, PAGE), 0, SIZE);
    CHECK_OK(jitmem_name_code(mapper, range, "old"));
    CHECK_RESULT(jitmem_describe_code(mapper, range, details), expected);
    if (cause)
        CHECK_MESSAGE(cause);
    CHECK_FOUND(range, cause ? "old" : "");

    jitmem_pool *pool = NULL;
    CHECK_OK(jitmem_pool_new(mapper, NULL, &pool));
    const jitmem_span opened = open_span(pool, 2 * (size_t)SIZE, 5);
    jitmem_span span = opened;
    jitmem_set_error("untouched");
    CHECK_RESULT(jitmem_pool_commit_with(pool, &span, SIZE, details), expected);
    if (cause) {
        CHECK_MESSAGE(cause);
        CHECK(span.exec == opened.exec && span.write == opened.write && span.size == opened.size);
        CHECK_SIZE(pool_stats(pool).open_spans, 1);
        CHECK_NOT_FOUND(span.exec);
        CHECK_OK(jitmem_pool_commit(pool, &span, SIZE, NULL));
    }
    check_function((function){span.exec, SIZE, 5});
    CHECK_FOUND(((jitmem_block){span.exec, SIZE}), "");
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

static void admit(const jitmem_code_details *details)
{
    try_details(details, 0, NULL);
}

static void refuse(const jitmem_code_details *details, const char *cause)
{
    try_details(details, -EINVAL, cause);
}

static void instructions(void)
{
    admit(CFI("\x7c"));
    admit(CFI("\x0a\x0e\x90\x01\x0b\x0f\x02\x77\x08\x2e\x10\x00"));
    refuse(CFI("\x7c\x41"), "0x41 at byte 1 of cfi advances past the end of the function");
    refuse(CFI("\x04\xff\xff\xff\xff"), "advances past the end");
    refuse(CFI("\x00\x0e"), "0x0e at byte 1 of cfi runs past the end of cfi");
    refuse(CFI("\x0e\x80"), "runs past the end");
    refuse(CFI("\x03\x00"), "runs past the end");
    refuse(CFI("\x0f\x03\x00\x00"), "runs past the end");
    refuse(CFI("\x0f\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), "runs past the end");
    refuse(CFI("\x17"), "0x17 at byte 0 of cfi is not one that can be used here");
    refuse(CFI("\x01\0\0\0\0\0\0\0\0"), "0x01 at byte 0 of cfi is not one");
    refuse(CFI("\x07\xff\x7f"), "names a register");
    refuse(CFI("\x0a\x0b\x0b"), "byte 2 of cfi restores a state that was not remembered");
    char remembers[65];
    memset(remembers, 0x0a, sizeof remembers);
    admit(DETAILS(.cfi = remembers, .cfi_size = 64));
    refuse(DETAILS(.cfi = remembers, .cfi_size = 65), "more than 64 states");
}

static void steps(void)
{
    admit(STEPS({4, JITMEM_FRAME_SIZE, 16, 0}, {4, JITMEM_FRAME_SAVED, 16, 3},
                {SIZE, JITMEM_FRAME_RESTORED, 0, 3}));
    refuse(STEPS({4, JITMEM_FRAME_SIZE, 16, 0}, {3, JITMEM_FRAME_SIZE, 0, 0}),
           "steps[1] is out of order");
    refuse(STEPS({SIZE + 1, JITMEM_FRAME_SIZE, 0, 0}), "steps[0] lies outside the function");
    refuse(STEPS({0, (jitmem_frame_change)0, 0, 0}), "unknown change");
    refuse(STEPS({0, JITMEM_FRAME_SAVED, 16, 1000}), "names a register");
    refuse(STEPS({0, JITMEM_FRAME_SAVED, 0, 3}), "positive multiple");
    refuse(STEPS({0, JITMEM_FRAME_SAVED, 9, 3}), "positive multiple");
    refuse(STEPS({0, JITMEM_FRAME_POINTER, 3, 0}), "usual prologue");
    refuse(STEPS({0, JITMEM_FRAME_POINTER, 0, 3}), "sets reg");
    refuse(STEPS({0, JITMEM_FRAME_SIZE, 16, 3}), "sets reg");
    refuse(STEPS({0, JITMEM_FRAME_RESTORED, 16, 3}), "sets bytes");
#ifndef __riscv
    refuse(STEPS({SIZE - 1, JITMEM_FRAME_POINTER, 0, 0}), "lies outside the function");
    refuse(STEPS({0, JITMEM_FRAME_POINTER, 0, 0}, {1, JITMEM_FRAME_SIZE, 0, 0}), "out of order");
#endif
}

static void lines(void)
{
    admit(LINES({0, 9, "a"}, {0, 0, "b"}, {SIZE - 1, UINT32_MAX, "a"}));
    refuse(LINES({5, 1, "a"}, {4, 2, "a"}), "lines[1] is out of order");
    refuse(LINES({0, 1, "a"}, {SIZE, 2, "a"}), "lines[1] lies outside the function");
    refuse(LINES({0, 1, NULL}), "lines[0] has no file");
    refuse(LINES({0, 1, "a"}, {1, 1, ""}), "lines[1] has no file");
}

static void arrays_and_their_counts(void)
{
    const jitmem_frame_step step = {0, JITMEM_FRAME_SIZE, 0, 0};
    const jitmem_line line = {0, 1, "a"};
    admit(NULL);
    refuse(DETAILS(.cfi_size = 1), "NULL for cfi");
    refuse(DETAILS(.step_count = 1), "NULL for steps");
    refuse(DETAILS(.line_count = 1), "NULL for lines");
    refuse(DETAILS(.steps = &step), "step_count is 0");
    refuse(DETAILS(.lines = &line), "line_count is 0");
    refuse(DETAILS(LEAF_FRAME, .steps = &step, .step_count = 1), "both cfi and steps");
    try_details(DETAILS(.cfi = "", .cfi_size = 16 * MIB + 1), -E2BIG, "cfi has 16777217 items");
    try_details(DETAILS(.steps = &step, .step_count = MIB + 1), -E2BIG, "limit is 1048576");
    try_details(DETAILS(.lines = &line, .line_count = SIZE_MAX), -E2BIG, "lines has");
}

static void the_size_of_the_details(void)
{
    struct {
        jitmem_code_details details;
        size_t later;
    } newer = {{.struct_size = sizeof newer}, 0};
    admit(&newer.details);
    newer.later = 1;
    refuse(&newer.details, "use a newer library");
    refuse(&(jitmem_code_details){.struct_size = sizeof(void *)}, "struct_size");
    refuse(&(jitmem_code_details){.line_count = 1}, "NULL for lines");
    refuse(&(jitmem_code_details){.struct_size = offsetof(jitmem_code_details, cfi)},
           "struct_size");
}

static void files_whose_names_are_too_much_in_all(void)
{
    static char files[2][4096];
    static jitmem_line many[17000];
    for (size_t i = 0; i < COUNT(files); i++)
        memset(files[i], 'a' + (int)i, sizeof *files - 1);
    for (size_t i = 0; i < COUNT(many); i++)
        many[i] = (jitmem_line){0, 1, files[i % 2]};
    try_details(DETAILS(.lines = many, .line_count = COUNT(many)), -E2BIG, "64 MiB");
}

static void the_other_arguments(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_pool *pool = new_automatic_pool();
    const jitmem_code_details *details = LINES({0, 1, "a"});
    const jitmem_block block = new_block(mapper, PAGE);
    jitmem_span span = open_span(pool, SIZE, 1);
    CHECK_RESULT(jitmem_describe_code(NULL, block, details), -EINVAL);
    CHECK_RESULT(jitmem_describe_code(mapper, (jitmem_block){span.exec, 1}, details), -EINVAL);
    CHECK_OK(jitmem_describe_code(mapper, part_of(block, 0, 0), details));
    CHECK_NOT_FOUND(block.base);
    CHECK_RESULT(jitmem_pool_commit_with(NULL, &span, SIZE, details), -EINVAL);
    CHECK_RESULT(jitmem_pool_commit_with(pool, NULL, SIZE, details), -EINVAL);
    CHECK_RESULT(jitmem_pool_commit_with(pool, &span, SIZE + 1, details), -EINVAL);
    CHECK_OK(jitmem_pool_commit_with(pool, &span, 0, details));
    CHECK_SIZE(pool_stats(pool).open_spans + pool_stats(pool).live_functions, 0);
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {
    CASE(instructions),
    CASE(steps),
    CASE(lines),
    CASE(arrays_and_their_counts),
    CASE(the_size_of_the_details),
    CASE(files_whose_names_are_too_much_in_all),
    CASE(the_other_arguments),
};

TEST_MAIN(cases, .ignores_backend = true)
