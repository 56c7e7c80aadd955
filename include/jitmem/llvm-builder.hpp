// The part of <jitmem/llvm.hpp> that sets up an LLJITBuilder or an LLLazyJITBuilder.
#ifndef JITMEM_LLVM_BUILDER_HPP
#define JITMEM_LLVM_BUILDER_HPP

#include <jitmem/llvm-lazy.hpp>
#include <jitmem/llvm-manager.hpp>

#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>

#include <string>
#include <type_traits>

namespace jitmem
{

namespace detail
{

// What LLJIT chooses for JITLink, though only if it makes the linking layer itself.
inline void chooseModels(llvm::orc::LLJITBuilderState &builder)
{
    if (!builder.JTMB) // if this fails, create tries again and says why
        builder.JTMB = llvm::expectedToOptional(llvm::orc::JITTargetMachineBuilder::detectHost());
    if (!builder.JTMB)
        return;
    builder.JTMB->setRelocationModel(llvm::Reloc::PIC_);
    if (!builder.JTMB->getCodeModel())
        builder.JTMB->setCodeModel(llvm::CodeModel::Small);
}

inline llvm::Error setUpLaziness(llvm::orc::LLLazyJITBuilderState &builder,
                                 llvm::orc::ExecutionSession &session, const SharedMapper &mapper)
{
    if (std::is_same_v<Abi, llvm::orc::OrcGenericABI>)
        return llvm::make_error<llvm::StringError>("LLVM cannot compile lazily on this processor",
                                                   errorCode(-ENOTSUP));
    builder.LCTMgr = std::make_unique<CallThrough>(session, builder.LazyCompileFailureAddr, mapper);
    builder.ISMBuilder = [mapper] { return std::make_unique<Stubs>(mapper); };
    return llvm::Error::success();
}

// The work waits for create, because only then is there a session, and a way to report a failure.
// getMapper fills in a SharedMapper, and returns 0 or an error of the library's.
template <typename Builder, typename GetMapper> void setUp(Builder &builder, GetMapper getMapper)
{
    using namespace llvm::orc;
    LLLazyJITBuilderState *lazy = nullptr;
    if constexpr (std::is_base_of_v<LLLazyJITBuilderState, Builder>)
        lazy = &builder;
    chooseModels(builder);
    // The arguments after the session vary with LLVM's version.
    builder.CreateObjectLinkingLayer =
        [lazy, getMapper](ExecutionSession &session,
                          auto &&...) -> llvm::Expected<std::unique_ptr<ObjectLayer>> {
        if (!session.getTargetTriple().isOSBinFormatELF())
            return llvm::make_error<llvm::StringError>(
                "jitmem::setUp serves only ELF targets; use jitmem::MemoryManager",
                errorCode(-ENOTSUP));
        SharedMapper mapper;
        if (const int result = getMapper(mapper))
            return error(result);
        if (lazy)
            if (llvm::Error failure = setUpLaziness(*lazy, session, mapper))
                return failure;
        return std::make_unique<ObjectLinkingLayer>(
            session, std::make_unique<MemoryManager>(mapper, Frames::Registered));
    };
}

} // namespace detail

// Gives the builder JITLink with jitmem's memory, names and frames, and a lazy one its stubs and
// trampolines too. The JIT owns a mapper with this name and these flags. Call it after the
// builder's setters, and then call create, which reports any failure. Do not move a lazy builder in
// between.
template <typename Builder>
Builder &setUp(Builder &&builder, llvm::StringRef name, unsigned flags = 0)
{
    detail::setUp(builder, [name = name.str(), flags](detail::SharedMapper &mapper) {
        return detail::newMapper(name, flags, mapper);
    });
    return builder;
}

// The same with a mapper of yours, which several JITs may share. It must outlive them.
template <typename Builder> Builder &setUp(Builder &&builder, jitmem_mapper &mapper)
{
    detail::setUp(builder, [&mapper](detail::SharedMapper &shared) {
        shared.reset(&mapper, [](jitmem_mapper *) {});
        return 0;
    });
    return builder;
}

} // namespace jitmem

#endif
