/*
 * Makes and clones dual mappings. One routine does both: it gets pages from the first source that
 * works, fills them through a new alias, and shows them in the place of the old.
 */
#include "mapper/internal.h"

enum { MOST_SOURCES = 4 };

static bool process_forks;

void jm_duals_expect_forks(void)
{
    process_forks = true;
}

/* Its pages are touched without being backed first. */
static bool is_lazy(const jm_dual *dual)
{
    return dual->has_view && !dual->block->is_owned;
}

/* A breakpoint would make a private view miss the user's stores, which nobody checks. */
static bool wants_private_view(const jm_dual *dual)
{
    return dual->block->needs.wants_private && !dual->has_view;
}

/* Lists the sources from the most wanted to the least, and returns their number. */
static size_t list_sources(const jm_dual *dual, const jm_source **sources)
{
    enum { MOST_READ_WHOLE = 64 * JM_MIB };
    const jitmem_mapper *mapper = dual->block->mapper;
    const jm_needs *needs = &dual->block->needs;
    const jm_backend *backend = mapper->backend;
    /* A child would rather do without the name, or be unknown to a profiler, than lose its code. */
    bool needs_name = (mapper->flags & JITMEM_REQUIRE_NAME) && !dual->snapshot;
    bool is_copied = is_lazy(dual) && dual->at_fork == JM_FORK_COPIES;
    /* Fork would have to read all of anonymous memory to find the pages in use. */
    bool may_have_file = !needs->wants_anonymous || (is_copied && dual->size > MOST_READ_WHOLE);
    /* Only a memfd can be sealed, or be touched without a file system running out. */
    bool needs_memfd = is_lazy(dual) || (dual->at_fork != JM_FORK_OMITS && process_forks) ||
                       (wants_private_view(dual) && !backend->open);
    size_t count = 0;
    if (needs->source)
        sources[count++] = needs->source;
    if (may_have_file && (backend->is_memfd || needs_memfd) && (backend->open || !needs_name))
        sources[count++] = is_copied ? &jm_sparse_source : &jm_memfd_source;
    if (may_have_file && backend->open && !backend->is_memfd && !is_lazy(dual))
        sources[count++] = &jm_backend_source;
    if (!needs_name && JM_CAN_MOVE)
        sources[count++] = &jm_anonymous_source;
    if (!may_have_file && dual->snapshot)
        sources[count++] = &jm_memfd_source;
    return count;
}

bool jm_dual_has_first_source(const jm_dual *dual)
{
    const jm_source *sources[MOST_SOURCES];
    return list_sources(dual, sources) == 0 || sources[0] == dual->pages.source;
}

bool jm_dual_make_huge(const jm_dual *dual, size_t offset)
{
    /* One small page is enough to ask. */
    if (jm_shared_back(dual->alias + offset, jitmem_page_size()) != 0)
        return false;
    if (!jm_shared_make_huge(dual->alias + offset, JM_HUGE_PAGE))
        return false;
    if (dual->mappings > 0) /* or else these pages are not the ones that are shown */
        jm_shared_make_huge(dual->base + offset, JM_HUGE_PAGE);
    return true;
}

int jm_dual_back(jm_dual *dual, size_t offset, size_t size)
{
    /* The kernel may search long before it declines, so only a pool that asked keeps asking. */
    for (size_t at = jm_round_up(offset, JM_HUGE_PAGE);
         at + JM_HUGE_PAGE <= offset + size && !dual->lacks_huge_pages; at += JM_HUGE_PAGE)
        dual->lacks_huge_pages = !jm_dual_make_huge(dual, at) && dual->unit < JM_HUGE_PAGE;
    int error = jm_shared_back(dual->alias + offset, size);
    /* Shared anonymous pages are charged when they are mapped, so there it only saves faults. */
    return dual->pages.source == &jm_anonymous_source ? 0 : jm_storage_error(error, size);
}

static bool punch_pages(const jm_dual *dual, size_t offset, size_t size)
{
    if (dual->is_sealed || dual->shared_fork)
        return false;
    if (jm_shared_discard(dual->alias + offset, size))
        return true;
    /* Under mlockall, the view that runs is enough to keep the pages in memory. */
    if (!jm_unlock_pages(dual->alias, dual->size))
        return false;
    return jm_shared_discard(dual->alias + offset, size);
}

bool jm_dual_discard(const jm_dual *dual, size_t offset, size_t size)
{
    /* Others could take the room of a file on a disk, and then a store would raise SIGBUS. */
    const bool keeps_room = dual->pages.is_reserved && dual->pages.source->outlives_mappings;
    return !keeps_room && punch_pages(dual, offset, size);
}

bool jm_dual_next_used(const jm_dual *dual, jm_file_range *part)
{
    part->offset += part->size;
    part->size = 0;
    if (is_lazy(dual)) {
        const jm_source *source = dual->pages.source;
        if (!source->find_used || source->find_used(&dual->pages, part) != 0)
            part->size = dual->size - part->offset;
        return part->size > 0;
    }
    if (!dual->units)
        return false;
    size_t unit = part->offset / dual->unit, end = dual->size / dual->unit;
    while (unit < end && dual->units[unit] != JM_BACKED)
        unit++;
    part->offset = unit * dual->unit;
    for (; unit < end && dual->units[unit] == JM_BACKED; unit++)
        part->size += dual->unit;
    return part->size > 0;
}

/* New pages for a dual mapping, until they are shown. */
typedef struct dual_build {
    jm_dual next;
    const jm_dual *old;
    bool is_running;  /* the old pages are shown, and are what is copied */
    bool is_unheard;  /* a profiler must go on taking the view for the old one */
    uintptr_t hidden; /* the new view that runs, while it waits elsewhere; or 0 */
} dual_build;

/* The guard page stops an overrun of whatever lies below. A huge page needs the alias aligned. */
static int reserve_alias(jm_dual *dual)
{
    size_t page = jitmem_page_size();
    size_t alignment = dual->size % JM_HUGE_PAGE == 0 ? JM_HUGE_PAGE : page;
    size_t size = alignment + dual->size;
    uintptr_t start;
    int error = jm_map(&start, size, JITMEM_NONE, JM_ANYWHERE, JM_NO_FILE, 0);
    if (error)
        return error;
    dual->alias = jm_round_up(start + page, alignment);
    jm_bounds guarded = jm_dual_guarded_alias(dual);
    jm_drop(start, guarded.low - start);
    jm_drop(guarded.high, start + size - guarded.high);
    return 0;
}

static void drop_alias(const jm_dual *dual)
{
    jm_bounds guarded = jm_dual_guarded_alias(dual);
    if (dual->alias)
        jm_drop(guarded.low, jm_bounds_size(guarded));
}

/* Anonymous pages get their alias from view, which has to exist already. */
static int map_alias(const jm_dual *dual, uintptr_t view)
{
    const jm_pages *pages = &dual->pages;
    uintptr_t alias = dual->alias;
    int error;
    if (pages->file != JM_NO_FILE) {
        error = jm_map_shared(&alias, dual->size, JM_READ_WRITE, JM_REPLACE, pages->file,
                              pages->offset);
    } else {
        error = jm_map_again(view, alias, dual->size);
        if (!error)
            error = jm_set_protection(alias, dual->size, JM_READ_WRITE);
    }
    if (error)
        return error;
    jm_bounds guarded = jm_dual_guarded_alias(dual);
    error = jm_keep_from_children(guarded.low, jm_bounds_size(guarded));
    if (!error)
        jm_set_dumped(alias, dual->size, false);
    return error;
}

/*
 * Maps a shared view that runs. It starts out executable, since that cannot always be gained.
 * Profilers hear of mmap and not of mremap, so a first view is mapped in its place.
 */
static int map_shared_view(dual_build *build)
{
    const jm_dual *dual = &build->next;
    uintptr_t view = build->is_unheard ? dual->alias : dual->base;
    int error =
        jm_map_shared(&view, dual->size, dual->prot, build->is_running ? JM_ANYWHERE : JM_REPLACE,
                      dual->pages.file, dual->pages.offset);
    if (error)
        return error;
    if (build->is_running)
        build->hidden = view;
    if (!jm_dual_is_inherited(dual))
        error = jm_keep_from_children(view, dual->size);
    if (!error && build->is_unheard)
        error = jm_move(view, dual->base, dual->size);
    return error;
}

/* Whether the view that runs has to be mapped in its place, and so only once the pages are full. */
static bool is_mapped_last(const dual_build *build)
{
    return build->next.is_private || (build->is_running && !JM_CAN_MOVE);
}

/* This comes before the file has its size, so that mlockall cannot fill pages that stay unused. */
static int map_first_views(dual_build *build)
{
    jm_dual *dual = &build->next;
    if (is_mapped_last(build))
        return map_alias(dual, 0);
    if (dual->at_fork == JM_FORK_FREEZES && dual->pages.can_seal) {
        int error = map_alias(dual, 0);
        if (error)
            return error;
        dual->is_sealed = jm_file_seal_future(dual->pages.file) == 0;
        return map_shared_view(build);
    }
    int error = map_shared_view(build);
    return error ? error : map_alias(dual, build->hidden ? build->hidden : dual->base);
}

static int fill_part(jm_dual *dual, jm_file_range part, const void *bytes)
{
    int error = jm_dual_back(dual, part.offset, part.size);
    if (error)
        return error;
    memcpy(jm_pointer(dual->alias + part.offset), bytes, part.size);
    jm_flush_code(dual->alias + part.offset, part.size);
    return 0;
}

static int fill_new_pages(dual_build *build)
{
    const jm_dual *old = build->old;
    int error = 0;
    if (build->is_running) {
        for (jm_file_range part = {0, 0}; !error && jm_dual_next_used(old, &part);)
            error = fill_part(&build->next, part, jm_pointer(old->base + part.offset));
    } else {
        for (const jm_piece *piece = old->snapshot; !error && piece; piece = piece->next)
            error = fill_part(&build->next, piece->part, piece->bytes);
    }
    return error;
}

/* A private view is in a core file only if it has been written to, even if that was undone. */
static int show_as_written(dual_build *build)
{
    jm_dual *dual = &build->next;
    size_t page = jitmem_page_size();
    if (jm_exec_refusals.from_file || !jm_discard_is_sure() || jm_dual_back(dual, 0, page) != 0)
        return -ENOTSUP;
    uintptr_t view = dual->base;
    int error = jm_map(&view, dual->size, JM_READ_WRITE,
                       build->is_running ? JM_ANYWHERE : JM_REPLACE, dual->pages.file, 0);
    if (error)
        return error;
    if (build->is_running)
        build->hidden = view;
    /* mlockall may have written to all of it. */
    if (jm_populate(view, page) != 0 || !jm_discard(view, dual->size, JM_READ_WRITE))
        return -ENOTSUP;
    error = jm_set_protection(view, dual->size, dual->prot);
    if (!error && build->is_running)
        error = jm_move(view, dual->base, dual->size);
    if (!error)
        build->hidden = 0;
    return error;
}

static int map_last_view(dual_build *build)
{
    const jm_dual *dual = &build->next;
    bool is_in_memory = dual->pages.source != dual->block->needs.source;
    int error = dual->is_private && is_in_memory ? show_as_written(build) : -ENOTSUP;
    if (error) {
        uintptr_t view = dual->base;
        error = (dual->is_private ? jm_map : jm_map_shared)(
            &view, dual->size, dual->prot, JM_REPLACE, dual->pages.file, dual->pages.offset);
    }
    /* There is no way back from here. The alias has shown that the call is allowed. */
    if (!error && !jm_dual_is_inherited(dual))
        jm_keep_from_children(dual->base, dual->size);
    return error;
}

static int show_new_pages(dual_build *build)
{
    if (is_mapped_last(build))
        return map_last_view(build);
    if (!build->hidden)
        return 0;
    int error = jm_move(build->hidden, build->next.base, build->next.size);
    if (!error)
        build->hidden = 0;
    return error;
}

static int build_from(const jm_source *source, dual_build *build)
{
    jm_dual *dual = &build->next;
    const jm_bounds range = jm_bounds_of(dual->base, dual->size);
    dual->pages = (jm_pages){.source = source,
                             .mapper = dual->block->mapper,
                             .range = range,
                             .block = range,
                             .is_dual = true,
                             .is_pinned = dual->has_view,
                             .is_blank = is_lazy(dual)};
    dual->is_sealed = dual->lacks_huge_pages = false;
    int error = source->open(&dual->pages);
    if (error)
        return error;
    /* A file that outlives the process cannot be sealed, so a child gets a private view of it. */
    bool is_outside = source == dual->block->needs.source && !dual->has_view;
    dual->is_private = dual->pages.file != JM_NO_FILE && (wants_private_view(dual) || is_outside);
    /* A trial's pages come first: qemu-user with large pages cannot map an empty file. */
    bool is_backed_first = dual->size <= jm_round_up(JM_SMALLEST_FILE, jitmem_page_size());
    error = is_backed_first ? source->back(&dual->pages) : 0;
    if (!error)
        error = map_first_views(build);
    if (!error && !is_backed_first)
        error = source->back(&dual->pages);
    if (!error)
        error = fill_new_pages(build);
    if (!error)
        error = show_new_pages(build);
    if (build->hidden)
        jm_drop(build->hidden, dual->size);
    build->hidden = 0;
    source->finish(&dual->pages, !error);
    return error;
}

/* Losing the name is better than losing what a dual mapping promises to running code. */
static int build_from_any(dual_build *build, jm_choice choice)
{
    const jm_source *sources[MOST_SOURCES];
    const jm_source *wanted = build->next.block->needs.source;
    size_t count = list_sources(&build->next, sources), first = 0;
    if (choice == JM_FIRST_SOURCE)
        count = jm_min(count, 1);
    if (choice == JM_LATER_SOURCE)
        while (first < count && sources[first++] != build->old->pages.source)
            continue;
    int cause = -ENOTSUP;
    for (size_t index = first; index < count; index++) {
        int error = build_from(sources[index], build);
        if (!error)
            return 0;
        /* With room, this source would have got round what stopped the earlier ones. */
        bool says_more = cause == -ENOTSUP || error == -ENOMEM;
        if (sources[index] == &jm_anonymous_source && error == -ENOTSUP)
            cause = -ESTALE; /* only an emulator has no second view of those */
        else if ((sources[index] != wanted || choice == JM_FIRST_SOURCE) && says_more)
            cause = error;
    }
    return cause;
}

static void close_pages(jm_dual *dual)
{
    const jm_source *source = dual->pages.source;
    if (source && source->outlives_mappings && dual->alias)
        punch_pages(dual, 0, dual->size);
    if (source && source->close)
        source->close(&dual->pages);
    jm_token_drop(dual->token);
    drop_alias(dual);
}

static void ask_for_huge_view(const jm_dual *dual)
{
    for (jm_file_range part = {0, 0}; dual->unit == JM_HUGE_PAGE && jm_dual_next_used(dual, &part);)
        jm_shared_make_huge(dual->base + part.offset, part.size);
}

int jm_dual_rebuild(jm_dual *dual, jm_choice choice)
{
    jm_block *block = dual->block;
    dual_build build = {.next = *dual, .old = dual, .is_running = dual->pages.source != NULL};
    jm_dual *next = &build.next;
    next->mappings = next->shared_fork = 0;
    next->token = NULL;
    /* A write view keeps its address. Profilers go on finding its names in the parent's pages. */
    bool keeps_alias = dual->has_view && dual->alias;
    if (keeps_alias && block->needs.source) {
        build.is_unheard = true;
        block->needs.source->release(jm_block_range(block));
        block->needs.source = NULL;
    }
    int error = keeps_alias ? 0 : reserve_alias(next);
    if (error)
        return error;
    error = build_from_any(&build, choice);
    if (error) {
        if (!keeps_alias)
            drop_alias(next);
        return error;
    }

    if (build.is_running)
        close_pages(dual);
    next->mappings = dual->mappings + 1;
    *dual = *next;
    jm_pagemap_clear(block);
    ask_for_huge_view(dual);
    if (block->needs.source && dual->pages.source != block->needs.source)
        block->needs.source->renew(dual->pages.range);
    if (block->needs.audience && build.is_running)
        jm_code_announce(JM_CODE_REMAPPED, dual->pages.range, dual->pages.source);
    block->mapper->stats.unnamed_blocks += !dual->pages.is_named && !dual->snapshot;
    return 0;
}

int jm_dual_clone(jm_dual *dual, jm_choice choice)
{
    jm_lock(JM_LOCK_MAPPER);
    int error = jm_dual_rebuild(dual, choice);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

int jm_dual_open(jm_block *block, bool has_view)
{
    jm_dual *dual = jm_heap_zeroed(1, sizeof *dual);
    if (!dual)
        return -ENOMEM;
    *dual = (jm_dual){.block = block,
                      .base = block->zeros.base,
                      .size = block->size,
                      .prot = jm_usual_prot(block->purpose),
                      .at_fork = has_view ? JM_FORK_COPIES : JM_FORK_FREEZES,
                      .has_view = has_view};
    if (block->is_omitted)
        dual->at_fork = JM_FORK_OMITS;
    int error = jm_dual_rebuild(dual, JM_ANY_SOURCE);
    if (error) {
        jm_heap_free(dual);
        return error;
    }
    block->prot = (unsigned char)dual->prot;
    block->dual = dual;
    return 0;
}

void jm_dual_close(jm_dual *dual)
{
    close_pages(dual);
    jm_heap_free(dual);
}

void jm_dual_forget_pages(jm_dual *dual)
{
    dual->pages = (jm_pages){0};
    dual->is_sealed = dual->is_private = false;
}

jm_dual *jm_block_dual(const jitmem_mapper *mapper, uintptr_t address)
{
    jm_lock(JM_LOCK_MAPPER);
    jm_dual *dual = jm_blocks_find(mapper, address, 1)->dual;
    jm_unlock(JM_LOCK_MAPPER);
    return dual;
}

bool jm_dual_thaw(jm_dual *dual)
{
    jm_lock(JM_LOCK_MAPPER);
    if (dual->shared_fork && dual->alias && jm_sharers_are_gone(dual->shared_fork))
        dual->shared_fork = 0;
    jm_unlock(JM_LOCK_MAPPER);
    return !dual->shared_fork;
}
