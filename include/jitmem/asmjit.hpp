// jitmem's memory for a JIT that is built on asmjit. Header-only: link libjitmem and asmjit.
//
//   jitmem::AsmjitRuntime runtime("myjit");    in place of asmjit::JitRuntime
//   runtime.add(&function, &code, "sum");      the name, for profilers, may be left out
//
// add and release are thread-safe. After a failure of jitmem's, jitmem_last_error() says why.
#ifndef JITMEM_ASMJIT_HPP
#define JITMEM_ASMJIT_HPP

#include <jitmem/pool.h>

#include <asmjit/core.h>

#include <cerrno>

namespace jitmem
{

// Code that takes an asmjit::JitRuntime & can add and release through it. It must not call reset or
// allocator, which are not virtual and would reach an allocator that stays empty.
class AsmjitRuntime : public asmjit::JitRuntime
{
  public:
    // If this fails, pool() is null and every add fails.
    explicit AsmjitRuntime(const char *name = "asmjit",
                           const jitmem_mapper_options *mapperOptions = nullptr,
                           const jitmem_pool_options *poolOptions = nullptr) noexcept
    {
        jitmem_mapper *mapper = nullptr;
        setupResult = jitmem_mapper_new(name, mapperOptions, &mapper);
        if (setupResult == 0)
            setupResult = jitmem_pool_new(mapper, poolOptions, &ownPool);
        jitmem_mapper_free(mapper);
    }

    // Releases every function.
    ~AsmjitRuntime() noexcept override
    {
        jitmem_pool_free(ownPool);
    }

    // For patches, statistics and trimming.
    jitmem_pool *pool() const noexcept
    {
        return ownPool;
    }

    using asmjit::JitRuntime::add;

    template <typename Function>
    asmjit::Error add(Function *function, asmjit::CodeHolder *code, const char *symbol) noexcept
    {
        void *exec = nullptr;
        asmjit::Error error = publish(&exec, *code, symbol);
        *function = reinterpret_cast<Function>(exec);
        return error;
    }

    asmjit::Error _add(void **exec, asmjit::CodeHolder *code) noexcept override
    {
        *exec = nullptr;
        return publish(exec, *code, nullptr);
    }

    asmjit::Error _release(void *exec) noexcept override
    {
        // The pool accepts null, and asmjit does not.
        return exec ? translate(jitmem_pool_release(ownPool, exec)) : translate(-EINVAL);
    }

    void reset(asmjit::ResetPolicy = asmjit::ResetPolicy::kSoft) = delete;
    asmjit::JitAllocator *allocator() const = delete;

  private:
    static asmjit::Error translate(int result) noexcept
    {
        switch (result) {
        case 0:
            return asmjit::kErrorOk;
        case -ENOMEM:
        case -ENOSPC:
            return asmjit::kErrorOutOfMemory;
        case -EINVAL:
            return asmjit::kErrorInvalidArgument;
        case -EMFILE:
        case -ENFILE:
            return asmjit::kErrorTooManyHandles;
        default:
            return asmjit::kErrorInvalidState;
        }
    }

    asmjit::Error publish(void **exec, asmjit::CodeHolder &code, const char *symbol) noexcept
    {
        ASMJIT_PROPAGATE(translate(setupResult));
        ASMJIT_PROPAGATE(code.flatten());
        ASMJIT_PROPAGATE(code.resolveUnresolvedLinks());
        size_t most = code.codeSize();
        if (most == 0)
            return asmjit::kErrorNoCodeGenerated;
        jitmem_span span;
        ASMJIT_PROPAGATE(translate(jitmem_pool_reserve(ownPool, most, &span)));
        asmjit::Error error = fill(span, code, symbol);
        if (error)
            jitmem_pool_release(ownPool, span.exec);
        else
            *exec = span.exec;
        return error;
    }

    asmjit::Error fill(jitmem_span &span, asmjit::CodeHolder &code, const char *symbol) noexcept
    {
        ASMJIT_PROPAGATE(code.relocateToBase(reinterpret_cast<uintptr_t>(span.exec)));
        // Smaller than before if calls turned out to reach without the table of addresses.
        size_t used = code.codeSize();
        ASMJIT_PROPAGATE(
            code.copyFlattenedData(span.write, used, asmjit::CopySectionFlags::kPadSectionBuffer));
        return translate(jitmem_pool_commit(ownPool, &span, used, symbol));
    }

    jitmem_pool *ownPool = nullptr;
    int setupResult = 0;
};

} // namespace jitmem

#endif
