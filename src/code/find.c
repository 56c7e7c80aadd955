/* jitmem_find_code. All that it calls is async-signal-safe, and none of it waits. */
#include "code/find.h"

#include "base/options.h"
#include "base/text.h"
#include "code/tags.h"

jm_index jm_chunk_index, jm_function_index;

static bool find(uintptr_t address, jitmem_code_info *info)
{
    const jm_tags *chunk = jm_pointer(jm_index_floor(&jm_chunk_index, address));
    uintptr_t start = 0;
    unsigned tag =
        chunk && address - chunk->base < chunk->size ? jm_tags_find(chunk, address, &start) : 0;
    if (tag & JM_TAG_NAMED)
        return jm_record_copy(jm_tags_ref(chunk, start, tag, false), address, info);
    if (tag) {
        info->start = jm_pointer(start);
        info->size = jm_tag_size(tag);
        info->symbol[0] = '\0';
        jm_text_copy(info->mapper, chunk->mapper);
        return true;
    }
    /* A record that has gone may have made way for a new name of the same code. */
    for (uintptr_t tried = 0, ref;
         (ref = jm_index_floor(&jm_function_index, address)) && ref != tried; tried = ref)
        if (jm_record_copy((jm_ref)ref, address, info))
            return true;
    return false;
}

int jitmem_find_code(const void *address, jitmem_code_info *info)
{
    size_t size = info && info->struct_size ? info->struct_size : sizeof *info;
    if (!info || size < sizeof *info || size > JM_LARGEST_STRUCT)
        return -EINVAL;
    atomic_uint *entered = jm_reader_enter();
    bool is_found = find((uintptr_t)address, info);
    jm_reader_leave(entered);
    size_t filled = is_found ? sizeof *info : sizeof info->struct_size;
    if (filled < size)
        memset((char *)info + filled, 0, size - filled);
    return is_found ? 0 : -ENOENT;
}
