// An LLJIT whose memory is jitmem's, with each of LLVM's linkers. The memory must outlive it.
#ifndef EXAMPLES_LLVM_LINKERS_HPP
#define EXAMPLES_LLVM_LINKERS_HPP

#include <jitmem/llvm.hpp>

#include <llvm/AsmParser/Parser.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/Orc/RTDyldObjectLinkingLayer.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>

using Layer = std::unique_ptr<llvm::orc::ObjectLayer>;

// RuntimeDyld. Here and below, "auto &&..." takes the arguments that vary with LLVM's version.
inline Layer newLayer(llvm::orc::ExecutionSession &session, jitmem::MemoryMapper &memory)
{
    return std::make_unique<llvm::orc::RTDyldObjectLinkingLayer>(session, [&memory](auto &&...) {
        return std::make_unique<llvm::SectionMemoryManager>(&memory);
    });
}

// JITLink.
inline Layer newLayer(llvm::orc::ExecutionSession &session, jitmem::MemoryManager &memory)
{
    return std::make_unique<llvm::orc::ObjectLinkingLayer>(session, memory);
}

template <typename Memory> std::unique_ptr<llvm::orc::LLJIT> newJit(Memory &memory)
{
    const llvm::ExitOnError check;
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    // Sections stay in range of each other, so there is no need for the large code model.
    auto machine = check(llvm::orc::JITTargetMachineBuilder::detectHost());
    machine.setCodeModel(llvm::CodeModel::Small).setRelocationModel(llvm::Reloc::PIC_);
    return check(llvm::orc::LLJITBuilder()
                     .setJITTargetMachineBuilder(std::move(machine))
                     .setObjectLinkingLayerCreator(
                         [&memory](auto &session, auto &&...) { return newLayer(session, memory); })
                     .create());
}

inline llvm::Error addIR(llvm::orc::LLJIT &jit, llvm::StringRef text)
{
    auto context = std::make_unique<llvm::LLVMContext>();
    llvm::SMDiagnostic problem;
    auto module = llvm::parseAssemblyString(text, problem, *context);
    if (!module)
        return llvm::createStringError(problem.getMessage());
    return jit.addIRModule({std::move(module), std::move(context)});
}

#endif
