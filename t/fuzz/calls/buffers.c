/* The step of main.c on buffers. */
#include "calls.h"

#include <string.h>

enum { MOST_BUFFERS = 6, ALIGNMENT = 64, UNKNOWN_BIT = 64 };

static bool gets_room(const jitmem_buffer *buffer, unsigned flags)
{
    return (buffer->roles & (JITMEM_BUFFER_TEMP | JITMEM_BUFFER_RESULT)) ||
           ((buffer->roles & JITMEM_BUFFER_ENTRY_PARAMETER) &&
            (flags & JITMEM_BUFFERS_ENTRY_PARAMETERS));
}

void step_buffers(void)
{
    jitmem_buffer buffers[MOST_BUFFERS];
    size_t offsets[MOST_BUFFERS], total = 0;
    const size_t count = choose(MOST_BUFFERS + 1);
    const unsigned flags =
        rarely()
            ? UNKNOWN_BIT
            : choose_flags(JITMEM_BUFFERS_ENTRY_PARAMETERS | JITMEM_BUFFERS_ANNOTATE_INITIALIZED);
    int expected = 0;
    for (size_t i = 0; i < count; i++) {
        buffers[i].size = choose_size();
        buffers[i].roles = (unsigned)choose(32);
        offsets[i] = total;
        if (gets_room(&buffers[i], flags) && buffers[i].size >= HOPELESS_SIZE)
            expected = -ENOMEM;
        else if (gets_room(&buffers[i], flags))
            total += (buffers[i].size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    }
    void *slots[MOST_BUFFERS], *block = buffers;
    size_t size = 0;
    if (EXPECT(jitmem_buffers_allocate(buffers, count, flags, slots, &block),
               flags == UNKNOWN_BIT ? -EINVAL : expected)) {
        EXPECT(jitmem_buffers_size(buffers, count, flags, &size), 0);
        CHECK_SIZE(size, total);
    }
    CHECK_INT(block != NULL, size > 0);
    CHECK_SIZE((uintptr_t)block % ALIGNMENT, 0);
    for (size_t i = 0; i < count; i++) {
        const bool has_room = block && gets_room(&buffers[i], flags);
        CHECK_POINTER(slots[i], has_room ? (char *)block + offsets[i] : NULL);
        if (has_room)
            memset(slots[i], 1, buffers[i].size);
    }
    jitmem_buffers_free(block);
}
