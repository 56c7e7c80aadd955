/* Checks a function's details by writing them nowhere, and copies them by writing them again. */
#include "code/details.h"

#include "base/options.h"
#include "base/sort.h"
#include "dwarf/frames.h"

enum { MOST_CFI_BYTES = 16 * JM_MIB, MOST_STEPS = JM_MIB, MOST_LINES = 16 * JM_MIB };

static int check_array(const char *name, bool is_given, size_t count, size_t most)
{
    if (count && !is_given)
        return jm_fail(-EINVAL, "the details have NULL for %s, and a count of %zu", name, count);
    if (count > most)
        return jm_fail(-E2BIG, "the details' %s has %zu items, and the limit is %zu", name, count,
                       most);
    return 0;
}

int jm_details_check(const jitmem_code_details *given, size_t size, jitmem_code_details *own)
{
    int error = jm_read_options(own, sizeof *own, given);
    if (error || (error = check_array("cfi", own->cfi, own->cfi_size, MOST_CFI_BYTES)) ||
        (error = check_array("steps", own->steps, own->step_count, MOST_STEPS)) ||
        (error = check_array("lines", own->lines, own->line_count, MOST_LINES)))
        return error;
    error = jm_check_counted(own->steps, own->step_count, "steps", "step_count");
    if (!error)
        error = jm_check_counted(own->lines, own->line_count, "lines", "line_count");
    if (error)
        return error;
    if (own->cfi && own->step_count)
        return jm_fail(-EINVAL, "the details have both cfi and steps; give only one of them");
    if (jm_details_have_frame(own) && !jm_entry_cie(&(jm_cie){0}))
        return jm_fail(-ENOTSUP, "frames can be described only on x86, aarch64 and RISC-V");
    if (size == 0)
        return 0;
    error = jm_rules_write(&(jm_writer){0}, own, size);
    return error ? error : jm_lines_write(&(jm_writer){0}, own->lines, own->line_count, size);
}

/* Returns the offsets of the table and of its FDE. */
static jm_pair write_copy(jm_writer *writer, const jitmem_code_details *details,
                          const jm_frame *frame)
{
    jm_put(writer, NULL, offsetof(jm_details, lines));
    jm_lines_write(writer, details->lines, details->line_count, frame->size);
    if (!jm_details_have_frame(details))
        return (jm_pair){0, 0};
    jm_put_padding(writer, 0, sizeof(uintptr_t));
    size_t table = writer->size, fde = jm_frame_begin(writer, frame, false);
    jm_rules_write(writer, details, frame->size);
    jm_frame_end(writer, fde);
    jm_put(writer, NULL, sizeof(uint32_t));
    return (jm_pair){table, fde};
}

jm_details *jm_details_copy(const jitmem_code_details *details, jm_description *function,
                            uintptr_t *table)
{
    jm_frame frame = {.start = function->start, .size = function->size};
    jm_entry_cie(&frame.cie);
    jm_writer writer = {0};
    write_copy(&writer, details, &frame);
    jm_details *copy = jm_heap_zeroed(1, jm_max(writer.size, sizeof *copy));
    if (!copy)
        return NULL;
    jm_pair offsets = write_copy(&(jm_writer){(unsigned char *)copy, 0}, details, &frame);
    jm_list_init(&copy->in_all);
    *table = (uintptr_t)copy + offsets.key;
    function->frame = offsets.value ? (uintptr_t)copy + offsets.value : 0;
    function->lines = &copy->lines;
    return copy;
}
