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
void check_found(const char *file, int line, jitmem_block range, const char *symbol);
void check_not_found(const char *file, int line, const void *address);

/* Adds bytes that are not to be run. The first skips the span. */
jitmem_block add_named(jitmem_pool *pool, size_t size, const char *symbol);
jitmem_block add_described(jitmem_pool *pool, size_t size, const jitmem_code_details *details);

/* Skips the case on a processor whose frames cannot be described. */
void need_frames(void);

#endif
