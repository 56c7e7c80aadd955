/*
 * The tree of a mapper's blocks, which also knows the gaps between them. So placement passes any
 * number of its own blocks without asking the kernel about each.
 */
#include "mapper/internal.h"

static jm_record *child_of(const jm_record *record, bool is_higher)
{
    return (jm_record *)record->node.child[is_higher];
}

/* An insertion or a removal changes only the nodes on the ways to its key from either side. */
// NOLINTNEXTLINE(misc-no-recursion): the depth is logarithmic
static void refresh(jm_record *record, uintptr_t key)
{
    if (!record)
        return;
    jm_record *low = child_of(record, false), *high = child_of(record, true);
    if (key <= record->node.key)
        refresh(low, key);
    if (key >= record->node.key)
        refresh(high, key);
    uintptr_t start = record->pages.base, end = start + record->size;
    record->hull = (jm_bounds){low ? low->hull.low : start, high ? high->hull.high : end};
    record->widest_gap = jm_max(low ? jm_max(low->widest_gap, start - low->hull.high) : 0,
                                high ? jm_max(high->widest_gap, high->hull.low - end) : 0);
}

void jm_blocks_insert(jitmem_mapper *mapper, jm_record *record)
{
    record->node.key = record->pages.base;
    jm_tree_insert(&mapper->records, &record->node);
    refresh((jm_record *)mapper->records, record->node.key);
}

void jm_blocks_remove(jitmem_mapper *mapper, const jm_record *record)
{
    jm_tree_remove(&mapper->records, &record->node);
    refresh((jm_record *)mapper->records, record->node.key);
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
static bool find_gap(const jm_record *record, uintptr_t *edge, size_t size, bool upward)
{
    if (!record)
        return false;
    jm_bounds hull = facing(record->hull, upward);
    if (hull.high <= *edge || record->widest_gap < size)
        return fits_before(hull, edge, size);
    jm_bounds own = jm_record_bounds(record);
    return find_gap(child_of(record, !upward), edge, size, upward) ||
           fits_before(facing(own, upward), edge, size) ||
           find_gap(child_of(record, upward), edge, size, upward);
}

size_t jm_blocks_in_the_way(const jitmem_mapper *mapper, uintptr_t from, size_t size, bool upward)
{
    uintptr_t start = upward ? from : ~from, edge = start;
    find_gap((const jm_record *)mapper->records, &edge, size, upward);
    return edge - start;
}
