/* Plain perf report: code runs from an ELF image, which gets its symbols, frames and lines. */
#include "dwarf/frames.h"
#include "tools/image.h"
#include "tools/search.h"

/* A part of a function, at its place in the image. */
typedef struct part {
    jm_perf_image *image;
    const jm_code_symbol *symbol;
    jm_file_range code;
    size_t skipped;
} part;

static void put_frame(jm_writer *writer, const part *self)
{
    jm_frame frame = jm_frame_at(self->symbol->frame);
    frame.start = self->code.offset;
    frame.size = self->code.size;
    jm_frame_write(writer, &frame, false);
}

static jm_line_unit unit_of(const part *self)
{
    return (jm_line_unit){self->symbol->name, self->symbol->lines, self->code.offset, self->skipped,
                          self->code.size};
}

static int append(const part *self, size_t section, size_t line_offset)
{
    const jm_line_unit unit = unit_of(self);
    jm_writer writer = {0};
    for (int pass = 0; pass < 2; pass++) {
        if (pass && !(writer = (jm_writer){jm_heap_zeroed(writer.size, 1), 0}).bytes)
            return -ENOMEM;
        if (section == JM_FRAMES_SECTION)
            put_frame(&writer, self);
        else if (section == JM_LINE_SECTION)
            jm_debug_line_write(&writer, &unit);
        else
            jm_debug_info_write(&writer, &unit, line_offset);
    }
    int error = jm_perf_append(self->image, section, writer.bytes, writer.size);
    jm_heap_free(writer.bytes);
    return error;
}

int jm_perf_describe(jm_perf_image *image, jm_code_symbol *symbol, jm_file_range code,
                     size_t skipped)
{
    const part self = {image, symbol, code, skipped};
    size_t line_offset = jm_perf_table_of(image, JM_LINE_SECTION)->used;
    int error = jm_perf_name(image, code, symbol);
    if (error || !(symbol->frame || symbol->lines))
        return error;
    if (symbol->frame && !skipped)
        error = append(&self, JM_FRAMES_SECTION, 0);
    if (!error && symbol->lines && !(error = append(&self, JM_LINE_SECTION, 0)))
        error = append(&self, JM_INFO_SECTION, line_offset);
    return error ? error : jm_perf_write_headers(image);
}

int jm_perf_add_to_search(jm_perf_image *image, jm_code_symbol *symbol)
{
    int error = symbol->search_fde ? 0 : jm_search_add(symbol);
    return error ? error : jm_perf_anchor(image, symbol->node.key);
}

static int hear(jm_code_symbol *symbol, const jm_code_event *event, jm_perf_image *image)
{
    jm_bounds whole = {symbol->node.key, symbol->node.key + symbol->size};
    jm_bounds range =
        jm_bounds_common(whole, (jm_bounds){event->address, event->address + event->size});
    bool is_new_here = !symbol->is_in_image || (event->what & JM_CODE_MOVED);
    if (!event->offset || !(is_new_here || (event->what & JM_CODE_CHANGED)))
        return 0;
    symbol->is_in_image |= range.high == whole.high;
    jm_file_range code = {event->offset + (range.low - event->address), range.high - range.low};
    int error = is_new_here ? jm_perf_describe(image, symbol, code, range.low - whole.low) : 0;
    if (!error)
        error = jm_perf_keep(image, code, jm_pointer(range.low));
    return error || !is_new_here || !symbol->frame ? error : jm_perf_add_to_search(image, symbol);
}

static void begin(jm_perf_image *image, const char *name)
{
    jm_perf_share_offsets();
    if (jm_perf_prepare(image, name) == 0)
        jm_search_prepare();
}

static void end(void)
{
    jm_search_end();
    jm_perf_unshare_offsets();
}

const jm_tool jm_tool_perf = {.word = "perf",
                              .flag = JITMEM_TOOL_PERF,
                              .needs = JM_NEEDS_IMAGE | JM_NEEDS_NEW_ADDRESSES,
                              .begin = begin,
                              .hear = hear,
                              .forget = jm_search_remove,
                              .end = end};
