/* Makes a module fit for the engine, and for profilers. */
#include "llvm/internal.h"

#include <llvm-c/Comdat.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned kind_of(const char *name)
{
    return LLVMGetEnumAttributeKindForName(name, strlen(name));
}

LLVMAttributeRef jm_llvm_attribute(LLVMModuleRef module, const char *name, uint64_t value)
{
    return LLVMCreateEnumAttribute(LLVMGetModuleContext(module), kind_of(name), value);
}

bool jm_llvm_has_attribute(LLVMValueRef function, const char *name)
{
    return LLVMGetEnumAttributeAtIndex(function, FUNCTION_INDEX, kind_of(name));
}

bool jm_llvm_needs_own_context(LLVMModuleRef module)
{
    if (!LLVMGetModuleFlag(module, "PIE Level", strlen("PIE Level")))
        return false;
    LLVMValueRef global = LLVMGetFirstGlobal(module);
    while (global && !LLVMIsThreadLocal(global))
        global = LLVMGetNextGlobal(global);
    return global;
}

/* An executable's thread-locals need static TLS, of which a process has little. */
static void clear_pie_level(LLVMModuleRef module)
{
    enum { KEY = 1, VALUE, OPERANDS };
    const char *const list = "llvm.module.flags";
    unsigned count = LLVMGetNamedMetadataNumOperands(module, list);
    LLVMValueRef *flags = calloc(count, sizeof(LLVMValueRef));
    if (!flags)
        return; /* the object will take static TLS */
    LLVMGetNamedMetadataOperands(module, list, flags);
    LLVMValueRef zero = LLVMConstNull(LLVMInt32TypeInContext(LLVMGetModuleContext(module)));
    for (unsigned index = 0; index < count; index++) {
        LLVMValueRef operands[OPERANDS]; /* the verifier has seen to that */
        LLVMGetMDNodeOperands(flags[index], operands);
        unsigned length;
        const char *key = LLVMGetMDString(operands[KEY], &length);
        if (length == strlen("PIE Level") && memcmp(key, "PIE Level", length) == 0)
            LLVMReplaceMDNodeOperandWith(flags[index], VALUE, LLVMValueAsMetadata(zero));
    }
    free(flags);
}

void jm_llvm_adapt(LLVMModuleRef module)
{
    enum { ASYNCHRONOUS_TABLES = 2 };
    if (jm_llvm_needs_own_context(module))
        clear_pie_level(module);
    for (LLVMValueRef global = LLVMGetFirstGlobal(module); global;
         global = LLVMGetNextGlobal(global))
        if (LLVMIsThreadLocal(global))
            LLVMSetThreadLocalMode(global, LLVMGeneralDynamicTLSModel);
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function;
         function = LLVMGetNextFunction(function)) {
        if (LLVMIsDeclaration(function) || jm_llvm_has_attribute(function, "naked"))
            continue;
        LLVMAddTargetDependentFunctionAttr(function, "frame-pointer", "all");
        LLVMAddAttributeAtIndex(function, FUNCTION_INDEX,
                                jm_llvm_attribute(module, "uwtable", ASYNCHRONOUS_TABLES));
    }
}

/* An entry of llvm.global_ctors or llvm.global_dtors becomes a pointer in the given section. */
static void place_entry(LLVMModuleRef module, LLVMValueRef entry, const char *section)
{
    enum { PRIORITY, FUNCTION, OWNER, DEFAULT_PRIORITY = 65535 };
    LLVMValueRef priority = LLVMGetAggregateElement(entry, PRIORITY);
    LLVMValueRef function = LLVMGetAggregateElement(entry, FUNCTION);
    LLVMValueRef owner = LLVMIsAGlobalObject(LLVMGetAggregateElement(entry, OWNER));
    /* What is initialised goes with its initialiser: both are kept or neither. */
    if (!LLVMIsAConstantInt(priority) || LLVMIsNull(function) ||
        (owner &&
         (LLVMIsDeclaration(owner) || LLVMGetLinkage(owner) == LLVMAvailableExternallyLinkage)))
        return;
    char name[64];
    unsigned long long rank = LLVMConstIntGetZExtValue(priority);
    snprintf(name, sizeof name, rank < DEFAULT_PRIORITY ? "%s.%llu" : "%s", section, rank);
    LLVMValueRef pointer = LLVMAddGlobal(module, LLVMTypeOf(function), "");
    LLVMSetInitializer(pointer, function);
    LLVMSetLinkage(pointer, LLVMPrivateLinkage);
    LLVMSetSection(pointer, name);
    LLVMSetAlignment(pointer, LLVMPointerSize(LLVMGetModuleDataLayout(module)));
    if (owner)
        LLVMSetComdat(pointer, LLVMGetComdat(owner));
}

static void place_list(LLVMModuleRef module, const char *name, const char *section)
{
    LLVMValueRef list = LLVMGetNamedGlobal(module, name), entry;
    if (!list || LLVMIsDeclaration(list))
        return;
    for (unsigned index = 0; (entry = LLVMGetAggregateElement(LLVMGetInitializer(list), index));
         index++)
        place_entry(module, entry, section);
    LLVMDeleteGlobal(list);
}

void jm_llvm_place_constructors(LLVMModuleRef module)
{
    place_list(module, "llvm.global_ctors", ".init_array");
    place_list(module, "llvm.global_dtors", ".fini_array");
}
