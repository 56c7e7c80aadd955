/*
 * The fuzzer of a function's details. Its input is the function's size in two bytes, a byte with
 * the number of lines, those lines, a byte that chooses between cfi and steps, and then these.
 */
#include "lib/symbols.h"

#include "code/find.h"
#include "code/slabs.h"
#include "dwarf/frames.h"
#include "dwarf/lines.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { LARGEST = 1 << 16, MOST_LINES = 8, MOST_STEPS = 64 };

static jitmem_mapper *mapper;
static jitmem_block block;

/* Most are small, as LEB128 has it. */
static uint32_t number(jm_reader *input)
{
    return (uint32_t)jm_read_number(input);
}

static size_t read_lines(jm_reader *input, jitmem_line *lines)
{
    const size_t count = jm_read_fixed(input, 1) % (MOST_LINES + 1);
    for (size_t i = 0; i < count; i++) {
        lines[i].offset = number(input);
        lines[i].line = number(input);
        lines[i].file = jm_read_text(input);
    }
    return count;
}

static size_t read_steps(jm_reader *input, jitmem_frame_step *steps)
{
    size_t count = 0;
    for (; count < MOST_STEPS && jm_bytes_left(input); count++) {
        steps[count].offset = number(input);
        steps[count].change = (jitmem_frame_change)(jm_read_fixed(input, 1) % 6);
        steps[count].bytes = number(input);
        steps[count].reg = number(input);
    }
    return count;
}

static void check_lines(const jm_lines *kept, const jitmem_code_details *details)
{
    jm_row_reader rows = jm_rows_of(kept);
    for (size_t i = 0; i < details->line_count; i++) {
        CHECK(jm_rows_next(&rows) && *rows.row.file);
        CHECK_SIZE(rows.row.offset, details->lines[i].offset);
        CHECK_SIZE(rows.row.line, details->lines[i].line);
    }
    CHECK(!jm_rows_next(&rows));
}

/* What steps have become has to pass as cfi. */
static void check_frame(uintptr_t fde, jitmem_block range, const jitmem_code_details *details)
{
    const jm_frame frame = jm_frame_at(fde);
    const size_t size = jm_bytes_left(&frame.rules);
    CHECK_POINTER(unwound_at((char *)range.base + range.size - 1), range.base);
    CHECK_SIZE(frame.size, range.size);
    CHECK_AT_LEAST(size, details->cfi_size);
    CHECK(!details->cfi || memcmp(frame.rules.next, details->cfi, details->cfi_size) == 0);
    CHECK_OK(jm_rules_write(&(jm_writer){0}, DETAILS(.cfi = frame.rules.next, .cfi_size = size),
                            range.size));
}

static void try_details(jitmem_block range, const jitmem_code_details *details)
{
    CHECK_OK(jitmem_describe_code(mapper, block, full_details("old")));
    jitmem_set_error("%s", "");
    const int error = jitmem_describe_code(mapper, range, details);
    CHECK_INT(*jitmem_last_error() != '\0', error != 0);
    if (error) {
        CHECK_INT(error, -EINVAL);
        CHECK_DESCRIBED(block.base, "old");
        return;
    }
    CHECK_FOUND(range, "new");
    const jm_description kept =
        jm_record_read((jm_ref)jm_index_floor(&jm_function_index, (uintptr_t)range.base));
    check_lines(kept.lines, details);
    if (details->cfi || details->step_count)
        check_frame(kept.frame, range, details);
    else
        CHECK_POINTER(unwound_at(range.base), NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!mapper) { /* with a tool that writes the details again, and needs no file */
        mapper = NEW_MAPPER(.flags = JITMEM_TOOL_GDB);
        block = new_block(mapper, LARGEST);
        CHECK_OK(jitmem_protect(mapper, block, READ_EXEC));
    }
    jm_reader input = jm_reader_of(data, size);
    const jitmem_block range = part_of(block, 0, 1 + (size_t)jm_read_fixed(&input, 2));
    jitmem_line lines[MOST_LINES];
    jitmem_frame_step steps[MOST_STEPS];
    jitmem_code_details details = {.symbol = "new"};
    details.line_count = read_lines(&input, lines);
    if (jm_read_fixed(&input, 1) % 2) {
        details.cfi = input.next;
        details.cfi_size = jm_bytes_left(&input);
    } else {
        details.step_count = read_steps(&input, steps);
    }
    details.lines = details.line_count ? lines : NULL;
    details.steps = details.step_count ? steps : NULL;
    try_details(range, &details);
    CHECK_SIZE(stats_of(mapper).tool_failures, 0);
    return 0;
}
