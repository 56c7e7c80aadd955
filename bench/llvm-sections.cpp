// A mapper for each executable behind LLVM's SectionMemoryManager, as XLA has it.
#include <jitmem/llvm.hpp>

extern "C" {
#ifndef __clang__
#define _Noreturn __attribute__((noreturn))
#endif
#include "xla.h"
}

#include <vector>

namespace
{

#ifdef CAN_BUILD_MEMFD

using SectionMapper = llvm::SectionMemoryManager::MemoryMapper;

class XlaMapper final : public SectionMapper
{
  public:
    llvm::sys::MemoryBlock
    allocateMappedMemory(llvm::SectionMemoryManager::AllocationPurpose purpose, size_t size,
                         const llvm::sys::MemoryBlock *near, unsigned /*flags*/,
                         std::error_code & /*error*/) override
    {
        const bool isCode = purpose == llvm::SectionMemoryManager::AllocationPurpose::Code;
        char *hint = near ? static_cast<char *>(near->base()) + near->allocatedSize() : nullptr;
        size = llvm::alignTo(size, jitmem_page_size());
        return {xla_allocate(isCode ? JITMEM_CODE : JITMEM_RWDATA, size, hint), size};
    }

    std::error_code protectMappedMemory(const llvm::sys::MemoryBlock &block,
                                        unsigned flags) override
    {
        return llvm::sys::Memory::protectMappedMemory(block, flags);
    }

    std::error_code releaseMappedMemory(llvm::sys::MemoryBlock &block) override
    {
        return llvm::sys::Memory::releaseMappedMemory(block);
    }
};

class Executable
{
  public:
    explicit Executable(std::unique_ptr<SectionMapper> mapper)
        : mapper_(std::move(mapper)), manager_(mapper_.get())
    {
        enum { Size = 200, Alignment = 16 };
        uint8_t *code = manager_.allocateCodeSection(Size, Alignment, 0, ".text");
        code_write(code, 1);
        *manager_.allocateDataSection(Size, Alignment, 1, ".rodata", true) = 1;
        *manager_.allocateDataSection(Size, Alignment, 2, ".data", false) = 1;
        CHECK(!manager_.finalizeMemory());
        CHECK_INT(code_run(code), 1);
    }

  private:
    std::unique_ptr<SectionMapper> mapper_;
    llvm::SectionMemoryManager manager_;
};

struct Lives {
    bool isOurs;
    size_t alive;
};

double livesRound(void *state)
{
    const Lives &lives = *static_cast<Lives *>(state);
    const double start = seconds_now();
    std::vector<std::unique_ptr<Executable>> live(lives.alive);
    for (size_t turn = 0; turn < 1000; turn++) {
        live[turn % lives.alive].reset();
        std::unique_ptr<SectionMapper> mapper;
        if (lives.isOurs)
            mapper = jitmem::MemoryMapper::create(TEST_NAME);
        else
            mapper = std::make_unique<XlaMapper>();
        CHECK(mapper);
        live[turn % lives.alive] = std::make_unique<Executable>(std::move(mapper));
    }
    live.clear();
    return seconds_now() - start;
}

double overXla(size_t alive, unsigned /*variant*/)
{
    Lives ours{true, alive}, peer{false, alive};
    return times_faster({livesRound, &peer}, {livesRound, &ours});
}

#else

double overXla(size_t /*alive*/, unsigned /*variant*/)
{
    return NO_FIGURE;
}

#endif

const row sectionRows[] = {
    {"A MemoryMapper for each executable, 100 alive: time over XLA's", "<= 1.2", overXla, 100, 0},
    {"A MemoryMapper for each executable, one alive", "", overXla, 1, 0},
};

} // namespace

BENCH_MAIN(sectionRows)
