/* The target machine: the host's by default, and whether a module is meant for it. */
#include "llvm/internal.h"

#include <llvm-c/Target.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

static struct {
    char *triple, *processor, *features;
} host;

/* Making a machine takes longer than compiling a small module. Each serves one thread at a time. */
static _Atomic(LLVMTargetMachineRef) idle_machines[JITMEM_LLVM_O3 + 1];

static void initialize(void)
{
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    LLVMInitializeNativeAsmParser();
    host.triple = LLVMGetDefaultTargetTriple();
    host.processor = LLVMGetHostCPUName();
    host.features = LLVMGetHostCPUFeatures();
}

static int take_host_machine(jm_job *job)
{
    job->machine = atomic_exchange(&idle_machines[job->options.level], NULL);
    if (job->machine)
        return 0;
    LLVMTargetRef target;
    char *message = NULL;
    if (LLVMGetTargetFromTriple(host.triple, &target, &message))
        return jm_llvm_fail(-ENOTSUP, host.triple, "is not a target of this LLVM", message);
    /* The JIT's default code model would be the large one, which the engine has no need of. */
    job->machine =
        LLVMCreateTargetMachine(target, host.triple, host.processor, host.features,
                                (LLVMCodeGenOptLevel)(job->options.level - JITMEM_LLVM_O0),
                                LLVMRelocPIC, LLVMCodeModelDefault);
    return job->machine ? 0 : jm_fail(-ENOTSUP, "LLVM cannot make a machine for %s", host.triple);
}

void jm_llvm_return_machine(const jm_job *job)
{
    if (!job->machine || job->options.target_machine)
        return;
    LLVMTargetMachineRef other = atomic_exchange(&idle_machines[job->options.level], job->machine);
    if (other)
        LLVMDisposeTargetMachine(other);
}

/* Vendors and C libraries may differ, but not what decides how functions are called. */
static bool is_foreign(const char *triple, LLVMTargetMachineRef machine, const char *own_triple)
{
    static const char *const conventions[] = {"apple",  "darwin", "windows", "win32", "mingw",
                                              "cygwin", "uefi",   "x32",     "ilp32"};
    LLVMTargetRef target = NULL;
    char *message = NULL;
    bool foreign = LLVMGetTargetFromTriple(triple, &target, &message) ||
                   strcmp(LLVMGetTargetName(target),
                          LLVMGetTargetName(LLVMGetTargetMachineTarget(machine))) != 0;
    LLVMDisposeMessage(message);
    for (size_t index = 0; index < sizeof conventions / sizeof conventions[0]; index++)
        foreign |= !strstr(triple, conventions[index]) != !strstr(own_triple, conventions[index]);
    return foreign;
}

static int check_target(const jm_job *job, const char *own_triple, LLVMTargetDataRef own_layout)
{
    const char *triple = LLVMGetTarget(job->module), *layout = LLVMGetDataLayoutStr(job->module);
    if (*triple && is_foreign(triple, job->machine, own_triple))
        return jm_fail(-ENOEXEC, "%.200s is for the foreign target %.100s; generate it for %s",
                       job->name, triple, own_triple);
    LLVMTargetDataRef data = LLVMGetModuleDataLayout(job->module);
    if (*layout && (LLVMPointerSize(data) != LLVMPointerSize(own_layout) ||
                    LLVMByteOrder(data) != LLVMByteOrder(own_layout)))
        return jm_fail(-ENOEXEC,
                       "%.200s has the data layout of a foreign target, %.200s; generate it for %s",
                       job->name, layout, own_triple);
    return 0;
}

int jm_llvm_take_machine(jm_job *job)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialize);
    job->machine = job->options.target_machine;
    int error = job->machine ? 0 : take_host_machine(job);
    if (error)
        return error;
    char *triple = LLVMGetTargetMachineTriple(job->machine);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(job->machine);
    error = check_target(job, triple, layout);
    if (!error) {
        LLVMSetTarget(job->module, triple);
        LLVMSetModuleDataLayout(job->module, layout);
    }
    LLVMDisposeTargetData(layout);
    LLVMDisposeMessage(triple);
    return error;
}
