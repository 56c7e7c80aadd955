// What the examples print: a function's result, and how its memory looks from outside.
#ifndef EXAMPLES_LLVM_REPORT_HPP
#define EXAMPLES_LLVM_REPORT_HPP

#include <jitmem.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

using Sum = int64_t(int64_t);

// The count keeps it busy for long enough to show in perf.
inline void reportCall(Sum *sum)
{
    std::printf("sum: %" PRId64 "\n", sum(70000000));
    std::ifstream maps("/proc/self/maps");
    const auto address = reinterpret_cast<uintptr_t>(sum);
    for (std::string line; std::getline(maps, line);) {
        char *dash = nullptr;
        if (std::strtoull(line.c_str(), &dash, 16) <= address &&
            address < std::strtoull(dash + 1, nullptr, 16))
            std::printf("mapping: %s\n", line.c_str());
    }
}

inline void reportBlocks(const jitmem_mapper *mapper)
{
    jitmem_mapper_stats stats{};
    stats.struct_size = sizeof stats;
    if (jitmem_mapper_get_stats(mapper, &stats) == 0)
        std::printf("blocks left: %zu\n", stats.live_blocks);
}

inline int reportFailure()
{
    std::fprintf(stderr, "%s\n", jitmem_last_error());
    return EXIT_FAILURE;
}

#endif
