/*
 * perf's ELF image: the file that a mapper's code runs from, so that perf takes it for a shared
 * library.
 *
 * An address in it is its offset, and its one code section covers all but the first page. The
 * tables of symbols and names lie between the code, with zeros for room to grow, and move to the
 * end when they are full. Each write leaves a valid file, so the program may be killed at any time.
 */
#include "tools/perf.h"

#include <stdatomic.h>
#include <stdio.h>

enum { HEAD_PAGES = 3, LARGEST_EXTENT = 16 * JM_MIB };

/*
 * perf takes two functions for one if their files have the same name and they have the same offset.
 * So all files of a process and its forked children draw their offsets from one counter, and have
 * holes where the others' code is.
 */
static atomic_size_t own_offsets_given;
static atomic_size_t *offsets_given = &own_offsets_given;

/* Images take turns with one descriptor. */
static jm_perf_image *current;

static void take_turn(jm_perf_image *image)
{
    if (current && current != image)
        jm_output_suspend(&current->output);
    current = image;
}

static int write_headers(const jm_perf_image *image)
{
    size_t page = jitmem_page_size();
    jm_elf_headers headers = jm_elf_headers_for((jm_span){page, image->size - page}, true,
                                                image->symbols.span, image->strings.span);
    return jm_file_write(image->output.file, &headers, sizeof headers, 0);
}

void jm_perf_share_offsets(void)
{
    uintptr_t shared;
    if (offsets_given == &own_offsets_given &&
        jm_map_shared(&shared, jitmem_page_size(), JM_READ_WRITE, JM_ANYWHERE, JM_NO_FILE, 0) ==
            0) {
        offsets_given = jm_pointer(shared);
        *offsets_given = own_offsets_given;
    }
}

static void end(void)
{
    if (offsets_given != &own_offsets_given) {
        own_offsets_given = *offsets_given;
        jm_drop((uintptr_t)offsets_given, jitmem_page_size());
        offsets_given = &own_offsets_given;
    }
}

static int resize(jm_perf_image *image, size_t size)
{
    size_t old_size = image->size;
    image->size = size;
    int error = jm_file_grow(image->output.file, old_size, size, false);
    if (!error)
        error = write_headers(image);
    if (error)
        image->size = old_size;
    return error;
}

int jm_perf_reserve(jm_perf_image *image, size_t size, size_t *offset)
{
    if (size > image->size - image->used) {
        size_t first = HEAD_PAGES * jitmem_page_size();
        size_t limit = jm_round_down(jm_file_size_limit(), jitmem_page_size());
        size_t left = limit - jm_min(limit, first + *offsets_given);
        if (size > left)
            return -EFBIG;
        size_t extent = jm_min(jm_max(size, jm_min(image->total, LARGEST_EXTENT)), left);
        size_t start = first + atomic_fetch_add(offsets_given, extent);
        int error = resize(image, start + extent);
        if (error)
            return error;
        image->used = start;
    }
    *offset = image->used;
    image->used += size;
    image->total += size;
    return 0;
}

static int create(jm_perf_image *image, const char *path)
{
    size_t page = jitmem_page_size();
    jm_perf_share_offsets();
    int error = jm_output_open(&image->output, path, false);
    if (error)
        return error;
    /* Both tables start with an empty entry. */
    image->symbols = (jm_perf_table){{page, page}, sizeof(jm_elf_symbol)};
    image->strings = (jm_perf_table){{2 * page, page}, 1};
    image->size = image->total = 0;
    image->used = HEAD_PAGES * page;
    error = resize(image, image->used);
    if (error)
        jm_output_close(&image->output, true);
    return error;
}

int jm_perf_prepare(jm_perf_image *image, const char *name)
{
    static char path[JM_PATH_SIZE];
    static unsigned files_made;
    take_turn(image);
    if (jm_output_is_ours(&image->output))
        return jm_output_prepare(&image->output);
    const char *directory;
    int error = jm_own_directory(&directory);
    if (error)
        return error;
    /* perf shows the file's name, and mappers may share one, so each has a directory. */
    size_t length = (size_t)snprintf(path, sizeof path, "%s/%u", directory, ++files_made);
    error = jm_directory_make(path);
    if (error)
        return error;
    bool is_special = strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
    snprintf(path + length, sizeof path - length, "/%s%s", name, is_special ? "_" : "");
    error = create(image, path);
    path[length] = '\0';
    if (error)
        jm_directory_remove(path);
    return error;
}

static int move_table(jm_perf_image *image, jm_perf_table *table, size_t least)
{
    jm_span old = table->span;
    jm_span larger = {0, jm_round_up(2 * least, jitmem_page_size())};
    unsigned char *bytes = least < INT32_MAX ? jm_heap_zeroed(table->used, 1) : NULL;
    int error = bytes ? jm_perf_reserve(image, larger.size, &larger.offset) : -ENOMEM;
    if (!error)
        error = jm_file_read(image->output.file, bytes, table->used, old.offset);
    if (!error)
        error = jm_file_write(image->output.file, bytes, table->used, larger.offset);
    jm_heap_free(bytes);
    if (!error) {
        table->span = larger;
        error = write_headers(image);
    }
    if (error)
        table->span = old;
    return error;
}

static int append(jm_perf_image *image, jm_perf_table *table, const void *bytes, size_t size)
{
    /* Never quite full, so that a table of names ends in a zero whatever was written. */
    int error =
        table->used + size < table->span.size ? 0 : move_table(image, table, table->used + size);
    if (!error)
        error = jm_file_write(image->output.file, bytes, size, table->span.offset + table->used);
    if (!error)
        table->used += size;
    return error;
}

static int hear(jm_code_symbol *symbol, const jm_code_event *event, jm_perf_image *image)
{
    uintptr_t last = symbol->node.key + symbol->size;
    uintptr_t low = jm_max(symbol->node.key, event->address);
    uintptr_t high = jm_min(last, event->address + event->size);
    if (!event->offset || (symbol->is_in_image && !(event->what & JM_CODE_MOVED)))
        return 0;
    symbol->is_in_image |= high == last;
    jm_elf_symbol entry =
        jm_elf_function(image->strings.used, event->offset + (low - event->address), high - low);
    take_turn(image);
    int error = jm_output_prepare(&image->output);
    if (!error)
        error = append(image, &image->strings, symbol->name, strlen(symbol->name) + 1);
    return error ? error : append(image, &image->symbols, &entry, sizeof entry);
}

void jm_perf_close(jm_perf_image *image)
{
    jm_output_close(&image->output, false);
    if (current == image)
        current = NULL;
}

const jm_tool jm_tool_perf = {
    .word = "perf", .flag = JITMEM_TOOL_PERF, .needs = JM_NEEDS_IMAGE, .hear = hear, .end = end};
