// Code that <jitmem/llvm.hpp> holds has names and frames, and can be compiled lazily.
#include "fixtures/llvm/jits.hpp"

#include <thread>
#include <unistd.h>
#include <unwind.h>

namespace
{

// Passes on what the function throws, and counts that. The other functions put a weak one's frame
// in the midst of the table.
const char *const relayInIR = R"(
declare i32 @__gxx_personality_v0(...)
@kept.NAME = global ptr @once
define internal i32 @once() uwtable { ret i32 1 }
$twice = comdat any
define weak_odr i32 @twice() uwtable comdat { ret i32 2 }
define i32 @NAME(ptr %function, ptr %cleanups) personality ptr @__gxx_personality_v0 {
  %result = invoke i32 %function() to label %done unwind label %clean
done:
  ret i32 %result
clean:
  %thrown = landingpad {ptr, i32} cleanup
  atomicrmw add ptr %cleanups, i32 1 monotonic
  resume {ptr, i32} %thrown
})";

using Relay = int(int (*)(), int *);

std::string relayNamed(const std::string &name)
{
    std::string text = relayInIR;
    for (size_t at; (at = text.find("NAME")) != std::string::npos;)
        text.replace(at, 4, name);
    return text;
}

template <typename Jit> Relay *addRelay(Jit &jit, const std::string &name)
{
    llvm::ExitOnError()(addIR(jit, relayNamed(name)));
    return reinterpret_cast<Relay *>(addressOf(jit, name));
}

void checkThrow(Relay *relay)
{
    int cleanups = 0, caught = 0;
    CHECK_INT(relay([] { return 7; }, &cleanups), 7);
    try {
        relay([]() -> int { throw 42; }, &cleanups);
    } catch (const int thrown) {
        caught = thrown;
    }
    CHECK_INT(caught, 42);
    CHECK_INT(cleanups, 1);
}

// The first few graphs get blocks, and the later ones share pages.
template <typename Memory> void exceptionsPass()
{
    const auto memory = Memory::create(TEST_NAME);
    const auto jit = newJit(*memory);
    std::vector<Relay *> relays;
    for (const char *name : {"a", "b", "c", "d", "e", "f"}) {
        relays.push_back(addRelay(*jit, name));
        checkThrow(relays.back());
    }
    checkThrow(relays.front());
}

// As objects, since IR would lose its second @twice before it was compiled.
void aDiscardedFrameHidesNoOthers()
{
    const auto memory = Eager::create(TEST_NAME);
    const auto jit = newJit(*memory);
    for (const char *name : {"a", "b"}) {
        llvm::ExitOnError()(jit->addObjectFile(
            llvm::MemoryBuffer::getMemBufferCopy(compileIR(*jit, relayNamed(name)))));
        checkThrow(reinterpret_cast<Relay *>(addressOf(*jit, name)));
    }
}

void namesAndFramesEndWithTheCode()
{
    const auto memory = Eager::create(TEST_NAME);
    auto jit = newJit(*memory);
    auto *code = reinterpret_cast<char *>(addRelay(*jit, "relay"));
    CHECK_STRING(symbolAt(code + 4).c_str(), "relay");
    CHECK_POINTER(_Unwind_FindEnclosingFunction(code + 4), code);
    jit.reset();
    CHECK_STRING(symbolAt(code + 4).c_str(), "nothing");
    CHECK_POINTER(_Unwind_FindEnclosingFunction(code + 4), nullptr);
}

// Whether a plugin of LLVM's would register the frames.
template <typename Memory> bool pluginsFindFrames()
{
    const auto memory = Memory::create(TEST_NAME);
    const auto jit = newJit(*memory);
    bool isFound = false;
    Pass::add(*jit, &llvm::jitlink::PassConfiguration::PostFixupPasses, [&](LinkGraph &graph) {
        isFound |= graph.findSectionByName(".eh_frame") != nullptr;
    });
    addRelay(*jit, "relay");
    return isFound;
}

void framesHaveOneOwner()
{
    CHECK(pluginsFindFrames<MemoryManager>());
    CHECK(!pluginsFindFrames<Eager>());
}

// It has more functions than the first block has stubs, on pages of 4 KiB.
void checkLaziness(llvm::orc::LLLazyJIT &jit)
{
    std::string text;
    for (int index = 0; index < 600; index++)
        text += "define i32 @f" + std::to_string(index) + "(i32 %x) { %y = add i32 %x, " +
                std::to_string(index) + " ret i32 %y }\n";
    llvm::ExitOnError()(addIR(jit, text));
    std::vector<int (*)(int)> stubs;
    stubs.reserve(600);
    for (int index = 0; index < 600; index++)
        stubs.push_back(
            reinterpret_cast<int (*)(int)>(addressOf(jit, "f" + std::to_string(index))));
    CHECK_STRING(symbolAt(reinterpret_cast<void *>(stubs.back())).c_str(), "lazy stubs");
    for (int round = 0; round < 2; round++) {
        CHECK_INT(stubs.front()(1000), 1000);
        CHECK_INT(stubs.back()(1000), 1599);
    }
    checkThrow(addRelay(jit, "relay"));
}

void lazinessWorksUnderMDWE()
{
    deny_exec_by_mdwe();
    initializeLLVM();
    checkLaziness(*llvm::ExitOnError()(jitmem::setUp(LLLazyJITBuilder(), TEST_NAME).create()));
    CHECK_SIZE(mapping_count(TEST_NAME), 0);
}

void lazinessWorksWithCompileThreads()
{
    initializeLLVM();
    const auto jit = llvm::ExitOnError()(
        jitmem::setUp(LLLazyJITBuilder().setNumCompileThreads(2), TEST_NAME).create());
    Relay *const relay = addRelay(*jit, "relay");
    std::thread threads[4];
    for (std::thread &thread : threads)
        thread = std::thread(checkThrow, relay);
    for (std::thread &thread : threads)
        thread.join();
}

void failedLazinessGoesToTheHandler()
{
    initializeLLVM();
    LLLazyJITBuilder builder;
    builder.setLazyCompileFailureAddr(llvm::orc::ExecutorAddr::fromPtr(+[] { return -1; }));
    const auto jit = llvm::ExitOnError()(jitmem::setUp(builder, TEST_NAME).create());
    jit->getExecutionSession().setErrorReporter(llvm::consumeError);
    llvm::ExitOnError()(addIR(
        *jit, "declare i32 @absent() define i32 @broken() { %r = call i32 @absent() ret i32 %r }"));
    CHECK_INT(callNamed(*jit, "broken"), -1);
}

void bothSidesOfAForkCompile()
{
    const auto memory = Lazy::create(TEST_NAME);
    const auto jit = newJit(*memory);
    for (const char *name : {"a", "b", "c", "d", "e"})
        checkThrow(addRelay(*jit, name));
    Relay *const waiting = addRelay(*jit, "waiting");
    const pid_t child = test_fork();
    if (child == 0) {
        checkSections(*jit);
        checkThrow(waiting);
        _exit(0);
    }
    checkThrow(waiting);
    test_wait(child);
    checkThrow(waiting);
}

const test_case codeCases[] = {
    CASE(exceptionsPass<MemoryMapper>),   CASE(exceptionsPass<Eager>),
    CASE(exceptionsPass<Lazy>),           CASE(aDiscardedFrameHidesNoOthers),
    CASE(namesAndFramesEndWithTheCode),   CASE(framesHaveOneOwner),
    CASE(lazinessWorksUnderMDWE),         CASE(lazinessWorksWithCompileThreads),
    CASE(failedLazinessGoesToTheHandler), CASE(bothSidesOfAForkCompile),
};

} // namespace

int main(int argc, char **argv)
{
    const test_suite suite{codeCases, COUNT(codeCases), nullptr, 0, false};
    return test_run(&suite, argc > 1 ? argv[1] : "");
}
