/* libjitmem-llvm: the three kinds of input, each option, the kept object, and threads. */
#include "lib/ir.h"

#include <llvm-c/BitWriter.h>
#include <stdio.h>
#include <string.h>

/* Returns 1 if the passes have found that a slot on the stack holds a constant, else 0. */
static const char folding_ir[] = "define i32 @folded() {"
                                 "  %slot = alloca i32"
                                 "  store i32 7, ptr %slot"
                                 "  %value = load i32, ptr %slot"
                                 "  %known = call i1 @llvm.is.constant.i32(i32 %value)"
                                 "  %result = zext i1 %known to i32"
                                 "  ret i32 %result }";

static void text_needs_no_terminator(void)
{
    jitmem_input input = ir_input("define i32 @answer() { ret i32 42 }junk");
    input.size -= strlen("junk");
    input.name = NULL;
    jitmem_engine *engine;
    CHECK_OK(jitmem_llvm_load(&input, NULL, &engine));
    CHECK_INT(ir_call_once(engine, "answer"), 42);
}

static void bitcode_loads_at_any_alignment(void)
{
    LLVMModuleRef module = ir_module(answer_ir);
    LLVMMemoryBufferRef bitcode = LLVMWriteBitcodeToMemoryBuffer(module);
    const size_t size = LLVMGetBufferSize(bitcode);
    char *odd = (char *)map_foreign(size + 1).base + 1;
    memcpy(odd, LLVMGetBufferStart(bitcode), size);
    jitmem_engine *engine;
    CHECK_OK(jitmem_llvm_load(&(jitmem_input){"answer.bc", odd, size}, NULL, &engine));
    CHECK_INT(ir_call_once(engine, "answer"), 42);
    LLVMDisposeMemoryBuffer(bitcode);
    ir_free_module(module);
}

static void check_module_is_left_alone(const char *text)
{
    LLVMModuleRef module = ir_module(text);
    char *before = LLVMPrintModuleToString(module);
    jitmem_engine *engine;
    CHECK_OK(
        jitmem_llvm_load_module(module, COMPILING(.engine = LINKING(EXPORTING("f"))), &engine));
    char *after = LLVMPrintModuleToString(module);
    CHECK_STRING(after, before);
    CHECK(!LLVMContextGetDiagnosticHandler(LLVMGetModuleContext(module)));
    LLVMDisposeMessage(before);
    LLVMDisposeMessage(after);
    ir_free_module(module);
    CHECK_INT(ir_call_once(engine, "answer"), 42);
}

static void module_stays_the_callers(void)
{
    check_module_is_left_alone("define void @f() { ret void } define i32 @answer() { ret i32 42 }");
    check_module_is_left_alone(
        "@own = dso_local thread_local(localexec) global i32 42 define void @f() { ret void }"
        "define i32 @answer() { %value = load i32, ptr @own ret i32 %value }"
        "!llvm.module.flags = !{!0} !0 = !{i32 7, !\"PIE Level\", i32 2}");
}

static void levels_and_passes_decide_what_is_optimised(void)
{
    for (jitmem_llvm_level level = JITMEM_LLVM_DEFAULT; level <= JITMEM_LLVM_O3; level++)
        CHECK_INT(ir_call_once(ir_load(folding_ir, COMPILING(.level = level)), "folded"),
                  level != JITMEM_LLVM_O0);
    CHECK_INT(ir_call_once(ir_load(folding_ir, COMPILING(.passes = "")), "folded"), 0);
    const jitmem_llvm_options *own = COMPILING(.level = JITMEM_LLVM_O0, .passes = "mem2reg");
    CHECK_INT(ir_call_once(ir_load(folding_ir, own), "folded"), 1);
}

static int rename_answer(void *seen, LLVMModuleRef module, LLVMTargetMachineRef machine)
{
    *(LLVMTargetMachineRef *)seen = machine;
    LLVMSetValueName2(LLVMGetNamedFunction(module, "answer"), "renamed", strlen("renamed"));
    return 0;
}

static void transform_changes_the_module_for_the_given_machine(void)
{
    LLVMTargetMachineRef seen = NULL;
    jitmem_llvm_options *options =
        COMPILING(.transform = rename_answer, .transform_context = &seen);
    jitmem_set_error("an earlier failure");
    CHECK_INT(ir_call_once(ir_load(answer_ir, options), "renamed"), 42);
    CHECK_STRING(jitmem_last_error(), "an earlier failure");

    char *triple = LLVMGetDefaultTargetTriple();
    LLVMTargetRef target = NULL;
    CHECK(!LLVMGetTargetFromTriple(triple, &target, NULL));
    options->target_machine = LLVMCreateTargetMachine(target, triple, "", "", LLVMCodeGenLevelLess,
                                                      LLVMRelocPIC, LLVMCodeModelSmall);
    CHECK_INT(ir_call_once(ir_load(answer_ir, options), "renamed"), 42);
    CHECK_POINTER(seen, options->target_machine);
    LLVMDisposeTargetMachine(options->target_machine);
    LLVMDisposeMessage(triple);
}

static void engine_options_reach_the_engine(void)
{
    static int given = 42;
    jitmem_mapper *mapper = new_mapper();
    const jitmem_binding binding = {"given", &given};
    jitmem_engine *engine = ir_load(
        "@given = external global i32 define void @f() { ret void }"
        "define i32 @answer() { %value = load i32, ptr @given ret i32 %value }",
        COMPILING(.engine = LINKING(.mapper = mapper, .bindings = &binding, .binding_count = 1,
                                    EXPORTING("f"), .export_prefix = "packed_")));
    void *wrapper;
    CHECK_OK(jitmem_engine_lookup(engine, "packed_f", &wrapper));
    CHECK_POINTER((void *)(uintptr_t)jitmem_engine_exported(engine, 0), wrapper);
    CHECK_INT(shows_name(wrapper, 1, TEST_NAME), backend_has_names());
    CHECK_INT(ir_call_once(engine, "answer"), 42);
    CHECK_SIZE(stats_of(mapper).live_blocks, 0);
    jitmem_mapper_free(mapper);
}

static void object_is_kept_unless_declined(void)
{
    jitmem_engine *engine = ir_load(answer_ir, NULL), *again;
    jitmem_input kept;
    CHECK_OK(jitmem_engine_input(engine, 0, &kept));
    CHECK_OK(jitmem_engine_load(&kept, 1, NULL, &again));
    CHECK_INT(ir_call_once(again, "answer"), 42);

    LLVMModuleRef module = ir_module(answer_ir);
    LLVMMemoryBufferRef object;
    CHECK_OK(jitmem_llvm_compile_module(module, NULL, &object));
    CHECK_SIZE(LLVMGetBufferSize(object), kept.size);
    CHECK_INT(memcmp(LLVMGetBufferStart(object), kept.data, kept.size), 0);
    LLVMDisposeMemoryBuffer(object);
    ir_free_module(module);
    jitmem_engine_free(engine);

    engine = ir_load(answer_ir, COMPILING(.flags = JITMEM_LLVM_DISCARD_OBJECT));
    CHECK(jitmem_engine_input(engine, 0, &kept) < 0);
    CHECK_INT(ir_call_once(engine, "answer"), 42);
}

static void *compile_many(void *index)
{
    const int first = 100 * (int)*(const size_t *)index;
    for (int value = first; value < first + 10; value++) {
        char text[64];
        snprintf(text, sizeof text, "define i32 @value() { ret i32 %d }", value);
        CHECK_INT(ir_call_once(ir_load(text, NULL), "value"), value);
    }
    return NULL;
}

static void threads_compile_at_once_from_the_start(void)
{
    run_threads(4, compile_many);
}

static int change_errno(void *context, LLVMModuleRef module, LLVMTargetMachineRef machine)
{
    (void)context;
    (void)module;
    (void)machine;
    errno = EILSEQ;
    return 0;
}

static void calls_that_succeed_keep_errno(void)
{
    const jitmem_llvm_options *options = COMPILING(.transform = change_errno);
    const jitmem_input input = ir_input(answer_ir);
    LLVMModuleRef module = ir_module("define void @f() { ret void }");
    jitmem_engine *engines[2];
    LLVMMemoryBufferRef objects[2];
    CHECK_KEEPS_ERRNO(CHECK_OK(jitmem_llvm_wrap(module, "f", NULL)));
    CHECK_KEEPS_ERRNO(CHECK_OK(jitmem_llvm_load(&input, options, &engines[0])));
    CHECK_KEEPS_ERRNO(CHECK_OK(jitmem_llvm_load_module(module, options, &engines[1])));
    CHECK_KEEPS_ERRNO(CHECK_OK(jitmem_llvm_compile(&input, options, &objects[0])));
    CHECK_KEEPS_ERRNO(CHECK_OK(jitmem_llvm_compile_module(module, options, &objects[1])));
    for (size_t i = 0; i < COUNT(engines); i++) {
        jitmem_engine_free(engines[i]);
        LLVMDisposeMemoryBuffer(objects[i]);
    }
    ir_free_module(module);
}

static const test_case cases[] = {
    CASE(calls_that_succeed_keep_errno),
    CASE(text_needs_no_terminator),
    CASE(bitcode_loads_at_any_alignment),
    CASE(module_stays_the_callers),
    CASE(levels_and_passes_decide_what_is_optimised),
    CASE(transform_changes_the_module_for_the_given_machine),
    CASE(engine_options_reach_the_engine),
    CASE(object_is_kept_unless_declined),
    CASE(threads_compile_at_once_from_the_start),
};

TEST_MAIN(cases)
