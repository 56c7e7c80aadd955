/*
 * How a pool's small functions are found, without an entry in any index: a tag for each granule of
 * a chunk has the size of the function that starts there, or 0.
 *
 * A function with a name has a ref besides. That lies in its next two tags if it has those, and
 * else in an array whose pages are touched only then.
 */
#ifndef JM_TAGS_H
#define JM_TAGS_H

#include "backend.h"
#include "code/slabs.h"

enum {
    JM_LARGEST_TAGGED = 15 * JM_KIB,
    JM_MOST_TAGGED_GRANULES = 64,
    JM_TAG_NAMED = 0x4000,
    JM_TAG_HALF_REF = 0x8000 /* counts as 0, so it can stay when its function goes */
};

typedef struct jm_tags {
    uintptr_t base;
    size_t size;
    unsigned shift; /* of a granule's size */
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
    return tag & JM_TAG_HALF_REF ? 0 : tag % JM_TAG_NAMED;
}

static inline bool jm_tags_hold_ref(const jm_tags *self, size_t size)
{
    return size > (size_t)2 << self->shift;
}

/* Makes a function live. ref is 0 if it has no name. */
static inline void jm_tags_set(const jm_tags *self, uintptr_t start, size_t size, jm_ref ref)
{
    _Atomic uint16_t *tag = jm_tag(self, start);
    if (ref && jm_tags_hold_ref(self, size)) {
        atomic_store_explicit(tag + 1, (uint16_t)(JM_TAG_HALF_REF | ref), memory_order_relaxed);
        atomic_store_explicit(tag + 2, (uint16_t)(JM_TAG_HALF_REF | ref / JM_TAG_HALF_REF),
                              memory_order_relaxed);
    } else if (ref) {
        atomic_store_explicit(&self->refs[tag - self->tags], ref, memory_order_relaxed);
    }
    atomic_store_explicit(tag, (uint16_t)(size | (ref ? JM_TAG_NAMED : 0)), memory_order_release);
}

/* The ref of the function whose tag that is, or 0. */
static inline jm_ref jm_tags_ref(const jm_tags *self, uintptr_t start, unsigned tag)
{
    const _Atomic uint16_t *own = jm_tag(self, start);
    if (!(tag & JM_TAG_NAMED))
        return 0;
    if (!jm_tags_hold_ref(self, jm_tag_size(tag)))
        return self->refs[own - self->tags];
    return (jm_ref)(own[1] % JM_TAG_HALF_REF + own[2] % JM_TAG_HALF_REF * JM_TAG_HALF_REF);
}

/* The tag and the start of the function that holds address, which lies in the chunk; or 0. */
static inline unsigned jm_tags_find(const jm_tags *self, uintptr_t address, uintptr_t *start)
{
    size_t granule = (address - self->base) >> self->shift;
    for (size_t back = 0; back < JM_MOST_TAGGED_GRANULES && back <= granule; back++) {
        unsigned tag = atomic_load_explicit(&self->tags[granule - back], memory_order_acquire);
        *start = self->base + ((granule - back) << self->shift);
        if (jm_tag_size(tag))
            return address - *start < jm_tag_size(tag) ? tag : 0;
    }
    return 0;
}

#endif
