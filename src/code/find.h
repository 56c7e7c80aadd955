/* What jitmem_find_code searches. */
#ifndef JM_FIND_H
#define JM_FIND_H

#include "code/index.h"

/* The values of the first are jm_tags, and those of the second the refs of all other functions. */
extern jm_index jm_chunk_index, jm_function_index;

#endif
