/*
 * A sorted array of leaves, which are sorted arrays themselves. An addition copies a leaf, and the
 * top only when leaves come or go. A removal stores a 0 in place, so it needs no memory.
 *
 * No live range reaches past the next key of either level. So one search of each finds it.
 */
#include "code/index.h"

enum { LEAF_ENTRIES = 128 };

typedef struct index_entry {
    uintptr_t key;
    atomic_uintptr_t value; /* in the top, a leaf */
} index_entry;

typedef struct jm_index_node {
    jm_deferred deferred; /* first */
    size_t count, live;
    index_entry entries[];
} index_node;

/* The last entry whose key is not above key, or else the first. */
static size_t floor_place(const index_node *self, uintptr_t key)
{
    size_t place = 0;
    for (size_t count = self->count; count > 1; count -= count / 2)
        place += self->entries[place + count / 2].key <= key ? count / 2 : 0;
    return place;
}

static index_node *leaf_at(const index_node *top, size_t place)
{
    return jm_pointer(top->entries[place].value);
}

const atomic_uintptr_t *jm_index_place(const jm_index *index, uintptr_t address)
{
    const index_node *top = index->top;
    const index_node *leaf = top ? leaf_at(top, floor_place(top, address)) : NULL;
    const index_entry *found = leaf ? &leaf->entries[floor_place(leaf, address)] : NULL;
    return found && found->key <= address ? &found->value : NULL;
}

static index_node *new_node(size_t capacity)
{
    index_node *self =
        jm_heap_aligned(_Alignof(max_align_t), sizeof *self + capacity * sizeof(index_entry));
    if (self)
        self->count = self->live = 0;
    return self;
}

static uintptr_t value_at(const index_node *self, size_t place)
{
    return atomic_load_explicit(&self->entries[place].value, memory_order_relaxed);
}

/* For a node that no reader has yet. */
static void append_entry(index_node *self, uintptr_t key, uintptr_t value)
{
    self->entries[self->count].key = key;
    atomic_store_explicit(&self->entries[self->count++].value, value, memory_order_relaxed);
    self->live++;
}

/* Copies the live entries whose keys lie in span. */
static void append_part(index_node *self, const index_node *source, jm_bounds span)
{
    if (!source)
        return;
    const index_entry *from = &source->entries[floor_place(source, span.low)];
    const index_entry *const end = source->entries + source->count;
    index_entry *to = self->entries + self->count;
    for (from += from->key < span.low; from < end && from->key < span.high; from++) {
        const uintptr_t value = atomic_load_explicit(&from->value, memory_order_relaxed);
        if (!value)
            continue;
        to->key = from->key;
        atomic_store_explicit(&to++->value, value, memory_order_relaxed);
    }
    self->count = self->live = (size_t)(to - self->entries);
}

/* Appends the entries of all to a new top, as leaves of equal size. The first gets key. */
static bool append_leaves(index_node *top, uintptr_t key, const index_node *all, size_t leaf_count)
{
    for (size_t made = 0, next = 0; made < leaf_count; made++) {
        size_t count = (all->count - next) / (leaf_count - made);
        index_node *leaf = new_node(count);
        if (!leaf) {
            while (made-- > 0)
                jm_heap_free(leaf_at(top, --top->count));
            return false;
        }
        for (; leaf->count < count; next++)
            append_entry(leaf, all->entries[next].key, value_at(all, next));
        append_entry(top, made ? leaf->entries[0].key : key, (uintptr_t)leaf);
    }
    return true;
}

/* A copy of top, in which all stands for the leaves from first to last. */
static index_node *new_top(const index_node *top, size_t first, size_t last, const index_node *all)
{
    size_t leaf_count = (all->count + LEAF_ENTRIES - 1) / LEAF_ENTRIES;
    uintptr_t key = first ? top->entries[first].key : 0;
    index_node *made = new_node((top ? top->live : 0) + leaf_count);
    if (!made)
        return NULL;
    append_part(made, first ? top : NULL, (jm_bounds){0, key});
    if (!append_leaves(made, key, all, leaf_count)) {
        jm_heap_free(made);
        return NULL;
    }
    if (top && last + 1 < top->count)
        append_part(made, top, (jm_bounds){top->entries[last + 1].key, UINTPTR_MAX});
    return made;
}

static void drop_part(index_node *leaf, jm_bounds span, bool clears, void (*drop)(uintptr_t))
{
    for (size_t place = floor_place(leaf, span.low);
         place < leaf->count && leaf->entries[place].key < span.high; place++) {
        uintptr_t value = leaf->entries[place].key >= span.low ? value_at(leaf, place) : 0;
        if (value && clears) {
            leaf->entries[place].value = 0;
            leaf->live--;
        }
        if (value && drop)
            drop(value);
    }
}

bool jm_index_replace(jm_index *index, jm_bounds span, const jm_pair *ranges, size_t count,
                      void (*drop)(uintptr_t value))
{
    index_node *top = index->top;
    size_t first = top ? floor_place(top, span.low) : 0,
           last = top ? floor_place(top, span.high - 1) : 0;
    index_node *lower = top ? leaf_at(top, first) : NULL, *upper = top ? leaf_at(top, last) : NULL;
    index_node *all =
        new_node((lower ? lower->live : 0) + count + (upper && upper != lower ? upper->live : 0));
    if (!all)
        return false;
    append_part(all, lower, (jm_bounds){0, span.low});
    for (size_t next = 0; next < count; next++)
        append_entry(all, ranges[next].key, ranges[next].value);
    append_part(all, upper, (jm_bounds){span.high, UINTPTR_MAX});

    if (top && first == last && all->count <= LEAF_ENTRIES) {
        top->entries[first].value = (uintptr_t)all;
        top->live += !lower;
        if (lower) {
            drop_part(lower, span, false, drop);
            jm_free_later(&lower->deferred, NULL);
        }
        return true;
    }
    index_node *made = new_top(top, first, last, all);
    jm_heap_free(all);
    if (!made)
        return false;
    index->top = made;
    for (size_t place = first; top && place <= last; place++)
        if (leaf_at(top, place)) {
            drop_part(leaf_at(top, place), span, false, drop);
            jm_free_later(&leaf_at(top, place)->deferred, NULL);
        }
    if (top)
        jm_free_later(&top->deferred, NULL);
    return true;
}

void jm_index_remove(jm_index *index, jm_bounds span, void (*drop)(uintptr_t value))
{
    index_node *top = index->top;
    if (!top)
        return;
    for (size_t place = floor_place(top, span.low), last = floor_place(top, span.high - 1);
         place <= last; place++) {
        index_node *leaf = leaf_at(top, place);
        if (leaf)
            drop_part(leaf, span, true, drop);
        if (leaf && leaf->live == 0) {
            top->entries[place].value = 0;
            top->live--;
            jm_free_later(&leaf->deferred, NULL);
        }
    }
    if (top->live == 0) {
        index->top = NULL;
        jm_free_later(&top->deferred, NULL);
    }
}
