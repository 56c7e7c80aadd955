/* A compiled function's buffers in one block, laid out as tfcompile's generated code expects. */
#ifndef JITMEM_BUFFERS_H
#define JITMEM_BUFFERS_H

#include <jitmem/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Roles of a buffer. Temps and results always get room, entry parameters on request. */
enum {
    JITMEM_BUFFER_TEMP = 1,
    JITMEM_BUFFER_CONSTANT = 2,
    JITMEM_BUFFER_ON_STACK = 4,
    JITMEM_BUFFER_ENTRY_PARAMETER = 8,
    JITMEM_BUFFER_RESULT = 16
};

/* Flags of a layout. */

/* Give entry parameters room too. */
#define JITMEM_BUFFERS_ENTRY_PARAMETERS 0x10000000U
/* Tell MemorySanitizer that the block is written. */
#define JITMEM_BUFFERS_ANNOTATE_INITIALIZED 0x20000000U

typedef struct jitmem_buffer {
    size_t size;
    unsigned roles;
} jitmem_buffer;

/* The size of the block that the buffers need. */
JITMEM_API int jitmem_buffers_size(const jitmem_buffer *buffers, size_t count, unsigned flags,
                                   size_t *bytes);

/* Allocates that block, and points slots into it. */
JITMEM_API int jitmem_buffers_allocate(const jitmem_buffer *buffers, size_t count, unsigned flags,
                                       void **slots, void **block);

JITMEM_API void jitmem_buffers_free(void *block);

#ifdef __cplusplus
}
#endif

#endif
