/*
 * The ELF file that a mapper's code runs from, so that perf takes it for a shared library.
 *
 * An address in it is its offset, and its one code section covers all but the first page. The
 * tables of symbols and names lie between the code, with zeros for room to grow, and move to the
 * end when they are full. Each write leaves a valid file, so the program may be killed at any time.
 */
#include "symbols/symbols.h"

#include <errno.h>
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

static int write_headers(const jm_codefile *file)
{
    size_t page = jitmem_page_size();
    jm_elf_headers headers = jm_elf_headers_for((jm_span){page, file->size - page}, true,
                                                file->symbols.span, file->strings.span);
    return jm_file_write(file->output.held.file, &headers, sizeof headers, 0);
}

void jm_codefile_share_offsets(void)
{
    uintptr_t shared;
    if (offsets_given == &own_offsets_given &&
        jm_map_shared(&shared, jitmem_page_size(), JM_READ_WRITE, JM_ANYWHERE, JM_NO_FILE) == 0) {
        offsets_given = jm_pointer(shared);
        *offsets_given = own_offsets_given;
    }
}

void jm_codefile_unshare_offsets(void)
{
    if (offsets_given != &own_offsets_given) {
        own_offsets_given = *offsets_given;
        jm_drop((uintptr_t)offsets_given, jitmem_page_size());
        offsets_given = &own_offsets_given;
    }
}

static int resize(jm_codefile *file, size_t size)
{
    size_t old_size = file->size;
    file->size = size;
    int error = jm_file_grow(file->output.held.file, old_size, size, false);
    if (!error)
        error = write_headers(file);
    if (error)
        file->size = old_size;
    return error;
}

int jm_codefile_reserve(jm_codefile *file, size_t size, size_t *offset)
{
    if (size > file->size - file->used) {
        size_t first = HEAD_PAGES * jitmem_page_size();
        size_t limit = jm_round_down(jm_file_size_limit(), jitmem_page_size());
        size_t left = limit - jm_min(limit, first + *offsets_given);
        if (size > left)
            return -EFBIG;
        size_t extent = jm_min(jm_max(size, jm_min(file->total, LARGEST_EXTENT)), left);
        size_t start = first + atomic_fetch_add(offsets_given, extent);
        int error = resize(file, start + extent);
        if (error)
            return error;
        file->used = start;
    }
    *offset = file->used;
    file->used += size;
    file->total += size;
    return 0;
}

static int create(jm_codefile *file, const char *path)
{
    size_t page = jitmem_page_size();
    jm_codefile_share_offsets();
    int error = jm_output_open(&file->output, path, false);
    if (error)
        return error;
    /* Both tables start with an empty entry. */
    file->symbols = (jm_table){{page, page}, sizeof(jm_elf_symbol)};
    file->strings = (jm_table){{2 * page, page}, 1};
    file->size = file->total = 0;
    file->used = HEAD_PAGES * page;
    error = resize(file, file->used);
    if (error)
        jm_output_close(&file->output, true);
    return error;
}

int jm_codefile_prepare(jm_codefile *file, const char *name)
{
    static char path[JM_PATH_SIZE];
    static unsigned files_made;
    if (jm_output_is_ours(&file->output))
        return jm_output_prepare(&file->output);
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
    error = create(file, path);
    path[length] = '\0';
    if (error)
        jm_directory_remove(path);
    return error;
}

static int move_table(jm_codefile *file, jm_table *table, size_t least)
{
    jm_span old = table->span;
    jm_span larger = {0, jm_round_up(2 * least, jitmem_page_size())};
    unsigned char *bytes = least < INT32_MAX ? jm_heap_zeroed(table->used, 1) : NULL;
    int error = bytes ? jm_codefile_reserve(file, larger.size, &larger.offset) : -ENOMEM;
    if (!error)
        error = jm_file_read(file->output.held.file, bytes, table->used, old.offset);
    if (!error)
        error = jm_file_write(file->output.held.file, bytes, table->used, larger.offset);
    jm_heap_free(bytes);
    if (!error) {
        table->span = larger;
        error = write_headers(file);
    }
    if (error)
        table->span = old;
    return error;
}

static int append(jm_codefile *file, jm_table *table, const void *bytes, size_t size)
{
    /* Never quite full, so that a table of names ends in a zero whatever was written. */
    int error =
        table->used + size < table->span.size ? 0 : move_table(file, table, table->used + size);
    if (!error)
        error =
            jm_file_write(file->output.held.file, bytes, size, table->span.offset + table->used);
    if (!error)
        table->used += size;
    return error;
}

int jm_codefile_name(jm_codefile *file, const char *name, size_t offset, size_t size)
{
    jm_elf_symbol symbol = jm_elf_function(file->strings.used, offset, size);
    int error = append(file, &file->strings, name, strlen(name) + 1);
    return error ? error : append(file, &file->symbols, &symbol, sizeof symbol);
}
