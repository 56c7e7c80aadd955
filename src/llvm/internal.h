/* What the files of libjitmem-llvm share. A function that fails sets the thread's error text. */
#ifndef JM_LLVM_INTERNAL_H
#define JM_LLVM_INTERNAL_H

#include "base/error.h"
#include "base/options.h"

#include <jitmem/llvm.h>
#include <llvm-c/Core.h>

#define FUNCTION_INDEX ((LLVMAttributeIndex)LLVMAttributeFunctionIndex)

/* One compilation. The module is ours to change. */
typedef struct jm_job {
    jitmem_llvm_options options;
    jitmem_engine_options engine;
    const char *name;
    LLVMModuleRef module;
    LLVMTargetMachineRef machine;
    char *complaint; /* the first error that LLVM has reported to the context, or NULL */
} jm_job;

/* messages.c */

/* Fails with what, and the start of one of LLVM's messages, which it frees. */
int jm_llvm_fail(int error, const char *name, const char *what, char *message);
/* A context's handler for diagnostics. LLVM's own would print them, and exit on an error. */
void jm_llvm_note(LLVMDiagnosticInfoRef diagnostic, void *job);

/* parse.c */

int jm_llvm_parse(LLVMContextRef context, const jitmem_input *ir, LLVMModuleRef *module);
int jm_llvm_verify(LLVMModuleRef module, const char *name, const char *what);

/* machine.c */

/* Sets job->machine, and gives the module its triple and data layout. */
int jm_llvm_take_machine(jm_job *job);
void jm_llvm_return_machine(const jm_job *job);

/* wrap.c */

/* With may_exist, a wrapper that is there already will do. */
int jm_llvm_wrap(LLVMModuleRef module, const char *function, const char *prefix, bool may_exist);

/* adapt.c */

LLVMAttributeRef jm_llvm_attribute(LLVMModuleRef module, const char *name, uint64_t value);
bool jm_llvm_has_attribute(LLVMValueRef function, const char *name);
/* Whether jm_llvm_adapt will change metadata that every module of the context shares. */
bool jm_llvm_needs_own_context(LLVMModuleRef module);
/* Makes a module fit for the engine, and for profilers. */
void jm_llvm_adapt(LLVMModuleRef module);
/*
 * Comes after the passes. A machine from LLVM's C interface would use .ctors and .dtors, whose
 * sections run in another order than a native build's.
 */
void jm_llvm_place_constructors(LLVMModuleRef module);

#endif
