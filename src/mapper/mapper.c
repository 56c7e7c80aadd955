/* The mapper as an object: options, name, statistics and lifetime. */
#include "base/options.h"
#include "base/text.h"
#include "mapper/internal.h"

/* Of an anchor without a reach: that of a 32-bit displacement, less a margin for addends. */
enum { DEFAULT_REACH = 2047 * JM_MIB };

const char *jitmem_backend(void)
{
    return jm_backend_get()->name;
}

/* Lists a mapper for readers of the records, and tells them where its figures are. */
static void show_mapper(jitmem_mapper *mapper)
{
    uint16_t *layout = jm_root.layout;
    jm_lock(JM_LOCK_MAPPER);
    layout[JM_MAPPER_LINK] = offsetof(jitmem_mapper, in_all);
    layout[JM_MAPPER_NAME] = offsetof(jitmem_mapper, name);
    layout[JM_MAPPER_BLOCKS] = offsetof(jitmem_mapper, blocks);
    layout[JM_MAPPER_ADOPTED] = offsetof(jitmem_mapper, adopted);
    layout[JM_MAPPER_LIVE_BYTES] = offsetof(jitmem_mapper, stats.live_bytes);
    layout[JM_MAPPER_FAILURES] = offsetof(jitmem_mapper, failures);
    layout[JM_MAPPER_TOOL_FAILURES] = offsetof(jitmem_mapper, code.failures);
    layout[JM_MAPPER_UNNAMED_BLOCKS] = offsetof(jitmem_mapper, stats.unnamed_blocks);
    layout[JM_BLOCK_SIZE] = offsetof(jm_block, size);
    layout[JM_BLOCK_DUAL] = offsetof(jm_block, dual);
    layout[JM_DUAL_ALIAS] = offsetof(jm_dual, alias);
    layout[JM_DUAL_IS_FROZEN] = offsetof(jm_dual, shared_fork);
    jm_list_push(&jm_root.mappers, &mapper->in_all);
    jm_unlock(JM_LOCK_MAPPER);
}

int jm_mapper_learn_policy(bool has_tools)
{
    const bool may_be_anonymous = has_tools || !jm_backend_get()->open;
    if (may_be_anonymous && jm_try_anonymous_code() == -ENOMEM)
        return jm_fail(-ENOMEM, "cannot map a page for a new mapper: %s", jm_why_no_memory());
    return 0;
}

int jm_mapper_new(const char *name, const jitmem_mapper_options *options, const jm_needs *needs,
                  jitmem_mapper **mapper)
{
    if (jm_locks_check() != 0)
        return jm_fail_heap("the fork handlers");
    jitmem_mapper *made = jm_heap_zeroed(1, sizeof *made);
    if (!made)
        return jm_fail_heap("a mapper");
    jm_text_clean(made->name, sizeof made->name, name && *name ? name : "jitmem", "/");
    made->backend = jm_backend_get();
    made->flags = options->flags;
    made->needs = *needs;
    made->is_anonymous = !made->backend->open || needs->wants_anonymous;
    made->anchor = (uintptr_t)options->anchor;
    made->reach = options->anchor && !options->reach ? DEFAULT_REACH : options->reach;
    made->bounds = made->reach ? jm_bounds_around(made->anchor, made->reach) : JM_EVERYWHERE;
    made->limit = options->limit;
    made->references = 1;
    jm_list_init(&made->thin_copies);
    jm_fork_install();
    jm_code_owner_open(&made->code, made->name);
    jm_shelf_open(&made->shelf, made->name);
    jm_shelf_open(&made->omitted_shelf, made->name);
    show_mapper(made);
    *mapper = made;
    return 0;
}

static void unmap_run(jm_bounds run)
{
    if (run.low < run.high && jm_code_unmap(run, false) != 0)
        jm_drop(run.low, jm_bounds_size(run));
}

/* Neighbours go in one call: that is faster, and it splits no mapping. */
static void unmap_all(jitmem_mapper *mapper)
{
    jm_bounds run = {0, 0};
    while (mapper->blocks) {
        jm_block *block = (jm_block *)jm_tree_floor(mapper->blocks, UINTPTR_MAX);
        jm_bounds range = jm_block_range(block);
        if (range.high != run.low) {
            unmap_run(run);
            run.high = range.high;
        }
        run.low = range.low;
        jm_block_dismantle(block);
        jm_heap_free(block);
    }
    unmap_run(run);
}

void jm_mapper_ref(jitmem_mapper *mapper)
{
    jm_lock(JM_LOCK_MAPPER);
    mapper->references++;
    jm_unlock(JM_LOCK_MAPPER);
}

static void drop_reference(jitmem_mapper *mapper)
{
    if (--mapper->references > 0)
        return;
    jm_list_remove(&mapper->in_all);
    unmap_all(mapper);
    mapper->cache_count = 0;
    jm_zero_file_close(&mapper->zero_file);
    jm_code_empty_shelf(&mapper->shelf);
    jm_code_empty_shelf(&mapper->omitted_shelf);
    jm_code_owner_close(&mapper->code);
    jm_mapper_trim(mapper);
    jm_heap_free(mapper);
}

void jm_mapper_unref(jitmem_mapper *mapper)
{
    jm_lock(JM_LOCK_MAPPER);
    drop_reference(mapper);
    jm_unlock(JM_LOCK_MAPPER);
}

static void release_users_blocks(jitmem_mapper *mapper)
{
    uintptr_t below = UINTPTR_MAX;
    for (jm_node *node; (node = jm_tree_floor(mapper->blocks, below));) {
        jm_block *block = (jm_block *)node;
        below = node->key - 1;
        if (!block->is_owned && !block->is_cached)
            jm_block_end(block);
    }
    jm_mapper_trim(mapper);
}

void jitmem_mapper_free(jitmem_mapper *mapper)
{
    JM_KEEP_ERRNO;
    if (!mapper)
        return;
    jm_lock(JM_LOCK_MAPPER);
    jm_adopted_drop_all(mapper);
    if (mapper->references > 1)
        release_users_blocks(mapper);
    drop_reference(mapper);
    jm_unlock(JM_LOCK_MAPPER);
}

bool jm_mapper_move(jitmem_mapper *mapper, uintptr_t anchor)
{
    jm_lock(JM_LOCK_MAPPER);
    const bool is_empty = mapper->stats.live_blocks == 0 && jm_mapper_trim(mapper) == 0;
    if (is_empty) {
        mapper->anchor = anchor;
        mapper->bounds = jm_bounds_around(anchor, mapper->reach);
    }
    jm_unlock(JM_LOCK_MAPPER);
    return is_empty;
}

jm_bounds jm_mapper_bounds(const jitmem_mapper *mapper)
{
    return mapper->bounds;
}

size_t jm_mapper_limit(const jitmem_mapper *mapper)
{
    return mapper->limit ? mapper->limit : SIZE_MAX;
}

unsigned jm_mapper_flags(const jitmem_mapper *mapper)
{
    return mapper->flags;
}

const jm_needs *jm_mapper_needs(const jitmem_mapper *mapper)
{
    return &mapper->needs;
}

jm_shelf *jm_mapper_shelf(jitmem_mapper *mapper)
{
    return &mapper->shelf;
}

void jm_leave_descriptors(size_t count)
{
    jm_lock(JM_LOCK_MAPPER);
    jm_descriptor_leave(count);
    jm_unlock(JM_LOCK_MAPPER);
}

jm_code_owner *jm_mapper_code(jitmem_mapper *mapper)
{
    return &mapper->code;
}

const char *jitmem_mapper_name(const jitmem_mapper *mapper)
{
    return mapper ? mapper->name : NULL;
}

int jitmem_mapper_get_stats(const jitmem_mapper *mapper, jitmem_mapper_stats *stats)
{
    JM_KEEP_ERRNO;
    if (!stats)
        return jm_fail_null("stats");
    jitmem_mapper_stats own = {0};
    if (mapper) {
        jm_lock(JM_LOCK_MAPPER);
        own = mapper->stats;
        own.tool_failures = mapper->code.failures;
        jm_unlock(JM_LOCK_MAPPER);
    }
    int error = jm_write_stats(stats, &own, sizeof own);
    return mapper ? error : jm_fail_null("mapper");
}

int jitmem_mapper_trim(jitmem_mapper *mapper)
{
    JM_KEEP_ERRNO;
    if (!mapper)
        return jm_fail_null("mapper");
    jm_lock(JM_LOCK_MAPPER);
    int error = jm_mapper_make_room(mapper);
    jm_copies_compact(mapper);
    jm_code_close_cursor(&mapper->shelf.cursor);
    jm_code_close_cursor(&mapper->omitted_shelf.cursor);
    if (mapper->stats.live_blocks == 0)
        jm_zero_file_close(&mapper->zero_file);
    jm_unlock(JM_LOCK_MAPPER);
    if (error)
        return jm_fail(error, "cannot unmap the cache of mapper \"%s\": %s", mapper->name,
                       jm_why_no_memory());
    return 0;
}
