/* Packed functions: void PREFIXf(void **args), which calls f with what each args[i] points at. */
#include "llvm/internal.h"

#include <stdlib.h>
#include <string.h>

static int find_function(LLVMModuleRef module, const char *name, LLVMValueRef *function)
{
    *function = LLVMGetNamedFunction(module, name);
    if (!*function || LLVMIsDeclaration(*function))
        return jm_fail(-ENOENT, "the module does not define the exported function %.400s", name);
    LLVMTypeRef type = LLVMGlobalGetValueType(*function);
    if (LLVMGetTypeKind(LLVMGetReturnType(type)) != LLVMVoidTypeKind)
        return jm_fail(-EINVAL,
                       "the exported function %.400s does not return void; have it store "
                       "its result through a pointer",
                       name);
    if (LLVMIsFunctionVarArg(type))
        return jm_fail(-EINVAL, "the exported function %.400s takes variable arguments", name);
    return 0;
}

/* Those that say how an argument is passed, such as byval and zeroext, must be on the call too. */
static void copy_parameter_attributes(LLVMValueRef function, LLVMValueRef call, unsigned count)
{
    for (LLVMAttributeIndex index = 1; index <= count; index++)
        for (unsigned kind = 1; kind <= LLVMGetLastEnumAttributeKind(); kind++) {
            LLVMAttributeRef attribute = LLVMGetEnumAttributeAtIndex(function, index, kind);
            if (attribute)
                LLVMAddCallSiteAttribute(call, index, attribute);
        }
}

/* Vectors are passed, and calls inlined, only between functions for the same processor. */
static void copy_processor(LLVMValueRef function, LLVMValueRef wrapper)
{
    static const char *const names[] = {"target-cpu", "target-features", "tune-cpu",
                                        "min-legal-vector-width"};
    for (size_t index = 0; index < sizeof names / sizeof names[0]; index++) {
        LLVMAttributeRef attribute = LLVMGetStringAttributeAtIndex(
            function, FUNCTION_INDEX, names[index], (unsigned)strlen(names[index]));
        if (attribute)
            LLVMAddAttributeAtIndex(wrapper, FUNCTION_INDEX, attribute);
    }
}

static void build_body(LLVMModuleRef module, LLVMValueRef function, LLVMValueRef wrapper,
                       LLVMValueRef *arguments)
{
    LLVMContextRef context = LLVMGetModuleContext(module);
    LLVMTypeRef pointer = LLVMPointerTypeInContext(context, 0);
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(context);
    LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlockInContext(context, wrapper, ""));
    unsigned count = LLVMCountParams(function);
    for (unsigned index = 0; index < count; index++) {
        LLVMValueRef position = LLVMConstInt(LLVMInt64TypeInContext(context), index, false);
        LLVMValueRef slot =
            LLVMBuildGEP2(builder, pointer, LLVMGetParam(wrapper, 0), &position, 1, "");
        arguments[index] = LLVMBuildLoad2(builder, LLVMTypeOf(LLVMGetParam(function, index)),
                                          LLVMBuildLoad2(builder, pointer, slot, ""), "");
        LLVMSetAlignment(arguments[index], 1); /* a caller in C knows nothing of a vector's */
    }
    LLVMValueRef call =
        LLVMBuildCall2(builder, LLVMGlobalGetValueType(function), function, arguments, count, "");
    LLVMSetInstructionCallConv(call, LLVMGetFunctionCallConv(function));
    copy_parameter_attributes(function, call, count);
    if (!jm_llvm_has_attribute(function, "noinline"))
        LLVMAddCallSiteAttribute(call, FUNCTION_INDEX,
                                 jm_llvm_attribute(module, "alwaysinline", 0));
    LLVMBuildRetVoid(builder);
    LLVMDisposeBuilder(builder);
}

static int add_wrapper(LLVMModuleRef module, LLVMValueRef function, const char *name,
                       bool may_exist)
{
    LLVMContextRef context = LLVMGetModuleContext(module);
    LLVMTypeRef pointer = LLVMPointerTypeInContext(context, 0);
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(context), &pointer, 1, false);
    LLVMValueRef old = LLVMGetNamedFunction(module, name);
    if (may_exist && old && old != function && !LLVMIsDeclaration(old) &&
        LLVMGlobalGetValueType(old) == type)
        return 0;
    LLVMValueRef *arguments = calloc(LLVMCountParams(function) + 1, sizeof(LLVMValueRef));
    if (!arguments)
        return jm_fail(-ENOMEM, "the heap has no room for a wrapper");
    /* LLVM changes a name that any kind of global has taken. */
    LLVMValueRef wrapper = LLVMAddFunction(module, name, type);
    size_t length;
    LLVMGetValueName2(wrapper, &length);
    if (length == strlen(name)) {
        copy_processor(function, wrapper);
        build_body(module, function, wrapper, arguments);
    } else {
        LLVMDeleteFunction(wrapper);
    }
    free(arguments);
    return length == strlen(name)
               ? 0
               : jm_fail(-EEXIST, "the module already has a global named %.400s", name);
}

int jm_llvm_wrap(LLVMModuleRef module, const char *function, const char *prefix, bool may_exist)
{
    LLVMValueRef found;
    int error = find_function(module, function, &found);
    if (error)
        return error;
    prefix = prefix ? prefix : JITMEM_EXPORT_PREFIX;
    char *name = malloc(strlen(prefix) + strlen(function) + 1);
    if (!name)
        return jm_fail(-ENOMEM, "the heap has no room for a wrapper");
    stpcpy(stpcpy(name, prefix), function);
    error = add_wrapper(module, found, name, may_exist);
    free(name);
    return error;
}

int jitmem_llvm_wrap(LLVMModuleRef module, const char *function, const char *prefix)
{
    JM_KEEP_ERRNO;
    if (!module || !function)
        return jm_fail_null(module ? "function" : "module");
    return jm_llvm_wrap(module, function, prefix, false);
}
