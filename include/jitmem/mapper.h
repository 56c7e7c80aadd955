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
#define JITMEM_ALLOW_WX 0x1000U     /* permit JITMEM_WRITE together with JITMEM_EXEC */
#define JITMEM_REQUIRE_NAME 0x2000U /* fail instead of falling back to anonymous memory */
#define JITMEM_NO_CACHE 0x4000U     /* unmap a released block at once */

typedef struct jitmem_mapper_options {
    size_t struct_size;
    unsigned flags;
    const void *anchor; /* every byte handed out lies within reach of anchor */
    size_t reach;       /* 0 is 2047 MiB with an anchor, and anywhere without one */
    size_t limit;       /* most bytes live at once, counted in whole pages; 0 is no limit */
} jitmem_mapper_options;

/* Flags of a block, and of a pool. */
#define JITMEM_HUGE_PAGES 0x10000U /* pages of 2 MiB */
#define JITMEM_FORK_OMIT 0x20000U  /* fork does not copy this code, and the child lacks it */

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

/* Makes a source of pages that show name. */
JITMEM_API int jitmem_mapper_new(const char *name, const jitmem_mapper_options *options,
                                 jitmem_mapper **mapper);

/* Frees a mapper, and releases the blocks that it still holds. */
JITMEM_API void jitmem_mapper_free(jitmem_mapper *mapper);

/* The name as the pages show it. */
JITMEM_API const char *jitmem_mapper_name(const jitmem_mapper *mapper);

/* Measures a mapper's memory. Set stats->struct_size first. */
JITMEM_API int jitmem_mapper_get_stats(const jitmem_mapper *mapper, jitmem_mapper_stats *stats);

/* Returns what the mapper keeps for later. */
JITMEM_API int jitmem_mapper_trim(jitmem_mapper *mapper);

/* Gets whole pages of zeros. */
JITMEM_API int jitmem_allocate(jitmem_mapper *mapper, jitmem_purpose purpose, size_t size,
                               const void *hint, unsigned prot, jitmem_block *block);

/* The same with options. */
JITMEM_API int jitmem_allocate_with(jitmem_mapper *mapper, jitmem_purpose purpose, size_t size,
                                    unsigned prot, const jitmem_block_options *options,
                                    jitmem_block *block);

/* Gets pages that run at one address and are written at another. */
JITMEM_API int jitmem_allocate_dual(jitmem_mapper *mapper, size_t size,
                                    const jitmem_block_options *options, jitmem_span *span);

/* Lets any thread run what was stored through a write view. */
JITMEM_API int jitmem_sync(jitmem_block range);

/* Gives back the memory of pages, and keeps their addresses. */
JITMEM_API int jitmem_discard(jitmem_mapper *mapper, jitmem_block range);

/* Sets the protection of pages. */
JITMEM_API int jitmem_protect(jitmem_mapper *mapper, jitmem_block range, unsigned prot);

/* Gives a block back. */
JITMEM_API int jitmem_release(jitmem_mapper *mapper, jitmem_block *block);

#ifdef __cplusplus
}
#endif

#endif
