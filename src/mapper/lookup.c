/*
 * The tree of a mapper's blocks, which also knows the gaps between them. So placement passes any
 * number of its own blocks without asking the kernel about each.
 */
#include "mapper/internal.h"

static jm_block *child_of(const jm_block *block, bool is_higher)
{
    return (jm_block *)block->node.child[is_higher];
}

/* An insertion or a removal changes only the nodes on the ways to its key from either side. */
// NOLINTNEXTLINE(misc-no-recursion): the depth is logarithmic
static void refresh_gaps(jm_block *block, uintptr_t key)
{
    if (!block)
        return;
    jm_block *low = child_of(block, false), *high = child_of(block, true);
    if (key <= block->node.key)
        refresh_gaps(low, key);
    if (key >= block->node.key)
        refresh_gaps(high, key);
    uintptr_t start = block->zeros.base, end = start + block->size;
    block->hull = (jm_bounds){low ? low->hull.low : start, high ? high->hull.high : end};
    block->widest_gap = jm_max(low ? jm_max(low->widest_gap, start - low->hull.high) : 0,
                               high ? jm_max(high->widest_gap, high->hull.low - end) : 0);
}

void jm_blocks_insert(jm_block *block)
{
    jitmem_mapper *mapper = block->mapper;
    block->node.key = block->zeros.base;
    jm_tree_insert(&mapper->blocks, &block->node);
    refresh_gaps((jm_block *)mapper->blocks, block->node.key);
}

void jm_blocks_remove(const jm_block *block)
{
    jitmem_mapper *mapper = block->mapper;
    jm_tree_remove(&mapper->blocks, &block->node);
    refresh_gaps((jm_block *)mapper->blocks, block->node.key);
}

jm_bounds jm_block_range(const jm_block *block)
{
    return jm_bounds_of(block->zeros.base, block->size);
}

jm_block *jm_blocks_find(const jitmem_mapper *mapper, uintptr_t address, size_t size)
{
    jm_block *block = (jm_block *)jm_tree_floor(mapper->blocks, address);
    if (!block || block->is_cached)
        return NULL;
    size_t offset = address - block->zeros.base;
    return offset < block->size && size <= block->size - offset ? block : NULL;
}

int jm_blocks_find_users(const jitmem_mapper *mapper, jitmem_block range, jm_block **block)
{
    *block = jm_blocks_find(mapper, (uintptr_t)range.base, range.size);
    if (!*block || (*block)->is_owned)
        return jm_fail(-EINVAL, "the %zu bytes at %p are not inside a live block of mapper \"%s\"",
                       range.size, range.base, mapper->name);
    return 0;
}

jm_bounds jm_block_bounds(const jitmem_mapper *mapper, uintptr_t address)
{
    jm_lock(JM_LOCK_MAPPER);
    jm_bounds bounds = jm_block_range(jm_blocks_find(mapper, address, 1));
    jm_unlock(JM_LOCK_MAPPER);
    return bounds;
}

/* Downward is upward with every address negated. */
static jm_bounds facing(jm_bounds bounds, bool upward)
{
    return upward ? bounds : (jm_bounds){~bounds.high, ~bounds.low};
}

/* True if size bytes fit before the obstacle. Otherwise *edge moves past it. */
static bool fits_before(jm_bounds obstacle, uintptr_t *edge, size_t size)
{
    if (obstacle.low >= *edge && obstacle.low - *edge >= size)
        return true;
    *edge = jm_max(*edge, obstacle.high);
    return false;
}

// NOLINTNEXTLINE(misc-no-recursion): as above
static bool find_gap(const jm_block *block, uintptr_t *edge, size_t size, bool upward)
{
    if (!block)
        return false;
    jm_bounds hull = facing(block->hull, upward);
    if (hull.high <= *edge || block->widest_gap < size)
        return fits_before(hull, edge, size);
    jm_bounds own = jm_block_range(block);
    return find_gap(child_of(block, !upward), edge, size, upward) ||
           fits_before(facing(own, upward), edge, size) ||
           find_gap(child_of(block, upward), edge, size, upward);
}

size_t jm_blocks_in_the_way(const jitmem_mapper *mapper, uintptr_t from, size_t size, bool upward)
{
    uintptr_t start = upward ? from : ~from, edge = start;
    find_gap((const jm_block *)mapper->blocks, &edge, size, upward);
    return edge - start;
}
