/* Allocate and release: the checks and the bookkeeping. */
#include "base/options.h"
#include "mapper/internal.h"

static int map_record(jitmem_mapper *mapper, jm_request *request, jm_record **made)
{
    jm_record *record = jm_heap_zeroed(1, sizeof *record);
    if (!record)
        return -ENOMEM;
    jm_code_free_addresses(); /* one for each new block, so that they cannot pile up */
    record->is_carved = jm_arena_carve(mapper, request, &record->pages);
    int error = record->is_carved ? 0 : jm_pages_map(mapper, request, &record->pages);
    if (error == -ENOMEM || error == JM_OUT_OF_REACH) {
        /* What we keep for later may be what stands in the way. */
        jm_mapper_make_room(mapper);
        error = jm_pages_map(mapper, request, &record->pages);
    }
    if (error) {
        jm_heap_free(record);
        return error;
    }
    record->size = request->size;
    record->purpose = request->purpose;
    record->may_be_cached = !request->is_alone;
    record->prot = (unsigned char)request->prot;
    record->tools = mapper->tools | request->tools;
    record->is_omitted = request->is_omitted;
    if (record->tools)
        jm_descriptor_leave(JM_TOOL_DESCRIPTORS);
    if (request->has_view && (error = jm_view_open(mapper, record, !request->is_owned))) {
        request->name_error = error;
        jm_drop(record->pages.base, record->size);
        jm_heap_free(record);
        return error;
    }
    if (request->has_view || request->is_omitted)
        jm_watch_fork(mapper, record);
    jm_blocks_insert(mapper, record);
    *made = record;
    return 0;
}

static int check_limit(const jitmem_mapper *mapper, size_t size)
{
    return mapper->limit && size > mapper->limit - jm_live_bytes(mapper) ? JM_OVER_LIMIT : 0;
}

static void count_live(jitmem_mapper *mapper, const jm_record *record)
{
    jitmem_mapper_stats *stats = &mapper->stats;
    jitmem_purpose purpose = record->purpose;
    stats->live_bytes[purpose] += record->size;
    stats->peak_bytes[purpose] = jm_max(stats->peak_bytes[purpose], stats->live_bytes[purpose]);
    stats->live_blocks++;
    mapper->arenas[purpose].live_blocks++;
}

int jm_block_allocate(jitmem_mapper *mapper, jm_request *request, jitmem_block *block)
{
    jm_lock(JM_LOCK_MAPPER);
    int error = check_limit(mapper, request->size);
    jm_record *record = error ? NULL : jm_cache_take(mapper, request);
    request->is_reused = record != NULL;
    if (!error && !record)
        error = map_record(mapper, request, &record);
    if (record) {
        record->is_owned = request->is_owned;
        record->tools = mapper->tools | request->tools;
        if (record->tools && !request->is_bare)
            jm_record_start_in_image(mapper, record);
        count_live(mapper, record);
        mapper->stats.unnamed_blocks += !record->pages.view_size && !request->is_bare;
        *block = (jitmem_block){jm_pointer(record->pages.base), record->size};
    }
    jm_unlock(JM_LOCK_MAPPER);
    if (request->is_reused)
        jm_pages_zero((uintptr_t)block->base, block->size);
    return error;
}

/* Checks what the user asks for, and completes the request. */
static int read_request(const jitmem_mapper *mapper, size_t size, const jitmem_block_options *given,
                        jm_request *request, bool *is_huge)
{
    jitmem_block_options own;
    int error = jm_read_options(&own, sizeof own, given);
    if (error ||
        (error = jm_check_flags(own.flags, JITMEM_HUGE_PAGES | JITMEM_FORK_OMIT, "block flags")))
        return error;
    if ((unsigned)request->purpose >= JM_PURPOSES)
        return jm_fail(-EINVAL, "unknown purpose %d", (int)request->purpose);
    if (own.alignment & (own.alignment - 1))
        return jm_fail(-EINVAL, "alignment %zu is not a power of two", own.alignment);
    *is_huge = own.flags & JITMEM_HUGE_PAGES;
    size_t unit = *is_huge ? JM_HUGE_PAGE : jitmem_page_size();
    size_t alignment = jm_max(own.alignment, unit);
    if (size > 0 && (alignment > PTRDIFF_MAX / 2 || size > PTRDIFF_MAX - unit - alignment))
        return jm_fail(-ENOMEM, "cannot allocate %zu bytes: no address space is that large",
                       jm_max(size, alignment));
    request->size = jm_round_up(size, unit);
    request->alignment = alignment > jitmem_page_size() ? alignment : 0;
    request->hint = (uintptr_t)own.hint;
    request->bounds = JM_EVERYWHERE;
    request->is_omitted = own.flags & JITMEM_FORK_OMIT;
    request->is_bare = request->has_view || *is_huge;
    request->is_alone = request->is_bare || request->is_omitted || request->alignment;
    if (!*is_huge || size == 0)
        return 0;
    const char *why =
        !request->has_view && (mapper->flags & JITMEM_REQUIRE_NAME)
            ? "private ones can have no name; do without JITMEM_REQUIRE_NAME, or take a dual block"
        : request->has_view && JM_CAN_MOVE ? NULL
                                           : jm_why_no_huge_pages();
    return why ? jm_fail(-ENOTSUP, "cannot get huge pages: %s", why) : 0;
}

/* Shared pages become huge only once they are there. */
static bool make_huge(jitmem_mapper *mapper, const jm_record *record)
{
    if (!record->view) {
        mapper->stats.unnamed_blocks++;
        return jm_ask_for_huge_pages(record->pages.base, record->size);
    }
    size_t done = 0;
    while (done < record->size && jm_dual_make_huge(&record->view->dual, done))
        done += JM_HUGE_PAGE;
    return done == record->size;
}

static int allocate(jitmem_mapper *mapper, size_t size, const jitmem_block_options *options,
                    jm_request *request, jitmem_span *span)
{
    bool is_huge = false;
    jitmem_block block = {NULL, 0};
    int error = read_request(mapper, size, options, request, &is_huge);
    if (error || size == 0 || (request->has_view && (error = jm_dual_check_view(mapper))))
        return error;
    if ((error = jm_block_allocate(mapper, request, &block)))
        return jm_fail_allocation(mapper, request, error);
    void *write = NULL;
    if (is_huge || request->has_view) {
        jm_lock(JM_LOCK_MAPPER);
        jm_record *record = jm_record_find(mapper, (uintptr_t)block.base, 1);
        write = record->view ? jm_pointer(record->view->dual.alias) : NULL;
        if (is_huge && !make_huge(mapper, record)) {
            jm_record_release(mapper, record);
            error = jm_fail(-ENOTSUP,
                            "cannot get huge pages: the kernel has none to give here; a dual block "
                            "needs Linux 6.1, no perf tool, and memory that is not too fragmented");
        }
        jm_unlock(JM_LOCK_MAPPER);
    }
    if (!error)
        *span = (jitmem_span){block.base, write, block.size};
    return error;
}

int jitmem_allocate_with(jitmem_mapper *mapper, jitmem_purpose purpose, size_t size, unsigned prot,
                         const jitmem_block_options *options, jitmem_block *block)
{
    JM_KEEP_ERRNO;
    if (!block)
        return jm_fail_null("block");
    jitmem_span span = {NULL, NULL, 0};
    int error = mapper ? jm_check_prot(mapper, &prot) : jm_fail_null("mapper");
    if (!error)
        error =
            allocate(mapper, size, options, &(jm_request){.purpose = purpose, .prot = prot}, &span);
    *block = (jitmem_block){span.exec, span.size};
    return error;
}

int jitmem_allocate(jitmem_mapper *mapper, jitmem_purpose purpose, size_t size, const void *hint,
                    unsigned prot, jitmem_block *block)
{
    if (block)
        *block = (jitmem_block){NULL, 0};
    if (!mapper || !block)
        return jm_fail_null(block ? "mapper" : "block");
    const jitmem_block_options options = {.struct_size = sizeof options, .hint = hint};
    return jitmem_allocate_with(mapper, purpose, size, prot, hint ? &options : NULL, block);
}

int jitmem_allocate_dual(jitmem_mapper *mapper, size_t size, const jitmem_block_options *options,
                         jitmem_span *span)
{
    JM_KEEP_ERRNO;
    if (!span)
        return jm_fail_null("span");
    *span = (jitmem_span){NULL, NULL, 0};
    return mapper ? allocate(mapper, size, options,
                             &(jm_request){.purpose = JITMEM_CODE, .has_view = true}, span)
                  : jm_fail_null("mapper");
}

int jm_record_release(jitmem_mapper *mapper, jm_record *record)
{
    jitmem_purpose purpose = record->purpose;
    size_t size = record->size;
    int error = jm_cache_put(mapper, record) ? 0 : jm_record_destroy(mapper, record);
    if (error)
        return error;
    mapper->stats.live_bytes[purpose] -= size;
    mapper->stats.live_blocks--;
    if (--mapper->arenas[purpose].live_blocks == 0)
        jm_arena_clear(&mapper->arenas[purpose]);
    return 0;
}

static int release(jitmem_mapper *mapper, jitmem_block block)
{
    jm_record *record = jm_record_find(mapper, (uintptr_t)block.base, block.size);
    if (!record || record->is_owned)
        return jm_fail(-EINVAL, "the %zu bytes at %p are not a live block of mapper \"%s\"",
                       block.size, block.base, mapper->name);
    if (record->size != block.size)
        return jm_fail(-EINVAL,
                       "the %zu bytes at %p are only part of a live block of mapper \"%s\"; pass "
                       "the %zu bytes that jitmem_allocate gave",
                       block.size, block.base, mapper->name, record->size);
    int error = jm_record_release(mapper, record);
    return error ? jm_fail_mapping(mapper, error, "release", block.size, 0) : 0;
}

int jitmem_release(jitmem_mapper *mapper, jitmem_block *block)
{
    JM_KEEP_ERRNO;
    if (!mapper || !block)
        return jm_fail_null(mapper ? "block" : "mapper");
    int error = 0;
    if (block->size != 0) {
        jm_lock(JM_LOCK_MAPPER);
        error = release(mapper, *block);
        jm_unlock(JM_LOCK_MAPPER);
    }
    if (!error)
        *block = (jitmem_block){NULL, 0};
    return error;
}

int jm_block_release(jitmem_mapper *mapper, jitmem_block block)
{
    jm_lock(JM_LOCK_MAPPER);
    int error = jm_record_release(mapper, jm_record_find(mapper, (uintptr_t)block.base, 1));
    if (mapper->stats.live_blocks == 0 && mapper->cache_count == 0)
        jm_descriptor_close(&mapper->zero_file);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}
