/* What the tests of libjitmem-llvm share. A helper skips the case where there is no engine. */
#ifndef TEST_IR_H
#define TEST_IR_H

#include "engines.h"

#include <jitmem/llvm.h>
#include <llvm-c/Core.h>

/* Each takes fields of the options: COMPILING(.engine = LINKING(EXPORTING("f"))). */
#define COMPILING(...) (&(jitmem_llvm_options){sizeof(jitmem_llvm_options), __VA_ARGS__})
#define LINKING(...) (&(jitmem_engine_options){sizeof(jitmem_engine_options), __VA_ARGS__})
#define EXPORTING(name) .exported = (const char *const[]){name}, .exported_count = 1

/* int answer(void), which returns 42. */
extern const char answer_ir[];

jitmem_input ir_input(const char *text);
jitmem_engine *ir_load(const char *text, const jitmem_llvm_options *options);

/* A module in a context of its own, which ir_free_module frees too. */
LLVMModuleRef ir_module(const char *text);
void ir_free_module(LLVMModuleRef module);

/* Calls int name(void), and frees the engine. */
int ir_call_once(jitmem_engine *engine, const char *name);

#endif
