/*
 * The one routine that replaces pages: it makes a copy elsewhere and maps that in their place, at
 * one stroke, so code there keeps running. That serves where written pages may not become
 * executable (PR_SET_MDWE, systemd's seccomp filter, SELinux), where code must change without ever
 * being writable, and where a source wants code in its own pages.
 *
 * Code in a memfd is a shared view, which a core file holds, and the file is sealed first. All else
 * is a private view. Either way no other process can change it.
 */
#include "mapper/internal.h"

jm_refusals jm_exec_refusals;

/* Copies the range to copy, as it is to be after the edit. */
static void compose(unsigned char *copy, jm_bounds range, const jm_edit *edit)
{
    jm_bounds edited = edit ? jm_bounds_of(edit->address, edit->end) : (jm_bounds){0, 0};
    if (!jm_bounds_hold(edited, range.low, jm_bounds_size(range)))
        memcpy(copy, jm_pointer(range.low), jm_bounds_size(range));
    edited = jm_bounds_common(range, edited);
    if (!edit || edited.low >= edited.high)
        return;
    uintptr_t traps = jm_max(edited.low, jm_min(edit->address + edit->size, edited.high));
    if (traps > edited.low)
        memcpy(copy + (edited.low - range.low),
               (const char *)edit->bytes + (edited.low - edit->address), traps - edited.low);
    memset(copy + (traps - range.low), edit->is_zeros ? 0 : JM_TRAP, edited.high - traps);
}

/* In a new part of a file, pages of zeros can stay holes. */
static int write_copy_to_file(const jm_replacement *job, const jm_pages *pages)
{
    static _Alignas(JM_BUFFER_ALIGNMENT) unsigned char buffer[JM_LARGEST_PAGE];
    size_t page = jitmem_page_size(), size = jm_bounds_size(job->range);
    for (size_t done = 0; done < size;) {
        size_t run = 0;
        for (; done + run < size && run < sizeof buffer; run += page) {
            compose(buffer + run, jm_bounds_of(job->range.low + done + run, page), job->edit);
            if (!pages->may_be_used && jm_page_is_zero((uintptr_t)(buffer + run)))
                break;
        }
        int error = run ? jm_file_write(pages->file, buffer, run, pages->offset + done) : 0;
        if (error)
            return error;
        done += jm_max(run, page);
    }
    return 0;
}

static int show_file_copy(const jm_block *block, const jm_replacement *job, jm_pages *pages,
                          jm_copy *copy)
{
    int error = pages->source->back(pages);
    if (!error && !job->is_blank)
        error = write_copy_to_file(job, pages);
    if (error)
        return error;
    bool may_share =
        job->prot == JM_READ_EXEC && !job->will_be_written && !block->needs.wants_private;
    copy->is_shared = may_share && pages->can_seal && jm_file_seal_future(pages->file) == 0;
    copy->is_whole = !pages->source->outlives_mappings;
    uintptr_t address = job->range.low;
    return (copy->is_shared ? jm_map_shared : jm_map)(
        &address, jm_bounds_size(job->range), job->prot, JM_REPLACE, pages->file, pages->offset);
}

static int show_anonymous_copy(const jm_replacement *job)
{
    if (jm_exec_refusals.anonymous && (job->prot & JITMEM_EXEC))
        return jm_exec_refusals.anonymous;
    size_t size = jm_bounds_size(job->range);
    uintptr_t address;
    int error = jm_map(&address, size, JM_READ_WRITE, JM_ANYWHERE, JM_NO_FILE, 0);
    if (error)
        return error;
    compose(jm_pointer(address), job->range, job->edit);
    error = jm_set_protection(address, size, job->prot);
    if (jm_is_refusal(error))
        jm_exec_refusals.anonymous = error;
    if (!error)
        error = jm_move(address, job->range.low, size);
    if (error)
        jm_drop(address, size);
    return error;
}

static int replace_from(const jm_source *source, jm_block *block, const jm_replacement *job)
{
    jitmem_mapper *mapper = block->mapper;
    jm_copy *copy = jm_heap_zeroed(1, sizeof *copy);
    if (!copy)
        return -ENOMEM;
    *copy = (jm_copy){.source = source, .range = job->range};
    jm_list_init(&copy->in_thin);
    jm_pages pages = {.source = source,
                      .mapper = mapper,
                      .range = job->range,
                      .block = jm_block_range(block),
                      .is_blank = job->is_blank};
    int error = source->open(&pages);
    if (!error) {
        error = pages.file == JM_NO_FILE ? show_anonymous_copy(job)
                                         : show_file_copy(block, job, &pages, copy);
        source->finish(&pages, !error);
    }
    if (error) {
        jm_heap_free(copy);
        return error;
    }
    jm_copy *below = jm_pagemap_copy_at(mapper, job->range.low - jitmem_page_size());
    if (pages.continues && below && below->source == source) {
        jm_heap_free(copy);
        copy = below;
    }
    jm_pagemap_set_copy(mapper, job->range, copy);
    if (!job->is_blank)
        jm_flush_code(job->range.low, jm_bounds_size(job->range));
    if (block->needs.audience)
        jm_code_announce(JM_CODE_REMAPPED, job->range, source);
    return 0;
}

/* In the kind of memory that the block is meant to have if that works, and else in the other. */
static int replace_in_memory(jm_block *block, const jm_replacement *job)
{
    jitmem_mapper *mapper = block->mapper;
    if (!mapper->backend->open || block->needs.wants_anonymous) {
        int error = replace_from(&jm_anonymous_source, block, job);
        if (!error || (!mapper->backend->open && error == -ENOMEM))
            return error;
        if (mapper->backend->open)
            return replace_from(&jm_backend_source, block, job);
        return replace_from(&jm_memfd_source, block, job) == 0 ? 0 : error;
    }
    int error = replace_from(&jm_backend_source, block, job);
    if (!error || (mapper->flags & JITMEM_REQUIRE_NAME))
        return error;
    if (replace_from(&jm_anonymous_source, block, job) != 0)
        return error;
    mapper->stats.unnamed_blocks++;
    return 0;
}

/* The copy that a page is, if the job could take it in; or else NULL. */
static const jm_copy *joinable_copy(const jm_block *block, const jm_replacement *job,
                                    uintptr_t address)
{
    const jm_copy *copy = jm_pagemap_copy_at(block->mapper, address);
    if (!copy)
        return NULL;
    const jm_block *other = jm_blocks_find(block->mapper, address, 1);
    const jm_source *wanted = copy->source == other->needs.source ? copy->source : NULL;
    bool is_alike = other->needs.audience == block->needs.audience &&
                    other->is_omitted == block->is_omitted &&
                    jm_page_prot(other, address) == job->prot;
    return is_alike && wanted == job->source ? copy : NULL;
}

/* Takes in all copies around the job, within its aligned group, if that saves a mapping. */
static void join_group(const jm_block *block, jm_replacement *job)
{
    size_t page = jitmem_page_size(), mappings = 0;
    jm_bounds group = job->range;
    const jm_copy *last = NULL, *copy;
    while (group.low % JM_COPY_GROUP && (copy = joinable_copy(block, job, group.low - page))) {
        mappings += copy != last;
        last = copy;
        group.low -= page;
    }
    last = NULL;
    while (group.high % JM_COPY_GROUP && (copy = joinable_copy(block, job, group.high))) {
        mappings += copy != last;
        last = copy;
        group.high += page;
    }
    if (mappings >= 2)
        job->range = group;
}

/*
 * Takes in each copy below the job that is no larger than it. Blocks that come in order so end in
 * one mapping for each group, and each is copied only a logarithmic number of times.
 */
static void join_smaller_copies(const jm_block *block, jm_replacement *job)
{
    size_t page = jitmem_page_size();
    while (job->range.low % JM_COPY_GROUP) {
        const jm_copy *copy = joinable_copy(block, job, job->range.low - page);
        size_t size = 0;
        while (copy && (job->range.low - size) % JM_COPY_GROUP &&
               joinable_copy(block, job, job->range.low - size - page) == copy)
            size += page;
        if (size == 0 || size > jm_bounds_size(job->range))
            return;
        job->range.low -= size;
    }
}

int jm_replace(jm_block *block, jm_replacement job)
{
    int error = jm_pagemap_prepare_copies(block);
    if (error)
        return error;
    /* Each copy is a mapping, so neighbours are joined where no store can be lost. */
    bool may_join = !job.is_blank && !job.will_be_written && !(job.prot & JITMEM_WRITE);
    bool is_among_many = may_join && block->is_carved && !job.source;
    bool fills_hole = is_among_many && joinable_copy(block, &job, job.range.high);
    if (fills_hole || (may_join && jm_copies_are_many()))
        join_group(block, &job);
    else if (is_among_many)
        join_smaller_copies(block, &job);
    error = job.source ? replace_from(job.source, block, &job) : replace_in_memory(block, &job);
    if (!error && block->is_omitted)
        error = jm_keep_from_children(job.range.low, jm_bounds_size(job.range));
    return error;
}

/* Copies a thin copy's shown pages again. The last frees thin, which is then only compared. */
static void compact_copy(jitmem_mapper *mapper, const jm_copy *thin)
{
    size_t page = jitmem_page_size(), shown = thin->shown_pages * page;
    const jm_bounds whole = thin->range;
    for (uintptr_t at = whole.low; at < whole.high && shown > 0; at += page) {
        if (jm_pagemap_copy_at(mapper, at) != thin)
            continue;
        jm_block *block = jm_blocks_find(mapper, at, 1);
        jm_replacement job = {.range = {at, at + page}, .prot = jm_page_prot(block, at)};
        while (job.range.high < jm_block_range(block).high &&
               jm_pagemap_copy_at(mapper, job.range.high) == thin &&
               jm_page_prot(block, job.range.high) == job.prot)
            job.range.high += page;
        bool can_copy = job.prot && !(job.prot & JITMEM_WRITE);
        if (!can_copy || replace_in_memory(block, &job) != 0)
            return;
        if (block->is_omitted)
            jm_keep_from_children(at, jm_bounds_size(job.range));
        shown -= jm_bounds_size(job.range);
        at = job.range.high - page;
    }
}

void jm_copies_compact(jitmem_mapper *mapper)
{
    while (!jm_list_is_empty(&mapper->thin_copies)) {
        jm_copy *thin = (jm_copy *)mapper->thin_copies.next;
        jm_list_remove(&thin->in_thin);
        thin->is_whole = false; /* it is tried only once */
        /* A small one would gain little, and cost a mapping for each run of pages. */
        if (jm_bounds_size(thin->range) > JM_COPY_GROUP)
            compact_copy(mapper, thin);
    }
}
