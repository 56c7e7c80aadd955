/* The C heap. */
#include "os/os.h"

#include <stdlib.h>

void *jm_heap_zeroed(size_t count, size_t size)
{
    if (size != 0 && count > PTRDIFF_MAX / size)
        return NULL;
    return calloc(jm_max(count * size, 1), 1);
}

void *jm_heap_aligned(size_t alignment, size_t size)
{
    void *memory = NULL;
    if (size > PTRDIFF_MAX || posix_memalign(&memory, alignment, size) != 0)
        return NULL;
    return memory;
}

void jm_heap_free(void *memory)
{
    free(memory);
}

#ifdef __ELF__
/* Weak, so that a library built without MemorySanitizer serves a program built with it. */
void __msan_unpoison(const volatile void *memory, size_t size)
    __attribute__((weak, visibility("default")));
#endif

void jm_heap_mark_initialized(const void *memory, size_t size)
{
#ifdef __ELF__
    if (__msan_unpoison)
        __msan_unpoison(memory, size);
#else
    (void)memory;
    (void)size;
#endif
}
