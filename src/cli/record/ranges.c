/* A treap whose copies share their nodes. A node that is shared is copied before it is changed. */
#include "cli/record/ranges.h"

typedef struct range_node {
    range range;
    struct range_node *child[2]; /* lower, higher */
    uint64_t owner;
} range_node;

typedef struct change {
    uint64_t owner;
    arena *memory;
} change;

ranges ranges_copy(ranges *self)
{
    static uint64_t owners;
    self->owner = ++owners;
    return (ranges){self->root, ++owners};
}

range ranges_find(const ranges *self, uint64_t address)
{
    const range_node *node = self->root;
    while (node && (address < node->range.low || address >= node->range.high))
        node = node->child[address >= node->range.high];
    return node ? node->range : (range){0};
}

/* Where this program lies is a secret that keeps an input from making the tree deep. */
static uint64_t priority_of(const range_node *node)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15U;
    const uint64_t hash = (node->range.low ^ (uintptr_t)priority_of) * golden_ratio;
    return (hash ^ hash >> 32) * golden_ratio;
}

static range_node *own_node(const change *self, range_node *node)
{
    if (node->owner == self->owner)
        return node;
    range_node *copy = arena_take(self->memory, sizeof *copy);
    *copy = *node;
    copy->owner = self->owner;
    return copy;
}

/* Returns the tree of the ranges that start below address, and leaves the others in *rest. */
static range_node *split_below(const change *self, range_node **rest, uint64_t address)
{
    range_node *lower = NULL, *node = *rest, **ends[2] = {&lower, rest};
    while (node) {
        const bool is_higher = node->range.low >= address;
        node = *ends[is_higher] = own_node(self, node);
        ends[is_higher] = &node->child[!is_higher];
        node = node->child[!is_higher];
    }
    *ends[0] = *ends[1] = NULL;
    return lower;
}

static range_node *join(const change *self, range_node *lower, range_node *higher)
{
    range_node *root, **end = &root, *sides[2] = {lower, higher};
    while (sides[0] && sides[1]) {
        const bool is_higher = priority_of(sides[1]) > priority_of(sides[0]);
        *end = own_node(self, sides[is_higher]);
        end = &(*end)->child[!is_higher];
        sides[is_higher] = *end;
    }
    *end = sides[0] ? sides[0] : sides[1];
    return root;
}

static range_node *append(const change *self, range_node *lower, range added)
{
    if (!added.value || added.low >= added.high)
        return lower;
    range_node *node = arena_take(self->memory, sizeof *node);
    *node = (range_node){.range = added, .owner = self->owner};
    return join(self, lower, node);
}

void ranges_set(ranges *self, range added, arena *memory)
{
    if (added.low >= added.high)
        return;
    const change making = {self->owner, memory};
    const range first = ranges_find(self, added.low), last = ranges_find(self, added.high - 1);
    range_node *higher = self->root;
    range_node *lower = split_below(&making, &higher, first.value ? first.low : added.low);
    split_below(&making, &higher, added.high);
    lower = append(&making, lower, (range){first.low, added.low, first.value});
    lower = append(&making, lower, added);
    lower = append(&making, lower, (range){added.high, last.high, last.value});
    self->root = join(&making, lower, higher);
}
