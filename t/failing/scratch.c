/* The linker's scratch memory with a heap block for each request, so that each can fail. */
#include "engine/link/link.h"

#define JM_KIB 0                 /* in which the blocks are measured */
#include "engine/link/scratch.c" // NOLINT(bugprone-suspicious-include)
