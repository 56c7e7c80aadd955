/*
 * Fresh pages that show the mapper's name.
 *
 * They are private views of a file that holds only zeros, which makes them safe across fork.
 * Writing to such a page leaves a zero page in the file besides the private copy. To keep that from
 * doubling the cost, all blocks view the same small file, and a large block views it many times
 * over.
 */
#include "mapper/internal.h"

enum {
    FEW_PAGES = 4,
    USUAL_VIEWS = 16,
    LARGEST_USUAL_VIEW = 2 * JM_MIB,
    MANY_VIEWS = 256,
    LARGEST_RESERVED_VIEW = 16 * JM_MIB,
    MOST_VIEWS = 4096
};

bool jm_tools_need_anonymous(const jitmem_mapper *mapper, unsigned tools)
{
    unsigned needs = jm_tools_needs(tools);
    unsigned unmet =
        JM_NEEDS_ANONYMOUS | (mapper->backend->suits_jitdump ? 0 : JM_NEEDS_JIT_MEMORY);
    return (needs & unmet) && !(needs & JM_NEEDS_IMAGE) && !(mapper->flags & JITMEM_REQUIRE_NAME) &&
           !jm_anonymous_code_is_refused();
}

int jm_named_file_open(const jitmem_mapper *mapper, int *file)
{
    if (!mapper->backend->open)
        return -ENOTSUP;
    int state = jm_hold_cancellation();
    int error;
    do
        error = mapper->backend->open(mapper->name, file);
    while (error == -EINTR || (error == -EMFILE && jm_descriptor_close_oldest()));
    jm_resume_cancellation(state);
    return error;
}

/* Whether a file's pages need storage before they are touched, which might otherwise raise SIGBUS.
 */
static bool must_reserve(const jitmem_mapper *mapper)
{
    return mapper->backend->open && (mapper->backend->must_reserve || jm_commit_is_strict());
}

int jm_named_file_grow(const jitmem_mapper *mapper, int file, size_t old_size, size_t size)
{
    return jm_storage_error(jm_file_grow(file, old_size, size, must_reserve(mapper)),
                            size - old_size);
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
    int error = jm_descriptor_vacate(&mapper->zero_file);
    if (!error)
        error = jm_named_file_open(mapper, &file);
    if (error)
        return error;
    /* Grown first: qemu-user with pages larger than its host's cannot map an empty file. */
    error = jm_named_file_grow(mapper, file, 0, size);
    if (!error)
        error = check_executable(file);
    if (error) {
        jm_file_close(file);
        return error;
    }
    error = jm_descriptor_keep(&mapper->zero_file, file);
    mapper->zero_file.size = size;
    mapper->zero_file.discards = !must_reserve(mapper);
    mapper->zero_files_opened++;
    return error;
}

int jm_zero_file_prepare(jitmem_mapper *mapper, size_t size)
{
    if (mapper->is_anonymous)
        return -ENOTSUP;
    if (mapper->name_refusal)
        return mapper->name_refusal;
    jm_descriptor *zeros = &mapper->zero_file;
    int error = jm_descriptor_check(zeros) ? 0 : open_zero_file(mapper, size);
    /* Asking again for each block would be slow, and a security module logs each refusal. */
    if ((jm_is_refusal(error) || error == -ENOSYS) && !(mapper->flags & JITMEM_REQUIRE_NAME))
        mapper->name_refusal = error;
    if (error || size <= zeros->size)
        return error;
    error = jm_named_file_grow(mapper, zeros->file, zeros->size, size);
    if (!error)
        zeros->size = size;
    return error;
}

/* Each page of such a block is a mapping, so that protecting one does not have to split any. */
static bool is_in_parts(const jm_request *request)
{
    return request->has_parts && request->size <= FEW_PAGES * jitmem_page_size();
}

/* Small views waste less memory and large ones fewer mappings. */
static size_t choose_view_size(const jitmem_mapper *mapper, const jm_request *request)
{
    size_t page = jitmem_page_size(), size = request->size;
    if (is_in_parts(request))
        return page;
    size_t smallest = jm_min(size, jm_max(JM_SMALLEST_VIEW, page));
    if (size == smallest)
        return size;
    size_t view_size = jm_max(jm_min(size / USUAL_VIEWS, LARGEST_USUAL_VIEW), size / MANY_VIEWS);
    if (must_reserve(mapper))
        view_size = jm_min(view_size, LARGEST_RESERVED_VIEW);
    view_size = jm_min(jm_round_up(view_size, page), jm_round_down(jm_file_size_limit(), page));
    return jm_max(view_size, smallest);
}

static int prepare_views(jitmem_mapper *mapper, size_t size, size_t view_size)
{
    if (!mapper->is_anonymous && size / view_size > MOST_VIEWS)
        return view_size == LARGEST_RESERVED_VIEW ? -ENOSPC : -EFBIG;
    return jm_zero_file_prepare(mapper, view_size);
}

static int lay_views(const jitmem_mapper *mapper, jm_pages pages, size_t size, unsigned prot)
{
    int error = 0;
    for (size_t view; size > 0 && !error; size -= view, pages.base += view, pages.offset = 0) {
        view = jm_min(pages.view_size - pages.offset, size);
        error = jm_map(&pages.base, view, prot, JM_REPLACE, mapper->zero_file.file, pages.offset);
    }
    return error;
}

static int map_anonymous(jitmem_mapper *mapper, const jm_request *request, uintptr_t *address)
{
    int error = jm_place(mapper, request, request->prot, address);
    if (!error && is_in_parts(request) && !(mapper->flags & JITMEM_NO_CACHE))
        jm_keep_apart(*address, request->size);
    return error;
}

int jm_pages_map(jitmem_mapper *mapper, jm_request *request, jm_pages *pages)
{
    *pages = (jm_pages){0};
    if (request->is_bare)
        return jm_place(mapper, request, request->prot, &pages->base);
    size_t view_size = choose_view_size(mapper, request);
    request->name_error = prepare_views(mapper, request->size, view_size);
    if (request->name_error && (mapper->flags & JITMEM_REQUIRE_NAME))
        return request->name_error;
    *pages = (jm_pages){.view_size = request->name_error ? 0 : view_size,
                        .file = mapper->zero_files_opened};
    if (!pages->view_size)
        return map_anonymous(mapper, request, &pages->base);
    if (view_size == request->size && !request->hint && !request->alignment && !mapper->reach &&
        !jm_is_bounded(request->bounds))
        return jm_map(&pages->base, view_size, request->prot, JM_ANYWHERE, mapper->zero_file.file,
                      0);

    /* Claimed in one piece first, so that the kernel judges the whole size as it does for anon. */
    int error = jm_place(mapper, request, request->prot & JM_READ_WRITE, &pages->base);
    if (error)
        return error;
    error = lay_views(mapper, *pages, request->size, request->prot);
    if (error)
        jm_drop(pages->base, request->size);
    return error;
}

int jm_pages_renew(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                   unsigned prot)
{
    jm_pages pages = record->pages;
    int error = jm_record_prepare(record, size);
    if (error)
        return error;
    if (!pages.view_size && (prot & JITMEM_EXEC) && jm_anonymous_code_is_refused())
        pages.view_size = jm_max(JM_SMALLEST_VIEW, jitmem_page_size());
    if (pages.view_size && (error = jm_zero_file_prepare(mapper, pages.view_size)) == 0) {
        pages.offset = (pages.offset + (address - pages.base)) % pages.view_size;
        pages.base = address;
        error = lay_views(mapper, pages, size, prot);
    } else if (!error || !(mapper->flags & JITMEM_REQUIRE_NAME)) {
        mapper->stats.unnamed_blocks += error != 0;
        error = jm_map(&address, size, prot, JM_REPLACE, JM_NO_FILE, 0);
    }
    if (!error) {
        jm_record_note_prot(record, address, size, prot);
        if (record->origins)
            jm_origins_note(mapper, (jm_bounds){address, address + size}, JM_FRESH, false);
    }
    return error;
}

bool jm_page_is_zero(uintptr_t address)
{
    const unsigned char *bytes = jm_pointer(address);
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, jitmem_page_size() - 1) == 0;
}

/* Backward: the end is what the last user left in the processor's cache, and the next wants the
 * start. */
void jm_pages_zero(uintptr_t address, size_t size)
{
    size_t page = jitmem_page_size();
    for (uintptr_t at = address + size - page; at >= address; at -= page)
        if (!jm_page_is_zero(at))
            memset(jm_pointer(at), 0, page);
}
