/* <jitmem/rtdyld.h> under MCJIT and ORC, through LLVM's C interface. It suits old versions too. */
#include "lib/test.h"

#include <llvm-c/Core.h>
#include <llvm-c/ExecutionEngine.h>
#include <llvm-c/IRReader.h>
#include <llvm/Config/llvm-config.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

#define HAS_ORC_CALLBACKS (LLVM_VERSION_MAJOR >= 16)
#if HAS_ORC_CALLBACKS
#include <llvm-c/LLJIT.h>
#include <llvm-c/OrcEE.h>
#endif

enum { MCJIT, ORC };

static const char counter[] = "@start = private constant i32 40\n"
                              "@calls = private global i32 0\n"
                              "define i32 @next() uwtable {\n"
                              "  %start = load volatile i32, i32* @start\n"
                              "  %calls = atomicrmw add i32* @calls, i32 1 monotonic\n"
                              "  %sum = add i32 %start, %calls\n"
                              "  ret i32 %sum\n"
                              "}";

typedef struct jit {
    LLVMContextRef context;
    void *engine;
    char *code;
} jit;

static LLVMModuleRef parse(LLVMContextRef context)
{
    LLVMMemoryBufferRef buffer =
        LLVMCreateMemoryBufferWithMemoryRangeCopy(counter, strlen(counter), "counter");
    LLVMModuleRef module;
    char *message = NULL;
#if LLVM_VERSION_MAJOR >= 22
    CHECK(!LLVMParseIRInContext2(context, buffer, &module, &message));
    LLVMDisposeMemoryBuffer(buffer);
#else
    CHECK(!LLVMParseIRInContext(context, buffer, &module, &message));
#endif
    return module;
}

static void start_mcjit(jit *self, jitmem_rtdyld *memory)
{
    struct LLVMMCJITCompilerOptions options;
    LLVMInitializeMCJITCompilerOptions(&options, sizeof options);
    options.MCJMM = LLVMCreateSimpleMCJITMemoryManager(
        jitmem_rtdyld_create_context(memory), jitmem_rtdyld_allocate_code,
        jitmem_rtdyld_allocate_data, jitmem_rtdyld_finalize, jitmem_rtdyld_destroy);
    jitmem_rtdyld_free(memory);
    LLVMLinkInMCJIT();
    LLVMExecutionEngineRef engine;
    char *message = NULL;
    if (LLVMCreateMCJITCompilerForModule(&engine, parse(self->context), &options, sizeof options,
                                         &message))
        FAIL("LLVM: %s", message);
    self->engine = engine;
    self->code = (char *)(uintptr_t)LLVMGetFunctionAddress(engine, "next");
}

#if HAS_ORC_CALLBACKS
static void check(LLVMErrorRef error)
{
    if (error)
        FAIL("LLVM: %s", LLVMGetErrorMessage(error));
}

static LLVMOrcObjectLayerRef new_layer(void *memory, LLVMOrcExecutionSessionRef session,
                                       const char *triple)
{
    (void)triple;
    return LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks(
        session, memory, jitmem_rtdyld_create_context, jitmem_rtdyld_free,
        jitmem_rtdyld_allocate_code, jitmem_rtdyld_allocate_data, jitmem_rtdyld_finalize,
        jitmem_rtdyld_destroy);
}

/* In the small code model, which needs the sections to be near each other. */
static LLVMMemoryBufferRef compile(LLVMModuleRef module, const char *triple)
{
    LLVMTargetRef target;
    LLVMMemoryBufferRef object;
    char *message = NULL;
    CHECK(!LLVMGetTargetFromTriple(triple, &target, &message));
    LLVMTargetMachineRef machine = LLVMCreateTargetMachine(
        target, triple, "", "", LLVMCodeGenLevelNone, LLVMRelocPIC, LLVMCodeModelSmall);
    CHECK(!LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMObjectFile, &message, &object));
    LLVMDisposeTargetMachine(machine);
    LLVMDisposeModule(module);
    return object;
}

static void start_orc(jit *self, jitmem_rtdyld *memory)
{
    LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
    LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, new_layer, memory);
    LLVMOrcLLJITRef engine;
    check(LLVMOrcCreateLLJIT(&engine, builder));
    check(LLVMOrcLLJITAddObjectFile(
        engine, LLVMOrcLLJITGetMainJITDylib(engine),
        compile(parse(self->context), LLVMOrcLLJITGetTripleString(engine))));
    LLVMOrcExecutorAddress address;
    check(LLVMOrcLLJITLookup(engine, &address, "next"));
    self->engine = engine;
    self->code = (char *)(uintptr_t)address;
}
#endif

static jit start(void)
{
    CHECK(!LLVMInitializeNativeTarget() && !LLVMInitializeNativeAsmPrinter());
    jitmem_rtdyld *memory;
    CHECK_OK(jitmem_rtdyld_new(TEST_NAME, 0, &memory));
    jitmem_mapper *mapper = jitmem_rtdyld_mapper(memory);
    jit self = {.context = LLVMContextCreate()};
    if (test_variant_value() == MCJIT)
        start_mcjit(&self, memory);
#if HAS_ORC_CALLBACKS
    else
        start_orc(&self, memory);
#endif
    for (size_t purpose = 0; purpose <= JITMEM_RWDATA; purpose++)
        CHECK_AT_LEAST(stats_of(mapper).live_bytes[purpose], PAGE);
    CHECK_RESULT(jitmem_rtdyld_name(memory, self.code + 1, "next"), -ENOENT);
    CHECK_OK(jitmem_rtdyld_name(memory, self.code, "next"));
    jitmem_code_info info = {0};
    CHECK_OK(jitmem_find_code(self.code + 8, &info));
    CHECK_STRING(info.symbol, "next");
    CHECK_INT(code_run(self.code), 40);
    return self;
}

static void stop(jit self)
{
    if (test_variant_value() == MCJIT)
        LLVMDisposeExecutionEngine(self.engine);
#if HAS_ORC_CALLBACKS
    else
        check(LLVMOrcDisposeLLJIT(self.engine));
#endif
    LLVMContextDispose(self.context);
    CHECK_SIZE(mapping_count(TEST_NAME), 0);
}

static void code_is_named_protected_and_unwound(void)
{
    const jit self = start();
    CHECK_INT(code_run(self.code), 41);
    CHECK_INT(shows_name(self.code, 1, TEST_NAME), backend_has_names());
    CHECK(!can_write(self.code));
    CHECK_POINTER(_Unwind_FindEnclosingFunction(self.code + 4), self.code);
    stop(self);
}

static void it_works_under_mdwe(void)
{
    deny_exec_by_mdwe();
    stop(start());
}

static void a_child_has_its_own_copy(void)
{
    const jit self = start();
    pid_t child = test_fork();
    if (child == 0) {
        CHECK_INT(code_run(self.code), 41);
        stop(self);
        stop(start());
        _exit(0);
    }
    test_wait(child);
    CHECK_INT(code_run(self.code), 41);
    stop(self);
}

static const test_case cases[] = {
    CASE(code_is_named_protected_and_unwound),
    CASE(it_works_under_mdwe),
    CASE(a_child_has_its_own_copy),
};

static const test_variant variants[] = {
    {"MCJIT", MCJIT},
#if HAS_ORC_CALLBACKS
    {"ORC", ORC},
#endif
};

TEST_MAIN(cases, VARIANTS(variants))
