/*
 * How a pool's small functions are found, without an entry in any index: a tag for each granule of
 * a chunk has the size of the function that starts there, or 0.
 *
 * A function with a name has a ref besides, which lies in its next two tags if it has those. The
 * ref of a tiny one goes into a table, which has a column for each group of granules. It takes any
 * free row of its column, so only as many rows are touched as a group has tiny functions. Where
 * granules are large the table is small, and each has a row of its own there.
 */
#ifndef JM_TAGS_H
#define JM_TAGS_H

#include "backend.h"
#include "code/slabs.h"

enum {
    JM_MOST_TAGGED_GRANULES = 64,
    JM_TAG_ROWS = 16, /* and granules in a group */
    JM_TAG_ROW = 0x200,
    JM_TAG_TINY = 0x2000, /* it has a row, and a size below JM_TAG_ROW; others are below this */
    JM_TAG_NAMED = 0x4000,
    JM_TAG_HALF_REF = 0x8000 /* counts as 0, so it can stay when its function goes */
};

typedef struct jm_tags {
    uintptr_t base;
    size_t size;
    unsigned shift; /* of a granule's size */
    size_t columns;
    _Atomic uint16_t *tags;
    _Atomic jm_ref *refs;
    jm_retired retired;
    char mapper[JM_NAME_MOST + 1];
} jm_tags;

static inline _Atomic uint16_t *jm_tag(const jm_tags *self, uintptr_t address)
{
    return &self->tags[(address - self->base) >> self->shift];
}

static inline size_t jm_tag_size(unsigned tag)
{
    return tag & JM_TAG_HALF_REF ? 0 : tag & JM_TAG_TINY ? tag % JM_TAG_ROW : tag % JM_TAG_TINY;
}

static inline bool jm_is_tiny(size_t size, unsigned shift)
{
    return size <= (size_t)2 << shift;
}

/* Then the size of a tiny function may leave no room in its tag for a row. */
static inline bool jm_tags_have_own_rows(const jm_tags *self)
{
    return jm_is_tiny(JM_TAG_ROW, self->shift);
}

static inline _Atomic jm_ref *jm_tags_cell(const jm_tags *self, size_t granule, size_t row)
{
    return &self->refs[row % JM_TAG_ROWS * self->columns + granule / JM_TAG_ROWS];
}

/* Returns the bits of the tag. Other threads may own the other granules of the group. */
static inline size_t jm_tags_take_row(const jm_tags *self, size_t granule, jm_ref ref)
{
    unsigned before = granule % JM_TAG_ROWS
                          ? atomic_load_explicit(&self->tags[granule - 1], memory_order_relaxed)
                          : 0;
    size_t row =
        (before & (JM_TAG_TINY | JM_TAG_HALF_REF)) == JM_TAG_TINY ? before / JM_TAG_ROW + 1 : 0;
    for (jm_ref none = 0;
         !atomic_compare_exchange_strong(jm_tags_cell(self, granule, row), &none, ref); none = 0)
        row++;
    return JM_TAG_TINY | row % JM_TAG_ROWS * JM_TAG_ROW;
}

/* Makes a function live. ref is 0 if it has no name. */
static inline void jm_tags_set(const jm_tags *self, uintptr_t start, size_t size, jm_ref ref)
{
    _Atomic uint16_t *tag = jm_tag(self, start);
    size_t granule = (size_t)(tag - self->tags), value = ref ? size | JM_TAG_NAMED : size;
    if (ref && jm_tags_have_own_rows(self)) {
        atomic_store_explicit(jm_tags_cell(self, granule, granule), ref, memory_order_relaxed);
    } else if (ref && jm_is_tiny(size, self->shift)) {
        value |= jm_tags_take_row(self, granule, ref);
    } else if (ref) {
        atomic_store_explicit(tag + 1, (uint16_t)(JM_TAG_HALF_REF | ref), memory_order_relaxed);
        atomic_store_explicit(tag + 2, (uint16_t)(JM_TAG_HALF_REF | ref / JM_TAG_HALF_REF),
                              memory_order_relaxed);
    }
    atomic_store_explicit(tag, (uint16_t)value, memory_order_release);
}

/* The ref of a named function whose tag that is. With frees, its tag has been cleared. */
static inline jm_ref jm_tags_ref(const jm_tags *self, uintptr_t start, unsigned tag, bool frees)
{
    const _Atomic uint16_t *own = jm_tag(self, start);
    size_t granule = (size_t)(own - self->tags);
    if (jm_tags_have_own_rows(self))
        return *jm_tags_cell(self, granule, granule);
    if (!(tag & JM_TAG_TINY))
        return (jm_ref)(own[1] % JM_TAG_HALF_REF + own[2] % JM_TAG_HALF_REF * JM_TAG_HALF_REF);
    _Atomic jm_ref *cell = jm_tags_cell(self, granule, tag / JM_TAG_ROW);
    jm_ref ref = *cell;
    if (frees)
        atomic_store_explicit(cell, 0, memory_order_release);
    return ref;
}

/* The tag and the start of the function that holds address, which lies in the chunk; or 0. */
static inline unsigned jm_tags_find(const jm_tags *self, uintptr_t address, uintptr_t *start)
{
    size_t granule = (address - self->base) >> self->shift;
    /* Among many functions the time goes to cache misses. Tiny ones that came in order have this
     * row. */
    __builtin_prefetch((const void *)jm_tags_cell(self, granule, granule));
    for (size_t back = 0; back < JM_MOST_TAGGED_GRANULES && back <= granule; back++) {
        unsigned tag = atomic_load_explicit(&self->tags[granule - back], memory_order_acquire);
        *start = self->base + ((granule - back) << self->shift);
        if (jm_tag_size(tag))
            return address - *start < jm_tag_size(tag) ? tag : 0;
    }
    return 0;
}

#endif
