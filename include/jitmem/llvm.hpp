// jitmem's memory for a JIT that is built on LLVM 19 or later. Header-only: link libjitmem and
// LLVM.
//
//   jitmem::MemoryMapper    for SectionMemoryManager, and so for RuntimeDyld, MCJIT and MLIR
//   jitmem::MemoryManager   for JITLink
//
// Both are thread-safe. Each must outlive the engine or linking layer that uses it.
#ifndef JITMEM_LLVM_HPP
#define JITMEM_LLVM_HPP

#include <jitmem.h>

#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/JITLink/JITLink.h>
#include <llvm/ExecutionEngine/JITLink/JITLinkMemoryManager.h>
#include <llvm/ExecutionEngine/SectionMemoryManager.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <mutex>
#include <system_error>
#include <vector>

namespace jitmem
{

namespace detail
{

struct MapperDeleter {
    void operator()(jitmem_mapper *mapper) const
    {
        jitmem_mapper_free(mapper);
    }
};
using OwnedMapper = std::unique_ptr<jitmem_mapper, MapperDeleter>;

inline OwnedMapper newMapper(llvm::StringRef name, unsigned flags, const void *anchor, size_t reach)
{
    jitmem_mapper_options options{};
    options.struct_size = sizeof options;
    options.flags = flags;
    options.anchor = anchor;
    options.reach = reach;
    jitmem_mapper *mapper = nullptr;
    jitmem_mapper_new(name.str().c_str(), &options, &mapper);
    return OwnedMapper(mapper);
}

inline unsigned protection(unsigned flags)
{
    using llvm::sys::Memory;
    return ((flags & Memory::MF_READ) ? unsigned{JITMEM_READ} : 0U) |
           ((flags & Memory::MF_WRITE) ? unsigned{JITMEM_WRITE} : 0U) |
           ((flags & Memory::MF_EXEC) ? unsigned{JITMEM_EXEC} : 0U);
}

inline std::error_code errorCode(int result)
{
    return result ? std::error_code(-result, std::generic_category()) : std::error_code();
}

inline llvm::Error error(int result)
{
    if (!result)
        return llvm::Error::success();
    return llvm::make_error<llvm::StringError>(jitmem_last_error(), errorCode(result));
}

} // namespace detail

// LLVM asks for an object's sections one by one, and aborts if they end up too far apart. So all of
// a MemoryMapper's blocks lie in one span of 2 GiB, part of which it sets aside when it is made.
class MemoryMapper final : public llvm::SectionMemoryManager::MemoryMapper
{
  public:
    // flags are a mapper's. reserve is the address space to set aside, which takes no memory; less
    // is taken if there is not that much. Null on failure, with the cause in jitmem_last_error().
    static std::unique_ptr<MemoryMapper> create(llvm::StringRef name, unsigned flags = 0,
                                                size_t reserve = size_t{256} << 20)
    {
        std::unique_ptr<MemoryMapper> self(new MemoryMapper);
        std::error_code ignored;
        for (size_t size = std::min(reserve, reach); size > 0 && !self->spare_.base(); size /= 2)
            self->spare_ = llvm::sys::Memory::allocateMappedMemory(size, nullptr, 0, ignored);
        const void *anchor = self->spare_.base() ? self->spare_.base() : self.get();
        self->mapper_ = detail::newMapper(name, flags, anchor, reach);
        return self->mapper_ ? std::move(self) : nullptr;
    }

    MemoryMapper(const MemoryMapper &) = delete;
    MemoryMapper &operator=(const MemoryMapper &) = delete;

    ~MemoryMapper() override
    {
        handOver(spare_.allocatedSize());
    }

    // For statistics, trimming and jitmem_name_code. It stays ours.
    jitmem_mapper *mapper() const
    {
        return mapper_.get();
    }

    llvm::sys::MemoryBlock
    allocateMappedMemory(llvm::SectionMemoryManager::AllocationPurpose purpose, size_t size,
                         const llvm::sys::MemoryBlock *, unsigned flags,
                         std::error_code &error) override
    {
        using Purpose = llvm::SectionMemoryManager::AllocationPurpose;
        const jitmem_purpose kind = purpose == Purpose::Code     ? JITMEM_CODE
                                    : purpose == Purpose::ROData ? JITMEM_RODATA
                                                                 : JITMEM_RWDATA;
        const std::lock_guard<std::mutex> lock(mutex_);
        jitmem_block block;
        int result = 0;
        do
            result =
                jitmem_allocate(mapper(), kind, size, nullptr, detail::protection(flags), &block);
        while (result == -ENOMEM && size <= reach && handOver(std::max({size, handedOver_, step})));
        error = detail::errorCode(result);
        return {block.base, block.size};
    }

    std::error_code protectMappedMemory(const llvm::sys::MemoryBlock &block,
                                        unsigned flags) override
    {
        const jitmem_block range{block.base(), block.allocatedSize()};
        return detail::errorCode(jitmem_protect(mapper(), range, detail::protection(flags)));
    }

    std::error_code releaseMappedMemory(llvm::sys::MemoryBlock &block) override
    {
        jitmem_block range{block.base(), block.allocatedSize()};
        const int result = jitmem_release(mapper(), &range);
        if (!result)
            block = {};
        return detail::errorCode(result);
    }

  private:
    static constexpr size_t step = size_t{1} << 20;
    static constexpr size_t reach = (size_t{1} << 30) - step;

    MemoryMapper() = default;

    // Unmaps the start of what was set aside, for the mapper to find. False once all is gone.
    bool handOver(size_t size)
    {
        size = std::min(static_cast<size_t>(llvm::alignTo(size, jitmem_page_size())),
                        spare_.allocatedSize());
        llvm::sys::MemoryBlock start(spare_.base(), size);
        if (size == 0 || llvm::sys::Memory::releaseMappedMemory(start))
            return false;
        spare_ = {static_cast<char *>(spare_.base()) + size, spare_.allocatedSize() - size};
        handedOver_ += size;
        return true;
    }

    detail::OwnedMapper mapper_;
    std::mutex mutex_;
    llvm::sys::MemoryBlock spare_;
    size_t handedOver_ = 0;
};

// Gives each link graph one block, and tells profilers and debuggers the names of its functions.
class MemoryManager final : public llvm::jitlink::JITLinkMemoryManager
{
  public:
    // flags are a mapper's. Null on failure, with the cause in jitmem_last_error().
    static std::unique_ptr<MemoryManager> create(llvm::StringRef name, unsigned flags = 0)
    {
        std::unique_ptr<MemoryManager> self(new MemoryManager);
        self->mapper_ = detail::newMapper(name, flags, nullptr, 0);
        return self->mapper_ ? std::move(self) : nullptr;
    }

    // For statistics and trimming. It stays ours.
    jitmem_mapper *mapper() const
    {
        return mapper_.get();
    }

    using JITLinkMemoryManager::allocate;
    using JITLinkMemoryManager::deallocate;

    void allocate(const llvm::jitlink::JITLinkDylib *, llvm::jitlink::LinkGraph &graph,
                  OnAllocatedFunction done) override
    {
        auto allocation = std::make_unique<Allocation>(mapper(), graph);
        if (llvm::Error error = allocation->place())
            done(std::move(error));
        else
            done(std::move(allocation));
    }

    void deallocate(std::vector<FinalizedAlloc> allocations, OnDeallocatedFunction done) override
    {
        llvm::Error errors = llvm::Error::success();
        for (; !allocations.empty(); allocations.pop_back()) {
            const std::unique_ptr<Linked> linked(allocations.back().release().toPtr<Linked *>());
            errors = llvm::joinErrors(std::move(errors), undo(mapper(), *linked));
        }
        done(std::move(errors));
    }

  private:
    // What is left of a graph once it is linked.
    struct Linked {
        jitmem_block block{};
        std::vector<llvm::orc::shared::WrapperFunctionCall> undoActions;
    };

    static llvm::Error undo(jitmem_mapper *mapper, Linked &linked)
    {
        llvm::Error errors = llvm::Error::success();
        for (; !linked.undoActions.empty(); linked.undoActions.pop_back())
            errors = llvm::joinErrors(std::move(errors),
                                      linked.undoActions.back().runWithSPSRetErrorMerged());
        return llvm::joinErrors(std::move(errors),
                                detail::error(jitmem_release(mapper, &linked.block)));
    }

    class Allocation final : public InFlightAlloc
    {
      public:
        Allocation(jitmem_mapper *mapper, llvm::jitlink::LinkGraph &graph)
            : mapper_(mapper), graph_(graph), layout_(graph)
        {
        }

        llvm::Error place()
        {
            // clang's -fsanitize=function reads the bytes before a function.
            uint64_t size = 16, alignment = jitmem_page_size();
            for (auto &entry : layout_.segments()) {
                auto &segment = entry.second;
                segment.Addr = llvm::orc::ExecutorAddr(llvm::alignTo(size, segment.Alignment));
                size = llvm::alignTo(segment.Addr.getValue() + sizeOf(segment), jitmem_page_size());
                alignment = std::max(alignment, segment.Alignment.value());
            }
            size = std::min<uint64_t>(size + alignment - jitmem_page_size(), SIZE_MAX);
            if (const int result =
                    jitmem_allocate(mapper_, JITMEM_CODE, static_cast<size_t>(size), nullptr,
                                    JITMEM_READ | JITMEM_WRITE, &linked_->block))
                return detail::error(result);
            const auto base = llvm::orc::ExecutorAddr::fromPtr(linked_->block.base);
            for (auto &entry : layout_.segments()) {
                entry.second.Addr += llvm::alignTo(base.getValue(), alignment);
                entry.second.WorkingMem = entry.second.Addr.toPtr<char *>();
                const auto flags = llvm::orc::toSysMemoryProtectionFlags(entry.first.getMemProt());
                parts_.push_back(
                    {{entry.second.WorkingMem, sizeOf(entry.second)}, detail::protection(flags)});
            }
            return undoIf(layout_.apply());
        }

        void finalize(OnFinalizedFunction done) override
        {
            if (llvm::Error error = undoIf(publish()))
                done(std::move(error));
            else
                done(FinalizedAlloc(llvm::orc::ExecutorAddr::fromPtr(linked_.release())));
        }

        void abandon(OnAbandonedFunction done) override
        {
            done(undo(mapper_, *linked_));
        }

      private:
        // A segment as it was placed: applying the layout moves its address to its end.
        struct Part {
            jitmem_block range;
            unsigned protection;
        };

        static size_t sizeOf(const llvm::jitlink::BasicLayout::Segment &segment)
        {
            return segment.ContentSize + static_cast<size_t>(segment.ZeroFillSize);
        }

        llvm::Error undoIf(llvm::Error error)
        {
            return error ? llvm::joinErrors(std::move(error), undo(mapper_, *linked_))
                         : std::move(error);
        }

        void nameFunctions()
        {
            for (const llvm::jitlink::Symbol *symbol : graph_.defined_symbols()) {
                if (!symbol->hasName() || !symbol->isCallable())
                    continue;
#if LLVM_VERSION_MAJOR < 20
                const llvm::StringRef name = symbol->getName();
#else
                const llvm::StringRef name = *symbol->getName();
#endif
                const jitmem_block range{symbol->getAddress().toPtr<void *>(),
                                         static_cast<size_t>(symbol->getSize())};
                jitmem_name_code(mapper_, range, name.str().c_str());
            }
        }

        llvm::Error publish()
        {
            nameFunctions();
            for (const Part &part : parts_)
                if (const int result = jitmem_protect(mapper_, part.range, part.protection))
                    return detail::error(result);
            for (auto &action : graph_.allocActions()) {
                if (action.Finalize)
                    if (llvm::Error error = action.Finalize.runWithSPSRetErrorMerged())
                        return error;
                if (action.Dealloc)
                    linked_->undoActions.push_back(std::move(action.Dealloc));
            }
            graph_.allocActions().clear();
            return llvm::Error::success();
        }

        jitmem_mapper *mapper_;
        llvm::jitlink::LinkGraph &graph_;
        llvm::jitlink::BasicLayout layout_;
        std::vector<Part> parts_;
        std::unique_ptr<Linked> linked_ = std::make_unique<Linked>();
    };

    MemoryManager() = default;

    detail::OwnedMapper mapper_;
};

} // namespace jitmem

#endif
