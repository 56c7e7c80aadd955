/* Shorthands for the tests of names and frames. */
#ifndef TEST_SYMBOLS_H
#define TEST_SYMBOLS_H

#include "pools.h"

#include <jitmem/symbols.h>

/* Takes fields of the details. */
#define DETAILS(...)                                                                               \
    (&(jitmem_code_details){.struct_size = sizeof(jitmem_code_details), __VA_ARGS__})

/* The fields for a function that never moves the stack pointer. */
#define LEAF_FRAME .cfi = "", .cfi_size = 0

/* The first, the middle and the last byte give this function, and the bytes beside it do not. */
#define CHECK_FOUND(range, symbol) check_found(__FILE__, __LINE__, range, symbol)
#define CHECK_NOT_FOUND(address) check_not_found(__FILE__, __LINE__, address)
/* A function of any mapper starts there, and the unwinder has its frame. */
#define CHECK_DESCRIBED(start, symbol) check_described(__FILE__, __LINE__, start, symbol)
void check_described(const char *file, int line, void *start, const char *symbol);
void check_found(const char *file, int line, jitmem_block range, const char *symbol);
void check_not_found(const char *file, int line, const void *address);

/* Adds bytes that are not to be run. The first skips the span. */
jitmem_block add_zeros(jitmem_pool *pool, size_t size, const char *symbol);
jitmem_block add_described(jitmem_pool *pool, size_t size, const jitmem_code_details *details);

/* Details with a frame and a line, for a function of any size. */
const jitmem_code_details *full_details(const char *symbol);

/* The unwinder's _Unwind_Find_FDE, whose declaration differs between systems. */
const void *find_fde(void *address, void *bases[3]);

/* The start of the function whose frame the unwinder has for address, or NULL. */
void *unwound_at(void *address);

/* Whether this processor's frames can be described. need_frames skips the case if not. */
#if defined(__x86_64__) || defined(__i386__) || defined(__aarch64__) || defined(__riscv)
#define HAS_FRAMES true
#else
#define HAS_FRAMES false
#endif
void need_frames(void);

#endif
