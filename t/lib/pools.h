/* Shorthands for the tests of the pool. */
#ifndef TEST_POOLS_H
#define TEST_POOLS_H

#include "test.h"

/* The variants of a suite that runs on both strategies. */
extern const test_variant strategies[2];

bool on_dual(void);

/* Whether functions can share pages. */
bool pools_can_pack(void);

/* Whether there are shared pages, and code written through a second view takes effect. */
bool dual_can_work(void);

/* The strategy of the running variant; skips if that cannot work. Takes fields of the options. */
#define NEW_POOL(mapper, ...) new_pool_with(mapper, (jitmem_pool_options){__VA_ARGS__})
jitmem_pool *new_pool_with(jitmem_mapper *mapper, jitmem_pool_options options);
jitmem_pool *new_pool_on(jitmem_mapper *mapper);

/* These two free their mapper at once, so the pool is all that there is to free. */
jitmem_pool *new_pool(void);
jitmem_pool *new_automatic_pool(void);

jitmem_pool_stats pool_stats(jitmem_pool *pool);

/* A function that returns value, followed by FILLER up to its size, which is CODE_SIZE or more. */
typedef struct function {
    unsigned char *code;
    size_t size;
    int value;
} function;

enum { FILLER = 0x5a };

int try_add(jitmem_pool *pool, size_t size, int value, function *added);
function add_function(jitmem_pool *pool, size_t size, int value);
int try_patch(jitmem_pool *pool, function *target, int value);
void patch_function(jitmem_pool *pool, function *target, int value);

/* Runs it and looks at its filler. */
void check_function(function target);

/* Checks it, releases it and clears it. */
void release_function(jitmem_pool *pool, function *target);

/* An open span that holds such a function, and the function that its first size bytes make. */
jitmem_span open_span(jitmem_pool *pool, size_t size, int value);
function commit_span(jitmem_pool *pool, jitmem_span *span, size_t size, int value);

/* Adds, patches and releases small and large functions, enough to need new pages, then trims. */
void exercise_pool(jitmem_pool *pool);

#endif
