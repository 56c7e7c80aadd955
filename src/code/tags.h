/*
 * How a pool's small functions are found, without an entry in any index. Each granule of a chunk
 * has a tag, which is 0 unless a function starts there. The tag is then the ref of the function's
 * record, or just its size if it has no name of its own.
 *
 * A released function whose room cannot be used again yet is dead. It may keep its tag, because
 * setting a bit in a bitmap changes far fewer of the pages that a child of fork shares.
 */
#ifndef JM_TAGS_H
#define JM_TAGS_H

#include "backend.h"
#include "code/slabs.h"

enum { JM_MOST_TAGGED_GRANULES = 64 };

typedef uint32_t jm_tag;

typedef struct jm_tags {
    uintptr_t base;
    size_t size;
    unsigned shift; /* of a granule's size */
    _Atomic jm_tag *tags;
    _Atomic uint32_t *dead; /* a bit for each granule */
    char mapper[JM_NAME_MOST + 1];
    char symbol[sizeof((jitmem_code_info *)0)->symbol]; /* of the functions that have no record */
} jm_tags;

static inline size_t jm_granule_of(const jm_tags *self, uintptr_t address)
{
    return (address - self->base) >> self->shift;
}

static inline _Atomic jm_tag *jm_tag_at(const jm_tags *self, uintptr_t address)
{
    return &self->tags[jm_granule_of(self, address)];
}

/* 0 if the function has no record. */
static inline jm_ref jm_tag_ref(jm_tag tag)
{
    return tag & JM_TAG_NAMED ? tag & ~JM_TAG_NAMED : 0;
}

static inline bool jm_is_dead(const jm_tags *self, size_t granule)
{
    return self->dead[granule / JM_DEAD_WORD_BITS] >> granule % JM_DEAD_WORD_BITS & 1;
}

/* Makes a function live. ref is 0 if it has no record. */
static inline void jm_tags_set(const jm_tags *self, uintptr_t start, size_t size, jm_ref ref)
{
    jm_tag tag = ref ? JM_TAG_NAMED | ref : (jm_tag)size;
    atomic_store_explicit(jm_tag_at(self, start), tag, memory_order_release);
}

/* The tag and the start of the only live function that can hold address; or 0. */
static inline jm_tag jm_tags_floor(const jm_tags *self, uintptr_t address, uintptr_t *start)
{
    size_t granule = jm_granule_of(self, address);
    for (size_t back = 0; back < JM_MOST_TAGGED_GRANULES && back <= granule; back++) {
        jm_tag tag = atomic_load_explicit(&self->tags[granule - back], memory_order_acquire);
        *start = self->base + ((granule - back) << self->shift);
        if (!tag)
            continue;
        /* Room that is revived loses its tags and then its dead bits, so the tag is read again. */
        const bool is_live = !jm_is_dead(self, granule - back) && self->tags[granule - back] == tag;
        return is_live ? tag : 0;
    }
    return 0;
}

#endif
