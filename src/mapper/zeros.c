/*
 * Fresh pages that show the mapper's name.
 *
 * They are private views of a file that holds only zeros, which makes them safe across fork.
 * Writing to such a page leaves a zero page in the file besides the private copy. To keep that from
 * doubling the cost, a mapper's blocks view the same small file, and a large block views it many
 * times over. Those zero pages stay as long as any block views the file, so a very large block has
 * a file of its own. A page that was never written shows the file, so the file must not be writable
 * through the descriptor that we keep.
 */
#include "mapper/internal.h"

enum { FEW_PAGES = 4, USUAL_VIEWS = 16, MOST_VIEWS = 4096 };
enum { LARGEST_COMMON_VIEW = JM_LARGEST_COMMON / USUAL_VIEWS };

/* A file that is reserved takes all its memory at once, however little of it is touched. */
enum { USUAL_RESERVED_VIEW = 2 * JM_MIB, LARGEST_RESERVED_VIEW = 16 * JM_MIB, MANY_VIEWS = 256 };

/* A noexec mount lets us map the file, and objects only when it is too late to fall back. */
static int check_executable(const jm_descriptor *zeros)
{
    static jm_file_id last_passed; /* one file speaks for its file system */
    if (last_passed.inode && last_passed.device == zeros->id.device)
        return 0;
    uintptr_t address;
    int error = jm_map(&address, jitmem_page_size(), JM_READ_EXEC, JM_ANYWHERE, zeros->file, 0);
    if (error)
        return error;
    jm_drop(address, jitmem_page_size());
    last_passed = zeros->id;
    return 0;
}

static int grow_zero_file(const jitmem_mapper *mapper, int writer, size_t old_size, size_t size)
{
    int error = jm_file_grow(writer, old_size, size, jm_must_reserve(mapper));
    return jm_storage_error(error, size - old_size);
}

/*
 * A seal is the fastest way to protect a memfd, but the pages of zeros then stay for good. A mapper
 * that takes turns with many others needs file after file, which would double the cost of small
 * blocks. So its later files do without a seal, and free those pages when they lose the descriptor.
 */
static int protect_zero_file(const jitmem_mapper *mapper, jm_descriptor *zeros, int *file,
                             bool takes_turns)
{
    zeros->discards = false;
    if (takes_turns && !jm_must_reserve(mapper))
        zeros->discards = jm_file_restrict(file, JM_TO_READ) == 0;
    if (zeros->discards)
        return 0;
    return jm_file_seal(*file);
}

static int open_zero_file(jitmem_mapper *mapper, jm_descriptor *zeros, size_t size)
{
    jm_descriptor_close(zeros);
    bool takes_turns = mapper->zero_files_opened > 0 && jm_descriptors_are_full();
    jm_descriptor_vacate(zeros);
    int file, reader = JM_NO_FILE;
    int error = jm_named_file_open(mapper, &file, &reader);
    if (error)
        return error;
    /* Grown first: qemu-user with pages larger than its host's cannot map an empty file. */
    error = grow_zero_file(mapper, file, 0, size);
    if (reader != JM_NO_FILE) {
        jm_file_close(file);
        file = reader;
    } else if (!error) {
        error = protect_zero_file(mapper, zeros, &file, takes_turns);
    }
    if (error) {
        jm_file_close(file);
        return error;
    }
    zeros->size = size;
    if (zeros == &mapper->zero_file)
        mapper->zero_files_opened++;
    error = jm_descriptor_keep(zeros, file);
    if (!error)
        error = check_executable(zeros);
    if (error)
        jm_descriptor_close(zeros);
    return error;
}

/* Only views of the same file merge, so a new one is the last resort. */
static int enlarge_zero_file(jitmem_mapper *mapper, jm_descriptor *zeros, size_t size)
{
    bool is_sealed = mapper->backend->is_memfd && !zeros->discards; /* which lets it grow */
    int writer = zeros->file;
    if (!is_sealed && jm_file_reopen(zeros->file, JM_TO_WRITE, &writer) != 0)
        return open_zero_file(mapper, zeros, size);
    int error = grow_zero_file(mapper, writer, zeros->size, size);
    if (!is_sealed)
        jm_file_close(writer);
    if (!error)
        zeros->size = size;
    return error;
}

static int prepare_zero_file(jitmem_mapper *mapper, jm_descriptor *zeros, size_t size)
{
    if (mapper->is_anonymous)
        return -ENOTSUP;
    if (mapper->name_refusal)
        return mapper->name_refusal;
    if (jm_descriptor_check(zeros))
        return size > zeros->size ? enlarge_zero_file(mapper, zeros, size) : 0;
    int error = open_zero_file(mapper, zeros, size);
    /* Asking again for each block would be slow, and a security module logs each refusal. */
    if ((jm_is_refusal(error) || error == -ENOSYS) && !(mapper->flags & JITMEM_REQUIRE_NAME))
        mapper->name_refusal = error;
    return error;
}

int jm_zero_file_prepare(jitmem_mapper *mapper, size_t size)
{
    return prepare_zero_file(mapper, &mapper->zero_file, size);
}

void jm_zero_file_close(jm_descriptor *zeros)
{
    zeros->discards = false; /* nothing maps it, so all of it goes anyway */
    jm_descriptor_close(zeros);
}

static jm_descriptor *zero_file_of(jitmem_mapper *mapper, const jm_zeros *zeros)
{
    return zeros->own_file ? zeros->own_file : &mapper->zero_file;
}

void jm_zeros_close(jm_zeros *zeros)
{
    if (!zeros->own_file)
        return;
    jm_zero_file_close(zeros->own_file);
    jm_heap_free(zeros->own_file);
    zeros->own_file = NULL;
}

/* Each page of such a block is a mapping, so that protecting one does not have to split any. */
static bool is_in_parts(const jitmem_mapper *mapper, const jm_request *request)
{
    return request->has_parts && request->size <= FEW_PAGES * jitmem_page_size() &&
           !(mapper->flags & JITMEM_NO_CACHE);
}

/* Small views waste less memory and large ones fewer mappings. */
static size_t choose_view_size(const jitmem_mapper *mapper, const jm_request *request)
{
    size_t page = jitmem_page_size(), size = request->size;
    if (is_in_parts(mapper, request))
        return page;
    size_t smallest = jm_min(size, jm_max(JM_SMALLEST_VIEW, page));
    if (size == smallest)
        return size;
    size_t view_size = size / USUAL_VIEWS;
    if (jm_must_reserve(mapper)) {
        view_size = jm_max(jm_min(view_size, USUAL_RESERVED_VIEW), size / MANY_VIEWS);
        view_size = jm_min(view_size, LARGEST_RESERVED_VIEW);
    }
    view_size = jm_min(jm_round_up(view_size, page), jm_round_down(jm_file_size_limit(), page));
    return jm_max(view_size, smallest);
}

static int prepare_views(jitmem_mapper *mapper, jm_zeros *zeros, size_t size)
{
    const size_t view_size = zeros->view_size;
    if (mapper->is_anonymous)
        return -ENOTSUP;
    if (size / view_size > MOST_VIEWS)
        return view_size == LARGEST_RESERVED_VIEW ? -ENOSPC : -EFBIG;
    if (view_size > LARGEST_COMMON_VIEW) {
        zeros->own_file = jm_heap_zeroed(1, sizeof *zeros->own_file);
        if (!zeros->own_file)
            return -ENOMEM;
    }
    return prepare_zero_file(mapper, zero_file_of(mapper, zeros), view_size);
}

static int lay_views(jitmem_mapper *mapper, jm_zeros zeros, size_t size, unsigned prot)
{
    const int file = zero_file_of(mapper, &zeros)->file;
    while (size > 0) {
        size_t view = jm_min(zeros.view_size - zeros.offset, size);
        int error = jm_map(&zeros.base, view, prot, JM_REPLACE, file, zeros.offset);
        if (error)
            return error;
        size -= view;
        zeros.base += view;
        zeros.offset = 0;
    }
    return 0;
}

static int map_views(jitmem_mapper *mapper, const jm_request *request, jm_zeros *zeros)
{
    if (zeros->view_size == request->size) {
        const jm_content view = {request->prot, zero_file_of(mapper, zeros)->file};
        return jm_place(mapper, request, view, &zeros->base);
    }
    /* Claimed in one piece first, so that the kernel judges the whole size as it does for anon. */
    int error =
        jm_place(mapper, request, jm_anonymous(request->prot & JM_READ_WRITE), &zeros->base);
    if (error)
        return error;
    error = lay_views(mapper, *zeros, request->size, request->prot);
    if (error)
        jm_drop(zeros->base, request->size);
    return error;
}

static int map_anonymous(jitmem_mapper *mapper, const jm_request *request, uintptr_t *address)
{
    int error = jm_place(mapper, request, jm_anonymous(request->prot), address);
    if (!error && is_in_parts(mapper, request))
        jm_keep_apart(*address, request->size);
    return error;
}

int jm_zeros_map(jitmem_mapper *mapper, jm_request *request, jm_zeros *zeros)
{
    *zeros = (jm_zeros){0};
    if (request->is_bare)
        return jm_place(mapper, request, jm_anonymous(request->prot), &zeros->base);
    zeros->view_size = choose_view_size(mapper, request);
    request->name_error = prepare_views(mapper, zeros, request->size);
    zeros->file = mapper->zero_files_opened;
    int error = request->name_error ? request->name_error : map_views(mapper, request, zeros);
    if (error)
        jm_zeros_close(zeros);
    if (!request->name_error || (mapper->flags & JITMEM_REQUIRE_NAME))
        return error;
    *zeros = (jm_zeros){0};
    return map_anonymous(mapper, request, &zeros->base);
}

static int map_fresh_pages(jm_block *block, jm_bounds range, unsigned prot)
{
    jitmem_mapper *mapper = block->mapper;
    jm_zeros zeros = block->zeros;
    if (!zeros.view_size && (prot & JITMEM_EXEC) && jm_anonymous_code_is_refused())
        zeros.view_size = jm_max(JM_SMALLEST_VIEW, jitmem_page_size());
    if (zeros.view_size) {
        int error = prepare_zero_file(mapper, zero_file_of(mapper, &zeros), zeros.view_size);
        zeros.offset = (zeros.offset + (range.low - zeros.base)) % zeros.view_size;
        zeros.base = range.low;
        if (!error)
            return lay_views(mapper, zeros, jm_bounds_size(range), prot);
        if (mapper->flags & JITMEM_REQUIRE_NAME)
            return error;
        mapper->stats.unnamed_blocks++;
    }
    return jm_map(&range.low, jm_bounds_size(range), prot, JM_REPLACE, JM_NO_FILE, 0);
}

int jm_zeros_renew(jm_block *block, jm_bounds range, unsigned prot)
{
    int error = jm_pagemap_prepare_prots(block, range);
    if (!error)
        error = map_fresh_pages(block, range, prot);
    if (error)
        return error;
    jm_pagemap_set_prot(block, range, prot);
    if (block->copies)
        jm_pagemap_set_copy(block->mapper, range, NULL);
    return block->is_omitted ? jm_keep_from_children(range.low, jm_bounds_size(range)) : 0;
}

bool jm_page_is_zero(uintptr_t address)
{
    const unsigned char *bytes = jm_pointer(address);
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, jitmem_page_size() - 1) == 0;
}

/* Goes backward, since the last user left the end in the cache, and the next wants the start. */
void jm_pages_zero(uintptr_t address, size_t size)
{
    size_t page = jitmem_page_size();
    for (uintptr_t at = address + size - page; at >= address; at -= page)
        if (!jm_page_is_zero(at))
            memset(jm_pointer(at), 0, page);
}
