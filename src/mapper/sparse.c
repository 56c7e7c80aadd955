/*
 * The source for dual blocks, of which fork copies the pages in use. Only a descriptor can tell
 * which those are without giving memory to the others. So that few descriptors serve any number of
 * blocks, all blocks with one name lie in one sparse memfd. Once two names have such a file, the
 * large blocks of any other share a third, and do without their name.
 */
#include "base/text.h"
#include "mapper/internal.h"

enum {
    NAMED_FILES = 2,
    LARGEST_READ_WHOLE = 64 * JM_KIB, /* reading all of such a block costs little */
    LARGEST_ALWAYS_NAMED = JM_MIB
};

typedef struct sparse_file {
    jm_descriptor descriptor; /* its size is the file's */
    char name[JM_NAME_MOST + 1];
    size_t block_count;
} sparse_file;

static sparse_file sparse_files[NAMED_FILES + 1];

static sparse_file *sparse_file_of(const jm_pages *pages)
{
    for (size_t index = 0; index <= NAMED_FILES; index++) {
        sparse_file *file = &sparse_files[index];
        if (file->descriptor.is_open && jm_is_same_file(file->descriptor.id, pages->id))
            return file;
    }
    return NULL;
}

static bool start_sparse_file(sparse_file *self, const char *name)
{
    int file;
    jm_descriptor_vacate(&self->descriptor);
    if (jm_memfd_open(name, &file) != 0)
        return false;
    if (jm_file_restrict(&file, JM_TO_SEEK) != 0) {
        jm_file_close(file);
        return false;
    }
    if (jm_descriptor_keep(&self->descriptor, file) != 0)
        return false;
    self->descriptor.is_needed = true;
    self->block_count = 0;
    jm_text_copy(self->name, name);
    return true;
}

/* Offsets are never used twice, and are aligned for huge pages. */
static bool join_sparse_file(sparse_file *self, jm_pages *pages)
{
    size_t offset = jm_round_up(self->descriptor.size, JM_HUGE_PAGE);
    size_t size = jm_bounds_size(pages->range), limit = jm_file_size_limit();
    if (offset > limit || size > limit - offset ||
        jm_file_reopen(self->descriptor.file, JM_TO_WRITE, &pages->file) != 0) {
        if (self->block_count == 0)
            jm_descriptor_close(&self->descriptor);
        return false;
    }
    pages->offset = offset;
    pages->id = self->descriptor.id;
    self->descriptor.size = offset + size;
    self->block_count++;
    return true;
}

/* Puts the pages in one of the first count files. */
static bool find_sparse_room(jm_pages *pages, const char *name, size_t count)
{
    sparse_file *unused = NULL;
    for (sparse_file *file = sparse_files; file < sparse_files + count; file++) {
        if (!jm_descriptor_check(&file->descriptor))
            unused = unused ? unused : file;
        else if (strcmp(file->name, name) == 0 && join_sparse_file(file, pages))
            return true;
    }
    return unused && start_sparse_file(unused, name) && join_sparse_file(unused, pages);
}

static int open_sparse_pages(jm_pages *pages)
{
    const jitmem_mapper *mapper = pages->mapper;
    size_t size = jm_bounds_size(pages->range);
    pages->is_named = mapper->backend->open != NULL;
    if (size > LARGEST_READ_WHOLE && find_sparse_room(pages, jm_memfd_name(mapper), NAMED_FILES))
        return 0;
    bool may_lose_name = size > LARGEST_ALWAYS_NAMED && !(mapper->flags & JITMEM_REQUIRE_NAME);
    if (may_lose_name && find_sparse_room(pages, "jitmem", NAMED_FILES + 1)) {
        pages->is_named = false;
        return 0;
    }
    return jm_memfd_source.open(pages);
}

static int back_sparse_pages(jm_pages *pages)
{
    return jm_memfd_source.back(pages);
}

static void close_sparse_pages(const jm_pages *pages)
{
    sparse_file *file = sparse_file_of(pages);
    if (file && --file->block_count == 0)
        jm_descriptor_close(&file->descriptor);
}

static void finish_sparse_pages(jm_pages *pages, bool is_shown)
{
    if (!is_shown && pages->is_reserved)
        jm_file_discard(pages->file, pages->offset, jm_bounds_size(pages->range));
    jm_file_close(pages->file);
    if (!is_shown)
        close_sparse_pages(pages);
}

static int find_used_pages(const jm_pages *pages, jm_file_range *part)
{
    sparse_file *file = sparse_file_of(pages);
    if (!file || !jm_descriptor_check(&file->descriptor))
        return -EBADF;
    jm_file_range found = {pages->offset + part->offset, 0};
    size_t end = pages->offset + jm_bounds_size(pages->range);
    int error = jm_file_find_data(file->descriptor.file, end, &found);
    if (!error)
        *part = (jm_file_range){found.offset - pages->offset, found.size};
    return error;
}

const jm_source jm_sparse_source = {.open = open_sparse_pages,
                                    .back = back_sparse_pages,
                                    .finish = finish_sparse_pages,
                                    .outlives_mappings = true,
                                    .close = close_sparse_pages,
                                    .find_used = find_used_pages};
