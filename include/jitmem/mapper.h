/* The mapper: named pages that are never writable and executable at once. */
#ifndef JITMEM_MAPPER_H
#define JITMEM_MAPPER_H

#include <jitmem/base.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct jitmem_mapper jitmem_mapper;

typedef struct jitmem_block {
    void *base;
    size_t size;
} jitmem_block;

/* Memory that is written at write, and runs at exec. */
typedef struct jitmem_span {
    void *exec;
    void *write;
    size_t size;
} jitmem_span;

/* Groups blocks and their statistics. It does not limit the protection that a block may get. */
typedef enum jitmem_purpose { JITMEM_CODE, JITMEM_RODATA, JITMEM_RWDATA } jitmem_purpose;

/* Protections. Pages that can be written or run can always be read too. */
enum { JITMEM_NONE = 0, JITMEM_READ = 1, JITMEM_WRITE = 2, JITMEM_EXEC = 4 };

/* Flags of a mapper; <jitmem/symbols.h> has more. */
enum {
    JITMEM_ALLOW_WX = 1,     /* permit JITMEM_WRITE together with JITMEM_EXEC */
    JITMEM_REQUIRE_NAME = 2, /* fail instead of falling back to anonymous memory */
    JITMEM_NO_CACHE = 4      /* unmap a released block at once */
};

typedef struct jitmem_mapper_options {
    size_t struct_size;
    unsigned flags;
    const void *anchor; /* with reach: every byte handed out lies within reach of anchor */
    size_t reach;       /* 0 is anywhere; two blocks may be twice this far apart */
    size_t limit;       /* most bytes live at once, counted in whole pages; 0 is no limit */
} jitmem_mapper_options;

/* Flags of a block, and of a pool. */
enum {
    JITMEM_HUGE_PAGES =
        1,               /* pages of 2 MiB, to which a block's size and alignment are rounded up */
    JITMEM_FORK_OMIT = 4 /* a child of fork does not get this code, and fork copies none of it */
};

typedef struct jitmem_block_options {
    size_t struct_size;
    unsigned flags;
    size_t alignment; /* a power of two; 0 is the page size */
    const void *hint;
} jitmem_block_options;

typedef struct jitmem_mapper_stats {
    size_t struct_size;
    size_t live_bytes[3]; /* indexed by jitmem_purpose */
    size_t peak_bytes[3]; /* the most that live_bytes has been */
    size_t live_blocks;
    size_t cached_bytes;   /* released, and kept for reuse */
    size_t unnamed_blocks; /* allocations so far that got anonymous memory */
    size_t tool_failures;  /* times that a profiler or debugger could not be told of code */
} jitmem_mapper_stats;

/*
 * Makes a mapper whose pages show name. Each slash, control character and byte that is not UTF-8
 * becomes '_', and the result is cut to the whole characters that fit in 200 bytes. NULL and ""
 * stand for "jitmem".
 */
JITMEM_API int jitmem_mapper_new(const char *name, const jitmem_mapper_options *options,
                                 jitmem_mapper **mapper);

/* Releases the blocks that the mapper still holds. No other thread may be using it. */
JITMEM_API void jitmem_mapper_free(jitmem_mapper *mapper);

/* The name after cleaning, valid as long as the mapper is; NULL for a NULL mapper. */
JITMEM_API const char *jitmem_mapper_name(const jitmem_mapper *mapper);

/* Fills stats. Set stats->struct_size first. */
JITMEM_API int jitmem_mapper_get_stats(const jitmem_mapper *mapper, jitmem_mapper_stats *stats);

/* Empties the cache, and returns the address space set aside for blocks to come. */
JITMEM_API int jitmem_mapper_trim(jitmem_mapper *mapper);

/*
 * Gets zeroed whole pages, close to hint if that is not NULL. Size 0 gives an empty block.
 */
JITMEM_API int jitmem_allocate(jitmem_mapper *mapper, jitmem_purpose purpose, size_t size,
                               const void *hint, unsigned prot, jitmem_block *block);

/* The same with options, which may be NULL. */
JITMEM_API int jitmem_allocate_with(jitmem_mapper *mapper, jitmem_purpose purpose, size_t size,
                                    unsigned prot, const jitmem_block_options *options,
                                    jitmem_block *block);

/*
 * Gets zeroed whole pages that are executable at span->exec and writable at span->write for their
 * whole life. Only those that are touched take memory. The other calls know them as the block
 * {exec, size}, whose protection cannot change.
 */
JITMEM_API int jitmem_allocate_dual(jitmem_mapper *mapper, size_t size,
                                    const jitmem_block_options *options, jitmem_span *span);

/* After stores through a write view, lets any thread run them. range is where they run. */
JITMEM_API int jitmem_sync(jitmem_block range);

/*
 * Gives back the memory of the pages that lie wholly in range, which is inside one live block. They
 * then read as zeros and keep their protection. The names in them end.
 */
JITMEM_API int jitmem_discard(jitmem_mapper *mapper, jitmem_block range);

/*
 * Sets the protection of every page that range touches; range must lie inside one live block.
 * Once a call that grants JITMEM_EXEC returns, any thread may run the code.
 */
JITMEM_API int jitmem_protect(jitmem_mapper *mapper, jitmem_block range, unsigned prot);

/* Releases a whole live block and clears *block. On failure *block stays as it was. */
JITMEM_API int jitmem_release(jitmem_mapper *mapper, jitmem_block *block);

#ifdef __cplusplus
}
#endif

#endif
