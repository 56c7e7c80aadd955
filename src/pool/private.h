/* What the pool offers to the layers above it. */
#ifndef JM_POOL_PRIVATE_H
#define JM_POOL_PRIVATE_H

#include "mapper/private.h"

#include <jitmem/pool.h>

/* A pool inside bounds whose pages are executable, read-only or writable, according to purpose. */
int jm_pool_new(jitmem_mapper *mapper, jitmem_purpose purpose, jm_bounds bounds,
                jitmem_pool **pool);

/* jitmem_pool_commit for a function of which more is known. Its start is the span's. */
int jm_span_commit(jitmem_pool *pool, jitmem_span *span, const jm_description *function);

/* The same for jitmem_pool_add. It sets the function's start, and then calls placed. */
int jm_function_add(jitmem_pool *pool, const void *code, jm_description *function,
                    void (*placed)(const jm_description *function));

#endif
