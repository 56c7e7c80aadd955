// What asmjit's own tests leave out, and the loads that are profiled and timed. For x86-64.
//
//   driver edges | spin
//   driver cache | queue | fill | memory   jitmem | stock | stock-dual   [padding]
#include <jitmem/asmjit.hpp>

#include <asmjit/x86.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <string>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

namespace
{

namespace x86 = asmjit::x86;
using asmjit::CodeHolder;
using asmjit::JitRuntime;
using Function = unsigned (*)();

void require(bool condition, const char *what)
{
    if (condition)
        return;
    std::fprintf(stderr, "not so: %s (%s)\n", what, jitmem_last_error());
    std::exit(1);
}

// A body of instructions costs what real code does. One of padding leaves little but the allocator.
enum class Body { padding, instructions };

// Scatters numbers over 0 to 2^32 - 1.
unsigned scatter(unsigned number)
{
    number *= 2654435761U;
    return (number ^ number >> 15) * 2246822519U;
}

// A function of 6 to 517 bytes that returns value.
Function constant(JitRuntime &runtime, unsigned value, Body body = Body::padding)
{
    static const unsigned char padding[512] = {};
    size_t size = scatter(value) % sizeof padding;
    CodeHolder code;
    code.init(runtime.environment());
    x86::Assembler assembler(&code);
    for (size_t count = body == Body::instructions ? size / 4 : 0; count > 0; count--)
        assembler.lea(x86::rcx, x86::ptr(x86::rdx, 8));
    assembler.mov(x86::eax, value);
    assembler.ret();
    if (body == Body::padding)
        assembler.embed(padding, size);
    Function function = nullptr;
    require(runtime.add(&function, &code) == asmjit::kErrorOk, "a function is added");
    return function;
}

jitmem_pool_stats statistics(const jitmem::AsmjitRuntime &runtime)
{
    jitmem_pool_stats stats{};
    stats.struct_size = sizeof stats;
    require(jitmem_pool_get_stats(runtime.pool(), &stats) == 0, "the pool has statistics");
    return stats;
}

void checkSections()
{
    jitmem::AsmjitRuntime runtime;
    Function callee = constant(runtime, 40);
    size_t before = statistics(runtime).live_bytes;
    CodeHolder code;
    code.init(runtime.environment());
    asmjit::Section *data = nullptr;
    code.newSection(&data, ".data", SIZE_MAX, asmjit::SectionFlags::kNone, 8);
    x86::Assembler assembler(&code);
    asmjit::Label two = assembler.newLabel();
    assembler.call(asmjit::imm(callee));
    assembler.add(x86::eax, x86::dword_ptr(two));
    assembler.ret();
    assembler.section(data);
    assembler.bind(two);
    assembler.embedUInt32(2);
    size_t estimate = code.codeSize();
    Function function = nullptr;
    require(runtime.add(&function, &code, "sections") == asmjit::kErrorOk && function() == 42,
            "code calls an absolute address and reads a second section");
    require(code.codeSize() < estimate &&
                statistics(runtime).live_bytes == before + code.codeSize(),
            "room for a table of addresses that was not needed is given back");
}

void checkErrors()
{
    jitmem::AsmjitRuntime runtime;
    Function function = constant(runtime, 1);
    require(runtime.release(function) == asmjit::kErrorOk, "a function is released");
    require(runtime.release(function) == asmjit::kErrorInvalidArgument, "but not twice");
    require(runtime.release(Function{}) == asmjit::kErrorInvalidArgument, "null is not released");

    CodeHolder code;
    code.init(runtime.environment());
    require(runtime.add(&function, &code) == asmjit::kErrorNoCodeGenerated && !function,
            "no code gives no function");

    x86::Assembler assembler(&code);
    assembler.jecxz(x86::ecx, asmjit::imm(16));
    require(runtime.add(&function, &code) == asmjit::kErrorRelocOffsetOutOfRange && !function,
            "a jump that cannot reach is refused");
    require(statistics(runtime).open_spans == 0, "and its span is given up");
}

asmjit::Error addLarge(JitRuntime &&runtime)
{
    CodeHolder code;
    code.init(runtime.environment());
    x86::Assembler(&code).embedUInt8(0, size_t{1} << 20);
    Function function = nullptr;
    return runtime.add(&function, &code);
}

void checkOptions()
{
    jitmem_mapper_options small{};
    small.limit = jitmem_page_size();
    require(addLarge(jitmem::AsmjitRuntime("small", &small)) == asmjit::kErrorOutOfMemory,
            "the mapper's limit holds");
    jitmem_pool_options odd{};
    odd.alignment = 3;
    require(addLarge(jitmem::AsmjitRuntime("odd", nullptr, &odd)) == asmjit::kErrorInvalidArgument,
            "add reports what was wrong with the options");
}

void checkFork()
{
    jitmem::AsmjitRuntime runtime;
    Function function = constant(runtime, 0);
    pid_t child = fork();
    if (child == 0) {
        runtime.release(function);
        _exit(constant(runtime, 5)() != 5);
    }
    int status = -1;
    require(child > 0 && waitpid(child, &status, 0) == child && status == 0, "a child adds code");
    require(function() == 0, "the parent keeps what the child released");
}

void spin()
{
    jitmem::AsmjitRuntime runtime("driver-jit");
    CodeHolder code;
    code.init(runtime.environment());
    x86::Assembler assembler(&code);
    asmjit::Label again = assembler.newLabel();
    assembler.mov(x86::eax, 500000000);
    assembler.bind(again);
    assembler.dec(x86::eax);
    assembler.jnz(again);
    assembler.ret();
    Function function = nullptr;
    require(runtime.add(&function, &code, "count_down") == asmjit::kErrorOk && function() == 0,
            "the loop runs");
}

enum class Victim { oldest, random };

// Makes total functions, and keeps live of them.
void load(JitRuntime &runtime, unsigned live, unsigned total, Victim victim, Body body)
{
    std::vector<Function> functions(live);
    for (unsigned number = 0; number < total; number++) {
        bool inOrder = number < live || victim == Victim::oldest;
        Function &function = functions[(inOrder ? number : scatter(~number) >> 8) % live];
        if (function)
            runtime.release(function);
        function = constant(runtime, number, body);
        require(function() == number, "each function gives its own value");
    }
}

// Proportional, so that a page with two views counts once. Files of the program are left out.
long dirtyKibibytes()
{
    std::ifstream rollup("/proc/self/smaps_rollup");
    long sum = 0, value = 0;
    for (std::string word; rollup >> word;)
        if ((word == "Pss_Anon:" || word == "Pss_Shmem:") && rollup >> value)
            sum += value;
    require(sum > 0, "the kernel reports memory");
    return sum;
}

std::unique_ptr<JitRuntime> newRuntime(const std::string &kind)
{
    if (kind == "jitmem")
        return std::make_unique<jitmem::AsmjitRuntime>();
    require(kind == "stock" || kind == "stock-dual", "the runtime is a known one");
    asmjit::JitAllocator::CreateParams parameters;
    if (kind == "stock-dual")
        parameters.options = asmjit::JitAllocatorOptions::kUseDualMapping;
    return std::make_unique<JitRuntime>(&parameters);
}

} // namespace

int main(int argc, char **argv)
{
    std::string mode = argc > 1 ? argv[1] : "", kind = argc > 2 ? argv[2] : "";
    Body body = argc > 3 && argv[3] == std::string("padding") ? Body::padding : Body::instructions;
    if (mode == "edges") {
        checkSections();
        checkErrors();
        checkOptions();
        checkFork();
    } else if (mode == "spin") {
        spin();
    } else if (mode == "cache") {
        load(*newRuntime(kind), 1000, 100000, Victim::random, body);
    } else if (mode == "queue") {
        load(*newRuntime(kind), 1000, 100000, Victim::oldest, body);
    } else if (mode == "fill") {
        for (int round = 0; round < 5; round++)
            load(*newRuntime(kind), 20000, 20000, Victim::oldest, body);
    } else {
        require(mode == "memory", "the mode is a known one");
        long before = dirtyKibibytes();
        std::unique_ptr<JitRuntime> runtime = newRuntime(kind);
        load(*runtime, 20000, 20000, Victim::oldest, body);
        std::printf("%ld\n", dirtyKibibytes() - before);
    }
}
