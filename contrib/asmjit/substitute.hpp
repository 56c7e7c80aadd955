// Included ahead of each of asmjit's tests, so that the runtime which it makes is ours.
#include <jitmem/asmjit.hpp>

#include <cstdio>

// Says how much it was used, because a test that went round it would pass too.
class CountingRuntime : public jitmem::AsmjitRuntime
{
  public:
    ~CountingRuntime() noexcept override
    {
        std::printf("functions on jitmem: %u\n", added);
    }

    asmjit::Error _add(void **exec, asmjit::CodeHolder *code) noexcept override
    {
        added++;
        return AsmjitRuntime::_add(exec, code);
    }

  private:
    unsigned added = 0;
};

#define JitRuntime CountingRuntime
