/* Checks a function's details by writing them nowhere, and copies them by writing them again. */
#include "frames/details.h"

#include "base/options.h"
#include "base/sort.h"
#include "dwarf/frames.h"
#include "dwarf/lines.h"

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

static bool has_frame(const jitmem_code_details *own)
{
    return own->cfi || own->step_count;
}

static int check_lists_of_details(const jitmem_code_details *own)
{
    int error = check_array("cfi", own->cfi, own->cfi_size, MOST_CFI_BYTES);
    if (!error)
        error = check_array("steps", own->steps, own->step_count, MOST_STEPS);
    if (!error)
        error = check_array("lines", own->lines, own->line_count, MOST_LINES);
    if (!error)
        error = jm_check_counted(own->steps, own->step_count, "steps", "step_count");
    if (!error)
        error = jm_check_counted(own->lines, own->line_count, "lines", "line_count");
    return error;
}

static int check_details(const jitmem_code_details *own, size_t size)
{
    int error = check_lists_of_details(own);
    if (error)
        return error;
    if (own->cfi && own->step_count)
        return jm_fail(-EINVAL, "the details have both cfi and steps; give only one of them");
    if (has_frame(own) && !jm_entry_cie(&(jm_cie){0}))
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
    jm_put(writer, NULL, sizeof(jm_attachment));
    jm_lines_write(writer, details->lines, details->line_count, frame->size);
    if (!has_frame(details))
        return (jm_pair){0, 0};
    jm_put_padding(writer, 0, sizeof(uintptr_t));
    size_t table = writer->size, fde = jm_frame_begin(writer, frame, false);
    jm_rules_write(writer, details, frame->size);
    jm_frame_end(writer, fde);
    jm_put(writer, NULL, sizeof(uint32_t));
    return (jm_pair){table, fde};
}

static int copy_details(const jitmem_code_details *own, jm_details *details)
{
    jm_description *function = &details->function;
    jm_frame frame = {.start = function->start, .size = function->size};
    jm_entry_cie(&frame.cie);
    jm_writer writer = {0};
    write_copy(&writer, own, &frame);
    details->copy = jm_heap_zeroed(1, writer.size);
    if (!details->copy)
        return jm_fail_heap("the record of a function");
    const uintptr_t copy = (uintptr_t)details->copy;
    const jm_pair offsets = write_copy(&(jm_writer){jm_pointer(copy), 0}, own, &frame);
    details->copy->holders = 1;
    function->lines = jm_pointer(copy + sizeof(jm_attachment));
    if (!has_frame(own))
        return 0;
    function->frame = copy + offsets.value;
    details->fde = (jm_pair){function->start, function->frame};
    details->frames = (jm_frames){
        .table = copy + offsets.key, .fdes = &details->fde, .count = 1, .encoding = JM_PE_ABSOLUTE};
    return 0;
}

int jm_details_read(const jitmem_code_details *given, jitmem_block range, jm_details *details)
{
    jitmem_code_details own;
    int error = jm_read_options(&own, sizeof own, given);
    if (!error)
        error = check_details(&own, range.size);
    if (error)
        return error;
    *details = (jm_details){
        .function = {.start = (uintptr_t)range.base, .size = range.size, .name = own.symbol}};
    if (range.size == 0 || !(has_frame(&own) || own.line_count))
        return 0;
    if (has_frame(&own) && jm_unwinder_find() != 0)
        return jm_fail_heap("the unwinder's tables");
    return copy_details(&own, details);
}
