/*
 * perf's ELF image: the file that a mapper's code runs from, so that perf takes it for a shared
 * library. Each write leaves a valid file, so the program may be killed at any time.
 *
 * An address in it is its offset. The tables of symbols and names lie between the code, with zeros
 * for room to grow, and move to the end when they are full.
 *
 * Released code becomes traps, in the file too, and perf annotate should show what ran. So each
 * extent of code is followed by a kept copy. perf finds a sample by the segment and by .text, which
 * say where code runs; objdump reads only sections that have contents, which are the copies.
 */
#include "tools/image.h"

#include <stdatomic.h>
#include <stdio.h>

enum {
    GROWTH_SHARE = 4,
    SMALL_TABLE = 128 * JM_KIB, /* below this, moving it costs more than its room does */
    HEADERS_SIZE = sizeof(jm_elf_headers) + JM_IMAGE_EXTENTS * sizeof(jm_elf_section)
};

/*
 * perf takes two functions for one if their files have the same name and they have the same offset.
 * So all files of a process and its forked children draw their offsets from one counter, and have
 * holes where the others' code is.
 */
static atomic_size_t own_offsets_given;
static atomic_size_t *offsets_given = &own_offsets_given;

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

void jm_perf_unshare_offsets(void)
{
    if (offsets_given != &own_offsets_given) {
        own_offsets_given = *offsets_given;
        jm_drop((uintptr_t)offsets_given, jitmem_page_size());
        offsets_given = &own_offsets_given;
    }
}

static size_t headers_end(void)
{
    return jm_round_up(HEADERS_SIZE, jitmem_page_size());
}

static int write_headers(jm_perf_image *image)
{
    static struct {
        jm_elf_headers fixed;
        jm_elf_section kept[JM_IMAGE_EXTENTS];
    } JM_UNALIGNED head;
    head.fixed = jm_elf_headers_for((jm_span){headers_end(), image->size - headers_end()}, true,
                                    image->symbols.span, image->strings.span);
    head.fixed.file.section_count = (uint16_t)(JM_SECTIONS + image->extent_count);
    for (size_t index = 0; index < image->extent_count; index++) {
        jm_span extent = image->extents[index];
        head.kept[index] = jm_elf_kept_code(extent, extent.offset + extent.size);
    }
    return jm_output_write(&image->output, &head,
                           sizeof head.fixed + image->extent_count * sizeof *head.kept, 0);
}

/* Adds count spans to the file, each of least to span->size bytes, and gives the first. */
static int grow(jm_perf_image *image, size_t count, size_t least, jm_span *span)
{
    size_t page = jitmem_page_size(), first = headers_end() + 2 * page;
    size_t limit = jm_file_size_limit();
    span->size = jm_min(
        span->size, jm_round_down((limit - jm_min(limit, first + *offsets_given)) / count, page));
    int error = span->size < least ? -EFBIG : jm_output_prepare(&image->output);
    if (error)
        return error;
    span->offset = first + atomic_fetch_add(offsets_given, count * span->size);
    size_t size = span->offset + count * span->size;
    error = jm_file_grow(image->output.file, image->size, size, false);
    if (!error)
        image->size = size;
    return error;
}

int jm_perf_reserve(jm_perf_image *image, size_t size, size_t *offset)
{
    if (image->extent_count == 0 ||
        size > image->extents[image->extent_count - 1].size - image->used) {
        jm_span extent = {
            0, jm_max(size, jm_round_up(image->total / GROWTH_SHARE, jitmem_page_size()))};
        int error = image->extent_count < JM_IMAGE_EXTENTS ? grow(image, 2, size, &extent) : -EFBIG;
        if (error)
            return error;
        image->extents[image->extent_count++] = extent;
        if ((error = write_headers(image))) {
            image->extent_count--;
            return error;
        }
        image->total += extent.size;
        image->used = 0;
    }
    *offset = image->extents[image->extent_count - 1].offset + image->used;
    image->used += size;
    return 0;
}

bool jm_perf_extend(jm_perf_image *image, size_t offset, size_t size)
{
    jm_span last = image->extents[image->extent_count - 1];
    bool is_next = offset == last.offset + image->used && size <= last.size - image->used;
    image->used += is_next ? size : 0;
    return is_next;
}

void jm_perf_unreserve(jm_perf_image *image, size_t offset, size_t size)
{
    if (offset + size == image->extents[image->extent_count - 1].offset + image->used &&
        jm_output_prepare(&image->output) == 0) {
        jm_file_discard(image->output.file, offset, size);
        image->used -= size;
    }
}

static void close_image(jm_perf_image *image, bool removes)
{
    jm_window_close(&image->kept);
    jm_window_close(&image->symbols.window);
    jm_window_close(&image->strings.window);
    jm_output_close(&image->output, removes);
    jm_heap_free(image->extents);
    *image = (jm_perf_image){0};
}

void jm_perf_close(jm_perf_image *image)
{
    close_image(image, false);
}

static int create(jm_perf_image *image, const char *path)
{
    size_t page = jitmem_page_size();
    jm_perf_close(image); /* the parent's */
    jm_perf_share_offsets();
    /* Both tables start with an empty entry. */
    *image =
        (jm_perf_image){.size = headers_end() + 2 * page,
                        .extents = jm_heap_zeroed(JM_IMAGE_EXTENTS, sizeof(jm_span)),
                        .symbols = {.span = {headers_end(), page}, .used = sizeof(jm_elf_symbol)},
                        .strings = {.span = {headers_end() + page, page}, .used = 1}};
    int error =
        image->extents ? jm_output_open(&image->output, path, JM_OUTPUT_TAKES_TURNS) : -ENOMEM;
    if (!error)
        error = jm_file_grow(image->output.file, 0, image->size, false);
    if (!error)
        error = write_headers(image);
    if (error)
        close_image(image, true);
    return error;
}

int jm_perf_prepare(jm_perf_image *image, const char *name)
{
    static char path[JM_PATH_SIZE];
    static unsigned files_made;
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
    static unsigned char bytes[16 * JM_KIB];
    jm_span old = table->span,
            larger = {0, jm_round_up((least < SMALL_TABLE ? 8 : 2) * least, jitmem_page_size())};
    int error = least < INT32_MAX ? grow(image, 1, larger.size, &larger) : -EFBIG;
    for (size_t done = 0, size; done < table->used && !error; done += size) {
        size = jm_min(sizeof bytes, table->used - done);
        error = jm_file_read(image->output.file, bytes, size, old.offset + done);
        if (!error)
            error = jm_file_write(image->output.file, bytes, size, larger.offset + done);
    }
    table->span = larger;
    if (error || (error = write_headers(image))) {
        table->span = old;
        return error;
    }
    jm_file_discard(image->output.file, old.offset, old.size);
    return 0;
}

static int append(jm_perf_image *image, jm_perf_table *table, const void *bytes, size_t size)
{
    /* Never quite full, so that a table of names ends in a zero whatever was written. */
    int error =
        table->used + size < table->span.size ? 0 : move_table(image, table, table->used + size);
    if (!error)
        error = jm_window_write(&table->window, &image->output, table->span,
                                (jm_span){table->span.offset + table->used, size}, bytes);
    if (!error)
        table->used += size;
    return error;
}

static size_t extent_of(const jm_perf_image *image, jm_span code)
{
    size_t index = image->extent_count - 1;
    while (image->extents[index].offset > code.offset)
        index--;
    return index;
}

int jm_perf_name(jm_perf_image *image, jm_span code, jm_code_symbol *symbol)
{
    if (!symbol->image_name || symbol->image_generation != jm_process_generation()) {
        size_t name = image->strings.used;
        int error = append(image, &image->strings, symbol->name, strlen(symbol->name) + 1);
        if (error)
            return error;
        symbol->image_name = (uint32_t)name;
        symbol->image_generation = jm_process_generation();
    }
    /* objdump wants it in the copy, and a perf from before 2022 finds it by its section. */
    jm_elf_symbol symbols[2] = {jm_elf_function(symbol->image_name, code.offset, code.size)};
    symbols[1] = symbols[0];
    symbols[1].section = (uint16_t)(JM_SECTIONS + extent_of(image, code));
    return append(image, &image->symbols, symbols, sizeof symbols);
}

int jm_perf_keep(jm_perf_image *image, jm_span code, const void *bytes)
{
    jm_span extent = image->extents[extent_of(image, code)];
    code.offset += extent.size;
    extent.offset += extent.size;
    return jm_window_write(&image->kept, &image->output, extent, code, bytes);
}
