/* Checks and cleans what another process says of a function, by the library's own rules. */
#include "cli/details.h"

#include "base/text.h"

#include <stdlib.h>

const char *keep_text(arena *memory, jm_reader text, size_t longest)
{
    static char raw[JM_LONGEST_SYMBOL + JM_LONGEST_CHARACTER];
    const size_t length = jm_min(jm_bytes_left(&text), sizeof raw - 1);
    if (length)
        memcpy(raw, text.next, length);
    raw[length] = '\0';
    const size_t capacity = jm_min(strlen(raw), longest) + 1;
    char *clean = arena_take(memory, capacity);
    jm_text_clean(clean, capacity, raw, "");
    return clean;
}

uintptr_t keep_frame(arena *memory, const jm_frame *frame)
{
    jm_writer writer = {0};
    jm_frame_write(&writer, frame, false);
    writer = (jm_writer){arena_take(memory, writer.size), 0};
    return (uintptr_t)writer.bytes + jm_frame_write(&writer, frame, false);
}

bool keep_lines(arena *memory, jm_reader rows, jm_description *code)
{
    jitmem_line *lines = NULL;
    size_t count = 0;
    jm_row_reader reader = {.rest = rows, .row.file = ""};
    for (; jm_rows_next(&reader); count++) {
        lines = grow(lines, count, sizeof *lines);
        lines[count] = reader.row;
    }
    jm_writer writer = {0};
    const bool is_right =
        !reader.rest.has_failed && jm_lines_write(&writer, lines, count, code->size) == 0;
    if (is_right && count > 0) {
        writer = (jm_writer){arena_take(memory, writer.size), 0};
        jm_lines_write(&writer, lines, count, code->size);
        code->lines = (const jm_lines *)writer.bytes;
    }
    free(lines);
    return is_right;
}
