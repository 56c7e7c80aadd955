// asmjit's JitAllocator with its default parameters, behind a C interface.
#include "asmjit.h"

#include <asmjit/core.h>
#include <cstring>

struct asmjit_peer : asmjit::JitAllocator {
    using JitAllocator::JitAllocator;
};

asmjit_peer *asmjit_new(bool is_dual)
{
    asmjit::JitAllocator::CreateParams parameters;
    if (is_dual)
        parameters.options = asmjit::JitAllocatorOptions::kUseDualMapping;
    return new asmjit_peer(&parameters);
}

void asmjit_free(asmjit_peer *peer)
{
    delete peer;
}

void *asmjit_add(asmjit_peer *peer, const void *code, size_t size)
{
    void *exec = nullptr;
    void *write = nullptr;
    if (peer->alloc(&exec, &write, size) != asmjit::kErrorOk)
        return nullptr;
    std::memcpy(write, code, size);
    asmjit::VirtMem::flushInstructionCache(exec, size);
    return exec;
}

bool asmjit_release(asmjit_peer *peer, void *exec)
{
    return peer->release(exec) == asmjit::kErrorOk;
}

bool asmjit_patch(const asmjit_peer *peer, void *exec, size_t offset, uint32_t word)
{
    void *write = nullptr;
    size_t size = 0;
    if (peer->query(exec, &exec, &write, &size) != asmjit::kErrorOk || offset >= size)
        return false;
    std::memcpy(static_cast<char *>(write) + offset, &word, sizeof word);
    asmjit::VirtMem::flushInstructionCache(static_cast<char *>(exec) + offset, sizeof word);
    return true;
}
