/*
 * jit-PID.dump, in the format that perf inject --jit reads: a header, and then for each function
 * its lines, its frame and its code. Those are one append, since another JIT may write the file
 * too.
 *
 * perf inject makes a file of each function, with the frame after the code, and would map that over
 * the function's neighbours. So only the code is mapped at its address. A function that has a frame
 * is first loaded as a twin, whole and below all code, where perf's libunwind looks for the file's
 * base. Both have one index, and so one file. An entry that moves code would crash perf 7.
 */
#include "dwarf/frames.h"
#include "tools/elf.h"
#include "tools/output.h"
#include "tools/perf/search.h"

#include <stdio.h>

enum { MAGIC = 0x4a695444, FORMAT_VERSION = 1 };
enum { CODE_LOAD = 0, DEBUG_INFO = 2, UNWINDING_INFO = 4 };
enum { NARROW = sizeof(uint32_t), WIDE = sizeof(uint64_t), LARGEST_CODE = 1024 * JM_MIB };

/* perf inject names its files by this number, and other JITs count from 0. */
enum { FIRST_INDEX = 1000000000 };

typedef struct file_header {
    uint32_t magic, version, size, machine, padding, process;
    uint64_t time, flags;
} file_header;

static jm_output dump;
static unsigned process;
static size_t dump_room;
static uint64_t next_index = FIRST_INDEX;

/* perf finds the file by seeing it mapped as code, so the mapping stays for one that comes late. */
static uintptr_t marker;

/* Addresses for twins that were free when we looked. Holding them would count toward RLIMIT_AS. */
static jm_bounds twin_room;

static int write_dump_header(void)
{
    const file_header header = {.magic = MAGIC,
                                .version = FORMAT_VERSION,
                                .size = sizeof header,
                                .machine = jm_own_elf_header().machine,
                                .process = process,
                                .time = jm_nanoseconds()};
    dump_room = 0;
    int error = jm_file_append(dump.file, &header, sizeof header, &dump_room);
    return error ? error
                 : jm_map(&marker, jitmem_page_size(), JM_READ_EXEC, JM_ANYWHERE, dump.file, 0);
}

static void close_dump(void)
{
    jm_output_close(&dump, false);
    if (marker)
        jm_drop(marker, jitmem_page_size());
    marker = 0;
}

static int prepare_dump(void)
{
    static char path[JM_PATH_SIZE];
    if (jm_output_is_ours(&dump))
        return jm_output_prepare(&dump);
    close_dump(); /* the parent's */
    process = jm_process_id();
    const char *directory = jm_chosen_directory();
    snprintf(path, sizeof path, "%s/jit-%u.dump", directory ? directory : "", process);
    int error = directory ? jm_output_open(&dump, path, JM_OUTPUT_APPENDED) : -EEXIST;
    if (error == -EEXIST)
        error = jm_own_file_open(&dump, strrchr(path, '/') + 1, JM_OUTPUT_APPENDED);
    if (error)
        return error;
    error = write_dump_header();
    if (error)
        jm_output_close(&dump, true);
    return error;
}

/* Asking the kernel would take a fifth of an entry's time. */
static unsigned thread_id(void)
{
    static _Thread_local unsigned id, of_process;
    if (of_process != process)
        id = jm_thread_id();
    of_process = process;
    return id;
}

/* 0 if there is no room for size bytes. */
static uintptr_t place_twin(uintptr_t code, size_t size)
{
    enum { LEAST_ROOM = 256 * JM_KIB };
    if (size > jm_bounds_size(twin_room)) {
        const size_t wanted = jm_round_up(size, LEAST_ROOM);
        uintptr_t free;
        if (jm_reserve_below(code, wanted, &free) != 0)
            return 0;
        jm_drop(free, wanted);
        twin_room = jm_bounds_of(free, wanted);
    }
    twin_room.low += size;
    return twin_room.low - size;
}

/* All that is written for one function. */
typedef struct dump_entries {
    const jm_code_symbol *symbol;
    bool is_readable; /* its code is known to be readable, and may be copied */
    uint64_t time;
    uintptr_t twin; /* its address, or 0 */

    size_t whole_size; /* of the code and its frame, in perf's file; writing them sets it */
} dump_entries;

static size_t begin_dump_entry(jm_writer *writer, const dump_entries *self, uint32_t kind)
{
    const uint32_t head[] = {kind, 0};
    size_t start = writer->size;
    jm_put(writer, head, sizeof head);
    jm_put(writer, &self->time, WIDE);
    return start;
}

static void end_dump_entry(const jm_writer *writer, size_t start, size_t missing)
{
    const uint32_t size = (uint32_t)(writer->size - start + missing);
    jm_put_at(writer, start + NARROW, &size, sizeof size);
}

static void put_debug_entry(jm_writer *writer, uintptr_t address, const jitmem_line *row)
{
    jm_put_fixed(writer, address, WIDE);
    jm_put_fixed(writer, row->line, NARROW);
    jm_put(writer, NULL, NARROW);
    jm_put_text(writer, row->file);
}

static void put_debug_info(jm_writer *writer, const dump_entries *self)
{
    const jm_code_symbol *symbol = self->symbol;
    size_t start = begin_dump_entry(writer, self, DEBUG_INFO);
    jm_put_fixed(writer, symbol->node.key, WIDE);
    size_t count_offset = writer->size;
    uint64_t count = 1;
    jm_put(writer, NULL, sizeof count);
    jm_row_reader rows = jm_rows_of(symbol->lines);
    for (; jm_rows_next(&rows); count++)
        put_debug_entry(writer, symbol->node.key + rows.row.offset, &rows.row);
    /* perf ends the last line where it begins. */
    put_debug_entry(writer, symbol->node.key + symbol->size, &rows.row);
    jm_put_at(writer, count_offset, &count, sizeof count);
    end_dump_entry(writer, start, 0);
}

static void put_search_entry(jm_writer *writer, size_t distance)
{
    jm_put_fixed(writer, (uint32_t)INT32_MIN, NARROW);
    jm_put_fixed(writer, distance, NARROW);
}

/*
 * One FDE is for readers of perf's file. The table leads libunwind to one with the real address.
 * From version 6.3 on, perf leaves the code's offset in its file out of the table's address, and so
 * finds the table that much further on.
 */
static void put_unwinding_info(jm_writer *writer, dump_entries *self, bool is_mapped)
{
    enum { CODE_OFFSET = 0x80 };
    jm_frame frame = jm_frame_at(self->symbol->frame), relative = frame;
    size_t start = begin_dump_entry(writer, self, UNWINDING_INFO), sizes_offset = writer->size;
    size_t code_size = jm_round_up(self->symbol->size, WIDE);
    jm_put(writer, NULL, 3 * (size_t)WIDE);
    jm_writer data = {writer->bytes ? writer->bytes + writer->size : NULL, 0};
    relative.start = -code_size;
    jm_frame_write(&data, &relative, true);
    size_t fde = jm_frame_write(&data, &frame, false);
    jm_put(&data, NULL, WIDE);
    size_t header = data.size;
    jm_search_header_write(&data, -(header + NARROW), 1);
    put_search_entry(&data, fde - header);
    jm_put(&data, NULL, CODE_OFFSET - 2 * NARROW);
    put_search_entry(&data, fde - header - CODE_OFFSET);
    const uint64_t sizes[] = {data.size, data.size - header, is_mapped ? data.size : 0};
    jm_put_at(writer, sizes_offset, sizes, sizeof sizes);
    writer->size += data.size;
    end_dump_entry(writer, start, 0);
    self->whole_size = jm_round_up(code_size + data.size, WIDE);
}

/* The caller adds the code. */
static void put_code_load(jm_writer *writer, const dump_entries *self, uintptr_t address)
{
    const jm_code_symbol *symbol = self->symbol;
    const uint32_t ids[] = {process, thread_id()};
    const uint64_t load[] = {address, address, symbol->size, next_index};
    size_t start = begin_dump_entry(writer, self, CODE_LOAD);
    jm_put(writer, ids, sizeof ids);
    jm_put(writer, load, sizeof load);
    jm_put_text(writer, symbol->name);
    end_dump_entry(writer, start, symbol->size);
}

static void put_dump_entries(jm_writer *writer, dump_entries *self)
{
    const jm_code_symbol *symbol = self->symbol;
    if (self->twin) {
        put_unwinding_info(writer, self, true);
        put_code_load(writer, self, self->twin);
        jm_put(writer, NULL, symbol->size);
    }
    if (symbol->lines)
        put_debug_info(writer, self);
    if (symbol->frame)
        put_unwinding_info(writer, self, false);
    put_code_load(writer, self, symbol->node.key);
    if (self->is_readable)
        jm_put(writer, jm_pointer(symbol->node.key), symbol->size);
}

/* The kernel reads the code, and so a page that cannot be read is an error and no fault. */
static int append_in_parts(const dump_entries *self, const unsigned char *bytes, size_t size)
{
    size_t old_size = 0;
    int error = jm_file_size(dump.file, &old_size);
    if (error)
        return error;
    error = jm_file_append(dump.file, bytes, size, &dump_room);
    if (!error)
        error = jm_file_append(dump.file, jm_pointer(self->symbol->node.key), self->symbol->size,
                               &dump_room);
    if (error) {
        jm_file_cut(dump.file, old_size);
        dump_room = 0;
    }
    return error;
}

/* perf inject passes over anonymous memory and memfds. Any other mapping hides earlier entries. */
static bool hides_entries(const jm_code_event *event)
{
    return (event->what & JM_CODE_REMAPPED) && event->source == &jm_backend_source &&
           !jm_backend_get()->is_memfd;
}

static int dump_function(jm_code_symbol *symbol, const jm_code_event *event)
{
    static unsigned char small[2 * JM_LONGEST_SYMBOL];
    if (!(event->what & (JM_CODE_NEW | JM_CODE_INHERITED)) && !hides_entries(event))
        return 0;
    if (symbol->size > LARGEST_CODE)
        return -EFBIG;
    int error = prepare_dump();
    if (error)
        return error;
    dump_entries self = {.symbol = symbol,
                         .is_readable =
                             !(event->what & JM_CODE_ADOPTED) &&
                             jm_bounds_hold(event->range, symbol->node.key, symbol->size),
                         .time = jm_nanoseconds()};
    if (symbol->frame) {
        put_unwinding_info(&(jm_writer){0}, &self, true);
        self.twin = place_twin(symbol->node.key, self.whole_size);
    }
    jm_writer writer = {0};
    put_dump_entries(&writer, &self);
    const size_t size = writer.size;
    unsigned char *bytes = writer.size <= sizeof small ? small : jm_heap_zeroed(writer.size, 1);
    if (!bytes)
        return -ENOMEM;
    put_dump_entries(&(jm_writer){bytes, 0}, &self);
    if (self.is_readable)
        error = jm_file_append(dump.file, bytes, size, &dump_room);
    else
        error = append_in_parts(&self, bytes, size);
    next_index++;
    if (bytes != small)
        jm_heap_free(bytes);
    return symbol->frame && !self.twin ? -ENOMEM : error;
}

static void begin_dump(const jm_code_owner *owner)
{
    (void)owner;
    prepare_dump();
}

static void ask_for_dump(jm_needs *needs)
{
    if (!jm_backend_get()->is_memfd)
        needs->wants_anonymous = true;
}

const jm_tool jm_tool_jitdump = {.word = "jitdump",
                                 .flag = JITMEM_TOOL_JITDUMP,
                                 .ask = ask_for_dump,
                                 .begin = begin_dump,
                                 .hear = dump_function,
                                 .end = close_dump};
