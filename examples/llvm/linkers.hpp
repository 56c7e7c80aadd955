// An LLJIT whose memory is jitmem's, with each of LLVM's linkers. The memory must outlive it.
#ifndef EXAMPLES_LLVM_LINKERS_HPP
#define EXAMPLES_LLVM_LINKERS_HPP

#include <jitmem/llvm.hpp>

#include <llvm/AsmParser/Parser.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/ExecutionEngine/Orc/RTDyldObjectLinkingLayer.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>

inline void initializeLLVM()
{
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
}

// JITLink, for an LLJITBuilder or an LLLazyJITBuilder. A name in the mapper's place would give the
// JIT a mapper of its own.
template <typename Builder = llvm::orc::LLJITBuilder> auto newJit(jitmem_mapper &mapper)
{
    initializeLLVM();
    return llvm::ExitOnError()(jitmem::setUp(Builder(), mapper).create());
}

// RuntimeDyld. "auto &&..." takes the arguments that vary with LLVM's version.
inline std::unique_ptr<llvm::orc::LLJIT> newJit(jitmem::MemoryMapper &memory)
{
    const llvm::ExitOnError check;
    initializeLLVM();
    // Sections stay in range of each other, so there is no need for the large code model.
    auto machine = check(llvm::orc::JITTargetMachineBuilder::detectHost());
    machine.setCodeModel(llvm::CodeModel::Small).setRelocationModel(llvm::Reloc::PIC_);
    const auto newManager = [&memory](auto &&...) {
        return std::make_unique<llvm::SectionMemoryManager>(&memory);
    };
    const auto newLayer = [newManager](auto &session,
                                       auto &&...) -> std::unique_ptr<llvm::orc::ObjectLayer> {
        auto layer = std::make_unique<llvm::orc::RTDyldObjectLinkingLayer>(session, newManager);
        // Code that handles exceptions defines a symbol that is not in its IR.
        layer->setAutoClaimResponsibilityForObjectSymbols(true);
        return layer;
    };
    return check(llvm::orc::LLJITBuilder()
                     .setJITTargetMachineBuilder(std::move(machine))
                     .setObjectLinkingLayerCreator(newLayer)
                     .create());
}

inline llvm::orc::ThreadSafeModule parseIR(llvm::StringRef text)
{
    auto context = std::make_unique<llvm::LLVMContext>();
    llvm::SMDiagnostic problem;
    auto module = llvm::parseAssemblyString(text, problem, *context);
    if (!module)
        llvm::ExitOnError()(llvm::createStringError(problem.getMessage()));
    return {std::move(module), std::move(context)};
}

inline llvm::Error addIR(llvm::orc::LLJIT &jit, llvm::StringRef text)
{
    return jit.addIRModule(parseIR(text));
}

// Each function is compiled when it is first called.
inline llvm::Error addIR(llvm::orc::LLLazyJIT &jit, llvm::StringRef text)
{
    return jit.addLazyIRModule(parseIR(text));
}

#endif
