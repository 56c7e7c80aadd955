/* Reads IR, as text or as bitcode, and checks it. */
#include "llvm/internal.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/BitReader.h>
#include <llvm-c/IRReader.h>
#include <llvm/Config/llvm-config.h>
#include <string.h>

#define DEBUG_KEY "Debug Info Version"
#define DEBUG_FLAG "!\"" DEBUG_KEY "\""

int jm_llvm_verify(LLVMModuleRef module, const char *name, const char *what)
{
    char *message = NULL;
    if (LLVMVerifyModule(module, LLVMReturnStatusAction, &message))
        return jm_llvm_fail(-ENOEXEC, name, what, message);
    LLVMDisposeMessage(message);
    return 0;
}

/* Frees the buffer. */
static int parse(LLVMContextRef context, LLVMMemoryBufferRef buffer, const char *name,
                 LLVMModuleRef *module)
{
    char *message = NULL;
#if LLVM_VERSION_MAJOR >= 22
    bool failed = LLVMParseIRInContext2(context, buffer, module, &message);
    LLVMDisposeMemoryBuffer(buffer);
#else
    bool failed = LLVMParseIRInContext(context, buffer, module, &message);
#endif
    if (failed)
        return jm_llvm_fail(-ENOEXEC, name, "does not parse as LLVM IR", message);
    int error = jm_llvm_verify(*module, name, "does not verify");
    if (error) {
        LLVMDisposeModule(*module);
        *module = NULL;
    }
    return error;
}

/* A copy, because the parser needs a terminator and bitcode its alignment. */
static LLVMMemoryBufferRef copy_of(const jitmem_input *ir)
{
    return LLVMCreateMemoryBufferWithMemoryRangeCopy(ir->size ? ir->data : "", ir->size, ir->name);
}

/*
 * The parser verifies a module that has debugging information, and ends the process if that fails.
 * So it first gets a copy in which the flag that says so is misspelt.
 */
static int check_without_debugging(LLVMContextRef context, const jitmem_input *ir)
{
    LLVMMemoryBufferRef buffer = copy_of(ir);
    char *text = (char *)LLVMGetBufferStart(buffer), *end = text + ir->size;
    for (char *flag; (flag = memmem(text, (size_t)(end - text), DEBUG_FLAG, strlen(DEBUG_FLAG)));
         text = flag + 1)
        flag[2] = 'd';
    LLVMModuleRef module = NULL;
    int error = parse(context, buffer, ir->name, &module);
    if (!error)
        LLVMDisposeModule(module);
    return error;
}

/*
 * The reader of bitcode does the same, but not when it reads one function at a time, which an empty
 * pass manager makes it do. What it cannot read is left to the parser, which says why.
 */
static int check_lazily(LLVMContextRef context, const jitmem_input *ir)
{
    LLVMMemoryBufferRef buffer = copy_of(ir);
    LLVMModuleRef module;
    if (LLVMGetBitcodeModuleInContext2(context, buffer, &module)) {
        LLVMDisposeMemoryBuffer(buffer);
        return 0;
    }
    int error = 0;
    if (LLVMGetModuleFlag(module, DEBUG_KEY, strlen(DEBUG_KEY))) {
        LLVMPassManagerRef reader = LLVMCreateFunctionPassManagerForModule(module);
        for (LLVMValueRef function = LLVMGetFirstFunction(module); function;
             function = LLVMGetNextFunction(function))
            LLVMRunFunctionPassManager(reader, function);
        LLVMDisposePassManager(reader);
        error = jm_llvm_verify(module, ir->name, "does not verify");
    }
    LLVMDisposeModule(module); /* and the buffer */
    return error;
}

int jm_llvm_parse(LLVMContextRef context, const jitmem_input *ir, LLVMModuleRef *module)
{
    int error = 0;
    if (ir->size >= 4 && memcmp(ir->data, "BC\xC0\xDE", 4) == 0)
        error = check_lazily(context, ir);
    else if (ir->size && memmem(ir->data, ir->size, DEBUG_FLAG, strlen(DEBUG_FLAG)))
        error = check_without_debugging(context, ir);
    return error ? error : parse(context, copy_of(ir), ir->name, module);
}
