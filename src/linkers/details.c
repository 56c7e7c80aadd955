/* Checks and sorts the functions, frames and lines that another linker reports for an image. */
#include "linkers/details.h"

#include "base/error.h"
#include "base/options.h"
#include "dwarf/lines.h"

/* From the table's start to the end of its part; empty if that is neither constants nor data. */
static jm_reader table_at(const jm_part *parts, uintptr_t table)
{
    for (const jm_part *part = &parts[JM_CONSTANTS]; part <= &parts[JM_DATA]; part++)
        if (jm_part_holds(part, table, JM_DWARF_WORD))
            return jm_reader_of(jm_pointer(table), part->address + part->size - table);
    return jm_reader_of(NULL, 0);
}

/* False if the table has no end. */
static bool count_frame_entries(jm_reader table, size_t *count)
{
    for (;; ++*count) {
        const jm_reader entry = jm_take_entry(&table);
        if (!jm_bytes_left(&entry))
            return !table.has_failed;
    }
}

int jm_next_frame(jm_reader *table, uintptr_t first, jm_frame *frame, uintptr_t *fde)
{
    for (*fde = 0;;) {
        size_t offset = (uintptr_t)table->next - first;
        jm_reader entry = jm_take_entry(table);
        if (!jm_bytes_left(&entry))
            return 0;
        size_t distance = (size_t)jm_read_fixed(&entry, JM_DWARF_WORD);
        if (distance == 0 && !entry.has_failed)
            continue;
        bool has_cie = distance > JM_DWARF_WORD && distance <= offset + JM_DWARF_WORD;
        jm_reader before = jm_reader_of(jm_pointer(first + offset + JM_DWARF_WORD - distance),
                                        has_cie ? distance - JM_DWARF_WORD : 0);
        if (!jm_cie_read(jm_take_entry(&before), &frame->cie) ||
            !jm_fde_read(entry, (uintptr_t)entry.next, frame))
            return jm_fail(-ENOEXEC, "the entry at .eh_frame+0x%zx is damaged or of no known form",
                           offset);
        *fde = first + offset;
        return 0;
    }
}

/* Lists the FDEs of the code. The others are for code that was discarded, or lies elsewhere. */
static int list_frames(jm_reader table, const jm_part *code, jm_frames *frames, jm_pair *fdes)
{
    jm_frame frame;
    uintptr_t fde;
    int error;
    while ((error = jm_next_frame(&table, frames->table, &frame, &fde)) == 0 && fde)
        if (frame.size && jm_part_holds(code, frame.start, frame.size))
            jm_frames_append(frames, fdes, &frame, fde);
    return error;
}

/*
 * Shares the image's lines out among its sorted functions, and writes each one's. rows has room for
 * all lines.
 */
static int write_lines_of_image(jm_writer *writer, const jitmem_image_details *details,
                                const jm_part *code, jm_description *functions, size_t count,
                                jitmem_line *rows)
{
    const jitmem_line *next = details->lines, *end = next + details->line_count;
    for (jm_description *function = functions; function < functions + count; function++) {
        const size_t offset = function->start - code->address;
        while (next < end && next->offset < offset)
            next++;
        size_t taken = 0;
        for (; next < end && next->offset - offset < function->size; next++) {
            if (!next->file || !*next->file) /* jm_lines_write would count from this function */
                return jm_fail(-EINVAL, "lines[%td] has no file", next - details->lines);
            rows[taken++] = (jitmem_line){next->offset - (uint32_t)offset, next->line, next->file};
        }
        if (taken == 0)
            continue;
        jm_put_padding(writer, 0, _Alignof(jm_lines));
        const size_t start = writer->size;
        int error = jm_lines_write(writer, rows, taken, function->size);
        if (error)
            return error;
        function->lines = jm_pointer((uintptr_t)writer->bytes + start);
        function->details_size = writer->size - start;
    }
    return 0;
}

/* Sets *bytes to the memory that holds the functions' lines, which the caller frees. */
static int give_lines(const jitmem_image_details *details, const jm_part *code,
                      jm_description *functions, size_t count, unsigned char **bytes)
{
    for (size_t index = 1; index < details->line_count; index++)
        if (details->lines[index].offset < details->lines[index - 1].offset)
            return jm_fail(-EINVAL, "lines[%zu] has a lower offset than the one before it", index);
    jitmem_line *rows = jm_heap_zeroed(details->line_count, sizeof *rows);
    if (!rows)
        return jm_fail_heap("the lines of a function");
    jm_writer measured = {0};
    int error = write_lines_of_image(&measured, details, code, functions, count, rows);
    *bytes = error ? NULL : jm_heap_zeroed(measured.size, 1);
    if (*bytes)
        write_lines_of_image(&(jm_writer){*bytes, 0}, details, code, functions, count, rows);
    else if (!error)
        error = jm_fail_heap("the lines of a function");
    jm_heap_free(rows);
    return error;
}

/* Lists the start and the entry of each function that is not empty. */
static int list_functions(const jitmem_image_details *details, const jm_part *code, jm_pair *pairs,
                          size_t *count)
{
    for (size_t index = 0; index < details->function_count; index++) {
        const jitmem_image_function *function = &details->functions[index];
        if (!jm_part_holds(code, (uintptr_t)function->start, function->size))
            return jm_fail(-EINVAL,
                           "the function of %zu bytes at %p is not inside the image's code; give "
                           "the address at which it runs",
                           function->size, function->start);
        if (function->size)
            pairs[(*count)++] = (jm_pair){(uintptr_t)function->start, (uintptr_t)function};
    }
    return 0;
}

/* Makes one function of those listed at each address, up to the next, and returns their number. */
static size_t functions_from_addresses(const jm_pair *starts, size_t count,
                                       jm_description *functions)
{
    size_t made = 0;
    for (size_t next = 0; next < count;) {
        uintptr_t start = starts[next].key;
        const jitmem_image_function *function = jm_pointer(starts[next].value);
        while (next < count && starts[next].key == start)
            next++;
        functions[made++] = (jm_description){
            .start = start,
            .size = jm_min(function->size, next < count ? starts[next].key - start : SIZE_MAX),
            .name = function->symbol};
    }
    return made;
}

/* pairs has room for twice the entries of .eh_frame and the functions together. */
static int record_functions(const jm_image *image, const jm_part *parts,
                            const jitmem_image_details *details, jm_pair *pairs,
                            jm_description *functions, jm_bounds *named)
{
    const jm_part *code = &parts[JM_CODE];
    jm_frames frames = {.table = (uintptr_t)details->eh_frame, .fdes = pairs};
    int error = frames.table ? list_frames(table_at(parts, frames.table), code, &frames, pairs) : 0;
    jm_pair *starts = pairs + frames.count;
    size_t count = 0;
    if (!error)
        error = list_functions(details, code, starts, &count);
    if (error || (!count && !frames.count))
        return error;
    jm_sort(pairs, starts + count, frames.count);
    jm_sort(starts, starts + count, count);
    count = functions_from_addresses(starts, count, functions);
    unsigned char *lines = NULL;
    if (details->line_count)
        error = give_lines(details, code, functions, count, &lines);
    if (!error)
        error = jm_image_name(image, code, image->tools, functions, count, &frames, named);
    jm_heap_free(lines);
    return error;
}

static int check_image_lists(const jitmem_image_details *details)
{
    int error = jm_check_counted(details->functions, details->function_count, "functions",
                                 "function_count");
    if (!error)
        error = jm_check_counted(details->lines, details->line_count, "lines", "line_count");
    if (error)
        return error;
    if (details->line_count && !details->lines)
        return jm_fail(-EINVAL, "line_count is %zu, but lines is NULL", details->line_count);
    if (details->function_count && !details->functions)
        return jm_fail(-EINVAL, "function_count is %zu, but functions is NULL",
                       details->function_count);
    return 0;
}

int jm_image_describe(const jm_image *image, const jm_part *parts,
                      const jitmem_image_details *given, jm_bounds *named)
{
    jitmem_image_details details;
    int error = jm_read_options(&details, sizeof details, given);
    if (!error)
        error = check_image_lists(&details);
    if (error)
        return error;
    size_t count = details.function_count;
    if (details.eh_frame &&
        !count_frame_entries(table_at(parts, (uintptr_t)details.eh_frame), &count))
        return jm_fail(-EINVAL,
                       "the .eh_frame at %p does not lie in the image's constants or data, up to "
                       "and including a zero word",
                       details.eh_frame);
    jm_description *functions = jm_heap_zeroed(details.function_count, sizeof *functions);
    jm_pair *pairs = functions ? jm_heap_zeroed(count, 2 * sizeof *pairs) : NULL;
    error = pairs ? record_functions(image, parts, &details, pairs, functions, named)
                  : jm_fail_heap("the records of the functions");
    jm_heap_free(pairs);
    jm_heap_free(functions);
    return error;
}
