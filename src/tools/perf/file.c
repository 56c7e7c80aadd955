/*
 * The perf file: an ELF file that a mapper's code runs from, so that perf takes it for a shared
 * library. Each write leaves a valid file, so the program may be killed at any time.
 *
 * An address in it is its offset. The tables of symbols and names lie between the code, with zeros
 * for room to grow, and move to the end when they are full.
 *
 * Released code becomes traps, in the file too, and perf annotate should show what ran. So each
 * extent of code is followed by a kept copy. perf finds a sample by the segment and by .text, which
 * say where code runs; objdump reads only sections that have contents, which are the copies.
 */
#include "tools/perf/file.h"

#include "tools/perf/search.h"

enum {
    GROWTH_SHARE = 4,
    SMALL_TABLE = 128 * JM_KIB, /* below this, moving it costs more than its room does */
    SMALL_SECTIONS = sizeof(jm_elf_headers) + JM_PERF_EXTENTS * sizeof(jm_elf_section),
    HEADERS_SIZE = SMALL_SECTIONS + JM_PATH_SIZE + 256
};

static size_t headers_end(void)
{
    return jm_round_up(HEADERS_SIZE, jitmem_page_size());
}

static jm_file_range since(const jm_writer *writer, size_t start)
{
    return (jm_file_range){SMALL_SECTIONS + start, writer->size - start};
}

/* The sections that never change. */
static void put_small_sections(jm_writer *writer, const jm_perf_file *perf, jm_file_range *spans)
{
    /* perf record keeps a copy of a file that has a build id. */
    jm_elf_build_id_write(writer, &perf->build_id);
    spans[JM_BUILD_ID_SECTION] = since(writer, 0);

    /* That copy may be from an earlier recording, and perf prefers a linked file to it. */
    size_t start = writer->size;
    jm_put_text(writer, perf->output.path);
    jm_put_padding(writer, start, sizeof(uint32_t));
    jm_put(writer, NULL, sizeof(uint32_t));
    spans[JM_DEBUG_LINK_SECTION] = since(writer, start);

    start = writer->size;
    jm_search_header_write(writer, 0, JM_SEARCH_ENTRIES);
    spans[JM_SEARCH_SECTION] = since(writer, perf->anchor ? start : writer->size);

    start = writer->size;
    jm_debug_abbrev_write(writer);
    spans[JM_ABBREV_SECTION] = since(writer, spans[JM_INFO_SECTION].size ? start : writer->size);
}

int jm_perf_write_headers(jm_perf_file *perf)
{
    static struct {
        jm_elf_headers fixed;
        jm_elf_section kept[JM_PERF_EXTENTS];
    } JM_UNALIGNED head;
    jm_file_range spans[JM_SECTIONS] = {
        [JM_TEXT_SECTION] = {headers_end(), perf->size - headers_end()}};
    for (size_t section = JM_SYMBOLS_SECTION; section <= JM_INFO_SECTION; section++) {
        const jm_perf_table *table = jm_perf_table_of(perf, section);
        spans[section] = (jm_file_range){
            table->span.offset, section <= JM_STRINGS_SECTION ? table->span.size : table->used};
    }
    put_small_sections(&(jm_writer){0}, perf, spans);
    jm_elf_headers_fill(&head.fixed, spans, true);
    if (perf->anchor)
        head.fixed.sections[JM_SEARCH_SECTION].address = jm_search_header_address() - perf->anchor;
    head.fixed.file.section_count = (uint16_t)(JM_SECTIONS + perf->extent_count);
    for (size_t index = 0; index < perf->extent_count; index++) {
        jm_file_range extent = perf->extents[index];
        head.kept[index] = jm_elf_code(extent, extent.offset + extent.size);
    }
    return jm_output_write(&perf->output, &head,
                           sizeof head.fixed + perf->extent_count * sizeof *head.kept, 0);
}

/* The file's headers depend on where its anchor is, so that never moves. */
int jm_perf_anchor(jm_perf_file *perf, uintptr_t code)
{
    if (perf->is_anchored)
        return 0;
    uintptr_t address = perf->anchor;
    int error = jm_output_prepare(&perf->output);
    if (error)
        return error;
    const size_t page = jitmem_page_size();
    if (address)
        error = jm_map(&address, page, JITMEM_NONE, JM_IF_FREE, JM_NO_FILE, 0);
    else
        error = jm_reserve_below(code, page, &address);
    if (error)
        return error;
    error = jm_map_shared(&address, page, JITMEM_READ, JM_REPLACE, perf->output.file, 0);
    if (error) {
        jm_drop(address, page);
        return error;
    }
    perf->anchor = address;
    perf->is_anchored = true;
    return jm_perf_write_headers(perf);
}

/* Adds count spans to the file, each of least to span->size bytes, and gives the first. */
static int grow(jm_perf_file *perf, size_t count, size_t least, jm_file_range *span)
{
    const size_t limit = jm_file_size_limit(), room = limit - jm_min(limit, perf->size);
    span->size = jm_min(span->size, jm_round_down(room / count, jitmem_page_size()));
    if (span->size < least)
        return -EFBIG;
    int error = jm_output_prepare(&perf->output);
    if (error)
        return error;
    span->offset = perf->size;
    size_t size = span->offset + count * span->size;
    error = jm_file_grow(perf->output.file, perf->size, size, false);
    if (!error)
        perf->size = size;
    return error;
}

static int add_code_extent(jm_perf_file *perf, size_t least)
{
    if (perf->extent_count == JM_PERF_EXTENTS)
        return -EFBIG;
    const size_t usual = jm_round_up(perf->total / GROWTH_SHARE, jitmem_page_size());
    jm_file_range extent = {0, jm_max(least, usual)};
    int error = grow(perf, 2, least, &extent);
    if (error)
        return error;
    perf->extents[perf->extent_count++] = extent;
    error = jm_perf_write_headers(perf);
    if (error) {
        perf->extent_count--;
        return error;
    }
    perf->total += extent.size;
    perf->used = 0;
    return 0;
}

int jm_perf_reserve(jm_perf_file *perf, size_t size, size_t *offset)
{
    if (perf->extent_count == 0 || size > perf->extents[perf->extent_count - 1].size - perf->used) {
        int error = add_code_extent(perf, size);
        if (error)
            return error;
    }
    *offset = perf->extents[perf->extent_count - 1].offset + perf->used;
    perf->used += size;
    return 0;
}

bool jm_perf_extend(jm_perf_file *perf, size_t offset, size_t size)
{
    jm_file_range last = perf->extents[perf->extent_count - 1];
    bool is_next = offset == last.offset + perf->used && size <= last.size - perf->used;
    perf->used += is_next ? size : 0;
    return is_next;
}

void jm_perf_unreserve(jm_perf_file *perf, size_t offset, size_t size)
{
    if (offset + size != perf->extents[perf->extent_count - 1].offset + perf->used)
        return;
    if (jm_output_prepare(&perf->output) != 0)
        return;
    jm_file_discard(perf->output.file, offset, size);
    perf->used -= size;
}

void jm_perf_unmap(jm_perf_file *perf)
{
    jm_window_close(&perf->kept);
    for (size_t section = JM_SYMBOLS_SECTION; section <= JM_INFO_SECTION; section++)
        jm_window_close(&jm_perf_table_of(perf, section)->window);
    if (perf->is_anchored)
        jm_drop(perf->anchor, jitmem_page_size());
    perf->is_anchored = false;
}

void jm_perf_close(jm_perf_file *perf)
{
    jm_perf_unmap(perf);
    jm_output_close(&perf->output, perf->extent_count == 0 && jm_output_is_ours(&perf->output));
    jm_heap_free(perf->extents);
    *perf = (jm_perf_file){0};
}

static int fill_new_file(jm_perf_file *perf)
{
    static unsigned char small[HEADERS_SIZE - SMALL_SECTIONS];
    jm_writer writer = {small, 0};
    perf->build_id = jm_new_build_id(perf->output.path);
    put_small_sections(&writer, perf, (jm_file_range[JM_SECTIONS]){{0}});
    int error = jm_file_grow(perf->output.file, 0, perf->size, false);
    if (!error)
        error = jm_file_write(perf->output.file, small, writer.size, SMALL_SECTIONS);
    return error ? error : jm_perf_write_headers(perf);
}

int jm_perf_prepare(jm_perf_file *perf, const char *name)
{
    if (jm_output_is_ours(&perf->output))
        return jm_output_prepare(&perf->output);
    size_t page = jitmem_page_size();
    jm_perf_close(perf); /* the parent's */
    /* The tables of symbols and of their names start with an empty entry. */
    *perf =
        (jm_perf_file){.size = jm_max(headers_end() + 2 * page, JM_FIRST_CODE_OFFSET),
                       .extents = jm_heap_zeroed(JM_PERF_EXTENTS, sizeof(jm_file_range)),
                       .tables = {{.span = {headers_end(), page}, .used = sizeof(jm_elf_symbol)},
                                  {.span = {headers_end() + page, page}, .used = 1}}};
    int error = perf->extents ? 0 : -ENOMEM;
    if (!error)
        error = jm_own_file_open(&perf->output, name, JM_OUTPUT_TAKES_TURNS);
    if (!error)
        error = fill_new_file(perf);
    if (error)
        jm_perf_close(perf);
    return error;
}

static int move_table(jm_perf_file *perf, jm_perf_table *table, size_t least)
{
    static unsigned char bytes[16 * JM_KIB];
    if (least >= INT32_MAX)
        return -EFBIG;
    const jm_file_range old = table->span;
    const size_t growth = least < SMALL_TABLE ? 8 : 2;
    jm_file_range larger = {0, jm_round_up(growth * least, jitmem_page_size())};
    int error = grow(perf, 1, larger.size, &larger);
    for (size_t done = 0, size; done < table->used && !error; done += size) {
        size = jm_min(sizeof bytes, table->used - done);
        error = jm_file_read(perf->output.file, bytes, size, old.offset + done);
        if (!error)
            error = jm_file_write(perf->output.file, bytes, size, larger.offset + done);
    }
    table->span = larger;
    if (!error)
        error = jm_perf_write_headers(perf);
    if (error) {
        table->span = old;
        return error;
    }
    if (old.size)
        jm_file_discard(perf->output.file, old.offset, old.size);
    return 0;
}

int jm_perf_append(jm_perf_file *perf, size_t section, const void *bytes, size_t size)
{
    jm_perf_table *table = jm_perf_table_of(perf, section);
    int error = 0;
    /* A table is never quite full, so that one of names ends in a zero whatever was written. */
    if (table->used + size >= table->span.size)
        error = move_table(perf, table, table->used + size);
    if (!error)
        error = jm_window_write(&table->window, &perf->output, table->span,
                                (jm_file_range){table->span.offset + table->used, size}, bytes);
    if (!error)
        table->used += size;
    return error;
}

static size_t extent_of(const jm_perf_file *perf, jm_file_range code)
{
    size_t index = perf->extent_count - 1;
    while (perf->extents[index].offset > code.offset)
        index--;
    return index;
}

int jm_perf_name(jm_perf_file *perf, jm_file_range code, jm_code_symbol *symbol)
{
    if (!symbol->perf_name || symbol->perf_generation != jm_process_generation()) {
        size_t name = jm_perf_table_of(perf, JM_STRINGS_SECTION)->used;
        int error =
            jm_perf_append(perf, JM_STRINGS_SECTION, symbol->name, strlen(symbol->name) + 1);
        if (error)
            return error;
        symbol->perf_name = (uint32_t)name;
        symbol->perf_generation = jm_process_generation();
    }
    /* objdump wants the symbol in the copy, and a perf from before 2022 finds it by its section. */
    const jm_elf_symbol symbols[] = {
        jm_elf_function(symbol->perf_name, code, JM_TEXT_SECTION),
        jm_elf_function(symbol->perf_name, code, JM_SECTIONS + extent_of(perf, code))};
    return jm_perf_append(perf, JM_SYMBOLS_SECTION, symbols, sizeof symbols);
}

int jm_perf_keep(jm_perf_file *perf, jm_file_range code, const void *bytes)
{
    jm_file_range extent = perf->extents[extent_of(perf, code)];
    code.offset += extent.size;
    extent.offset += extent.size;
    return jm_window_write(&perf->kept, &perf->output, extent, code, bytes);
}
