// The linking layer of PostgreSQL's JIT provider. Link this with the provider, and have
// llvm_create_object_layer in llvmjit.c call it in place of LLVM's function.
#include <jitmem/llvm.hpp>

#include <llvm-c/Orc.h>

extern "C" LLVMOrcObjectLayerRef jitmem_postgresql_layer(LLVMOrcExecutionSessionRef session)
{
    // A backend has two layers, which share this. PostgreSQL turns LLVM's fatal errors into its
    // own.
    static const std::shared_ptr<jitmem_mapper> mapper = [] {
        jitmem_mapper *made = nullptr;
        if (jitmem_mapper_new("postgres-jit", nullptr, &made) != 0)
            llvm::report_fatal_error(jitmem_last_error());
        return std::shared_ptr<jitmem_mapper>(made, jitmem_mapper_free);
    }();
    std::unique_ptr<llvm::orc::ObjectLayer> layer = jitmem::newRuntimeDyldLayer(
        *reinterpret_cast<llvm::orc::ExecutionSession *>(session), mapper);
    return reinterpret_cast<LLVMOrcObjectLayerRef>(layer.release());
}
