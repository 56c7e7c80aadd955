/*
 * Fresh pages that show the mapper's name.
 *
 * They are private views of a file that holds only zeros, which makes them safe across fork.
 * Writing to such a page leaves a zero page in the file besides the private copy. To keep that from
 * doubling the cost, all blocks view the same small file, and a large block views it many times
 * over, as tiles.
 */
#include "mapper/internal.h"

#include <errno.h>

enum {
    FEW_PAGES = 4,
    USUAL_TILES = 16,
    LARGEST_USUAL_TILE = 2 * JM_MIB,
    MANY_TILES = 256,
    LARGEST_RESERVED_TILE = 16 * JM_MIB,
    MOST_TILES = 4096
};

int jm_named_file_open(const jitmem_mapper *mapper, int *file)
{
    if (!mapper->backend->open)
        return -ENOTSUP;
    int state = jm_hold_cancellation();
    int error;
    do
        error = mapper->backend->open(mapper->name, file);
    while (error == -EINTR || (error == -EMFILE && jm_held_close_oldest()));
    jm_resume_cancellation(state);
    return error;
}

const char *jm_why_no_name(const jitmem_mapper *mapper, int error)
{
    switch (-error) {
    case EACCES:
    case ENOENT:
    case ENOSYS:
    case ENOTSUP:
    case EPERM:
    case EROFS:
        return mapper->backend->why_refused;
    default:
        return jm_why_no_file(error);
    }
}

/* A noexec mount lets us map the file, and objects only when it is too late to fall back. */
static int check_executable(int file)
{
    uintptr_t address;
    int error = jm_map(&address, jitmem_page_size(), JM_READ_EXEC, JM_ANYWHERE, file, 0);
    if (!error)
        jm_drop(address, jitmem_page_size());
    return error;
}

static int open_zero_file(jitmem_mapper *mapper, size_t size)
{
    int file;
    int error = jm_named_file_open(mapper, &file);
    if (error)
        return error;
    /* Grown first: qemu-user with pages larger than its host's cannot map an empty file. */
    error = jm_file_grow(file, 0, size, mapper->backend->must_reserve);
    if (!error)
        error = check_executable(file);
    if (error) {
        jm_file_close(file);
        return error;
    }
    error = jm_held_keep(&mapper->zero_file, file);
    mapper->zero_file.size = size;
    mapper->zero_file.discards = !mapper->backend->must_reserve;
    mapper->zero_files_opened++;
    return error;
}

int jm_zero_file_prepare(jitmem_mapper *mapper, size_t size)
{
    if (mapper->is_anonymous)
        return -ENOTSUP;
    jm_held *zeros = &mapper->zero_file;
    int error = jm_held_check(zeros) ? 0 : open_zero_file(mapper, size);
    if (error || size <= zeros->size)
        return error;
    error = jm_file_grow(zeros->file, zeros->size, size, mapper->backend->must_reserve);
    if (!error)
        zeros->size = size;
    return error;
}

/* Small tiles waste less memory and large ones fewer mappings. */
static size_t choose_tile(const jitmem_mapper *mapper, const jm_request *request)
{
    size_t page = jitmem_page_size(), size = request->size;
    /* Tiles never merge, so protecting one does not have to split a mapping first. */
    if (request->has_parts && size <= FEW_PAGES * page)
        return page;
    size_t smallest = jm_min(size, jm_max(JM_SMALLEST_TILE, page));
    if (size == smallest)
        return size;
    size_t tile = jm_max(jm_min(size / USUAL_TILES, LARGEST_USUAL_TILE), size / MANY_TILES);
    if (mapper->backend->must_reserve)
        tile = jm_min(tile, LARGEST_RESERVED_TILE);
    tile = jm_min(jm_round_up(tile, page), jm_round_down(jm_file_size_limit(), page));
    return jm_max(tile, smallest);
}

static int prepare_tiles(jitmem_mapper *mapper, size_t size, size_t tile)
{
    if (!mapper->is_anonymous && size / tile > MOST_TILES)
        return tile == LARGEST_RESERVED_TILE ? -ENOSPC : -EFBIG;
    return jm_zero_file_prepare(mapper, tile);
}

static int lay_tiles(const jitmem_mapper *mapper, const jm_request *request, const jm_pages *pages)
{
    int error = 0;
    for (size_t done = 0; done < request->size && !error; done += pages->tile) {
        uintptr_t address = pages->base + done;
        error = jm_map(&address, jm_min(pages->tile, request->size - done), request->prot,
                       JM_REPLACE, mapper->zero_file.file, 0);
    }
    return error;
}

int jm_pages_map(jitmem_mapper *mapper, jm_request *request, jm_pages *pages)
{
    *pages = (jm_pages){0};
    if (request->is_bare)
        return jm_place(mapper, request, request->prot, &pages->base);
    size_t tile = choose_tile(mapper, request);
    request->name_error = prepare_tiles(mapper, request->size, tile);
    if (request->name_error && (mapper->flags & JITMEM_REQUIRE_NAME))
        return request->name_error;
    *pages = (jm_pages){.tile = request->name_error ? 0 : tile, .file = mapper->zero_files_opened};
    if (!pages->tile)
        return jm_place(mapper, request, request->prot, &pages->base);
    if (tile == request->size && !request->hint && !mapper->reach &&
        !jm_is_bounded(request->bounds))
        return jm_map(&pages->base, tile, request->prot, JM_ANYWHERE, mapper->zero_file.file, 0);

    /* Claimed in one piece first, so that the kernel judges the whole size as it does for anon. */
    int error = jm_place(mapper, request, request->prot & JM_READ_WRITE, &pages->base);
    if (error)
        return error;
    error = lay_tiles(mapper, request, pages);
    if (error)
        jm_drop(pages->base, request->size);
    return error;
}

bool jm_page_is_zero(uintptr_t address)
{
    const unsigned char *bytes = jm_pointer(address);
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, jitmem_page_size() - 1) == 0;
}
