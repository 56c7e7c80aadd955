/*
 * Engines that link to each other. A name is looked for in the links in order, and then in what
 * they link to, from the newest back.
 *
 * Walking those would take a REPL time in proportion to its lines. So engines that serve as links
 * form chains, in which each descends from the one before, and a chain has one table of all its
 * names. An engine's ancestors are then the beginnings of a few chains.
 */
#include "engine/engine.h"

#include <stdlib.h>

typedef struct definition {
    struct definition *next; /* in its bucket, which has the newest first */
    const jm_family *owner;
    const jm_export *entry;
    uint32_t hash;
} definition;

typedef struct chain {
    jm_family *last;
    definition **buckets;
    size_t bucket_count, count;
} chain;

/* Its members up to the one with this serial number. */
typedef struct beginning {
    chain *chain;
    uint64_t serial;
} beginning;

struct jm_family {
    jitmem_engine *engine;
    uint64_t serial;
    size_t references;
    jm_family *next_freed;

    chain *chain; /* once it is a link */
    jm_family *previous;
    definition *definitions;
    size_t definition_count;

    beginning *ancestors;
    size_t ancestor_count, link_count;
    jitmem_engine *links[];
};

static bool make_family(jitmem_engine *engine, size_t link_count)
{
    if (engine->family)
        return true;
    jm_family *made = jm_heap_zeroed(1, sizeof *made + link_count * sizeof(jitmem_engine *));
    if (made) {
        *made = (jm_family){.engine = engine, .serial = engine->serial, .references = 1};
        engine->family = made;
    }
    return made;
}

static const char *export_name(const jitmem_engine *engine, const jm_export *entry)
{
    return (const char *)engine->exports + entry->name;
}

static definition **bucket_of(const chain *self, uint32_t hash)
{
    return &self->buckets[hash & (self->bucket_count - 1)];
}

static void push_definition(const chain *self, definition *added)
{
    added->next = *bucket_of(self, added->hash);
    *bucket_of(self, added->hash) = added;
}

/* Each new bucket takes from one old bucket, so the order stays if that is turned round first. */
static bool grow_buckets(chain *self, size_t count)
{
    const chain old = *self;
    size_t size = jm_max(old.bucket_count, 1);
    while (size < old.count + count)
        size *= 2;
    definition **buckets =
        size > old.bucket_count ? jm_heap_zeroed(size, sizeof(definition *)) : NULL;
    if (!buckets)
        return size == old.bucket_count;
    self->buckets = buckets;
    self->bucket_count = size;
    for (size_t index = 0; index < old.bucket_count; index++) {
        definition *oldest = NULL, *next;
        for (definition *each = old.buckets[index]; each; oldest = each, each = next) {
            next = each->next;
            each->next = oldest;
        }
        for (; oldest; oldest = next) {
            next = oldest->next;
            push_definition(self, oldest);
        }
    }
    jm_heap_free(old.buckets);
    return true;
}

static bool join_chain(jm_family *self)
{
    const jitmem_engine *engine = self->engine;
    chain *joined = NULL;
    for (size_t index = 0; index < self->ancestor_count && !joined; index++)
        if (self->ancestors[index].chain->last->serial == self->ancestors[index].serial)
            joined = self->ancestors[index].chain;
    chain *made = joined ? NULL : (joined = jm_heap_zeroed(1, sizeof *joined));
    definition *added = jm_heap_zeroed(engine->export_slots, sizeof *added);
    if (!joined || !added || !grow_buckets(joined, engine->export_slots)) {
        jm_heap_free(added);
        jm_heap_free(made);
        return false;
    }
    self->definitions = added;
    for (const jm_export *entry = engine->exports; entry < engine->exports + engine->export_slots;
         entry++)
        if (entry->name) {
            const char *name = export_name(engine, entry);
            *added = (definition){NULL, self, entry, jm_hash(name, strlen(name))};
            push_definition(joined, added++);
        }
    self->definition_count = (size_t)(added - self->definitions);
    joined->count += self->definition_count;
    self->chain = joined;
    self->previous = joined->last;
    joined->last = self;
    return true;
}

/* It is the chain's last, since a later member would keep it alive. */
static void leave_chain(jm_family *self)
{
    chain *left = self->chain;
    for (size_t index = self->definition_count; index-- > 0;)
        *bucket_of(left, self->definitions[index].hash) = self->definitions[index].next;
    left->count -= self->definition_count;
    left->last = self->previous;
    jm_heap_free(self->definitions);
    if (!left->last) {
        jm_heap_free(left->buckets);
        jm_heap_free(left);
    }
}

static int by_chain_and_newest(const void *first, const void *second)
{
    const beginning *a = first, *b = second;
    if (a->chain != b->chain)
        return (uintptr_t)a->chain < (uintptr_t)b->chain ? -1 : 1;
    return (a->serial < b->serial) - (a->serial > b->serial);
}

static bool gather_ancestors(jm_family *self)
{
    size_t count = 0;
    for (size_t index = 0; index < self->link_count; index++)
        count += 1 + self->links[index]->family->ancestor_count;
    beginning *all = self->ancestors = jm_heap_zeroed(count, sizeof *all), *end = all;
    if (!all)
        return false;
    for (size_t index = 0; index < self->link_count; index++) {
        const jm_family *link = self->links[index]->family;
        *end++ = (beginning){link->chain, link->serial};
        for (size_t each = 0; each < link->ancestor_count; each++)
            *end++ = link->ancestors[each];
    }
    qsort(all, count, sizeof *all, by_chain_and_newest);
    for (size_t index = 0; index < count; index++)
        if (index == 0 || all[index].chain != all[self->ancestor_count - 1].chain)
            all[self->ancestor_count++] = all[index];
    return true;
}

int jm_links_open(jitmem_engine *engine, jitmem_engine *const *links, size_t count)
{
    if (count == 0)
        return 0;
    jm_lock(JM_LOCK_ENGINE);
    bool has_room = true;
    for (size_t index = 0; index < count && has_room; index++)
        has_room = make_family(links[index], 0) &&
                   (links[index]->family->chain || join_chain(links[index]->family));
    has_room = has_room && make_family(engine, count);
    for (size_t index = 0; index < count && has_room; index++) {
        engine->family->links[engine->family->link_count++] = links[index];
        links[index]->family->references++;
    }
    has_room = has_room && gather_ancestors(engine->family);
    engine->has_links = has_room;
    jm_unlock(JM_LOCK_ENGINE);
    return has_room ? 0 : jm_fail_heap("the engine's links");
}

static const definition *find_definition(beginning part, const char *name, uint32_t hash)
{
    const definition *each = *bucket_of(part.chain, hash);
    while (each && (each->hash != hash || each->owner->serial > part.serial ||
                    strcmp(export_name(each->owner->engine, each->entry), name) != 0))
        each = each->next;
    return each;
}

const jm_export *jm_links_find(const jitmem_engine *engine, const char *name, uint32_t hash,
                               const jitmem_engine **owner)
{
    if (!engine->has_links)
        return NULL;
    const jm_family *self = engine->family;
    for (size_t index = 0; index < self->link_count; index++) {
        const jm_export *entry = jm_export_entry(*owner = self->links[index], name, hash);
        if (entry->name)
            return entry;
    }
    const definition *newest = NULL;
    jm_lock(JM_LOCK_ENGINE);
    for (size_t index = 0; index < self->ancestor_count; index++) {
        const definition *found = find_definition(self->ancestors[index], name, hash);
        if (found && (!newest || found->owner->serial > newest->owner->serial))
            newest = found;
    }
    jm_unlock(JM_LOCK_ENGINE);
    *owner = newest ? newest->owner->engine : NULL;
    return newest ? newest->entry : NULL;
}

/* The lock is held. */
static void let_go(jm_family *self, jm_family **freed)
{
    if (--self->references > 0)
        return;
    if (self->chain)
        leave_chain(self);
    self->next_freed = *freed;
    *freed = self;
}

void jm_links_release(jitmem_engine *engine, bool (*destroy)(jitmem_engine *engine))
{
    if (!engine->family) {
        destroy(engine);
        return;
    }
    jm_family *freed = NULL;
    jm_lock(JM_LOCK_ENGINE);
    let_go(engine->family, &freed);
    for (jm_family *self; (self = freed); jm_heap_free(self)) {
        freed = self->next_freed;
        jm_unlock(JM_LOCK_ENGINE);
        const bool is_gone = destroy(self->engine);
        jm_lock(JM_LOCK_ENGINE);
        for (size_t index = 0; index < self->link_count && is_gone; index++)
            let_go(self->links[index]->family, &freed);
        jm_heap_free(self->ancestors);
    }
    jm_unlock(JM_LOCK_ENGINE);
}
