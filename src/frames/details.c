/* A function's details become its lines, and then a table with its frame. */
#include "frames/details.h"

#include "base/options.h"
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

static int check_details(const jitmem_code_details *own)
{
    int error = check_lists_of_details(own);
    if (error)
        return error;
    if (own->cfi && own->step_count)
        return jm_fail(-EINVAL, "the details have both cfi and steps; give only one of them");
    if (has_frame(own) && !jm_entry_cie(&(jm_cie){0}))
        return jm_fail(-ENOTSUP, "frames can be described only on x86, aarch64 and RISC-V");
    return 0;
}

/* Sets the function's frame to its offset, and its details_size. */
static int write_details(jm_writer *writer, const jitmem_code_details *own,
                         jm_description *function)
{
    int error = jm_lines_write(writer, own->lines, own->line_count, function->size);
    if (!error && has_frame(own)) {
        jm_frame frame = {.start = function->start, .size = function->size};
        jm_entry_cie(&frame.cie);
        jm_put_padding(writer, 0, sizeof(uintptr_t));
        function->frame = jm_frame_begin(writer, &frame, false);
        error = jm_rules_write(writer, own, function->size);
        jm_frame_end(writer, function->frame);
        jm_put(writer, NULL, JM_DWARF_WORD);
    }
    function->details_size = writer->size;
    return error;
}

/* Most details plainly fit, which spares measuring them. */
static bool surely_fit(const jitmem_code_details *own, size_t room)
{
    enum { MOST_BESIDES = 128, MOST_FOR_STEP = 40, MOST_FOR_ROW = 12 };
    size_t most = MOST_BESIDES + own->cfi_size + own->step_count * MOST_FOR_STEP;
    for (size_t index = 0; index < own->line_count && most <= room; index++) {
        const char *file = own->lines[index].file;
        bool is_new = file && (index == 0 || file != own->lines[index - 1].file);
        most += MOST_FOR_ROW + (is_new ? strnlen(file, room) : 0);
    }
    return most <= room;
}

int jm_details_read(const jitmem_code_details *given, jitmem_block range, jm_details *details)
{
    jitmem_code_details own;
    int error = jm_read_options(&own, sizeof own, given);
    if (!error)
        error = check_details(&own);
    if (error)
        return error;
    jm_description *function = &details->function;
    *function =
        (jm_description){.start = (uintptr_t)range.base, .size = range.size, .name = own.symbol};
    details->large = NULL;
    if (range.size == 0 || !(has_frame(&own) || own.line_count))
        return 0;
    if (!surely_fit(&own, sizeof details->small)) {
        error = write_details(&(jm_writer){0}, &own, function);
        if (error)
            return error;
        details->large = jm_heap_zeroed(1, function->details_size);
        if (!details->large)
            return jm_fail_heap("the record of a function");
    }
    unsigned char *bytes = details->large ? details->large : details->small;
    error = write_details(&(jm_writer){bytes, 0}, &own, function);
    jm_details_moved(function, (uintptr_t)bytes);
    return error;
}

void jm_details_place(const jm_description *function)
{
    if (function->frame)
        memcpy(jm_pointer(function->frame + 2 * (size_t)JM_DWARF_WORD), &function->start,
               sizeof function->start);
}
