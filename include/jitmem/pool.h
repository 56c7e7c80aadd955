/* The pool: many small functions in shared pages. */
#ifndef JITMEM_POOL_H
#define JITMEM_POOL_H

#include <jitmem/symbols.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct jitmem_pool jitmem_pool;

typedef enum jitmem_strategy {
    JITMEM_STRATEGY_AUTO, /* what the variable JITMEM_STRATEGY says, else dual where that works */
    JITMEM_STRATEGY_DUAL, /* an executable and a writable view; functions share pages */
    JITMEM_STRATEGY_FLIP  /* no writable view; each function has pages of its own */
} jitmem_strategy;

/* Flags of a pool, beside JITMEM_FORK_OMIT. */
enum {
    JITMEM_POOL_HUGE_PAGES = 1, /* on dual, use 2 MiB pages where the kernel gives them */
    JITMEM_POOL_WRITE_VIEW = 2  /* span.write is the code's own memory, until it is released */
};

typedef struct jitmem_pool_options {
    size_t struct_size;
    unsigned flags;
    jitmem_strategy strategy;
    size_t alignment; /* of every function: a power of two up to the page size; 0 is 64 */
} jitmem_pool_options;

typedef struct jitmem_pool_stats {
    size_t struct_size;
    size_t live_functions;
    size_t live_bytes;     /* the sum of their sizes, without padding */
    size_t open_spans;     /* reserved and not yet committed */
    size_t resident_bytes; /* code pages that take memory */
    size_t mapped_bytes;   /* addresses taken from the mapper, which count toward its limit */
} jitmem_pool_stats;

/* The pool takes its name, reach and limit from mapper. The two may be freed in either order. */
JITMEM_API int jitmem_pool_new(jitmem_mapper *mapper, const jitmem_pool_options *options,
                               jitmem_pool **pool);

/* Releases every function and open span. No other thread may be using the pool or its code. */
JITMEM_API void jitmem_pool_free(jitmem_pool *pool);

/*
 * Dual or flip, for the pool's whole life; JITMEM_STRATEGY_AUTO for a NULL pool. Where an emulator
 * or the tools allow no second view, a pool that did not ask for flip reports it, but replaces
 * whole pages: its functions share them, and can be patched while they run.
 */
JITMEM_API jitmem_strategy jitmem_pool_strategy(const jitmem_pool *pool);

/* Fills stats. Set stats->struct_size first. */
JITMEM_API int jitmem_pool_get_stats(jitmem_pool *pool, jitmem_pool_stats *stats);

/*
 * Opens a span of 1 byte to 1 GiB. The bytes at span->write start out undefined, and that address
 * agrees with span->exec modulo the pool's alignment and at least 64. Commit needs the span's
 * fields as they are.
 */
JITMEM_API int jitmem_pool_reserve(jitmem_pool *pool, size_t size, jitmem_span *span);

/*
 * Publishes the first used bytes at span->exec, where any thread may then run them, and returns the
 * rest to the pool. span->size becomes used, and span->write NULL unless the pool has a write view.
 * With used 0 the span is given up and cleared. After a failure the span is still open. symbol
 * names the function for profilers and debuggers, and may be NULL.
 */
JITMEM_API int jitmem_pool_commit(jitmem_pool *pool, jitmem_span *span, size_t used,
                                  const char *symbol);

/* The same with more to say than a name. The details are checked first, and copied. */
JITMEM_API int jitmem_pool_commit_with(jitmem_pool *pool, jitmem_span *span, size_t used,
                                       const jitmem_code_details *details);

/* Reserves, copies and commits, for code that does not depend on its own address. */
JITMEM_API int jitmem_pool_add(jitmem_pool *pool, const void *code, size_t size, const char *symbol,
                               void **exec);

/*
 * Overwrites bytes inside one live function, at the address where they run, and synchronises the
 * caches. On flip no thread may execute it during the call, though it may be on a stack. On dual it
 * may be running, and bytes inside one aligned 8-byte word are stored at one stroke. A thread that
 * runs them meanwhile is safe only if they are one instruction, with the old one's boundaries, that
 * the processor allows to be changed so; jitmem_pool_add(3) has each processor's rules.
 */
JITMEM_API int jitmem_pool_patch(jitmem_pool *pool, void *at, const void *bytes, size_t size);

typedef struct jitmem_patch {
    void *at;
    const void *bytes;
    size_t size;
} jitmem_patch;

/*
 * Makes the patches in order, and synchronises once. If one of them is not valid, none is made.
 * After any other failure those before it have been made, and the call may be repeated.
 */
JITMEM_API int jitmem_pool_patch_many(jitmem_pool *pool, const jitmem_patch *patches, size_t count);

/*
 * Gives the live function or open span that holds address, which may lie where it runs or in the
 * pool's write view. span->write is NULL for a function in a pool that has none.
 */
JITMEM_API int jitmem_pool_find(jitmem_pool *pool, const void *address, jitmem_span *span);

/*
 * Releases the function, or gives up the open span, that starts at exec. No thread may be in it, or
 * return to it. It fails only for an address that is neither, and NULL succeeds.
 */
JITMEM_API int jitmem_pool_release(jitmem_pool *pool, void *exec);

/* Returns all idle memory to the system now. */
JITMEM_API int jitmem_pool_trim(jitmem_pool *pool);

#ifdef __cplusplus
}
#endif

#endif
