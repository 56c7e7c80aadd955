/* Plain perf report: code runs from the perf file, which gets its symbols, frames and lines. */
#include "dwarf/frames.h"
#include "tools/perf/owners.h"
#include "tools/perf/places.h"
#include "tools/perf/search.h"

/* A part of a function, at its place in the perf file. */
typedef struct placed_part {
    jm_perf_file *perf;
    const jm_code_symbol *symbol;
    jm_file_range code;
    size_t skipped;     /* the function's bytes before it */
    size_t line_offset; /* of its lines in their section */
} placed_part;

static void put_for_section(jm_writer *writer, const placed_part *self, size_t section)
{
    const jm_line_unit unit = {self->symbol->name, self->symbol->lines, self->code.offset,
                               self->skipped, self->code.size};
    if (section == JM_LINE_SECTION) {
        jm_debug_line_write(writer, &unit);
    } else if (section == JM_INFO_SECTION) {
        jm_debug_info_write(writer, &unit, self->line_offset);
    } else {
        jm_frame frame = jm_frame_at(self->symbol->frame);
        frame.start = self->code.offset;
        frame.size = self->code.size;
        jm_frame_write(writer, &frame, false);
    }
}

static int append_to_section(const placed_part *self, size_t section)
{
    jm_writer measured = {0};
    put_for_section(&measured, self, section);
    unsigned char *bytes = jm_heap_zeroed(measured.size, 1);
    if (!bytes)
        return -ENOMEM;
    put_for_section(&(jm_writer){bytes, 0}, self, section);
    int error = jm_perf_append(self->perf, section, bytes, measured.size);
    jm_heap_free(bytes);
    return error;
}

/* Gives a place the name, frame and lines of a function, or of its part after skipped bytes. */
static int describe_place(jm_perf_file *perf, jm_code_symbol *symbol, jm_file_range code,
                          size_t skipped)
{
    const placed_part self = {perf, symbol, code, skipped,
                              jm_perf_table_of(perf, JM_LINE_SECTION)->used};
    int error = jm_perf_name(perf, code, symbol);
    if (error || !(symbol->frame || symbol->lines))
        return error;
    if (symbol->frame && !skipped)
        error = append_to_section(&self, JM_FRAMES_SECTION);
    if (!error && symbol->lines)
        error = append_to_section(&self, JM_LINE_SECTION);
    if (!error && symbol->lines)
        error = append_to_section(&self, JM_INFO_SECTION);
    return error ? error : jm_perf_write_headers(perf);
}

static int add_to_search(jm_perf_file *perf, jm_code_symbol *symbol)
{
    int error = symbol->search_fde ? 0 : jm_search_add(symbol);
    return error ? error : jm_perf_anchor(perf, symbol->node.key);
}

/* For a part of a function whose places are consecutive. */
static int write_placed_part(jm_code_symbol *symbol, jm_bounds run, size_t offset, bool is_new_here)
{
    jm_perf_file *perf = jm_places_at(run.low)->perf;
    const jm_file_range code = {offset, jm_bounds_size(run)};
    int error = is_new_here ? describe_place(perf, symbol, code, run.low - symbol->node.key) : 0;
    if (!error)
        error = jm_perf_keep(perf, code, jm_pointer(run.low));
    if (!error && is_new_here && symbol->frame)
        error = add_to_search(perf, symbol);
    return error;
}

static int write_function_parts(jm_code_symbol *symbol, jm_bounds range, bool is_new_here)
{
    int error = 0;
    for (jm_bounds run; range.low < range.high && !error; range.low = run.high) {
        size_t offset;
        run = jm_places_run(range, &offset);
        if (!offset)
            continue;
        symbol->is_in_perf_file |= run.high == jm_symbol_range(symbol).high;
        error = write_placed_part(symbol, run, offset, is_new_here);
    }
    return error;
}

/* Fails if a new function cannot have its name in the file. */
static int admit_to_perf_file(jm_code_symbol *symbol)
{
    jm_places *places = jm_places_at(symbol->node.key);
    if (!places || !places->is_fixed)
        return 0;
    int error = jm_places_claim(places, jm_symbol_range(symbol));
    if (error)
        symbol->tools &= ~JITMEM_TOOL_PERF;
    return error;
}

static int name_for_perf(jm_code_symbol *symbol, const jm_code_event *event)
{
    const jm_bounds range = jm_bounds_common(jm_symbol_range(symbol), event->range);
    if (event->what & JM_CODE_REMAPPED) {
        if (event->source != &jm_perf_source)
            return 0;
        return write_function_parts(symbol, jm_bounds_common(range, jm_perf_latest_move()), true);
    }
    if (symbol->is_in_perf_file && !(event->what & JM_CODE_CHANGED))
        return 0;
    const bool is_new = event->what & JM_CODE_NEW;
    int error = is_new ? admit_to_perf_file(symbol) : 0;
    if (!error)
        error = write_function_parts(symbol, range, !symbol->is_in_perf_file);
    if (error || !is_new)
        return error;
    bool is_placed = jm_place_offset(jm_place_at(range.low)) != 0;
    return is_placed || jm_page_is_zero(jm_pages_around(range).low) ? 0 : -ENOSPC;
}

static void ask_for_perf(jm_needs *needs)
{
    needs->source = &jm_perf_source;
    needs->source_audience = JITMEM_TOOL_PERF;
    needs->delays_reuse = true;
}

static void begin_perf(const jm_code_owner *owner)
{
    jm_perf_file *perf = jm_perf_file_of(owner);
    if (perf && jm_perf_prepare(perf, owner->name) == 0)
        jm_search_prepare();
}

static void end_perf(void)
{
    jm_search_end();
    jm_perf_files_end();
}

const jm_tool jm_tool_perf = {.word = "perf",
                              .flag = JITMEM_TOOL_PERF,
                              .ask = ask_for_perf,
                              .begin = begin_perf,
                              .hear = name_for_perf,
                              .forget = jm_search_remove,
                              .owner_gone = jm_perf_file_drop,
                              .end = end_perf};
