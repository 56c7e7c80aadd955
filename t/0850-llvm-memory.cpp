// Where <jitmem/llvm.hpp> puts the sections of a real LLJIT with each linker, and its errors.
#include "fixtures/llvm/jits.hpp"

#include <sys/mman.h>
#include <thread>

namespace
{

using Purpose = llvm::SectionMemoryManager::AllocationPurpose;
using Pages = llvm::sys::Memory;

constexpr unsigned writable = Pages::MF_READ | Pages::MF_WRITE;
constexpr uint64_t gibibyte = uint64_t{1} << 30;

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

void createReportsABadSetUp()
{
    initializeLLVM();
    auto jit = jitmem::setUp(LLJITBuilder(), TEST_NAME, 1U << 30).create();
    CHECK_CONTAINS(llvm::toString(jit.takeError()).c_str(), "flag");
}

const test_case memoryCases[] = {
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
    CASE(temporarySegmentsGoOnceFinalized),
    CASE(writableCodeNeedsTheFlag),
    CASE(smallGraphsShareMappings),
    CASE(createReportsABadSetUp),
};

} // namespace

int main(int argc, char **argv)
{
    const test_suite suite{memoryCases, COUNT(memoryCases), nullptr, 0, false};
    return test_run(&suite, argc > 1 ? argv[1] : "");
}
