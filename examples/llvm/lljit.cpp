// Runs a function under LLJIT, in memory named after the linker. linkers.hpp has the set-up.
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

template <typename Memory> static int runIn(std::unique_ptr<Memory> memory)
{
    if (!memory)
        return reportFailure();
    const llvm::ExitOnError check;
    std::unique_ptr<llvm::orc::LLJIT> jit = newJit(*memory);
    check(addIR(*jit, sumInIR));
    reportCall(check(jit->lookup("sum")).toPtr<Sum *>());
    jit.reset();
    reportBlocks(memory->mapper());
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    const llvm::StringRef linker = argc == 2 ? argv[1] : "";
    if (linker == "runtimedyld")
        return runIn(jitmem::MemoryMapper::create("my-runtimedyld"));
    if (linker == "jitlink")
        return runIn(jitmem::MemoryManager::create("my-jitlink"));
    std::fputs("Usage: lljit runtimedyld|jitlink\n", stderr);
    return 2;
}
