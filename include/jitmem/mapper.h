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
