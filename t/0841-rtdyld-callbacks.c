/* The callbacks for RuntimeDyld, called as LLVM calls them. t/0860 has LLVM call them. */
#include "fixtures/tools/files.h"
#include "lib/symbols.h"

#include "dwarf/frames.h"

#include <stdlib.h>

/* The context keeps its memory alive. */
static void *new_context(jitmem_mapper **mapper)
{
    jitmem_rtdyld *memory;
    CHECK_OK(jitmem_rtdyld_new(TEST_NAME, 0, &memory));
    *mapper = jitmem_rtdyld_mapper(memory);
    void *context = jitmem_rtdyld_create_context(memory);
    CHECK(context);
    jitmem_rtdyld_free(memory);
    return context;
}

static void sections_are_protected_round_by_round(void)
{
    jitmem_mapper *mapper;
    void *context = new_context(&mapper);
    for (int round = 0; round < 3; round++) {
        uint8_t *code = jitmem_rtdyld_allocate_code(context, CODE_SIZE, 0, 0, ".text");
        uint8_t *fixed = jitmem_rtdyld_allocate_data(context, 0, 1, 1, ".rodata", 1);
        uint8_t *aligned = jitmem_rtdyld_allocate_data(context, PAGE, 1 << 18, 2, ".rodata", 1);
        uint8_t *changing = jitmem_rtdyld_allocate_data(context, 8, 8, 3, ".data", 0);
        CHECK(can_write(code) && can_write(fixed) && can_write(aligned + PAGE - 1));
        CHECK_SIZE((uintptr_t)aligned % (1 << 18), 0);
        CHECK(can_read(code - 8));
        code_write(code, round);
        CHECK_INT(jitmem_rtdyld_finalize(context, NULL), 0);
        CHECK_INT(code_run(code), round);
        CHECK(!can_write(code) && !can_write(fixed) && !can_write(aligned) && can_write(changing));
    }
    CHECK_SIZE(stats_of(mapper).live_bytes[JITMEM_RWDATA], PAGE);
    jitmem_rtdyld_destroy(context);
    CHECK_SIZE(mapping_count(TEST_NAME), 0);
}

/* Gives the context an object that has one function, with these rules in its frame. */
static jitmem_block add_object(void *context, const char *rules)
{
    uint8_t *code = jitmem_rtdyld_allocate_code(context, CODE_SIZE, 0, 0, ".text");
    CHECK(code);
    code_write(code, 7);
    jm_frame frame = {
        .start = (uintptr_t)code, .size = CODE_SIZE, .rules = jm_reader_of(rules, strlen(rules))};
    CHECK(jm_entry_cie(&frame.cie));
    jm_writer measured = {0};
    jm_frame_write(&measured, &frame, false);
    uint8_t *table = jitmem_rtdyld_allocate_data(context, measured.size, 8, 1, ".eh_frame", 1);
    CHECK(table);
    jm_frame_write(&(jm_writer){table, 0}, &frame, false);
    return (jitmem_block){code, CODE_SIZE};
}

static size_t times_dumped(const char *text)
{
    return occurrences(tool_file(JITMEM_TOOL_JITDUMP, "."), text);
}

/* Each rule is DW_CFA_def_cfa_expression, with a text for an expression that nothing evaluates. */
SCRATCH_CASE(the_tools_get_each_objects_frames)
{
    need_frames();
    jitmem_rtdyld *memory;
    CHECK_OK(jitmem_rtdyld_new(TEST_NAME, JITMEM_TOOL_JITDUMP, &memory));
    void *context = jitmem_rtdyld_create_context(memory);
    const jitmem_block first = add_object(context, "\017\014first's rule");
    const jitmem_block second = add_object(context, "\017\015second's rule");
    CHECK_RESULT(jitmem_rtdyld_name(memory, first.base, "too_early"), -ENOENT);
    CHECK_INT(jitmem_rtdyld_finalize(context, NULL), 0);
    CHECK_INT(code_run(first.base), 7);
    CHECK_FOUND(second, "");
    const size_t times = times_dumped("first's rule");
    CHECK_AT_LEAST(times, 1);
    CHECK_SIZE(times_dumped("second's rule"), times);

    CHECK_OK(jitmem_rtdyld_name(memory, first.base, "named_later"));
    CHECK_FOUND(first, "named_later");
    CHECK_AT_LEAST(times_dumped("named_later"), 1);
    CHECK_AT_LEAST(times_dumped("first's rule"), times + 1);
    CHECK_SIZE(stats_of(jitmem_rtdyld_mapper(memory)).tool_failures, 0);
    jitmem_rtdyld_destroy(context);
    CHECK_NOT_FOUND(first.base);
    jitmem_rtdyld_free(memory);
}

static void a_full_span_refuses_and_never_strays(void)
{
    if (sizeof(void *) < sizeof(uint64_t))
        test_skip("every address is within reach of every other");
    jitmem_mapper *mapper;
    void *context = new_context(&mapper);
    const uint8_t *code = jitmem_rtdyld_allocate_code(context, 1, 0, 0, ".text");
    size_t count = 0;
    for (uint8_t *data; (data = jitmem_rtdyld_allocate_data(context, 60 * MIB, 0, 0, "", 0));
         count++)
        CHECK_AT_MOST(distance_to((jitmem_block){data, 60 * MIB}, code), INT32_MAX);
    CHECK_AT_LEAST(count, 3);
    CHECK(*jitmem_last_error());
    jitmem_rtdyld_destroy(context);
}

static void sections_get_the_address_space_that_was_set_aside(void)
{
    skip_under_sanitizer("the sanitizer needs unlimited address space");
    jitmem_mapper *mapper;
    const rlim_t old = set_limit(RLIMIT_AS, mapping_bytes("") + 17 * MIB);
    void *context = new_context(&mapper);
    CHECK(jitmem_rtdyld_allocate_data(context, 8 * MIB, 8, 0, ".data", 0));
    jitmem_rtdyld_destroy(context);
    set_limit(RLIMIT_AS, old);
}

static void a_memory_that_is_used_late_gets_a_span_with_room(void)
{
    if (sizeof(void *) < sizeof(uint64_t))
        test_skip("every address is within reach of every other");
    jitmem_mapper *mapper;
    void *early = new_context(&mapper), *late = new_context(&mapper);
    while (jitmem_rtdyld_allocate_data(early, 60 * MIB, 0, 0, "", 0))
        continue;
    CHECK(jitmem_rtdyld_allocate_data(late, 100 * MIB, 0, 0, "", 0));
    jitmem_rtdyld_destroy(early);
    jitmem_rtdyld_destroy(late);
}

static void the_host_keeps_its_room_under_a_limit(void)
{
    skip_under_sanitizer("the sanitizer needs unlimited address space");
    const size_t before = mapping_bytes(""), limit = before + 512 * MIB;
    const rlim_t old = set_limit(RLIMIT_AS, limit);
    jitmem_rtdyld *memories[100];
    for (size_t index = 0; index < COUNT(memories); index++)
        CHECK_OK(jitmem_rtdyld_new(TEST_NAME, 0, &memories[index]));
    CHECK_AT_MOST(mapping_bytes(""), before + limit / 16);
    for (size_t index = 0; index < COUNT(memories); index++)
        jitmem_rtdyld_free(memories[index]);
    set_limit(RLIMIT_AS, old);
}

/* LLVM would end the process at the first section, so the failure has to come before that. */
static void a_lack_of_address_space_shows_at_the_start(void)
{
    skip_under_sanitizer("the sanitizer needs unlimited address space");
    const rlim_t old = set_limit(RLIMIT_AS, mapping_bytes("") + MIB / 2);
    jitmem_rtdyld *memory;
    CHECK_RESULT(jitmem_rtdyld_new(TEST_NAME, 0, &memory), -ENOMEM);
    CHECK_CONTAINS(jitmem_last_error(), "RLIMIT_AS");
    CHECK_POINTER(memory, NULL);
    set_limit(RLIMIT_AS, old);
}

static void failures_have_messages(void)
{
    jitmem_rtdyld *memory;
    CHECK_RESULT(jitmem_rtdyld_new(TEST_NAME, 1U << 30, &memory), -EINVAL);
    CHECK_POINTER(memory, NULL);
    CHECK_RESULT(jitmem_rtdyld_new(TEST_NAME, 0, NULL), -EINVAL);
    jitmem_rtdyld_destroy(NULL);
    CHECK_POINTER(jitmem_rtdyld_create_context(NULL), NULL);
    CHECK_POINTER(jitmem_rtdyld_allocate_code(NULL, 1, 0, 0, ""), NULL);
    CHECK_CONTAINS(jitmem_last_error(), "jitmem_rtdyld_create_context");
    char *message = NULL;
    CHECK_INT(jitmem_rtdyld_finalize(NULL, &message), 1);
    CHECK_STRING(message, jitmem_last_error());
    free(message);

    jitmem_mapper *mapper;
    void *context = new_context(&mapper);
    CHECK_POINTER(jitmem_rtdyld_allocate_code(context, UINTPTR_MAX, 0, 0, ""), NULL);
    CHECK_CONTAINS(jitmem_last_error(), "2 GiB");
    CHECK_POINTER(jitmem_rtdyld_allocate_code(context, 1, 3, 0, ""), NULL);
    CHECK_CONTAINS(jitmem_last_error(), "alignment");
    jitmem_rtdyld_destroy(context);
}

static const test_case cases[] = {
    CASE(sections_are_protected_round_by_round),
    CASE(the_tools_get_each_objects_frames),
    CASE(a_full_span_refuses_and_never_strays),
    CASE(sections_get_the_address_space_that_was_set_aside),
    CASE(a_memory_that_is_used_late_gets_a_span_with_room),
    CASE(the_host_keeps_its_room_under_a_limit),
    CASE(a_lack_of_address_space_shows_at_the_start),
    CASE(failures_have_messages),
};

TEST_MAIN(cases)
