/* libjitmem-llvm: compiles LLVM IR to an object, and loads that with the engine. */
#ifndef JITMEM_LLVM_H
#define JITMEM_LLVM_H

#include <jitmem.h>
#include <llvm-c/TargetMachine.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum jitmem_llvm_level {
    JITMEM_LLVM_DEFAULT, /* JITMEM_LLVM_O2 */
    JITMEM_LLVM_O0,
    JITMEM_LLVM_O1,
    JITMEM_LLVM_O2,
    JITMEM_LLVM_O3
} jitmem_llvm_level;

/* Flags of a compilation. */
#define JITMEM_LLVM_DISCARD_OBJECT 0x8000000U /* do not keep it for jitmem_engine_input */

typedef struct jitmem_llvm_options {
    size_t struct_size;
    unsigned flags;
    jitmem_llvm_level level;
    LLVMTargetMachineRef target_machine; /* NULL: the host's processor, position-independent */
    const char *passes;                  /* as for opt -passes; NULL: the level's, "": none */
    /* Called before the passes. It returns 0, or a negative errno that the call then returns. */
    int (*transform)(void *context, LLVMModuleRef module, LLVMTargetMachineRef machine);
    void *transform_context;
    const jitmem_engine_options *engine; /* each function in its exported gets a wrapper */
} jitmem_llvm_options;

/* Compiles IR, as text or as bitcode, and loads it. The object is the engine's input 0. */
JITMEM_API int jitmem_llvm_load(const jitmem_input *ir, const jitmem_llvm_options *options,
                                jitmem_engine **engine);

/* The same for a copy of module, which stays the caller's. No other thread may use its context. */
JITMEM_API int jitmem_llvm_load_module(LLVMModuleRef module, const jitmem_llvm_options *options,
                                       jitmem_engine **engine);

/* These two stop at the object, which the caller frees with LLVMDisposeMemoryBuffer. */
JITMEM_API int jitmem_llvm_compile(const jitmem_input *ir, const jitmem_llvm_options *options,
                                   LLVMMemoryBufferRef *object);
JITMEM_API int jitmem_llvm_compile_module(LLVMModuleRef module, const jitmem_llvm_options *options,
                                          LLVMMemoryBufferRef *object);

/*
 * Adds the packed function for one that module defines and that returns void. It is named prefix
 * and then function; a NULL prefix is "__xla__".
 */
JITMEM_API int jitmem_llvm_wrap(LLVMModuleRef module, const char *function, const char *prefix);

#ifdef __cplusplus
}
#endif

#endif
