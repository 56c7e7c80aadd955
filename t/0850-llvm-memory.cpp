// <jitmem/llvm.hpp> under real LLJIT and LLLazyJIT with each linker, and its errors.
#include "fixtures/llvm/objects.hpp"

#include <sys/mman.h>
#include <thread>
#include <unistd.h>
#include <unwind.h>

extern "C" {
#ifndef __clang__
#define _Noreturn __attribute__((noreturn))
#endif
#include "lib/test.h"
}

namespace
{

using jitmem::MemoryManager;
using jitmem::MemoryMapper;
using llvm::jitlink::LinkGraph;
using llvm::orc::LLJIT;
using llvm::orc::LLJITBuilder;
using llvm::orc::LLLazyJITBuilder;
using Purpose = llvm::SectionMemoryManager::AllocationPurpose;
using Pages = llvm::sys::Memory;

constexpr unsigned writable = Pages::MF_READ | Pages::MF_WRITE;
constexpr uint64_t gibibyte = uint64_t{1} << 30;

// No two of its sections of data fit in one hole of a mebibyte.
const char *const sections = R"(
@fixed = constant {i32, [600000 x i8]} {i32 40, [600000 x i8] zeroinitializer}
@changing = global {i32, [600000 x i8]} {i32 1, [600000 x i8] zeroinitializer}
@zeroed = global i32 0, align 16384
define i32 @next() {
  %base = load volatile i32, ptr @fixed
  %step = load i32, ptr @changing
  %before = atomicrmw add ptr @zeroed, i32 %step monotonic
  %sum = add i32 %base, %before
  ret i32 %sum
})";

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

// A mapper for jitmem::setUp, in the shape of the two classes.
template <typename Builder> class SetUp
{
  public:
    static std::unique_ptr<SetUp> create(const char *name)
    {
        auto self = std::make_unique<SetUp>();
        self->mapper_.reset(new_named_mapper(name), jitmem_mapper_free);
        return self;
    }

    jitmem_mapper *mapper() const
    {
        return mapper_.get();
    }

  private:
    std::shared_ptr<jitmem_mapper> mapper_;
};
using Eager = SetUp<LLJITBuilder>;
using Lazy = SetUp<LLLazyJITBuilder>;
using ::newJit;

template <typename Builder> auto newJit(SetUp<Builder> &memory)
{
    return newJit<Builder>(*memory.mapper());
}

// As a host does that makes its own linking layer.
std::unique_ptr<LLJIT> newJit(MemoryManager &memory)
{
    initializeLLVM();
    LLJITBuilder builder;
    jitmem::detail::chooseModels(builder);
    builder.setObjectLinkingLayerCreator(
        [&memory](auto &session, auto &&...) -> std::unique_ptr<llvm::orc::ObjectLayer> {
            return std::make_unique<llvm::orc::ObjectLinkingLayer>(session, memory);
        });
    return llvm::ExitOnError()(builder.create());
}

char *addressOf(LLJIT &jit, const std::string &name)
{
    return llvm::ExitOnError()(jit.lookup(name)).toPtr<char *>();
}

int callNamed(LLJIT &jit, const std::string &name)
{
    return reinterpret_cast<int (*)()>(addressOf(jit, name))();
}

std::string permissionsAt(const void *address)
{
    mapping found;
    CHECK(mapping_find(address, &found));
    return {found.permissions, 3};
}

// Gives the address of the code.
char *checkSections(LLJIT &jit)
{
    llvm::ExitOnError()(addIR(jit, sections));
    CHECK_INT(callNamed(jit, "next"), 40);
    CHECK_INT(callNamed(jit, "next"), 41);
    char *code = addressOf(jit, "next");
    for (const char *name : {"fixed", "changing", "zeroed"})
        CHECK_AT_MOST(distance_to({addressOf(jit, name), 1}, code), INT32_MAX);
    return code;
}

template <typename Memory> void sectionsAreNamedProtectedAndReturned()
{
    auto memory = Memory::create(TEST_NAME);
    auto jit = newJit(*memory);
    const char *code = checkSections(*jit);
    CHECK_INT(shows_name(code, 1, TEST_NAME), backend_has_names());
    CHECK_STRING(permissionsAt(code).c_str(), "r-x");
    CHECK_STRING(permissionsAt(addressOf(*jit, "fixed")).c_str(), "r--");
    CHECK_STRING(permissionsAt(addressOf(*jit, "changing")).c_str(), "rw-");
    CHECK_SIZE(reinterpret_cast<uintptr_t>(addressOf(*jit, "zeroed")) % 16384, 0);
    const size_t blocks = stats_of(memory->mapper()).live_blocks;
    llvm::ExitOnError()(jit->getMainJITDylib().clear());
    CHECK_AT_MOST(stats_of(memory->mapper()).live_blocks + 1, blocks);
    jit.reset();
    CHECK_SIZE(stats_of(memory->mapper()).live_blocks, 0);
    memory.reset();
    CHECK_SIZE(mapping_count(TEST_NAME), 0);
}

char *occupy(char *hint, uint64_t size)
{
    void *base = mmap(hint, static_cast<size_t>(size), PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    return base == MAP_FAILED ? nullptr : static_cast<char *>(base);
}

char *occupyOrSkip(uint64_t size)
{
    char *base = size <= SIZE_MAX ? occupy(nullptr, size) : nullptr;
    if (!base)
        test_skip("there is too little address space to put anything out of range");
    return base;
}

// Leaves holes of a mebibyte, 5 GiB apart, as the places that the kernel picks first.
void fragment()
{
    constexpr uint64_t holes = 16, stride = 5 * gibibyte;
    char *region = occupyOrSkip(holes * stride);
    for (int tries = 0; tries < 1000 && occupy(nullptr, MIB / 2) > region; tries++)
        continue;
    for (uint64_t hole = 1; hole < holes; hole++)
        CHECK_SYSTEM(munmap(region + hole * stride, MIB));
    char *first = occupy(nullptr, MIB), *second = occupy(nullptr, MIB);
    if (distance_to({first, 1}, second) < 4 * gibibyte)
        test_skip("this system does not put new mappings in the holes");
}

template <typename Memory> void sectionsStayInRangeAmongHoles()
{
    fragment();
    const auto memory = Memory::create(TEST_NAME);
    checkSections(*newJit(*memory));
}

// Takes every free page of a range.
void fill(char *start, size_t length)
{
    for (char *end = start + length; start < end;) {
        mapping taken;
        if (mapping_find(start, &taken)) {
            start = reinterpret_cast<char *>(taken.end);
            continue;
        }
        size_t size = static_cast<size_t>(end - start);
        for (char *base; (base = occupy(start, size)) != start;) {
            CHECK(base && size > PAGE);
            CHECK_SYSTEM(munmap(base, size));
            size = static_cast<size_t>(llvm::alignTo(size / 2, PAGE));
        }
        start += size;
    }
}

void spanFilledLaterStillHasRoom()
{
    occupyOrSkip(8 * gibibyte); // keeps the span away from the stack
    const auto memory = MemoryMapper::create(TEST_NAME);
    std::error_code error;
    const auto first = memory->allocateMappedMemory(Purpose::Code, 1, nullptr, writable, error);
    CHECK_INT(error.value(), 0);
    fill(static_cast<char *>(first.base()) - 2 * gibibyte, static_cast<size_t>(4 * gibibyte));
    CHECK_AT_MOST(distance_to({checkSections(*newJit(*memory)), 1}, first.base()), INT32_MAX);
}

void addressSpaceSetAsideIsReturned()
{
    const size_t before = mapping_bytes("");
    auto memory = MemoryMapper::create(TEST_NAME, 0, 512 * MIB);
    CHECK_AT_LEAST(mapping_bytes(""), before + 512 * MIB);
    memory.reset();
    CHECK_AT_MOST(mapping_bytes(""), before + 32 * MIB);
}

void mapperGivesErrorCodes()
{
    const auto memory = MemoryMapper::create(TEST_NAME);
    std::error_code error;
    CHECK(!memory->allocateMappedMemory(Purpose::Code, SIZE_MAX, nullptr, writable, error).base());
    CHECK(error == std::errc::not_enough_memory);
    auto block = memory->allocateMappedMemory(Purpose::ROData, 1, nullptr, writable, error);
    CHECK_INT(error.value(), 0);
    CHECK_SIZE(stats_of(memory->mapper()).live_bytes[JITMEM_RODATA], PAGE);
    CHECK_INT(memory->protectMappedMemory(block, Pages::MF_RWE_MASK).value(), EPERM);
    CHECK_INT(memory->protectMappedMemory({&error, 1}, writable).value(), EINVAL);
    auto stale = block;
    CHECK_INT(memory->releaseMappedMemory(block).value(), 0);
    CHECK_POINTER(block.base(), nullptr);
    CHECK_INT(memory->releaseMappedMemory(stale).value(), EINVAL);
}

template <typename Memory> void unknownFlagGivesNull()
{
    CHECK(!Memory::create(TEST_NAME, 1U << 30));
    CHECK_CONTAINS(jitmem_last_error(), "flag");
}

// Gives what the session was told. Nothing of the module may stay.
std::string failToLink(const char *text)
{
    const auto memory = MemoryManager::create(TEST_NAME);
    std::string told;
    const auto jit = newJit(*memory);
    jit->getExecutionSession().setErrorReporter(
        [&told](llvm::Error error) { told += llvm::toString(std::move(error)); });
    const size_t blocks = stats_of(memory->mapper()).live_blocks;
    llvm::ExitOnError()(addIR(*jit, text));
    CHECK(llvm::errorToBool(jit->lookup("broken").takeError()));
    CHECK_SIZE(stats_of(memory->mapper()).live_blocks, blocks);
    checkSections(*jit);
    return told;
}

void managerUndoesFailedLinks()
{
    CHECK_CONTAINS(failToLink("@absent = external global i8 @broken = global ptr @absent").c_str(),
                   "absent");
    if (sizeof(void *) < sizeof(uint64_t))
        return;
    const std::string told = failToLink("@broken = global [1152921504606846976 x i8] undef");
    CHECK(*jitmem_last_error());
    CHECK_CONTAINS(told.c_str(), jitmem_last_error());
}

template <typename Memory> void threadsShareTheMemory()
{
    const auto memory = Memory::create(TEST_NAME);
    newJit(*memory); // LLVM registers its targets without a lock
    std::thread threads[4];
    for (std::thread &thread : threads)
        thread = std::thread([&memory] { checkSections(*newJit(*memory)); });
    for (std::thread &thread : threads)
        thread.join();
    CHECK_SIZE(stats_of(memory->mapper()).live_blocks, 0);
}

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

std::string symbolAt(const void *address)
{
    jitmem_code_info info{};
    return jitmem_find_code(address, &info) == 0 ? info.symbol : "nothing";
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

// Runs a function on each graph, either before it is placed or after it is fixed up.
class Pass final : public llvm::orc::ObjectLinkingLayer::Plugin
{
  public:
    using Stage = llvm::jitlink::LinkGraphPassList llvm::jitlink::PassConfiguration::*;

    static void add(LLJIT &jit, Stage stage, std::function<void(LinkGraph &)> run)
    {
        auto pass = std::make_unique<Pass>();
        pass->stage_ = stage;
        pass->run_ = std::move(run);
        static_cast<llvm::orc::ObjectLinkingLayer &>(jit.getObjLinkingLayer())
            .addPlugin(std::move(pass));
    }

    void modifyPassConfig(llvm::orc::MaterializationResponsibility &, LinkGraph &,
                          llvm::jitlink::PassConfiguration &passes) override
    {
        (passes.*stage_).emplace_back([this](LinkGraph &graph) {
            run_(graph);
            return llvm::Error::success();
        });
    }

    llvm::Error notifyFailed(llvm::orc::MaterializationResponsibility &) override
    {
        return llvm::Error::success();
    }

    llvm::Error notifyRemovingResources(llvm::orc::JITDylib &, llvm::orc::ResourceKey) override
    {
        return llvm::Error::success();
    }

    void notifyTransferringResources(llvm::orc::JITDylib &, llvm::orc::ResourceKey,
                                     llvm::orc::ResourceKey) override
    {
    }

  private:
    Stage stage_ = nullptr;
    std::function<void(LinkGraph &)> run_;
};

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

void temporarySegmentsGoOnceFinalized()
{
    const auto memory = MemoryManager::create(TEST_NAME);
    const auto jit = newJit(*memory);
    Pass::add(*jit, &llvm::jitlink::PassConfiguration::PrePrunePasses, [](LinkGraph &graph) {
        if (auto *section = graph.findSectionByName("temporary"))
            section->setMemLifetime(llvm::orc::MemLifetime::Finalize);
    });
    llvm::ExitOnError()(addIR(*jit, R"(
        @brief = dso_local global [1000000 x i8] zeroinitializer, section "temporary"
        define ptr @where() { ret ptr @brief })"));
    const char *brief = reinterpret_cast<char *(*)()>(addressOf(*jit, "where"))();
    const jitmem_mapper_stats stats = stats_of(memory->mapper());
    CHECK_AT_LEAST(stats.peak_bytes[JITMEM_RWDATA], 1000000);
    CHECK_SIZE(stats.live_bytes[JITMEM_RWDATA], 0);
    CHECK_POINTER(brief, addressOf(*jit, "brief"));
}

void writableCodeNeedsTheFlag()
{
    for (const unsigned flags : {0U, unsigned{JITMEM_ALLOW_WX}}) {
        const auto memory = MemoryManager::create(TEST_NAME, flags);
        const auto jit = newJit(*memory);
        jit->getExecutionSession().setErrorReporter(llvm::consumeError);
        Pass::add(*jit, &llvm::jitlink::PassConfiguration::PrePrunePasses, [](LinkGraph &graph) {
            if (auto *section = graph.findSectionByName("both"))
                section->setMemProt(
                    llvm::operator|(section->getMemProt(), llvm::orc::MemProt::Write));
        });
        llvm::ExitOnError()(addIR(*jit, R"(define i32 @five() section "both" { ret i32 5 })"));
        CHECK_INT(llvm::errorToBool(jit->lookup("five").takeError()), !flags);
        if (!flags)
            continue;
        CHECK_INT(callNamed(*jit, "five"), 5);
        CHECK_STRING(permissionsAt(addressOf(*jit, "five")).c_str(), "rwx");
        CHECK_STRING(symbolAt(addressOf(*jit, "five")).c_str(), "five");
    }
}

void smallGraphsShareMappings()
{
    constexpr size_t count = 2000;
    const auto memory = Eager::create(TEST_NAME);
    auto jit = newJit(*memory);
    const CounterObjects objects(*jit);
    const size_t before = mapping_count("");
    Counter *last = nullptr;
    for (size_t index = 0; index < count; index++) {
        last = objects.link(*jit, index, jit->getMainJITDylib().getDefaultResourceTracker());
        CHECK_INT(last(), CounterObjects::first);
    }
    CHECK_INT(last(), CounterObjects::first + 1);
    CHECK_AT_MOST(mapping_count(""), before + 100);
    CHECK_STRING(permissionsAt(reinterpret_cast<void *>(last)).c_str(), "r-x");
    CHECK_STRING(symbolAt(reinterpret_cast<void *>(last)).c_str(),
                 CounterObjects::nameOf(count - 1).c_str());
    jit.reset();
    CHECK_SIZE(stats_of(memory->mapper()).live_blocks, 0);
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

void createReportsABadSetUp()
{
    initializeLLVM();
    auto jit = jitmem::setUp(LLJITBuilder(), TEST_NAME, 1U << 30).create();
    CHECK_CONTAINS(llvm::toString(jit.takeError()).c_str(), "flag");
}

const test_case cases[] = {
    CASE(sectionsAreNamedProtectedAndReturned<MemoryMapper>),
    CASE(sectionsAreNamedProtectedAndReturned<MemoryManager>),
    CASE(sectionsStayInRangeAmongHoles<MemoryMapper>),
    CASE(sectionsStayInRangeAmongHoles<MemoryManager>),
    CASE(spanFilledLaterStillHasRoom),
    CASE(addressSpaceSetAsideIsReturned),
    CASE(mapperGivesErrorCodes),
    CASE(unknownFlagGivesNull<MemoryMapper>),
    CASE(unknownFlagGivesNull<MemoryManager>),
    CASE(managerUndoesFailedLinks),
    CASE(threadsShareTheMemory<MemoryMapper>),
    CASE(threadsShareTheMemory<MemoryManager>),
    CASE(exceptionsPass<MemoryMapper>),
    CASE(exceptionsPass<Eager>),
    CASE(exceptionsPass<Lazy>),
    CASE(aDiscardedFrameHidesNoOthers),
    CASE(namesAndFramesEndWithTheCode),
    CASE(framesHaveOneOwner),
    CASE(temporarySegmentsGoOnceFinalized),
    CASE(writableCodeNeedsTheFlag),
    CASE(smallGraphsShareMappings),
    CASE_IF(lazinessWorksUnderMDWE, backend_has_names),
    CASE(lazinessWorksWithCompileThreads),
    CASE(failedLazinessGoesToTheHandler),
    CASE(bothSidesOfAForkCompile),
    CASE(createReportsABadSetUp),
};

} // namespace

int main(int argc, char **argv)
{
    const test_suite suite{cases, COUNT(cases), nullptr, 0, false};
    return test_run(&suite, argc > 1 ? argv[1] : "");
}
