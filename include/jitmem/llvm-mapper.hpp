// The part of <jitmem/llvm.hpp> for SectionMemoryManager, and so for RuntimeDyld, MCJIT and MLIR.
#ifndef JITMEM_LLVM_MAPPER_HPP
#define JITMEM_LLVM_MAPPER_HPP

#include <jitmem/llvm-common.hpp>

#include <llvm/ExecutionEngine/SectionMemoryManager.h>

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <sys/mman.h>

namespace jitmem
{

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
        for (size_t size = std::min(reserve, reach); size > 0 && !self->spare_.base(); size /= 2)
            self->spare_ = setAside(size);
        const void *anchor = self->spare_.base() ? self->spare_.base() : self.get();
        const int result = detail::newMapper(name, flags, anchor, reach, self->mapper_);
        return result ? nullptr : std::move(self);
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

    // Not through LLVM, which has no flags for pages that cannot be read.
    static llvm::sys::MemoryBlock setAside(size_t size)
    {
        size = static_cast<size_t>(llvm::alignTo(size, jitmem_page_size()));
        void *base = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
        return base == MAP_FAILED ? llvm::sys::MemoryBlock() : llvm::sys::MemoryBlock(base, size);
    }

    // Unmaps the start of what was set aside, for the mapper to find. False once all is gone.
    bool handOver(size_t size)
    {
        size = std::min(static_cast<size_t>(llvm::alignTo(size, jitmem_page_size())),
                        spare_.allocatedSize());
        if (size == 0 || munmap(spare_.base(), size) != 0)
            return false;
        spare_ = {static_cast<char *>(spare_.base()) + size, spare_.allocatedSize() - size};
        handedOver_ += size;
        return true;
    }

    detail::SharedMapper mapper_;
    std::mutex mutex_;
    llvm::sys::MemoryBlock spare_;
    size_t handedOver_ = 0;
};

} // namespace jitmem

#endif
