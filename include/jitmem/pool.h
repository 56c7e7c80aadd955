/* The pool: many small functions in shared pages. */
#ifndef JITMEM_POOL_H
#define JITMEM_POOL_H

#include <jitmem/symbols.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct jitmem_pool jitmem_pool;

typedef enum jitmem_strategy {
    JITMEM_STRATEGY_AUTO,   /* what the variable JITMEM_STRATEGY says, else dual where that works */
    JITMEM_STRATEGY_DUAL,   /* an executable and a writable view; functions share pages */
    JITMEM_STRATEGY_FLIP,   /* no writable view; a function that is being patched cannot run */
    JITMEM_STRATEGY_REPLACE /* no writable view; each write replaces pages with an edited copy */
} jitmem_strategy;

/* Flags of a pool, beside JITMEM_FORK_OMIT. */

/* On dual, use 2 MiB pages where the kernel gives them. */
#define JITMEM_POOL_HUGE_PAGES JITMEM_HUGE_PAGES
/* Let span.write be the code's own memory, until it is released. */
#define JITMEM_POOL_WRITE_VIEW 0x40000U

typedef struct jitmem_pool_options {
    size_t struct_size;
    unsigned flags;
    jitmem_strategy strategy;
    size_t alignment;   /* of every function: a power of two up to the page size; 0 is 64 */
    const char *symbol; /* the name of functions that are given none; it costs them no memory */
} jitmem_pool_options;

typedef struct jitmem_pool_stats {
    size_t struct_size;
    size_t live_functions;
    size_t live_bytes;     /* the sum of their sizes, without padding */
    size_t open_spans;     /* reserved and not yet committed */
    size_t resident_bytes; /* code pages that take memory */
    size_t mapped_bytes;   /* addresses taken from the mapper, which count toward its limit */
} jitmem_pool_stats;

/* Makes a pool that takes its pages from mapper. */
JITMEM_API int jitmem_pool_new(jitmem_mapper *mapper, const jitmem_pool_options *options,
                               jitmem_pool **pool);

/* Frees a pool, and releases its functions. */
JITMEM_API void jitmem_pool_free(jitmem_pool *pool);

/* The strategy that the pool has got. */
JITMEM_API jitmem_strategy jitmem_pool_strategy(const jitmem_pool *pool);

/* Measures a pool's functions and memory. Set stats->struct_size first. */
JITMEM_API int jitmem_pool_get_stats(jitmem_pool *pool, jitmem_pool_stats *stats);

/* Gives the address of a function, and room to write it in. */
JITMEM_API int jitmem_pool_reserve(jitmem_pool *pool, size_t size, jitmem_span *span);

/* Makes the first used bytes of an open span a function. */
JITMEM_API int jitmem_pool_commit(jitmem_pool *pool, jitmem_span *span, size_t used,
                                  const char *symbol);

/* The same with a frame and lines. */
JITMEM_API int jitmem_pool_commit_with(jitmem_pool *pool, jitmem_span *span, size_t used,
                                       const jitmem_code_details *details);

/* Reserves, copies and commits. */
JITMEM_API int jitmem_pool_add(jitmem_pool *pool, const void *code, size_t size, const char *symbol,
                               void **exec);

/* The same with a frame and lines. */
JITMEM_API int jitmem_pool_add_with(jitmem_pool *pool, const void *code, size_t size,
                                    const jitmem_code_details *details, void **exec);

/* Overwrites bytes of a function. Read the manual before you patch one that is running. */
JITMEM_API int jitmem_pool_patch(jitmem_pool *pool, void *at, const void *bytes, size_t size);

typedef struct jitmem_patch {
    void *at;
    const void *bytes;
    size_t size;
} jitmem_patch;

/* Makes many patches with one synchronisation. */
JITMEM_API int jitmem_pool_patch_many(jitmem_pool *pool, const jitmem_patch *patches, size_t count);

/* Gives the function or open span that holds address. */
JITMEM_API int jitmem_pool_find(jitmem_pool *pool, const void *address, jitmem_span *span);

/* Ends a function, or gives up an open span. */
JITMEM_API int jitmem_pool_release(jitmem_pool *pool, void *exec);

/* Returns all idle memory to the system. */
JITMEM_API int jitmem_pool_trim(jitmem_pool *pool);

#ifdef __cplusplus
}
#endif

#endif
