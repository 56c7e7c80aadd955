/* The wrappers that libjitmem-llvm adds: arguments, inlining and frame pointers, at each level. */
#include "lib/ir.h"

#include <stdio.h>
#include <string.h>

/* Compiles text at the level under test, and calls its f. */
static void call_packed(const char *text, const char *passes, void **args)
{
    jitmem_engine *engine =
        ir_load(text, COMPILING(.level = (jitmem_llvm_level)test_variant_value(), .passes = passes,
                                .engine = LINKING(EXPORTING("f"))));
    jitmem_engine_exported(engine, 0)(args);
    jitmem_engine_free(engine);
}

/* The value lies at an odd address, and comes after enough others to be passed on the stack. */
static void check_passed(const char *type, size_t size, const char *attribute)
{
    unsigned char given[65], seen[64] = {0}, *out = seen;
    for (size_t index = 0; index < sizeof given; index++)
        given[index] = (unsigned char)(index + 0x80);
    char text[256];
    snprintf(text, sizeof text,
             "define void @f(i64, i64, i64, i64, i64, i64, i64, ptr %%out, %s %%value) %s {"
             "  store %s %%value, ptr %%out, align 1 ret void }",
             type, attribute, type);
    test_context("%s", text);
    void *args[] = {given, given, given, given, given, given, given, (void *)&out, given + 1};
    call_packed(text, NULL, args);
    CHECK_INT(memcmp(seen, given + 1, size), 0);
    CHECK_FILLED(seen + size, sizeof seen - size, 0);
}

static void every_kind_of_argument_arrives(void)
{
    static const struct {
        const char *type;
        size_t size;
    } kinds[] = {
        {"i8", 1},         {"i16", 2},        {"i32", 4},           {"i64", 8}, {"i128", 16},
        {"half", 2},       {"float", 4},      {"double", 8},        {"ptr", 8}, {"<4 x float>", 16},
        {"<8 x i64>", 64}, {"[3 x i32]", 12}, {"{i64, double}", 16}};
    for (size_t index = 0; index < COUNT(kinds); index++) {
        check_passed(kinds[index].type, kinds[index].size, "");
        check_passed(kinds[index].type, kinds[index].size, "noinline");
    }
}

static void conventions_and_attributes_are_honoured(void)
{
    int64_t sum = 0, *out = &sum, record[4] = {0, 0, 0, 44}, *by_value = record;
    int8_t negative = -3;
    bool truth = true;
    call_packed("define internal fastcc void @f(ptr sret(i64) %out, i8 signext %small,"
                "    i1 zeroext %truth, ptr byval([4 x i64]) %record) noinline {"
                "  %field = getelementptr i64, ptr %record, i32 3"
                "  %a = load i64, ptr %field store volatile i64 0, ptr %field"
                "  %b = sext i8 %small to i64 %c = zext i1 %truth to i64"
                "  %ab = add i64 %a, %b %sum = add i64 %ab, %c"
                "  store i64 %sum, ptr %out ret void }",
                NULL, (void *[]){(void *)&out, &negative, &truth, (void *)&by_value});
    CHECK_INT(sum, 42);
    CHECK_INT(record[3], 44);
}

static void no_arguments_need_no_array(void)
{
    jitmem_engine *engine =
        ir_load("@state = global i32 0 define void @f() { store i32 42, ptr @state ret void }"
                "define i32 @get() { %value = load i32, ptr @state ret i32 %value }",
                COMPILING(.level = (jitmem_llvm_level)test_variant_value(),
                          .engine = LINKING(EXPORTING("f"))));
    jitmem_engine_exported(engine, 0)(NULL);
    CHECK_INT(ir_call_once(engine, "get"), 42);
}

/* Whether f returns to its wrapper, which it cannot do once it is part of it. */
static bool is_called(const char *attribute, const char *passes)
{
    char text[512];
    snprintf(text, sizeof text,
             "define void @f(ptr %%out) %s { %%to = call ptr @llvm.returnaddress(i32 0)"
             "  store ptr %%to, ptr %%out ret void }",
             attribute);
    void *to = NULL, *out = (void *)&to;
    mapping caller, own;
    call_packed(text, passes, (void *[]){(void *)&out});
    CHECK(mapping_find((void *)(uintptr_t)is_called, &own));
    return !mapping_find(to, &caller) || caller.start != own.start;
}

static void function_is_inlined_unless_it_says_not(void)
{
    CHECK(!is_called("", NULL));
    CHECK(!is_called("", ""));
    CHECK(is_called("noinline", "")); /* with passes it could become a tail call */
}

/* Follows the chain of frames as a profiler does: each holds the one before, then the caller. */
static void note_callers_caller(void **seen)
{
    void *const *own = __builtin_frame_address(0), *const *callers = own[0];
    *seen = callers[1];
}

static void frame_pointers_are_kept(void)
{
    void *seen = NULL, *expected = NULL, *seen_at = (void *)&seen, *expected_at = (void *)&expected;
    void (*note)(void **) = note_callers_caller;
    call_packed("define void @f(ptr %note, ptr %seen, ptr %expected) \"frame-pointer\"=\"none\" {"
                "  call void %note(ptr %seen)"
                "  %to = call ptr @llvm.returnaddress(i32 0)"
                "  store ptr %to, ptr %expected ret void }",
                NULL, (void *[]){(void *)&note, (void *)&seen_at, (void *)&expected_at});
    CHECK(expected);
    CHECK_POINTER(seen, expected);
}

static void wrapping_is_a_call_of_its_own(void)
{
    LLVMModuleRef module =
        ir_module("define void @f(ptr %out) { store i32 42, ptr %out ret void }");
    CHECK_OK(jitmem_llvm_wrap(module, "f", NULL));
    CHECK_OK(jitmem_llvm_wrap(module, "f", "other_"));
    CHECK_RESULT(jitmem_llvm_wrap(module, "f", NULL), -EEXIST);
    CHECK_RESULT(jitmem_llvm_wrap(module, "f", ""), -EEXIST);
    CHECK(LLVMGetNamedFunction(module, "__xla__f") && LLVMGetNamedFunction(module, "other_f"));
    jitmem_engine *engine;
    CHECK_OK(jitmem_llvm_load_module(module,
                                     COMPILING(.level = (jitmem_llvm_level)test_variant_value(),
                                               .engine = LINKING(EXPORTING("f"))),
                                     &engine));
    int value = 0, *out = &value;
    jitmem_engine_exported(engine, 0)((void *[]){(void *)&out});
    CHECK_INT(value, 42);
    jitmem_engine_free(engine);
    ir_free_module(module);
}

static const test_case cases[] = {
    CASE(every_kind_of_argument_arrives), CASE(conventions_and_attributes_are_honoured),
    CASE(no_arguments_need_no_array),     CASE(function_is_inlined_unless_it_says_not),
    CASE(frame_pointers_are_kept),        CASE(wrapping_is_a_call_of_its_own),
};

static const test_variant levels[] = {{"O0", JITMEM_LLVM_O0}, {"O2", JITMEM_LLVM_O2}};

TEST_MAIN(cases, VARIANTS(levels), .ignores_backend = true)
