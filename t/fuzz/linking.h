/*
 * What the fuzzers of objects and of archives share. Their input is a byte of switches and then
 * files, with SEPARATOR between them. These are linked, and none of their code is run.
 */
#ifndef FUZZ_LINKING_H
#define FUZZ_LINKING_H

#include "lib/test.h"

/* seeds.sh knows these too. */
#define SEPARATOR "<next>"
enum {
    FOR_AARCH64 = 1,
    IN_SHARED_PAGES = 2,
    WITHOUT_RESOLVER = 4, /* imports then come from the process */
    FAR_IMPORTS = 8,
    WITH_EXPORT = 16,
    WHOLE_ARCHIVES = 32,
    KEEP_INPUTS = 64,
    FOR_RISCV64 = 128
};

/* linking.c: required is a name that the files must define, or NULL. */
void link_files(const uint8_t *data, size_t size, const char *required);

/* watch.c: sees the engine's inner state, through the linker's --wrap. */
void check_linked(jitmem_engine *engine);
void forget_link(void);

/* processors.c */
void want_processor(unsigned switches);

/* libFuzzer's interface. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned first_seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

#endif
