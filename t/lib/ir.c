/* Shorthands for compiling IR that must compile. */
#include "ir.h"

#include "llvm/internal.h"

#include <string.h>

const char answer_ir[] = "define i32 @answer() { ret i32 42 }";

jitmem_input ir_input(const char *text)
{
    if (!engine_is_supported())
        test_skip("the engine loads only ELF for x86-64 and aarch64");
    return (jitmem_input){"given.ll", text, strlen(text)};
}

jitmem_engine *ir_load(const char *text, const jitmem_llvm_options *options)
{
    const jitmem_input input = ir_input(text);
    jitmem_engine *engine = NULL;
    CHECK_OK(jitmem_llvm_load(&input, options, &engine));
    return engine;
}

LLVMModuleRef ir_module(const char *text)
{
    const jitmem_input input = ir_input(text);
    LLVMModuleRef module = NULL;
    CHECK_OK(jm_llvm_parse(LLVMContextCreate(), &input, &module));
    return module;
}

void ir_free_module(LLVMModuleRef module)
{
    LLVMContextDispose(LLVMGetModuleContext(module));
}

int ir_call_once(jitmem_engine *engine, const char *name)
{
    const int result = call(engine, name);
    jitmem_engine_free(engine);
    return result;
}
