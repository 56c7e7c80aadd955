/* Allocate and release: the checks and the bookkeeping. */
#include "base/options.h"
#include "mapper/internal.h"

static int map_zeros(jm_block *block, jm_request *request)
{
    jitmem_mapper *mapper = block->mapper;
    jm_code_free_addresses(); /* one for each new block, so that they cannot pile up */
    block->is_carved = jm_arena_carve(mapper, request, &block->zeros);
    if (block->is_carved)
        return 0;
    int error = jm_zeros_map(mapper, request, &block->zeros);
    if (error != -ENOMEM && error != JM_OUT_OF_REACH)
        return error;
    /* What we keep for later may be what stands in the way. */
    jm_mapper_make_room(mapper);
    return jm_zeros_map(mapper, request, &block->zeros);
}

static int map_block(jm_block *block, jm_request *request)
{
    int error = map_zeros(block, request);
    if (error)
        return error;
    if (request->is_dual)
        error = request->name_error = jm_dual_open(block, request->has_view);
    else if (request->is_omitted)
        error = jm_keep_from_children(block->zeros.base, block->size);
    if (error) {
        if (block->needs.source)
            block->needs.source->release(jm_block_range(block));
        jm_drop(block->zeros.base, block->size);
        jm_zeros_close(&block->zeros);
        return error;
    }
    if (request->is_dual || request->is_omitted)
        jm_fork_watch(block);
    jm_blocks_insert(block);
    return 0;
}

static int get_block(jitmem_mapper *mapper, jm_request *request, jm_block **made)
{
    if (mapper->limit && request->size > mapper->limit - jm_live_bytes(mapper))
        return JM_OVER_LIMIT;
    mapper->allocates_again = mapper->has_released;
    jm_block *block = jm_cache_take(mapper, request);
    request->is_reused = block != NULL;
    if (!block) {
        block = jm_heap_zeroed(1, sizeof *block);
        if (!block)
            return -ENOMEM;
        *block = (jm_block){.mapper = mapper,
                            .size = request->size,
                            .purpose = request->purpose,
                            .prot = (unsigned char)request->prot,
                            .may_be_cached = !request->is_alone,
                            .is_omitted = request->is_omitted};
    }
    block->is_owned = request->is_owned;
    block->needs = request->needs ? *request->needs : mapper->needs;
    int error = request->is_reused ? 0 : map_block(block, request);
    if (error)
        jm_heap_free(block);
    else
        *made = block;
    return error;
}

static void count_live(const jm_block *block)
{
    jitmem_mapper_stats *stats = &block->mapper->stats;
    jitmem_purpose purpose = block->purpose;
    stats->live_bytes[purpose] += block->size;
    stats->peak_bytes[purpose] = jm_max(stats->peak_bytes[purpose], stats->live_bytes[purpose]);
    stats->live_blocks++;
    block->mapper->arenas[purpose].live_blocks++;
}

int jm_block_allocate(jitmem_mapper *mapper, jm_request *request, jitmem_block *made)
{
    jm_block *block;
    jm_lock(JM_LOCK_MAPPER);
    int error = get_block(mapper, request, &block);
    if (!error) {
        if (block->needs.source && !request->is_bare)
            block->needs.source->prepare(mapper, block, jm_block_range(block));
        count_live(block);
        mapper->stats.unnamed_blocks += !block->zeros.view_size && !request->is_bare;
        *made = (jitmem_block){jm_pointer(block->zeros.base), block->size};
    } else {
        mapper->failures++;
    }
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

static int check_huge_pages(const jitmem_mapper *mapper, const jm_request *request)
{
    const char *why = NULL;
    if (!request->is_dual && (mapper->flags & JITMEM_REQUIRE_NAME))
        why = "private ones can have no name; do without JITMEM_REQUIRE_NAME, or take a dual block";
    else if (!request->is_dual || !JM_CAN_MOVE)
        why = jm_why_no_huge_pages();
    return why ? jm_fail(-ENOTSUP, "cannot get huge pages: %s", why) : 0;
}

/* Checks what the user asks for, and completes the request. */
static int read_request(const jitmem_mapper *mapper, size_t size, const jitmem_block_options *given,
                        jm_request *request, bool *is_huge)
{
    jitmem_block_options own;
    int error = jm_read_options(&own, sizeof own, given);
    if (!error)
        error = jm_check_flags(own.flags, JITMEM_HUGE_PAGES | JITMEM_FORK_OMIT, "block flags");
    if (error)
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
    request->is_bare = request->is_dual || *is_huge;
    request->is_alone = request->is_bare || request->is_omitted || request->alignment;
    return *is_huge && size > 0 ? check_huge_pages(mapper, request) : 0;
}

/* Shared pages become huge only once they are there. */
static bool make_huge(const jm_block *block)
{
    if (!block->dual) {
        block->mapper->stats.unnamed_blocks++;
        return jm_ask_for_huge_pages(block->zeros.base, block->size);
    }
    size_t done = 0;
    while (done < block->size && jm_dual_make_huge(block->dual, done))
        done += JM_HUGE_PAGE;
    return done == block->size;
}

/* Releases the block if it fails. */
static int give_huge_pages(jitmem_mapper *mapper, jitmem_block made)
{
    jm_lock(JM_LOCK_MAPPER);
    jm_block *block = jm_blocks_find(mapper, (uintptr_t)made.base, 1);
    bool is_huge = make_huge(block);
    if (!is_huge)
        jm_block_end(block);
    jm_unlock(JM_LOCK_MAPPER);
    if (is_huge)
        return 0;
    return jm_fail(-ENOTSUP,
                   "cannot get huge pages: the kernel has none to give here; a dual block needs "
                   "Linux 6.1, no perf tool, and memory that is not too fragmented");
}

static int allocate_for_user(jitmem_mapper *mapper, size_t size,
                             const jitmem_block_options *options, jm_request *request,
                             jitmem_block *made)
{
    bool is_huge = false;
    int error = read_request(mapper, size, options, request, &is_huge);
    if (error || size == 0)
        return error;
    if (request->is_dual)
        error = jm_dual_check_view(mapper);
    if (error)
        return error;
    jitmem_block block;
    error = jm_block_allocate(mapper, request, &block);
    if (error)
        return jm_fail_allocation(mapper, request, error);
    if (is_huge)
        error = give_huge_pages(mapper, block);
    if (!error)
        *made = block;
    return error;
}

int jitmem_allocate_with(jitmem_mapper *mapper, jitmem_purpose purpose, size_t size, unsigned prot,
                         const jitmem_block_options *options, jitmem_block *block)
{
    JM_KEEP_ERRNO;
    if (!block)
        return jm_fail_null("block");
    jitmem_block made = {NULL, 0};
    int error = mapper ? jm_check_prot(mapper, &prot) : jm_fail_null("mapper");
    jm_request request = {.purpose = purpose, .prot = prot};
    if (!error)
        error = allocate_for_user(mapper, size, options, &request, &made);
    *block = made;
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
    jitmem_block made = {NULL, 0};
    jm_request request = {.purpose = JITMEM_CODE, .is_dual = true, .has_view = true};
    int error =
        mapper ? allocate_for_user(mapper, size, options, &request, &made) : jm_fail_null("mapper");
    uintptr_t alias = made.base ? jm_block_dual(mapper, (uintptr_t)made.base)->alias : 0;
    *span = (jitmem_span){made.base, jm_pointer(alias), made.size};
    return error;
}

int jm_block_end(jm_block *block)
{
    jitmem_mapper *mapper = block->mapper;
    jitmem_purpose purpose = block->purpose;
    size_t size = block->size;
    if (!jm_cache_put(block)) {
        int error = jm_block_destroy(block);
        if (error)
            return error;
    }
    jm_block_uncount(mapper, purpose, size);
    mapper->has_released = true;
    return 0;
}

static int release_users_block(jitmem_mapper *mapper, jitmem_block given)
{
    jm_block *block = jm_blocks_find(mapper, (uintptr_t)given.base, given.size);
    if (!block || block->is_owned)
        return jm_fail(-EINVAL, "the %zu bytes at %p are not a live block of mapper \"%s\"",
                       given.size, given.base, mapper->name);
    if (block->size != given.size)
        return jm_fail(-EINVAL,
                       "the %zu bytes at %p are only part of a live block of mapper \"%s\"; pass "
                       "the %zu bytes that jitmem_allocate gave",
                       given.size, given.base, mapper->name, block->size);
    jm_journal_gone((jm_bounds){0, 0});
    int error = jm_block_end(block);
    return error ? jm_fail_mapping(mapper, error, "release", given.size, 0) : 0;
}

int jitmem_release(jitmem_mapper *mapper, jitmem_block *block)
{
    JM_KEEP_ERRNO;
    if (!mapper || !block)
        return jm_fail_null(mapper ? "block" : "mapper");
    int error = 0;
    if (block->size != 0) {
        jm_lock(JM_LOCK_MAPPER);
        error = release_users_block(mapper, *block);
        jm_unlock(JM_LOCK_MAPPER);
    }
    if (!error)
        *block = (jitmem_block){NULL, 0};
    return error;
}

static int release_owned_block(jitmem_mapper *mapper, jitmem_block given, bool owner_goes)
{
    jm_lock(JM_LOCK_MAPPER);
    jm_block *block = jm_blocks_find(mapper, (uintptr_t)given.base, 1);
    int error = block ? jm_block_end(block) : 0; /* a child of fork may have got nothing of it */
    if (error && owner_goes && block->dual)
        block->dual->units = NULL;
    if (mapper->stats.live_blocks == 0 && mapper->cache_count == 0)
        jm_zero_file_close(&mapper->zero_file);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

int jm_block_release(jitmem_mapper *mapper, jitmem_block block)
{
    return release_owned_block(mapper, block, false);
}

void jm_block_abandon(jitmem_mapper *mapper, jitmem_block block)
{
    release_owned_block(mapper, block, true);
}
