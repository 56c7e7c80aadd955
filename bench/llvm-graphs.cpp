// Small objects in an LLJIT that jitmem::setUp has set up, and in one as LLVM makes it.
#include "../t/fixtures/llvm/objects.hpp"

extern "C" {
#ifndef __clang__
#define _Noreturn __attribute__((noreturn))
#endif
#include "table.h"
}

namespace
{

enum Ending : unsigned { Kept, RemovedAtOnce };

struct Linking {
    bool isOurs;
    size_t count;
    unsigned ending;
};

std::unique_ptr<llvm::orc::LLJIT> newContender(bool isOurs)
{
    initializeLLVM();
    llvm::orc::LLJITBuilder builder;
    if (isOurs)
        jitmem::setUp(builder, "bench");
    return llvm::ExitOnError()(builder.create());
}

// Gives the seconds.
double linkAndCall(llvm::orc::LLJIT &jit, size_t count, unsigned ending)
{
    const CounterObjects objects(jit);
    llvm::orc::JITDylib &library = jit.getMainJITDylib();
    const double start = seconds_now();
    for (size_t index = 0; index < count; index++) {
        const auto tracker =
            ending == Kept ? library.getDefaultResourceTracker() : library.createResourceTracker();
        CHECK_INT(objects.link(jit, index, tracker)(), CounterObjects::first);
        if (ending == RemovedAtOnce)
            llvm::ExitOnError()(tracker->remove());
    }
    return seconds_now() - start;
}

double linkingRound(void *state)
{
    const Linking &linking = *static_cast<Linking *>(state);
    return linkAndCall(*newContender(linking.isOurs), linking.count, linking.ending);
}

double againstLLVM(size_t count, unsigned ending)
{
    Linking ours{true, count, ending}, peer{false, count, ending};
    return times_faster({linkingRound, &ours}, {linkingRound, &peer});
}

double mappingsAdded(size_t count, unsigned isOurs)
{
    const auto jit = newContender(isOurs);
    const size_t before = mapping_count("");
    linkAndCall(*jit, count, Kept);
    return static_cast<double>(mapping_count("") - before);
}

const row rows[] = {
    {"JITLink: link 5,000 small objects, x LLVM's manager", ">= 1", againstLLVM, 5000, Kept},
    {"JITLink: link and remove a small object, x LLVM's manager", ">= 1", againstLLVM, 2000,
     RemovedAtOnce},
    {"JITLink: mappings for 100,000 small objects", "< 1000", mappingsAdded, 100000, true},
    {"JITLink: mappings for 10,000 with LLVM's manager", "", mappingsAdded, 10000, false},
};

} // namespace

BENCH_MAIN(rows)
