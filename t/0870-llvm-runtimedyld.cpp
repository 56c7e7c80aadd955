// RuntimeDyld on <jitmem/llvm.hpp>, under ORC and MCJIT. It suits every LLVM from 14, and C++14.
#include <jitmem/llvm.hpp>

#include <llvm/AsmParser/Parser.h>
#include <llvm/ExecutionEngine/MCJIT.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>

#include <fstream>
#include <sstream>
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

namespace runtimedyld
{

// It passes on what the function throws, and adds up a constant and its own calls.
const char *const relayText = R"(
@start.NAME = constant i32 40
@calls.NAME = global i32 0
define internal i32 @local.NAME() noinline uwtable {
  %start = load volatile i32, i32* @start.NAME
  %calls = atomicrmw add i32* @calls.NAME, i32 1 monotonic
  %sum = add i32 %start, %calls
  ret i32 %sum
}
define i32 @NAME(i32 ()* %function) uwtable !dbg !4 {
  %theirs = call i32 %function(), !dbg !5
  %ours = call i32 @local.NAME(), !dbg !6
  %sum = add i32 %theirs, %ours, !dbg !6
  ret i32 %sum, !dbg !6
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "relay.toy", directory: "/sources")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = !DISubroutineType(types: !{})
!4 = distinct !DISubprogram(name: "NAME", file: !1, line: 6, type: !3, unit: !0, spFlags: DISPFlagDefinition)
!5 = !DILocation(line: 7, scope: !4)
!6 = !DILocation(line: 8, scope: !4))";

using Relay = int(int (*)());

std::unique_ptr<llvm::Module> newRelay(const std::string &name, llvm::LLVMContext &context,
                                       std::string text = relayText)
{
    for (size_t at; (at = text.find("NAME")) != std::string::npos;)
        text.replace(at, 4, name);
    llvm::SMDiagnostic problem;
    auto module = llvm::parseAssemblyString(text, problem, context);
    if (!module)
        FAIL("LLVM: %s", problem.getMessage().str().c_str());
    return module;
}

std::shared_ptr<jitmem_mapper> sharedMapper(unsigned flags)
{
    jitmem_mapper_options options{};
    options.flags = flags;
    jitmem_mapper *mapper = nullptr;
    CHECK_OK(jitmem_mapper_new(TEST_NAME, &options, &mapper));
    return {mapper, jitmem_mapper_free};
}

void startLLVM()
{
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
}

class Orc
{
  public:
    explicit Orc(const std::shared_ptr<jitmem_mapper> &mapper, unsigned threads = 0,
                 const llvm::orc::JITTargetMachineBuilder *machine = nullptr)
    {
        startLLVM();
        llvm::orc::LLJITBuilder builder;
        builder.setNumCompileThreads(threads);
        if (machine)
            builder.setJITTargetMachineBuilder(*machine);
        builder.setObjectLinkingLayerCreator(
            [mapper](auto &session, auto &&...) -> std::unique_ptr<llvm::orc::ObjectLayer> {
                return jitmem::newRuntimeDyldLayer(session, mapper);
            });
        jit_ = llvm::ExitOnError()(builder.create());
        jit_->getMainJITDylib().addGenerator(
            llvm::ExitOnError()(llvm::orc::DynamicLibrarySearchGenerator::GetForCurrentProcess(0)));
    }

    Relay *add(const std::string &name, const char *text = relayText)
    {
        auto context = std::make_unique<llvm::LLVMContext>();
        auto module = newRelay(name, *context, text);
        llvm::ExitOnError()(jit_->addIRModule({std::move(module), std::move(context)}));
        const auto found = llvm::ExitOnError()(jit_->lookup(name));
#if LLVM_VERSION_MAJOR < 15
        return reinterpret_cast<Relay *>(found.getAddress());
#else
        return found.toPtr<Relay *>();
#endif
    }

  private:
    std::unique_ptr<llvm::orc::LLJIT> jit_;
};

class Mcjit
{
  public:
    explicit Mcjit(const std::shared_ptr<jitmem_mapper> &mapper)
        : Mcjit(std::make_unique<jitmem::RuntimeDyldManager>(mapper))
    {
    }

    explicit Mcjit(std::unique_ptr<llvm::RTDyldMemoryManager> manager)
    {
        startLLVM();
        engine_.reset(llvm::EngineBuilder(std::make_unique<llvm::Module>("empty", context_))
                          .setMCJITMemoryManager(std::move(manager))
                          .create());
        CHECK(engine_);
    }

    Relay *add(const std::string &name)
    {
        engine_->addModule(newRelay(name, context_));
        return reinterpret_cast<Relay *>(engine_->getFunctionAddress(name));
    }

  private:
    llvm::LLVMContext context_;
    std::unique_ptr<llvm::ExecutionEngine> engine_;
};

std::string nameAt(Relay *relay)
{
    jitmem_code_info info{};
    return jitmem_find_code(reinterpret_cast<char *>(relay) + 1, &info) ? "nothing" : info.symbol;
}

void checkRelay(Relay *relay)
{
    CHECK_INT(relay([] { return 2; }), 42);
    CHECK_INT(relay([] { return 2; }), 43);
    int caught = 0;
    try {
        relay([]() -> int { throw 7; });
    } catch (const int thrown) {
        caught = thrown;
    }
    CHECK_INT(caught, 7);
    CHECK(!can_write(reinterpret_cast<void *>(relay)));
}

// The first few objects get blocks, and the later ones share pages.
template <typename Jit> void objectsArePackedNamedAndUnwound()
{
    const auto mapper = sharedMapper(0);
    Relay *relay = nullptr;
    {
        Jit jit(mapper);
        const size_t before = mapping_count("");
        for (int index = 0; index < 60; index++) {
            const std::string name = "relay" + std::to_string(index);
            relay = jit.add(name);
            checkRelay(relay);
            CHECK_STRING(nameAt(relay).c_str(), name.c_str());
        }
        CHECK_AT_MOST(mapping_count(""), before + 50);
    }
    CHECK_STRING(nameAt(relay).c_str(), "nothing");
    CHECK_POINTER(_Unwind_FindEnclosingFunction(reinterpret_cast<char *>(relay) + 2), nullptr);
    CHECK_SIZE(stats_of(mapper.get()).live_blocks, 0);
}

template <typename Jit> void itWorksUnderMDWE()
{
    deny_exec_by_mdwe();
    Jit jit(sharedMapper(0));
    for (const char *name : {"a", "b", "c", "d", "e", "f"})
        checkRelay(jit.add(name));
}

void severalThreadsCompile()
{
    Orc jit(sharedMapper(0), 3);
    std::vector<std::thread> threads;
    for (const char *prefix : {"a", "b", "c"})
        threads.emplace_back([&jit, prefix] {
            for (int index = 0; index < 10; index++) {
                const std::string name = prefix + std::to_string(index);
                Relay *relay = jit.add(name);
                CHECK_INT(relay([] { return 2; }), 42);
                CHECK_STRING(nameAt(relay).c_str(), name.c_str());
            }
        });
    for (std::thread &thread : threads)
        thread.join();
}

// A line of a jitdump file is its number, a discriminator of 0, and the name of its file.
void theToolsGetLines()
{
    char folder[] = "/tmp/jitmem-lines-XXXXXX";
    CHECK(mkdtemp(folder));
    CHECK_SYSTEM(setenv("JITDUMPDIR", folder, 1));
    Orc jit(sharedMapper(JITMEM_TOOL_JITDUMP));
    checkRelay(jit.add("relay"));
    const std::string path = std::string(folder) + "/jit-" + std::to_string(getpid()) + ".dump";
    std::ostringstream dump;
    dump << std::ifstream(path).rdbuf();
    CHECK_SYSTEM(unlink(path.c_str()));
    CHECK_SYSTEM(rmdir(folder));
    for (const uint32_t line : {7U, 8U}) {
        const uint32_t words[] = {line, 0};
        const std::string start(reinterpret_cast<const char *>(words), sizeof words);
        CHECK(dump.str().find(start + "/sources/relay.toy") != std::string::npos);
    }
}

// LLVM reserves no room for the GOT of x86-64's stubs. The second object is too large for the
// pools.
void aLargeObjectReachesItsGOT()
{
    startLLVM();
    auto machine = llvm::ExitOnError()(llvm::orc::JITTargetMachineBuilder::detectHost());
    machine.setCodeModel(llvm::CodeModel::Small).setRelocationModel(llvm::Reloc::PIC_);
    Orc jit(sharedMapper(0), 0, &machine);
    for (const char *name : {"a", "b", "c", "d", "e", "f"})
        checkRelay(jit.add(name));
    const auto far = static_cast<size_t>(std::min<uint64_t>(uint64_t{4} << 30, SIZE_MAX / 8));
    for (size_t size = far; size >= 64 * KIB; size /= 2) // also the holes that are large enough
        for (int count = 0; count < (size == far ? 1 : 16); count++)
            (void)mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    Relay *caller = jit.add("caller", R"(
        @ballast = constant [100000 x i8] zeroinitializer
        declare i32 @getpid()
        define i32 @caller() { %id = call i32 @getpid() ret i32 %id })");
    CHECK_INT(caller(nullptr), getpid());
}

void aMemoryMapperServesASectionMemoryManager()
{
    const auto memory = jitmem::MemoryMapper::create(TEST_NAME);
    Mcjit jit(std::make_unique<llvm::SectionMemoryManager>(memory.get()));
    Relay *relay = jit.add("relay");
    checkRelay(relay);
    CHECK_INT(shows_name(reinterpret_cast<void *>(relay), 1, TEST_NAME), backend_has_names());
}

void tenThousandMemoryMappersTakeFewAddresses()
{
    const size_t before = mapping_bytes(""), count = affordable(10000);
    std::vector<std::unique_ptr<jitmem::MemoryMapper>> mappers;
    for (size_t index = 0; index < count; index++) {
        mappers.push_back(jitmem::MemoryMapper::create(TEST_NAME));
        std::error_code error;
        mappers.back()->allocateMappedMemory(llvm::SectionMemoryManager::AllocationPurpose::Code, 1,
                                             nullptr, llvm::sys::Memory::MF_READ, error);
        CHECK_INT(error.value(), 0);
    }
    CHECK_AT_MOST(mapping_bytes(""), before + 600 * MIB + count * PAGE);
}

const test_case cases[] = {
    CASE(objectsArePackedNamedAndUnwound<Orc>),
    CASE(objectsArePackedNamedAndUnwound<Mcjit>),
    CASE(itWorksUnderMDWE<Orc>),
    CASE(itWorksUnderMDWE<Mcjit>),
    CASE(severalThreadsCompile),
    CASE(theToolsGetLines),
    CASE(aLargeObjectReachesItsGOT),
    CASE(aMemoryMapperServesASectionMemoryManager),
    CASE(tenThousandMemoryMappersTakeFewAddresses),
};

} // namespace runtimedyld

int main(int argc, char **argv)
{
    const test_suite suite{runtimedyld::cases, COUNT(runtimedyld::cases), nullptr, 0, false};
    return test_run(&suite, argc > 1 ? argv[1] : "");
}
