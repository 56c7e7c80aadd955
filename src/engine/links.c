/*
 * Engines that link to each other. A name is looked for in the links in order, and then in what
 * they link to, from the newest back.
 *
 * Walking those would take a REPL time in proportion to its lines. So an engine that serves as a
 * link gets a tree of its own names and its ancestors'. It shares most nodes with the tree of one
 * of its links, and copies those on the way to each name that it adds. After that it never changes.
 */
#include "engine/engine.h"

enum { BRANCHES = 4 };

/* The digits of a hash choose the branches. A node without an entry marks its owner as present. */
typedef struct definition {
    struct definition *branches[BRANCHES];
    const jitmem_engine *owner;
    const jm_export *entry;
    uint32_t hash;
    const jm_family *maker;
    struct definition *made_before;
} definition;

struct jm_family {
    jitmem_engine *engine;
    size_t references;
    jm_family *next; /* while it waits to be indexed, or to be ended */

    definition *tree, *last_made; /* NULL until it is a link */
    size_t tree_size;

    size_t link_count;
    jm_family *links[];
};

static bool make_family(jitmem_engine *engine, size_t link_count)
{
    if (engine->family)
        return true;
    jm_family *made = jm_heap_zeroed(1, sizeof *made + link_count * sizeof(jm_family *));
    if (made) {
        *made = (jm_family){.engine = engine, .references = 1};
        engine->family = made;
    }
    return made;
}

static const char *export_name(const jitmem_engine *engine, const jm_export *entry)
{
    return (const char *)engine->exports + entry->name;
}

/* A name, or with NULL the mark of an engine. */
typedef struct tree_key {
    const char *name;
    const jitmem_engine *marked;
    uint32_t hash;
} tree_key;

static tree_key mark_of(const jitmem_engine *engine)
{
    return (tree_key){NULL, engine, jm_hash((const char *)&engine->serial, sizeof engine->serial)};
}

static bool has_key(const definition *node, tree_key key)
{
    if (node->hash != key.hash || !node->entry != !key.name)
        return false;
    return key.name ? strcmp(export_name(node->owner, node->entry), key.name) == 0
                    : node->owner == key.marked;
}

static const definition *find_definition(const definition *node, tree_key key)
{
    for (uint32_t digits = key.hash; node && !has_key(node, key); digits /= BRANCHES)
        node = node->branches[digits % BRANCHES];
    return node;
}

/* Puts a node that self may change at *place: a copy of the one there, or an empty one. */
static definition *own_node(jm_family *self, definition **place)
{
    if (*place && (*place)->maker == self)
        return *place;
    definition *made = jm_heap_zeroed(1, sizeof *made);
    if (!made)
        return NULL;
    if (*place)
        *made = **place;
    made->maker = self;
    made->made_before = self->last_made;
    return *place = self->last_made = made;
}

static bool add_definition(jm_family *self, tree_key key, const jitmem_engine *owner,
                           const jm_export *entry)
{
    definition *node = own_node(self, &self->tree);
    for (uint32_t digits = key.hash; node && node->owner && !has_key(node, key); digits /= BRANCHES)
        node = own_node(self, &node->branches[digits % BRANCHES]);
    if (!node)
        return false;
    self->tree_size += !node->owner;
    if (!node->owner || node->owner->serial < owner->serial) {
        node->owner = owner;
        node->entry = entry;
        node->hash = key.hash;
    }
    return true;
}

static bool add_exports(jm_family *self, const jitmem_engine *owner)
{
    for (const jm_export *entry = owner->exports; entry < owner->exports + owner->export_slots;
         entry++) {
        if (!entry->name)
            continue;
        const char *name = export_name(owner, entry);
        if (!add_definition(self, (tree_key){name, NULL, jm_hash(name, strlen(name))}, owner,
                            entry))
            return false;
    }
    return true;
}

/* Has the names of member added later, unless the tree has them. */
static bool mark_member(jm_family *self, jm_family *member, jm_family **waiting)
{
    const tree_key mark = mark_of(member->engine);
    if (find_definition(self->tree, mark))
        return true;
    member->next = *waiting;
    *waiting = member;
    return add_definition(self, mark, member->engine, NULL);
}

static bool fill_tree(jm_family *self)
{
    jm_family *waiting = NULL;
    bool has_room = mark_member(self, self, &waiting);
    while (waiting && has_room) {
        jm_family *member = waiting;
        waiting = member->next;
        has_room = add_exports(self, member->engine);
        for (size_t index = 0; index < member->link_count && has_room; index++)
            has_room = mark_member(self, member->links[index], &waiting);
    }
    return has_room;
}

static void free_tree(jm_family *self)
{
    for (definition *node; (node = self->last_made); jm_heap_free(node))
        self->last_made = node->made_before;
    self->tree = NULL;
    self->tree_size = 0;
}

static bool make_tree(jm_family *self)
{
    if (self->tree)
        return true;
    for (size_t index = 0; index < self->link_count; index++)
        if (self->links[index]->tree_size > self->tree_size) {
            self->tree = self->links[index]->tree;
            self->tree_size = self->links[index]->tree_size;
        }
    const bool is_filled = fill_tree(self);
    if (!is_filled)
        free_tree(self);
    return is_filled;
}

int jm_links_open(jitmem_engine *engine, jitmem_engine *const *links, size_t count)
{
    if (count == 0)
        return 0;
    jm_lock(JM_LOCK_ENGINE);
    bool has_room = true;
    for (size_t index = 0; index < count && has_room; index++) {
        has_room = make_family(links[index], 0);
        if (has_room)
            has_room = make_tree(links[index]->family);
    }
    if (has_room)
        has_room = make_family(engine, count);
    for (size_t index = 0; index < count && has_room; index++) {
        engine->family->links[engine->family->link_count++] = links[index]->family;
        links[index]->family->references++;
    }
    engine->has_links = has_room;
    jm_unlock(JM_LOCK_ENGINE);
    return has_room ? 0 : jm_fail_heap("the engine's links");
}

const jm_export *jm_links_find(const jitmem_engine *engine, const char *name, uint32_t hash,
                               const jitmem_engine **owner)
{
    if (!engine->has_links)
        return NULL;
    const jm_family *self = engine->family;
    for (size_t index = 0; index < self->link_count; index++) {
        const jm_export *entry = jm_export_entry(*owner = self->links[index]->engine, name, hash);
        if (entry->name)
            return entry;
    }
    const definition *newest = NULL;
    for (size_t index = 0; index < self->link_count; index++) {
        const definition *found =
            find_definition(self->links[index]->tree, (tree_key){name, NULL, hash});
        if (found && (!newest || found->owner->serial > newest->owner->serial))
            newest = found;
    }
    *owner = newest ? newest->owner : NULL;
    return newest ? newest->entry : NULL;
}

/* The last reference is not dropped, because is_kept may pass it on. */
static void let_go(jm_family *self, jm_family **unwanted)
{
    jm_lock(JM_LOCK_ENGINE);
    if (self->references > 1) {
        self->references--;
    } else {
        self->next = *unwanted;
        *unwanted = self;
    }
    jm_unlock(JM_LOCK_ENGINE);
}

void jm_links_release(jitmem_engine *engine, const jm_ending *ending)
{
    if (!engine->family) {
        if (!ending->is_kept(engine))
            ending->destroy(engine);
        return;
    }
    jm_family *unwanted = NULL;
    let_go(engine->family, &unwanted);
    for (jm_family *self; (self = unwanted);) {
        unwanted = self->next;
        if (ending->is_kept(self->engine))
            continue;
        const bool is_gone = ending->destroy(self->engine);
        for (size_t index = 0; index < self->link_count && is_gone; index++)
            let_go(self->links[index], &unwanted);
        free_tree(self);
        jm_heap_free(self);
    }
}
