/* Each refusal of libjitmem-llvm names its cause, prints nothing, and leaves the library usable. */
#include "lib/ir.h"

#include <llvm-c/BitWriter.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define DEBUGGING "!llvm.module.flags = !{!0} !0 = !{i32 2, !\"Debug Info Version\", i32 3}"
#define USE_BEFORE_DEFINITION "define i32 @f() { %a = add i32 %b, 1 %b = add i32 1, 1 ret i32 %a }"

static void check_input_refused(jitmem_input input, const jitmem_llvm_options *options, int error,
                                const char *cause)
{
    FILE *printed = tmpfile();
    const int standard_error = dup(STDERR_FILENO);
    CHECK(printed);
    CHECK_SYSTEM(dup2(fileno(printed), STDERR_FILENO));
    test_context("expecting \"%s\"", cause);
    jitmem_engine *engine = (jitmem_engine *)&input;
    CHECK_RESULT(jitmem_llvm_load(&input, options, &engine), error);
    CHECK_POINTER(engine, NULL);
    CHECK_CONTAINS(jitmem_last_error(), cause);
    CHECK(!strchr(jitmem_last_error(), '\n'));
    CHECK_INT(lseek(STDERR_FILENO, 0, SEEK_END), 0);
    CHECK_SYSTEM(dup2(standard_error, STDERR_FILENO));
    close(standard_error);
    fclose(printed);
    CHECK_INT(ir_call_once(ir_load(answer_ir, NULL), "answer"), 42);
}

static void check_refused(const char *text, const jitmem_llvm_options *options, int error,
                          const char *cause)
{
    check_input_refused(ir_input(text), options, error, cause);
}

static void check_bitcode_refused(LLVMModuleRef module, size_t divisor, const char *cause)
{
    LLVMMemoryBufferRef bitcode = LLVMWriteBitcodeToMemoryBuffer(module);
    const jitmem_input input = {"given.bc", LLVMGetBufferStart(bitcode),
                                LLVMGetBufferSize(bitcode) / divisor / 4 * 4};
    check_input_refused(input, NULL, -ENOEXEC, cause);
    LLVMDisposeMemoryBuffer(bitcode);
}

static void ir_that_does_not_parse(void)
{
    check_refused("\n\ndefine nonsense", NULL, -ENOEXEC, "given.ll:3:8");
    check_refused("define nonsense " DEBUGGING, NULL, -ENOEXEC, "does not parse");
    LLVMModuleRef module = ir_module("define void @f() { ret void }" DEBUGGING);
    check_bitcode_refused(module, 2, "given.bc does not parse");
    ir_free_module(module);
}

static void text_that_does_not_verify(void)
{
    check_refused(USE_BEFORE_DEFINITION, NULL, -ENOEXEC, "does not dominate");
    check_refused(USE_BEFORE_DEFINITION DEBUGGING, NULL, -ENOEXEC, "does not dominate");
}

/* Makes the first function, which returns a value, return none. */
static int spoil(void *context, LLVMModuleRef module, LLVMTargetMachineRef machine)
{
    (void)context, (void)machine;
    LLVMBasicBlockRef block = LLVMGetEntryBasicBlock(LLVMGetFirstFunction(module));
    LLVMInstructionEraseFromParent(LLVMGetBasicBlockTerminator(block));
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(LLVMGetModuleContext(module));
    LLVMPositionBuilderAtEnd(builder, block);
    LLVMBuildRetVoid(builder);
    LLVMDisposeBuilder(builder);
    return 0;
}

static void check_spoilt(const char *text)
{
    LLVMModuleRef module = ir_module(text);
    spoil(NULL, module, NULL);
    LLVMMemoryBufferRef object;
    CHECK_RESULT(jitmem_llvm_compile_module(module, NULL, &object), -ENOEXEC);
    CHECK_POINTER(object, NULL);
    CHECK_CONTAINS(jitmem_last_error(), "return type");
    check_bitcode_refused(module, 1, "return type");
    ir_free_module(module);
}

static void module_and_bitcode_that_do_not_verify(void)
{
    check_spoilt(answer_ir);
    check_spoilt("define i32 @f() { ret i32 0 }" DEBUGGING);
}

static void bad_inline_assembly(void)
{
    check_refused("define void @f() { call void asm sideeffect \"nonsense\", \"\"() ret void }",
                  NULL, -ENOEXEC, "nonsense");
    check_refused("module asm \"nonsense\"", NULL, -ENOEXEC, "nonsense");
    check_refused(
        "define void @f() { call void asm sideeffect \"\", \"{nowhere}\"(i32 0) ret void }", NULL,
        -ENOEXEC, "nowhere");
}

static void exports_that_cannot_be_wrapped(void)
{
    const jitmem_llvm_options *options = COMPILING(.engine = LINKING(EXPORTING("work")));
    check_refused(answer_ir, options, -ENOENT, "exported function work");
    check_refused("declare void @work()", options, -ENOENT, "exported function work");
    check_refused("@work = global i8 0", options, -ENOENT, "exported function work");
    check_refused("define i8 @work() { ret i8 0 }", options, -EINVAL, "work does not return void");
    check_refused("define void @work(...) { ret void }", options, -EINVAL, "variable arguments");
    check_refused("@__xla__work = global i8 0 define void @work() { ret void }", options, -EEXIST,
                  "__xla__work");
}

static void foreign_targets(void)
{
    check_refused("target triple = \"s390x-ibm-linux\"", NULL, -ENOEXEC, "foreign target s390x");
    check_refused("target triple = \"i686-pc-linux-gnu\"", NULL, -ENOEXEC, "foreign target i686");
    check_refused("target triple = \"x86_64-pc-windows-msvc\"", NULL, -ENOEXEC, "foreign target");
    check_refused("target triple = \"aarch64-apple-macosx\"", NULL, -ENOEXEC, "foreign target");
    check_refused("target datalayout = \"E-p:32:32\"", NULL, -ENOEXEC, "foreign target");
}

static void unresolved_imports(void)
{
    const char *text = "declare void @absent() define void @f() { call void @absent() ret void }";
    check_refused(text, NULL, -ENOENT, "absent");
    check_refused("declare i32 @getpid() @pointer = global ptr @getpid",
                  COMPILING(.engine = LINKING(.flags = JITMEM_ENGINE_NO_PROCESS)), -ENOENT,
                  "getpid");
}

static int refuse(void *why, LLVMModuleRef module, LLVMTargetMachineRef machine)
{
    (void)module, (void)machine;
    if (why)
        jitmem_set_error("%s", (const char *)why);
    return -EDOM;
}

static void transform_that_fails(void)
{
    check_refused(answer_ir, COMPILING(.transform = refuse), -EDOM, "transform callback");
    for (int time = 0; time < 2; time++)
        check_refused(answer_ir, COMPILING(.transform = refuse, .transform_context = "too odd"),
                      -EDOM, "too odd");
    check_refused(answer_ir, COMPILING(.transform = spoil), -ENOEXEC, "after the transform");
}

static void bad_options_and_arguments(void)
{
    check_refused(answer_ir, COMPILING(.flags = JITMEM_LLVM_O0), -EINVAL, "level");
    check_refused(answer_ir, COMPILING(.flags = JITMEM_ENGINE_LINK_ONLY), -EINVAL, "to the engine");
    check_refused(answer_ir, COMPILING(.engine = LINKING(.flags = JITMEM_LLVM_DISCARD_OBJECT)),
                  -EINVAL, "to the compilation");
    check_refused(answer_ir, COMPILING(.level = JITMEM_LLVM_O3 + 1), -EINVAL, "level");
    check_refused(answer_ir, COMPILING(.transform_context = "unused"), -EINVAL,
                  "transform_context");
    check_refused(answer_ir,
                  COMPILING(.flags = JITMEM_LLVM_DISCARD_OBJECT,
                            .engine = LINKING(.flags = JITMEM_ENGINE_KEEP_INPUTS)),
                  -EINVAL, "contradicts");
    check_refused(answer_ir, COMPILING(.passes = "nonsense"), -EINVAL, "unknown pass");
    check_refused(answer_ir, COMPILING(.engine = LINKING(.exported_count = 1)), -EINVAL,
                  "exported");
    check_input_refused((jitmem_input){"null", NULL, 1}, NULL, -EINVAL, "NULL");
    const jitmem_input input = ir_input(answer_ir);
    jitmem_engine *engine;
    CHECK_RESULT(jitmem_llvm_load(NULL, NULL, &engine), -EINVAL);
    CHECK_RESULT(jitmem_llvm_load_module(NULL, NULL, &engine), -EINVAL);
    CHECK_RESULT(jitmem_llvm_load(&input, NULL, NULL), -EINVAL);
    CHECK_RESULT(jitmem_llvm_compile(&input, NULL, NULL), -EINVAL);
    CHECK_RESULT(jitmem_llvm_wrap(NULL, "f", NULL), -EINVAL);
}

static void a_failure_keeps_a_variable_that_the_options_point_to(void)
{
    jitmem_engine *const first = ir_load(answer_ir, NULL), *engine = first;
    const jitmem_llvm_options *linked =
        COMPILING(.engine = LINKING(.links = &engine, .link_count = 1));
    const jitmem_input damaged = ir_input("nonsense");
    const jitmem_input unresolved =
        ir_input("@absent = external global i32 @p = global ptr @absent");
    const jitmem_input sound = ir_input(
        "declare i32 @answer() define i32 @again() { %a = call i32 @answer() ret i32 %a }");
    CHECK_RESULT(jitmem_llvm_load(&damaged, linked, &engine), -ENOEXEC);
    CHECK_RESULT(jitmem_llvm_load(&unresolved, linked, &engine), -ENOENT);
    CHECK_RESULT(jitmem_llvm_load(&damaged,
                                  COMPILING(.transform = spoil, .transform_context = &engine),
                                  &engine),
                 -ENOEXEC);
    CHECK_POINTER(engine, first);
    CHECK_OK(jitmem_llvm_load(&sound, linked, &engine));
    jitmem_engine_free(first);
    CHECK_INT(ir_call_once(engine, "again"), 42);

    LLVMMemoryBufferRef object;
    CHECK_OK(jitmem_llvm_compile(&sound, NULL, &object));
    CHECK_RESULT(jitmem_llvm_compile(&damaged,
                                     COMPILING(.transform = spoil, .transform_context = &object),
                                     &object),
                 -ENOEXEC);
    CHECK(object);
    LLVMDisposeMemoryBuffer(object);
}

static const test_case cases[] = {
    CASE(ir_that_does_not_parse),
    CASE(text_that_does_not_verify),
    CASE(module_and_bitcode_that_do_not_verify),
    CASE(bad_inline_assembly),
    CASE(exports_that_cannot_be_wrapped),
    CASE(foreign_targets),
    CASE(unresolved_imports),
    CASE(transform_that_fails),
    CASE(bad_options_and_arguments),
    CASE(a_failure_keeps_a_variable_that_the_options_point_to),
};

TEST_MAIN(cases, .ignores_backend = true)
