/* Memory that the host has mapped itself, and in which it names code. We never touch its pages. */
#include "mapper/internal.h"

jm_block *jm_adopted_find(const jitmem_mapper *mapper, jm_bounds range)
{
    jm_block *block = (jm_block *)jm_tree_floor(mapper->adopted, range.low);
    const bool holds = block && range.low < range.high && range.high <= jm_block_range(block).high;
    return holds ? block : NULL;
}

static bool has_block_in(jm_node *blocks, jm_bounds range)
{
    const jm_block *last = (const jm_block *)jm_tree_floor(blocks, range.high - 1);
    return last && jm_bounds_overlap(jm_block_range(last), range);
}

static int check_is_hosts(jm_bounds range)
{
    const void *base = jm_pointer(range.low);
    const size_t size = jm_bounds_size(range);
    for (const jm_list *node = jm_root.mappers.next; node != &jm_root.mappers; node = node->next) {
        const jitmem_mapper *other = JM_OWNER(node, jitmem_mapper, in_all);
        if (has_block_in(other->blocks, range))
            return jm_fail(-EEXIST,
                           "the %zu bytes at %p overlap a block of mapper \"%s\"; adopt only "
                           "memory that the program has mapped itself",
                           size, base, other->name);
        if (has_block_in(other->adopted, range))
            return jm_fail(-EEXIST,
                           "the %zu bytes at %p overlap memory that mapper \"%s\" has adopted",
                           size, base, other->name);
    }
    const jm_bounds pages = jm_pages_around(range);
    if (!jm_is_mapped(pages.low, jm_bounds_size(pages)))
        return jm_fail(-EINVAL, "the %zu bytes at %p are not all mapped", size, base);
    return 0;
}

static int adopt_range(jitmem_mapper *mapper, jitmem_block given)
{
    const uintptr_t base = (uintptr_t)given.base, limit = UINTPTR_MAX - jitmem_page_size();
    if (!base || base > limit || given.size > limit - base)
        return jm_fail(-EINVAL, "the %zu bytes at %p are not a range of addresses", given.size,
                       given.base);
    const jm_bounds range = jm_bounds_of(base, given.size);
    int error = check_is_hosts(range);
    if (error)
        return error;
    jm_block *block = jm_heap_zeroed(1, sizeof *block);
    if (!block)
        return jm_fail_heap("the record of adopted memory");
    *block = (jm_block){.node.key = range.low,
                        .mapper = mapper,
                        .zeros.base = range.low,
                        .size = jm_bounds_size(range),
                        .needs.audience = mapper->needs.audience & ~mapper->needs.source_audience};
    jm_tree_insert(&mapper->adopted, &block->node);
    return 0;
}

int jitmem_adopt(jitmem_mapper *mapper, jitmem_block range)
{
    return jm_change_range(mapper, range, adopt_range);
}

/* False if the unwinder still takes the range for ours, for lack of heap. */
static bool end_adopted_names(const jm_block *block)
{
    jm_code_forget(jm_block_range(block));
    return jm_code_vacate(jm_block_range(block));
}

static void drop_adopted(jm_block *block)
{
    jm_tree_remove(&block->mapper->adopted, &block->node);
    jm_heap_free(block);
}

static int disown_range(jitmem_mapper *mapper, jitmem_block range)
{
    jm_block *block = jm_adopted_find(mapper, jm_bounds_of((uintptr_t)range.base, range.size));
    if (!block || block->size != range.size)
        return jm_fail(-EINVAL,
                       "mapper \"%s\" has not adopted the %zu bytes at %p; pass the same range as "
                       "to jitmem_adopt",
                       mapper->name, range.size, range.base);
    if (!end_adopted_names(block))
        return jm_fail_heap("the unwinder's tables");
    drop_adopted(block);
    return 0;
}

int jitmem_disown(jitmem_mapper *mapper, jitmem_block range)
{
    return jm_change_range(mapper, range, disown_range);
}

void jm_adopted_drop_all(jitmem_mapper *mapper)
{
    while (mapper->adopted) {
        jm_block *block = (jm_block *)mapper->adopted;
        end_adopted_names(block);
        drop_adopted(block);
    }
}
