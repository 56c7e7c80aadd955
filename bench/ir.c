/*
 * From IR to the first call, and the memory of live modules, against LLJIT. Both sides parse the
 * same text, verify it, run the same passes and generate code at the same level. Each is asked for
 * the plain function: LLJIT makes no wrappers.
 */
#include "../t/lib/ir.h"
#include "table.h"
#include "llvm/internal.h"

#include <llvm-c/LLJIT.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>
#include <stdio.h>

enum { ROUND = 100, LIVE = 1000 };
enum { OURS, OURS_MAPPER_EACH, SHARED_LLJIT, LLJIT_EACH };

/* The function's name varies, because the modules in a shared LLJIT see each other. */
#define MODULE                                                                                     \
    "@total = internal global i32 1"                                                               \
    "define i32 @%s(i32 %%step) {"                                                                 \
    "  %%before = load i32, ptr @total"                                                            \
    "  %%scaled = mul i32 %%step, 3"                                                               \
    "  %%after = add i32 %%before, %%scaled"                                                       \
    "  store i32 %%after, ptr @total"                                                              \
    "  ret i32 %%after }"

/* Nothing is unloaded: each cell of the table has a process of its own. */
typedef struct compiler {
    unsigned kind;
    jitmem_mapper *mapper;
    LLVMTargetMachineRef machine; /* for the passes */
    LLVMOrcLLJITRef jit;
    unsigned loaded;
} compiler;

static void succeed(LLVMErrorRef error)
{
    if (error)
        FAIL("LLVM: %s", LLVMGetErrorMessage(error));
}

static compiler new_compiler(unsigned kind)
{
    CHECK_INT(ir_call_once(ir_load(answer_ir, NULL), "answer"), 42); /* sets up LLVM's target */
    char *triple = LLVMGetDefaultTargetTriple();
    LLVMTargetRef target = NULL;
    CHECK(!LLVMGetTargetFromTriple(triple, &target, NULL));
    LLVMTargetMachineRef machine =
        LLVMCreateTargetMachine(target, triple, LLVMGetHostCPUName(), LLVMGetHostCPUFeatures(),
                                LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelDefault);
    return (compiler){
        .kind = kind, .mapper = kind == OURS ? new_mapper() : NULL, .machine = machine};
}

static uintptr_t load_with_lljit(compiler *self, const char *text, const char *name)
{
    if (!self->jit || self->kind == LLJIT_EACH)
        succeed(LLVMOrcCreateLLJIT(&self->jit, NULL));
#if LLVM_VERSION_MAJOR >= 21
    LLVMContextRef context = LLVMContextCreate();
    LLVMOrcThreadSafeContextRef owner = LLVMOrcCreateNewThreadSafeContextFromLLVMContext(context);
#else
    LLVMOrcThreadSafeContextRef owner = LLVMOrcCreateNewThreadSafeContext();
    LLVMContextRef context = LLVMOrcThreadSafeContextGetContext(owner);
#endif
    const jitmem_input input = ir_input(text);
    LLVMModuleRef module = NULL;
    CHECK_OK(jm_llvm_parse(context, &input, &module));
    LLVMSetTarget(module, LLVMOrcLLJITGetTripleString(self->jit));
    LLVMSetDataLayout(module, LLVMOrcLLJITGetDataLayoutStr(self->jit));
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMPassBuilderOptionsSetSLPVectorization(options, true);
    succeed(LLVMRunPasses(module, "default<O2>", self->machine, options));
    LLVMDisposePassBuilderOptions(options);
    succeed(LLVMOrcLLJITAddLLVMIRModule(self->jit, LLVMOrcLLJITGetMainJITDylib(self->jit),
                                        LLVMOrcCreateNewThreadSafeModule(module, owner)));
    LLVMOrcDisposeThreadSafeContext(owner);
    LLVMOrcExecutorAddress address = 0;
    succeed(LLVMOrcLLJITLookup(self->jit, &address, name));
    return (uintptr_t)address;
}

static uintptr_t load_with_engine(const compiler *self, const char *text, const char *name)
{
    jitmem_engine *engine = ir_load(text, COMPILING(.engine = LINKING(.mapper = self->mapper)));
    return (uintptr_t)address_of(engine, name);
}

static void compile_and_call(compiler *self, unsigned count)
{
    while (count--) {
        char name[32], text[512];
        snprintf(name, sizeof name, "add%u", self->loaded++);
        snprintf(text, sizeof text, MODULE, name);
        const uintptr_t address = self->kind < SHARED_LLJIT ? load_with_engine(self, text, name)
                                                            : load_with_lljit(self, text, name);
        CHECK_INT(((int (*)(int))address)(2), 7);
    }
}

static double compile_round(void *self)
{
    const double start = seconds_now();
    compile_and_call(self, ROUND);
    return seconds_now() - start;
}

static double speed(size_t size, unsigned kind)
{
    (void)size;
    if (!engine_is_supported())
        return NO_FIGURE;
    compiler ours = new_compiler(OURS), peer = new_compiler(kind);
    return times_faster((side){compile_round, &ours}, (side){compile_round, &peer});
}

/* The first module pays for what LLVM sets up once. */
static double kibibytes_each(size_t count, unsigned kind)
{
    if (!engine_is_supported())
        return NO_FIGURE;
    compiler self = new_compiler(kind);
    compile_and_call(&self, 1);
    const size_t before = memory_cost();
    compile_and_call(&self, (unsigned)count);
    return (double)(memory_cost() - before) / KIB / (double)count;
}

static double smallness(size_t count, unsigned kind)
{
    const double ours = kibibytes_each(count, OURS);
    return ours < 0 ? NO_FIGURE : kibibytes_each(count, kind) / ours;
}

static const row rows[] = {
    {"IR to first call at O2: times faster than a shared LLJIT", ">= 1", speed, 0, SHARED_LLJIT},
    {"IR to first call at O2: times faster than one LLJIT each", ">= 1", speed, 0, LLJIT_EACH},
    {"IR, 1,000 live modules with their objects: KiB each", "", kibibytes_each, LIVE, OURS},
    {"IR, 1,000 live modules, without a shared mapper: KiB each", "", kibibytes_each, LIVE,
     OURS_MAPPER_EACH},
    {"IR, 1,000 live modules: times less memory than one LLJIT each", ">= 10", smallness, LIVE,
     LLJIT_EACH},
    {"IR, 1,000 live modules: times less memory than a shared LLJIT", "", smallness, LIVE,
     SHARED_LLJIT},
};

BENCH_MAIN(rows)
