/* A compiled function's buffers in one block. */
#include <jitmem/buffers.h>

#include "base/error.h"
#include "base/options.h"
#include "os/os.h"

enum {
    BUFFER_ALIGNMENT = 64,
    KNOWN_BUFFER_FLAGS = JITMEM_BUFFERS_ENTRY_PARAMETERS | JITMEM_BUFFERS_ANNOTATE_INITIALIZED,
    KNOWN_ROLES = JITMEM_BUFFER_TEMP | JITMEM_BUFFER_CONSTANT | JITMEM_BUFFER_ON_STACK |
                  JITMEM_BUFFER_ENTRY_PARAMETER | JITMEM_BUFFER_RESULT
};

static bool gets_room(const jitmem_buffer *buffer, unsigned flags)
{
    unsigned roles = JITMEM_BUFFER_TEMP | JITMEM_BUFFER_RESULT;
    if (flags & JITMEM_BUFFERS_ENTRY_PARAMETERS)
        roles |= JITMEM_BUFFER_ENTRY_PARAMETER;
    return buffer->roles & roles;
}

static int add_sizes(const jitmem_buffer *buffers, size_t count, unsigned flags, size_t *bytes)
{
    if (!buffers && count > 0)
        return jm_fail(-EINVAL, "buffers is NULL, and count is %zu", count);
    int error = jm_check_flags(flags, KNOWN_BUFFER_FLAGS, "buffer flags");
    if (error)
        return error;

    size_t total = 0;
    for (size_t index = 0; index < count; index++) {
        const jitmem_buffer *buffer = &buffers[index];
        if (buffer->roles & ~(unsigned)KNOWN_ROLES)
            return jm_fail(-EINVAL, "buffer %zu has unknown roles 0x%x", index,
                           buffer->roles & ~(unsigned)KNOWN_ROLES);
        if (!gets_room(buffer, flags))
            continue;
        if (buffer->size > jm_round_down(SIZE_MAX, BUFFER_ALIGNMENT) - total)
            return jm_fail(-ENOMEM, "buffer %zu of %zu bytes makes the total size overflow", index,
                           buffer->size);
        total += jm_round_up(buffer->size, BUFFER_ALIGNMENT);
    }
    *bytes = total;
    return 0;
}

int jitmem_buffers_size(const jitmem_buffer *buffers, size_t count, unsigned flags, size_t *bytes)
{
    if (!bytes)
        return jm_fail_null("bytes");
    int error = add_sizes(buffers, count, flags, bytes);
    if (error)
        *bytes = 0;
    return error;
}

int jitmem_buffers_allocate(const jitmem_buffer *buffers, size_t count, unsigned flags,
                            void **slots, void **block)
{
    JM_KEEP_ERRNO;
    for (size_t index = 0; slots && index < count; index++)
        slots[index] = NULL;
    if (!block)
        return jm_fail_null("block");
    *block = NULL;
    if (!slots && count > 0)
        return jm_fail_null("slots");
    size_t total;
    int error = jitmem_buffers_size(buffers, count, flags, &total);
    if (error || total == 0)
        return error;

    char *position = jm_heap_aligned(BUFFER_ALIGNMENT, total);
    if (!position)
        return jm_fail(-ENOMEM, "the heap has no room for %zu bytes of buffers: %s", total,
                       jm_why_no_memory());
    if (flags & JITMEM_BUFFERS_ANNOTATE_INITIALIZED)
        jm_heap_mark_initialized(position, total);
    *block = position;
    for (size_t index = 0; index < count; index++)
        if (gets_room(&buffers[index], flags)) {
            slots[index] = position;
            position += jm_round_up(buffers[index].size, BUFFER_ALIGNMENT);
        }
    return 0;
}

void jitmem_buffers_free(void *block)
{
    JM_KEEP_ERRNO;
    jm_heap_free(block);
}
