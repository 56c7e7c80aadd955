/* asmjit's JitAllocator, as much of it as the pool's benchmarks use. */
#ifndef BENCH_ASMJIT_H
#define BENCH_ASMJIT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct asmjit_peer asmjit_peer;

asmjit_peer *asmjit_new(bool is_dual);
void asmjit_free(asmjit_peer *peer);
void *asmjit_add(asmjit_peer *peer, const void *code, size_t size); /* NULL on failure */
bool asmjit_release(asmjit_peer *peer, void *exec);
bool asmjit_patch(const asmjit_peer *peer, void *exec, size_t offset, uint32_t word);

#ifdef __cplusplus
}
#endif

#endif
