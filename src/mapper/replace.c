/*
 * The one routine that replaces pages: it makes a copy elsewhere and maps that in their place, at
 * one stroke, so code there keeps running. That serves where written pages may not become
 * executable (PR_SET_MDWE, systemd's seccomp filter, SELinux), where code must change without ever
 * being writable, and where perf must see it in its ELF image.
 *
 * No part of a file that another process may map is written twice. Code is a shared view of it,
 * which a core file holds; what may be written, also by a debugger, is a private one. A file is
 * freed only with its last mapping, so only neighbours share one, up to JM_COPY_GROUP.
 */
#include "mapper/internal.h"

jm_refusals jm_exec_refusals;

/* Copies size bytes from address, as they are to be. */
static void compose(unsigned char *copy, uintptr_t address, size_t size, const jm_edit *edit)
{
    jm_bounds range = {address, address + size};
    jm_bounds edited =
        edit ? (jm_bounds){edit->address, edit->address + edit->end} : (jm_bounds){0, 0};
    if (!jm_bounds_hold(edited, address, size))
        memcpy(copy, jm_pointer(address), size);
    edited = jm_bounds_common(range, edited);
    if (!edit || edited.low >= edited.high)
        return;
    uintptr_t traps = jm_max(edited.low, jm_min(edit->address + edit->size, edited.high));
    if (traps > edited.low)
        memcpy(copy + (edited.low - address),
               (const char *)edit->bytes + (edited.low - edit->address), traps - edited.low);
    memset(copy + (traps - address), edit->is_zeros ? 0 : JM_TRAP, edited.high - traps);
}

/* In a new part of a file, pages of zeros can stay holes. */
static int copy_to_file(const jm_replacement *job, int file, size_t offset, bool is_new,
                        bool is_shared)
{
    static _Alignas(JM_BUFFER_ALIGNMENT) unsigned char copy[JM_LARGEST_PAGE];
    size_t page = jitmem_page_size();
    int error = 0;
    for (size_t done = 0, run; done < job->size && !job->is_blank && !error; done += run) {
        for (run = 0; done + run < job->size && run < sizeof copy; run += page) {
            compose(copy + run, job->address + done + run, page, job->edit);
            if (is_new && jm_page_is_zero((uintptr_t)(copy + run)))
                break;
        }
        error = run ? jm_file_write(file, copy, run, offset + done) : 0;
        run = jm_max(run, page);
    }
    uintptr_t address = job->address;
    return error ? error
                 : (is_shared ? jm_map_shared : jm_map)(&address, job->size, job->prot, JM_REPLACE,
                                                        file, offset);
}

static int into_named_file(jitmem_mapper *mapper, const jm_replacement *job, bool is_shared,
                           bool *continues)
{
    jm_descriptor *file = &mapper->copy_file;
    /* Until a fork only these pages map their place, and they show what is written there. */
    uintptr_t start = mapper->copy_end - file->size;
    if (!job->edit && !job->is_blank && mapper->copy_forks == jm_fork_count() &&
        jm_bounds_hold((jm_bounds){start, mapper->copy_end}, job->address, job->size) &&
        jm_descriptor_check(file)) {
        *continues = false;
        return copy_to_file(job, file->file, job->address - start, false, is_shared);
    }
    *continues = job->address == mapper->copy_end &&
                 file->size + job->size <= jm_min(JM_COPY_GROUP, jm_file_size_limit()) &&
                 jm_descriptor_check(file);
    if (!*continues) {
        int opened;
        int error = jm_descriptor_vacate(file);
        error = error ? error : jm_named_file_open(mapper, &opened);
        error = error ? error : jm_descriptor_keep(file, opened);
        if (error)
            return error;
        mapper->copy_forks = jm_fork_count();
    }
    size_t offset = file->size;
    file->size += job->size;
    mapper->copy_end = job->address + job->size;
    int error = jm_named_file_grow(mapper, file->file, offset, file->size);
    if (!error)
        error = copy_to_file(job, file->file, offset, true, is_shared);
    if (error || file->size >= JM_COPY_GROUP)
        jm_descriptor_close(file);
    return error;
}

static int into_anonymous(const jm_replacement *job)
{
    if (jm_exec_refusals.anonymous && (job->prot & JITMEM_EXEC))
        return jm_exec_refusals.anonymous;
    uintptr_t copy;
    int error = jm_map(&copy, job->size, JM_READ_WRITE, JM_ANYWHERE, JM_NO_FILE, 0);
    if (error)
        return error;
    compose(jm_pointer(copy), job->address, job->size, job->edit);
    error = jm_set_protection(copy, job->size, job->prot);
    if (jm_is_refusal(error))
        jm_exec_refusals.anonymous = error;
    if (!error)
        error = jm_move(copy, job->address, job->size);
    if (error)
        jm_drop(copy, job->size);
    return error;
}

static size_t own_place(const jitmem_mapper *mapper, uintptr_t address)
{
    return jm_origin_own_offset(jm_origin_find(mapper, address));
}

/* Gives the job's pages one place. The first *kept bytes of them stay where they are. */
static int find_place(jitmem_mapper *mapper, const jm_replacement *job, size_t *offset,
                      size_t *kept)
{
    jm_perf_image *image = &mapper->code.image;
    *offset = own_place(mapper, job->address);
    for (*kept = 0; *offset && *kept < job->size &&
                    own_place(mapper, job->address + *kept) == *offset + *kept;)
        *kept += jitmem_page_size();
    if (*kept == job->size || (*kept && jm_perf_extend(image, *offset + *kept, job->size - *kept)))
        return 0;
    *kept = 0;
    return jm_perf_reserve(image, job->size, offset);
}

static int into_image(jitmem_mapper *mapper, const jm_replacement *job, jm_code_event *moved)
{
    jm_perf_image *image = &mapper->code.image;
    size_t offset = 0, kept = 0, page = jitmem_page_size();
    jm_lock(JM_LOCK_CODE);
    int error = jm_perf_prepare(image, mapper->name);
    if (!error)
        error = find_place(mapper, job, &offset, &kept);
    if (!error && job->is_blank) /* on tmpfs, even a private view of a hole takes room */
        error = jm_file_grow(image->output.file, offset, offset + job->size, true);
    if (!error)
        error = copy_to_file(job, image->output.file, offset, false, false);
    uint16_t opening = (uint16_t)image->output.mark;
    jm_unlock(JM_LOCK_CODE);
    for (size_t done = 0; done < job->size && !error; done += page) {
        jm_origin *origin = jm_origin_find(mapper, job->address + done);
        origin->image_page = (uint32_t)((offset + done) / page);
        origin->forks = jm_fork_count();
        origin->opening = opening;
    }
    *moved = (jm_code_event){JM_CODE_MOVED, job->address + kept, job->size - kept, offset + kept};
    return error;
}

/* Whether the page is a copy of the kind that the job makes. Counts those that start a mapping. */
static bool can_join(const jitmem_mapper *mapper, const jm_replacement *job, uintptr_t address,
                     size_t *starts)
{
    const jm_origin *origin = jm_origin_find(mapper, address);
    const jm_record *record = jm_record_find(mapper, address, 1);
    if (!origin || origin->backing == JM_FRESH ||
        record->tools != jm_record_find(mapper, job->address, 1)->tools ||
        (origin->backing == JM_IMAGE_COPY) != job->into_image ||
        jm_record_prot(record, address) != job->prot)
        return false;
    *starts += origin->starts_mapping;
    return true;
}

/* Each copy is a mapping, so a new one takes in the others in its aligned group. */
static void widen(const jitmem_mapper *mapper, jm_replacement *job)
{
    size_t page = jitmem_page_size(), starts = 0;
    uintptr_t low = job->address, high = low + job->size;
    while (low % JM_COPY_GROUP != 0 && can_join(mapper, job, low - page, &starts))
        low -= page;
    while (high % JM_COPY_GROUP != 0 && can_join(mapper, job, high, &starts))
        high += page;
    if (starts >= 2) {
        job->address = low;
        job->size = high - low;
    }
}

/* In the kind of memory that the block is meant to have if that works, and else in the other. */
static int into_memory(jitmem_mapper *mapper, const jm_record *record, const jm_replacement *job,
                       jm_backing *backing, bool *continues)
{
    bool is_anonymous = mapper->is_anonymous || jm_tools_need_anonymous(mapper, record->tools);
    *backing = JM_ANONYMOUS_COPY;
    int error = is_anonymous ? into_anonymous(job) : -ENOTSUP;
    if (!error || (!mapper->backend->open && error == -ENOMEM))
        return error;
    bool is_shared = job->prot == JM_READ_EXEC && !job->will_be_written &&
                     !(jm_tools_needs(record->tools) & JM_NEEDS_PRIVATE);
    error = into_named_file(mapper, job, is_shared, continues);
    if (!error) {
        *backing = is_shared ? JM_SHARED_COPY : JM_FILE_COPY;
    } else if (!is_anonymous && !(mapper->flags & JITMEM_REQUIRE_NAME) &&
               into_anonymous(job) == 0) {
        mapper->stats.unnamed_blocks++;
        *continues = false;
        error = 0;
    }
    return error;
}

int jm_replace(jitmem_mapper *mapper, jm_record *record, jm_replacement job)
{
    int error = jm_record_track(record);
    if (error)
        return error;
    /* That costs a pool time at each write, and perf's image room, so those wait until they must.
     */
    bool may_wait = job.into_image || !record->is_carved;
    if (!job.is_blank && !job.will_be_written && !(job.prot & JITMEM_WRITE) &&
        (!may_wait || jm_copies_are_many()))
        widen(mapper, &job);
    jm_backing backing = JM_IMAGE_COPY;
    bool continues = false;
    jm_code_event event = {.address = job.address, .size = job.size};
    error = job.into_image ? into_image(mapper, &job, &event)
                           : into_memory(mapper, record, &job, &backing, &continues);
    if (error)
        return error;
    jm_origins_note(mapper, (jm_bounds){job.address, job.address + job.size}, backing, continues);
    if (!job.is_blank)
        jm_flush_code(job.address, job.size);
    if ((backing == JM_FILE_COPY || backing == JM_SHARED_COPY) && !mapper->backend->suits_jitdump)
        event.what = JM_CODE_COVERED;
    if (event.what && record->tools)
        jm_code_announce(event);
    return 0;
}
