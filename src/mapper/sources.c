/*
 * The sources that give each run of pages a file of its own, or none. The file's descriptor is
 * closed as soon as the pages are shown, so that nobody can write to them through it.
 */
#include "mapper/internal.h"

static int open_with_retries(int (*open)(const char *, int *, int *), const char *name, int *file,
                             int *reader)
{
    int state = jm_hold_cancellation();
    int error;
    do
        error = open(name, file, reader);
    while (error == -EINTR || (error == -EMFILE && jm_descriptor_close_oldest()));
    jm_resume_cancellation(state);
    return error;
}

int jm_named_file_open(const jitmem_mapper *mapper, int *file, int *reader)
{
    if (!mapper->backend->open)
        return -ENOTSUP;
    return open_with_retries(mapper->backend->open, mapper->name, file, reader);
}

static int open_any_memfd(const char *name, int *file, int *reader)
{
    (void)reader;
    return jm_file_open_memory(name, file);
}

int jm_memfd_open(const char *name, int *file)
{
    return open_with_retries(open_any_memfd, name, file, NULL);
}

bool jm_must_reserve(const jitmem_mapper *mapper)
{
    return mapper->backend->open && (mapper->backend->must_reserve || jm_commit_is_strict());
}

const char *jm_memfd_name(const jitmem_mapper *mapper)
{
    return mapper->backend->open ? mapper->name : "jitmem";
}

static int open_backend_pages(jm_pages *pages)
{
    pages->is_named = true;
    pages->can_seal = pages->mapper->backend->is_memfd;
    return jm_named_file_open(pages->mapper, &pages->file, NULL);
}

static int open_memfd_pages(jm_pages *pages)
{
    pages->is_named = pages->mapper->backend->open != NULL;
    pages->can_seal = true;
    return jm_memfd_open(jm_memfd_name(pages->mapper), &pages->file);
}

/* A pool backs each page of its dual mapping before it touches it. */
static int grow_own_file(jm_pages *pages)
{
    bool may_run_out = pages->source == &jm_backend_source ? jm_must_reserve(pages->mapper)
                                                           : jm_commit_is_strict();
    pages->is_reserved = may_run_out && (!pages->is_dual || pages->is_blank);
    size_t size = jm_bounds_size(pages->range);
    int error = jm_file_grow(pages->file, pages->offset, pages->offset + size, pages->is_reserved);
    return jm_storage_error(error, size);
}

static void close_own_file(jm_pages *pages, bool is_shown)
{
    (void)is_shown;
    jm_file_close(pages->file);
}

const jm_source jm_backend_source = {
    .open = open_backend_pages, .back = grow_own_file, .finish = close_own_file};
const jm_source jm_memfd_source = {
    .open = open_memfd_pages, .back = grow_own_file, .finish = close_own_file};

static int open_anonymous_pages(jm_pages *pages)
{
    pages->file = JM_NO_FILE;
    return 0;
}

static int back_anonymous_pages(jm_pages *pages)
{
    (void)pages; /* they are charged when they are mapped */
    return 0;
}

static void finish_anonymous_pages(jm_pages *pages, bool is_shown)
{
    (void)pages;
    (void)is_shown;
}

const jm_source jm_anonymous_source = {
    .open = open_anonymous_pages, .back = back_anonymous_pages, .finish = finish_anonymous_pages};
