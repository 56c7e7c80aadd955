/*
 * Blocks that may become writable code, under the perf tool. Such pages cannot be copied into
 * perf's image later, so they start there, and take room on the disk until they go.
 */
#include "mapper/internal.h"

void jm_record_start_in_image(jitmem_mapper *mapper, jm_record *record)
{
    enum { LARGEST = 256 * JM_MIB }; /* all of it takes room on the disk */
    bool may_be_wx = (mapper->flags & JITMEM_ALLOW_WX) &&
                     (record->purpose == JITMEM_CODE || (record->prot & JITMEM_EXEC));
    if (!may_be_wx || record->is_owned || record->size > LARGEST ||
        !(jm_tools_needs(record->tools) & JM_NEEDS_IMAGE))
        return;
    const jm_replacement job = {.address = record->pages.base,
                                .size = record->size,
                                .prot = record->prot,
                                .is_blank = true,
                                .into_image = true};
    int error = jm_replace(mapper, record, job);
    jm_code_count(&mapper->code, error);
    record->first_place = error ? (jm_origin){0} : record->origins[0];
}

static void free_room(jitmem_mapper *mapper, size_t offset, size_t size)
{
    if (!offset)
        return;
    jm_lock(JM_LOCK_CODE);
    if (jm_output_prepare(&mapper->code.image.output) == 0)
        jm_file_discard(mapper->code.image.output.file, offset, size);
    jm_unlock(JM_LOCK_CODE);
}

void jm_record_free_room(jitmem_mapper *mapper, const jm_record *record, jm_bounds range)
{
    if (!record->first_place.image_page || !record->origins)
        return;
    size_t page = jitmem_page_size(), end = (range.high - record->pages.base) / page;
    for (size_t index = (range.low - record->pages.base) / page, count; index < end;
         index += count) {
        size_t offset = jm_origin_own_offset(&record->origins[index]);
        for (count = 1;
             offset && index + count < end &&
             jm_origin_own_offset(&record->origins[index + count]) == offset + count * page;)
            count++;
        free_room(mapper, offset, count * page);
    }
}

void jm_record_end_in_image(jitmem_mapper *mapper, const jm_record *record)
{
    jm_record_free_room(mapper, record, jm_record_bounds(record));
    free_room(mapper, jm_origin_own_offset(&record->first_place), record->size);
}
