/* Included ahead of LuaJIT's lj_ccallback.c, which maps one page of code by itself. */
#include "area.h"

#include <sys/mman.h>

#define mmap(hint, size, prot, flags, file, offset) callbacks_map(size)
#define mprotect(base, size, prot) callbacks_seal(base, size)
#define munmap(base, size) callbacks_unmap(base, size)
