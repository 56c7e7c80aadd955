// The part of <jitmem/llvm.hpp> for lazy compilation: its stubs, its trampolines and their
// resolver.
//
// LLVM writes their instructions, but its own classes also map their pages and make them executable
// with mprotect, which a hardened process may not do.
#ifndef JITMEM_LLVM_LAZY_HPP
#define JITMEM_LLVM_LAZY_HPP

#include <jitmem/llvm-common.hpp>

#include <llvm/ExecutionEngine/Orc/IndirectionUtils.h>
#include <llvm/ExecutionEngine/Orc/LazyReexports.h>
#include <llvm/ExecutionEngine/Orc/OrcABISupport.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <vector>

namespace jitmem::detail
{

using Address = llvm::orc::ExecutorAddr;

// The writer of this processor's instructions.
#if defined __x86_64__
using Abi = llvm::orc::OrcX86_64_SysV;
#elif defined __i386__
using Abi = llvm::orc::OrcI386;
#elif defined __aarch64__
using Abi = llvm::orc::OrcAArch64;
#elif defined __riscv && defined __LP64__
using Abi = llvm::orc::OrcRiscv64;
#elif defined __loongarch64
using Abi = llvm::orc::OrcLoongArch64;
#elif defined __mips64
using Abi = llvm::orc::OrcMips64;
#elif defined __MIPSEL__
using Abi = llvm::orc::OrcMips32Le;
#elif defined __MIPSEB__
using Abi = llvm::orc::OrcMips32Be;
#else
using Abi = llvm::orc::OrcGenericABI;
#endif

// The blocks of one of the classes below.
class LazyMemory
{
  public:
    explicit LazyMemory(SharedMapper mapper) : mapper_(std::move(mapper))
    {
    }

    LazyMemory(const LazyMemory &) = delete;
    LazyMemory &operator=(const LazyMemory &) = delete;

    ~LazyMemory()
    {
        for (jitmem_block &block : blocks_)
            jitmem_release(mapper_.get(), &block);
    }

    // Blocks grow, which keeps mappings few, but aarch64's loads reach only a mebibyte.
    size_t nextSize() const
    {
        constexpr size_t largest = size_t{256} << 10;
        return std::min(jitmem_page_size() << std::min<size_t>(blocks_.size(), 6), largest);
    }

    // Has write fill a block that starts with code. Data may follow, if the code is whole pages.
    llvm::Expected<char *> add(const char *name, size_t codeSize, size_t dataSize,
                               llvm::function_ref<void(char *)> write)
    {
        jitmem_block block;
        int result = jitmem_allocate(mapper_.get(), JITMEM_CODE, codeSize + dataSize, nullptr,
                                     JITMEM_READ | JITMEM_WRITE, &block);
        if (result)
            return error(result);
        write(static_cast<char *>(block.base));
        jitmem_name_code(mapper_.get(), {block.base, codeSize}, name);
        result = jitmem_protect(mapper_.get(), {block.base, codeSize}, JITMEM_READ | JITMEM_EXEC);
        if (result) {
            llvm::Error failure = error(result);
            jitmem_release(mapper_.get(), &block);
            return failure;
        }
        blocks_.push_back(block);
        return static_cast<char *>(block.base);
    }

  private:
    SharedMapper mapper_;
    std::vector<jitmem_block> blocks_;
};

// A stub jumps through a pointer: to a trampoline at first, and then to the compiled function.
class Stubs final : public llvm::orc::IndirectStubsManager
{
  public:
    explicit Stubs(SharedMapper mapper) : memory_(std::move(mapper))
    {
    }

    llvm::Error createStub(llvm::StringRef name, Address target,
                           llvm::JITSymbolFlags flags) override
    {
        const std::lock_guard<std::mutex> lock(mutex_);
        if (unused_.empty())
            if (llvm::Error failure = grow())
                return failure;
        Stub &stub = named_[name] = unused_.back();
        unused_.pop_back();
        stub.flags = flags;
        stub.pointer->store(target.toPtr<void *>());
        return llvm::Error::success();
    }

    llvm::Error createStubs(const StubInitsMap &stubs) override
    {
        for (const auto &stub : stubs)
            if (llvm::Error failure =
                    createStub(stub.first(), stub.second.first, stub.second.second))
                return failure;
        return llvm::Error::success();
    }

    llvm::orc::ExecutorSymbolDef findStub(llvm::StringRef name, bool mustBeExported) override
    {
        const Stub stub = find(name);
        if (mustBeExported && !stub.flags.isExported())
            return {};
        return {Address::fromPtr(stub.code), stub.flags};
    }

    llvm::orc::ExecutorSymbolDef findPointer(llvm::StringRef name) override
    {
        const Stub stub = find(name);
        return {Address::fromPtr(stub.pointer), stub.flags};
    }

    llvm::Error updatePointer(llvm::StringRef name, Address target) override
    {
        const Stub stub = find(name);
        if (!stub.pointer)
            return llvm::make_error<llvm::StringError>("there is no stub named " + name,
                                                       errorCode(-ENOENT));
        stub.pointer->store(target.toPtr<void *>());
        return llvm::Error::success();
    }

  private:
    using Pointer = std::atomic<void *>;

    struct Stub {
        char *code = nullptr;
        Pointer *pointer = nullptr;
        llvm::JITSymbolFlags flags;
    };

    Stub find(llvm::StringRef name)
    {
        const std::lock_guard<std::mutex> lock(mutex_);
        return named_.lookup(name);
    }

    llvm::Error grow()
    {
        const size_t size = memory_.nextSize(), stubSize = Abi::StubSize;
        const auto count = static_cast<unsigned>(size / stubSize);
        auto code = memory_.add("lazy stubs", size, count * sizeof(Pointer), [&](char *start) {
            Abi::writeIndirectStubsBlock(start, Address::fromPtr(start),
                                         Address::fromPtr(start + size), count);
        });
        if (!code)
            return code.takeError();
        for (size_t index = count; index-- > 0;)
            unused_.push_back(
                {*code + index * stubSize, reinterpret_cast<Pointer *>(*code + size) + index, {}});
        return llvm::Error::success();
    }

    std::mutex mutex_;
    LazyMemory memory_;
    std::vector<Stub> unused_;
    llvm::StringMap<Stub> named_;
};

// A trampoline calls the resolver, which saves the registers and has the function compiled.
class CallThrough final : public llvm::orc::LazyCallThroughManager,
                          private llvm::orc::TrampolinePool
{
  public:
    CallThrough(llvm::orc::ExecutionSession &session, Address onFailure, SharedMapper mapper)
        : LazyCallThroughManager(session, onFailure, nullptr), memory_(std::move(mapper))
    {
        setTrampolinePool(*this);
    }

  private:
    static uint64_t reenter(CallThrough *self, void *trampoline)
    {
        // The callback owns the promise, since it may still be in it when this thread goes on.
        auto landing = std::make_shared<std::promise<Address>>();
        self->resolveTrampolineLandingAddress(
            Address::fromPtr(trampoline),
            [landing](Address address) { landing->set_value(address); });
        return landing->get_future().get().getValue();
    }

    llvm::Error addResolver()
    {
        auto code = memory_.add("lazy resolver", Abi::ResolverCodeSize, 0, [&](char *start) {
            Abi::writeResolverCode(start, Address::fromPtr(start), Address::fromPtr(&reenter),
                                   Address::fromPtr(this));
        });
        if (!code)
            return code.takeError();
        resolver_ = Address::fromPtr(*code);
        return llvm::Error::success();
    }

    // The pool holds its lock.
    llvm::Error grow() override
    {
        if (!resolver_)
            if (llvm::Error failure = addResolver())
                return failure;
        // The resolver's address follows the trampolines.
        const size_t size = memory_.nextSize();
        const auto count = static_cast<unsigned>((size - Abi::PointerSize) / Abi::TrampolineSize);
        auto code = memory_.add("lazy trampolines", size, 0, [&](char *start) {
            Abi::writeTrampolines(start, Address::fromPtr(start), resolver_, count);
        });
        if (!code)
            return code.takeError();
        for (size_t index = count; index-- > 0;)
            AvailableTrampolines.push_back(Address::fromPtr(*code + index * Abi::TrampolineSize));
        return llvm::Error::success();
    }

    LazyMemory memory_;
    Address resolver_;
};

} // namespace jitmem::detail

#endif
