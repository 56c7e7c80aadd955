// The part of <jitmem/llvm.hpp> for SectionMemoryManager, and so for RuntimeDyld, MCJIT and MLIR.
#ifndef JITMEM_LLVM_MAPPER_HPP
#define JITMEM_LLVM_MAPPER_HPP

#include <jitmem/llvm-common.hpp>

#include <llvm/ExecutionEngine/SectionMemoryManager.h>

namespace jitmem
{

// LLVM asks for an object's sections one by one, and aborts if they end up too far apart. So all of
// a MemoryMapper's blocks lie in one span of 2 GiB, part of which is set aside.
class MemoryMapper final : public llvm::SectionMemoryManager::MemoryMapper
{
  public:
    // flags are a mapper's. reserve is the address space to set aside for it alone; with 0 it
    // shares that with others. Null on failure, with the cause in jitmem_last_error().
    static std::unique_ptr<MemoryMapper> create(llvm::StringRef name, unsigned flags = 0,
                                                size_t reserve = 0)
    {
        std::unique_ptr<MemoryMapper> self(new MemoryMapper);
        if (jitmem_rtdyld_new_with(name.str().c_str(), flags, reserve, &self->memory_))
            return nullptr;
        return self;
    }

    MemoryMapper(const MemoryMapper &) = delete;
    MemoryMapper &operator=(const MemoryMapper &) = delete;

    ~MemoryMapper() override
    {
        jitmem_rtdyld_free(memory_);
    }

    // For statistics, trimming and jitmem_name_code. It stays ours.
    jitmem_mapper *mapper() const
    {
        return jitmem_rtdyld_mapper(memory_);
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
        jitmem_block block;
        error = detail::errorCode(
            jitmem_rtdyld_allocate_block(memory_, kind, size, detail::protection(flags), &block));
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
    MemoryMapper() = default;

    jitmem_rtdyld *memory_ = nullptr;
};

} // namespace jitmem

#endif
