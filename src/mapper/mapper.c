/* The mapper as an object: options, name, statistics and lifetime. */
#include "base/options.h"
#include "base/text.h"
#include "mapper/internal.h"

enum { KNOWN_FLAGS = JITMEM_ALLOW_WX | JITMEM_REQUIRE_NAME | JITMEM_NO_CACHE | JM_ALL_TOOLS };

/* Of an anchor without a reach: that of a 32-bit displacement, less a margin for addends. */
enum { DEFAULT_REACH = 2047 * JM_MIB };

const char *jitmem_backend(void)
{
    return jm_backend_get()->name;
}

int jitmem_mapper_new(const char *name, const jitmem_mapper_options *options,
                      jitmem_mapper **mapper)
{
    JM_KEEP_ERRNO;
    if (!mapper)
        return jm_fail_null("mapper");
    *mapper = NULL;
    jitmem_mapper_options own;
    int error = jm_read_options(&own, sizeof own, options);
    if (!error)
        error = jm_check_flags(own.flags, KNOWN_FLAGS, "mapper flags");
    if (!error)
        error = jm_tools_from_environment(&own.flags);
    if (error)
        return error;
    if (own.anchor && !own.reach)
        own.reach = DEFAULT_REACH;
    if (jm_locks_check() != 0)
        return jm_fail_heap("the fork handlers");

    jitmem_mapper *made = jm_heap_zeroed(1, sizeof *made);
    if (!made)
        return jm_fail_heap("a mapper");
    jm_text_clean(made->name, sizeof made->name, name && *name ? name : "jitmem", "/");
    made->backend = jm_backend_get();
    made->flags = own.flags;
    made->tools = own.flags & JM_ALL_TOOLS;
    made->is_anonymous = !made->backend->open || jm_tools_need_anonymous(made, made->tools);
    made->anchor = (uintptr_t)own.anchor;
    made->reach = own.reach;
    made->bounds = own.reach ? jm_bounds_around(made->anchor, own.reach) : JM_EVERYWHERE;
    made->limit = own.limit;
    made->references = 1;
    if (made->tools) {
        jm_lock(JM_LOCK_MAPPER);
        jm_descriptor_leave(JM_TOOL_DESCRIPTORS);
        jm_unlock(JM_LOCK_MAPPER);
    }
    jm_code_owner_open(&made->code, made->name, made->tools);
    *mapper = made;
    return 0;
}

static void drop(jm_bounds run)
{
    if (run.low < run.high && jm_code_unmap(run) != 0)
        jm_drop(run.low, run.high - run.low);
}

/* Neighbours go in one call: that is faster, and it splits no mapping. */
static void unmap_all(jitmem_mapper *mapper)
{
    jm_bounds run = {0, 0};
    for (jm_node *node; (node = jm_tree_floor(mapper->records, UINTPTR_MAX));) {
        jm_record *record = (jm_record *)node;
        if (record->pages.base + record->size != run.low) {
            drop(run);
            run.high = record->pages.base + record->size;
        }
        run.low = record->pages.base;
        jm_tree_remove(&mapper->records, node);
        jm_view_close(mapper, record);
        jm_record_end_in_image(mapper, record);
        jm_record_clear(record);
        jm_heap_free(record);
    }
    drop(run);
}

void jm_mapper_ref(jitmem_mapper *mapper)
{
    jm_lock(JM_LOCK_MAPPER);
    mapper->references++;
    jm_unlock(JM_LOCK_MAPPER);
}

static void unref(jitmem_mapper *mapper)
{
    if (--mapper->references > 0)
        return;
    unmap_all(mapper);
    mapper->cache_count = 0;
    jm_descriptor_close(&mapper->zero_file);
    jm_code_owner_close(&mapper->code);
    jm_mapper_trim(mapper);
    jm_heap_free(mapper);
}

void jm_mapper_unref(jitmem_mapper *mapper)
{
    jm_lock(JM_LOCK_MAPPER);
    unref(mapper);
    jm_unlock(JM_LOCK_MAPPER);
}

static void release_users_blocks(jitmem_mapper *mapper)
{
    uintptr_t below = UINTPTR_MAX;
    for (jm_node *node; (node = jm_tree_floor(mapper->records, below));) {
        jm_record *record = (jm_record *)node;
        below = node->key - 1;
        if (!record->is_owned && !record->is_cached)
            jm_record_release(mapper, record);
    }
    jm_mapper_trim(mapper);
}

void jitmem_mapper_free(jitmem_mapper *mapper)
{
    JM_KEEP_ERRNO;
    if (!mapper)
        return;
    jm_lock(JM_LOCK_MAPPER);
    if (mapper->references > 1)
        release_users_blocks(mapper);
    unref(mapper);
    jm_unlock(JM_LOCK_MAPPER);
}

jm_bounds jm_mapper_bounds(const jitmem_mapper *mapper)
{
    return mapper->bounds;
}

size_t jm_mapper_limit(const jitmem_mapper *mapper)
{
    return mapper->limit ? mapper->limit : SIZE_MAX;
}

unsigned jm_mapper_tools(const jitmem_mapper *mapper)
{
    return mapper->tools;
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
        own.tool_failures = jm_code_failures(&mapper->code);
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
    jm_code_close_cursor(&mapper->code.cursor);
    if (mapper->stats.live_blocks == 0)
        jm_descriptor_close(&mapper->zero_file);
    jm_unlock(JM_LOCK_MAPPER);
    if (error)
        return jm_fail(error, "cannot unmap the cache of mapper \"%s\": %s", mapper->name,
                       jm_why_no_memory());
    return 0;
}
