/* jitmem_find_code. All that it calls is async-signal-safe, and none of it waits. */
#include "code/find.h"

#include "base/options.h"
#include "base/text.h"
#include "code/tags.h"

jm_index jm_chunk_index, jm_function_index;

/*
 * A record's room is used again at once, so a ref that is out of date may point into the middle of
 * another record. What was copied counts only if the way to it is still the same afterwards.
 */
static bool find_tagged(const jm_tags *chunk, uintptr_t address, jitmem_code_info *info)
{
    uintptr_t start = 0;
    jm_tag tag = jm_tags_floor(chunk, address, &start);
    jm_ref ref = jm_tag_ref(tag);
    if (ref) {
        if (!jm_record_copy(ref, address, info))
            return false;
        uintptr_t same_start;
        return (uintptr_t)info->start == start && jm_tags_floor(chunk, start, &same_start) == tag;
    }
    if (address - start >= tag)
        return false;
    info->start = jm_pointer(start);
    info->size = tag;
    jm_text_copy(info->symbol, chunk->symbol);
    jm_text_copy(info->mapper, chunk->mapper);
    return true;
}

/* The search is repeated only when another thread has finished a change nearby. */
static bool find_indexed(uintptr_t address, jitmem_code_info *info)
{
    const atomic_uintptr_t *place = jm_index_place(&jm_function_index, address);
    for (jm_ref ref; place && (ref = (jm_ref)*place);) {
        bool is_found = jm_record_copy(ref, address, info);
        const atomic_uintptr_t *tried = place;
        place = jm_index_place(&jm_function_index, address);
        if (place == tried)
            return is_found && *place;
    }
    return false;
}

static bool find_anywhere(uintptr_t address, jitmem_code_info *info)
{
    const jm_tags *chunk = jm_pointer(jm_index_floor(&jm_chunk_index, address));
    if (chunk && address - chunk->base < chunk->size && find_tagged(chunk, address, info))
        return true;
    return find_indexed(address, info);
}

int jitmem_find_code(const void *address, jitmem_code_info *info)
{
    size_t size = info && info->struct_size ? info->struct_size : sizeof *info;
    if (!info || size < sizeof *info || size > JM_LARGEST_STRUCT)
        return -EINVAL;
    bool is_found = jm_read_among_signals(find_anywhere, (uintptr_t)address, info);
    size_t filled = is_found ? sizeof *info : sizeof info->struct_size;
    if (filled < size)
        memset((char *)info + filled, 0, size - filled);
    return is_found ? 0 : -ENOENT;
}
