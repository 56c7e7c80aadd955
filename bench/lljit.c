/* LLVM's LLJIT as a loader of objects. Imports that it has found once stay resolved. */
#include "loader.h"

#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/OrcEE.h>
#include <llvm-c/Target.h>

static void check(LLVMErrorRef error)
{
    if (error)
        FAIL("LLVM: %s", LLVMGetErrorMessage(error));
}

static loaded load(void *jit, const jitmem_input *input)
{
    LLVMOrcResourceTrackerRef tracker =
        LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(jit));
    LLVMMemoryBufferRef view =
        LLVMCreateMemoryBufferWithMemoryRange(input->data, input->size, input->name, false);
    LLVMOrcExecutorAddress entry = 0;
    check(LLVMOrcLLJITAddObjectFileWithRT(jit, tracker, view));
    check(LLVMOrcLLJITLookup(jit, &entry, ENTRY));
    return (loaded){tracker, (void *)(uintptr_t)entry};
}

static void unload(void *tracker)
{
    check(LLVMOrcResourceTrackerRemove(tracker));
    LLVMOrcReleaseResourceTracker(tracker);
}

static loader new_loader(LLVMOrcLLJITBuilderRef builder)
{
    CHECK(!LLVMInitializeNativeTarget());
    LLVMOrcLLJITRef jit = NULL;
    check(LLVMOrcCreateLLJIT(&jit, builder));
    return (loader){load, unload, jit};
}

/* JITLink is the default for ELF on x86-64 and aarch64, and the C interface has no other way. */
loader jitlink_loader(void)
{
    return new_loader(LLVMOrcCreateLLJITBuilder());
}

static LLVMOrcObjectLayerRef new_runtimedyld(void *context, LLVMOrcExecutionSessionRef session,
                                             const char *triple)
{
    (void)context;
    (void)triple;
    return LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManager(session);
}

loader runtimedyld_loader(void)
{
    LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
    LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, new_runtimedyld, NULL);
    return new_loader(builder);
}
