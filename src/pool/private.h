/* What the pool offers to the engine. */
#ifndef JM_POOL_PRIVATE_H
#define JM_POOL_PRIVATE_H

#include "mapper/private.h"

#include <jitmem/pool.h>

/* A pool inside bounds whose pages are executable, read-only or writable, according to purpose. */
int jm_pool_new(jitmem_mapper *mapper, jitmem_purpose purpose, jm_bounds bounds,
                jitmem_pool **pool);

#endif
