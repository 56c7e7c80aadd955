// Runs a function under LLJIT or LLLazyJIT, in named memory. linkers.hpp has the set-up.
#include "linkers.hpp"
#include "report.hpp"

static const char *const sumInIR = R"(
define i64 @sum(i64 %count) {
entry:
  br label %loop
loop:
  %index = phi i64 [0, %entry], [%next, %loop]
  %before = phi i64 [0, %entry], [%after, %loop]
  %term = urem i64 %index, 7
  %after = add i64 %before, %term
  %next = add i64 %index, 1
  %more = icmp slt i64 %next, %count
  br i1 %more, label %loop, label %done
done:
  ret i64 %after
})";

template <typename Jit> static int runIn(std::unique_ptr<Jit> jit, const jitmem_mapper *mapper)
{
    const llvm::ExitOnError check;
    check(addIR(*jit, sumInIR));
    reportCall(check(jit->lookup("sum")).template toPtr<Sum *>());
    jit.reset();
    reportBlocks(mapper);
    return EXIT_SUCCESS;
}

template <typename Builder> static int runWithJITLink(const char *name)
{
    jitmem_mapper *mapper = nullptr;
    if (jitmem_mapper_new(name, nullptr, &mapper) != 0)
        return reportFailure();
    const int status = runIn(newJit<Builder>(*mapper), mapper);
    jitmem_mapper_free(mapper);
    return status;
}

int main(int argc, char **argv)
{
    const llvm::StringRef way = argc == 2 ? argv[1] : "";
    if (way == "jitlink")
        return runWithJITLink<llvm::orc::LLJITBuilder>("my-jitlink");
    if (way == "lazy")
        return runWithJITLink<llvm::orc::LLLazyJITBuilder>("my-lazy-jit");
    if (way == "runtimedyld") {
        const auto memory = jitmem::MemoryMapper::create("my-runtimedyld");
        return memory ? runIn(newJit(*memory), memory->mapper()) : reportFailure();
    }
    std::fputs("Usage: lljit jitlink|lazy|runtimedyld\n", stderr);
    return 2;
}
