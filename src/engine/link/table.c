/* The names of one load, and those that outlive it: hash tables with linear probing. */
#include "engine/link/link.h"

enum { FIRST_SLOTS = 32, SYMBOL_TABLE_GROWTH = 4 };

uint32_t jm_hash(const char *name, size_t length)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15U;
    /* Where addresses are random, a file cannot know which names land side by side. */
    uint64_t hash = length ^ (uintptr_t)jm_hash, word = 0;
    for (; length >= sizeof word; name += sizeof word, length -= sizeof word) {
        memcpy(&word, name, sizeof word);
        hash = (hash ^ word) * golden_ratio;
        hash ^= hash >> 32;
    }
    for (word = 0; length > 0; length--)
        word = word << 8 | (unsigned char)name[length - 1];
    hash = (hash ^ word) * golden_ratio;
    return (uint32_t)((hash ^ hash >> 32) * golden_ratio >> 32);
}

jm_export *jm_export_entry(const jitmem_engine *engine, const char *name, uint32_t hash)
{
    size_t index = (size_t)((uint64_t)hash * engine->export_slots >> 32);
    for (;; index = index + 1 < engine->export_slots ? index + 1 : 0) {
        jm_export *entry = &engine->exports[index];
        if (!entry->name || (entry->hash_bits == (uint16_t)hash &&
                             strcmp((const char *)engine->exports + entry->name, name) == 0))
            return entry;
    }
}

static void spend_name_budget(jm_link *link, size_t bytes)
{
    link->name_budget -= jm_min(bytes, link->name_budget);
}

static jm_global **find_slot(jm_link *link, const char *name, size_t length, uint32_t hash)
{
    for (size_t index = hash;; index++) {
        jm_global **slot = &link->table[index & (link->table_slots - 1)];
        if (!*slot)
            return slot;
        if ((*slot)->hash != hash)
            continue;
        if ((*slot)->length == length && memcmp((*slot)->symbol.name, name, length) == 0)
            return slot;
        spend_name_budget(link, length);
    }
}

jm_global *jm_global_find(jm_link *link, const char *name)
{
    size_t length = strlen(name);
    return link->table ? *find_slot(link, name, length, jm_hash(name, length)) : NULL;
}

/*
 * An unwinder among the inputs, such as libgcc_eh.a, would know of no frames and abort at a throw.
 * So their definitions of these names count as references, which find the process's.
 */
static bool is_unwinder(const jm_link *link, const char *name)
{
    return name[0] == '_' && !(link->options->flags & JITMEM_ENGINE_NO_UNWIND) &&
           (jm_has_prefix(name, "_Unwind_") || jm_has_prefix(name, "__register_frame") ||
            jm_has_prefix(name, "__deregister_frame"));
}

static int grow_symbol_table(jm_link *link)
{
    link->table_slots = jm_max(SYMBOL_TABLE_GROWTH * link->table_slots, FIRST_SLOTS);
    link->table = jm_scratch(link, link->table_slots, sizeof(jm_global *));
    if (!link->table)
        return -ENOMEM;
    for (jm_global *global = link->globals; global; global = global->next)
        *find_slot(link, global->symbol.name, global->length, global->hash) = global;
    return 0;
}

int jm_global_get(jm_link *link, const char *name, jm_global **global)
{
    /* Names that overlap in a string table, or share a hash, could have us read for hours. */
    size_t length = strlen(name);
    if (length > link->name_budget)
        return jm_fail(-E2BIG,
                       "reading the symbols' names passes the limit for inputs of this size; the "
                       "last is %.100s",
                       name);
    spend_name_budget(link, length);
    if (2 * link->global_count >= link->table_slots && grow_symbol_table(link) != 0)
        return -ENOMEM;
    uint32_t hash = jm_hash(name, length);
    jm_global **slot = find_slot(link, name, length, hash);
    if (!*slot) {
        jm_global *made = jm_scratch(link, 1, sizeof *made);
        if (!made)
            return -ENOMEM;
        made->symbol.name = name;
        made->symbol.place = JM_NOWHERE;
        made->length = length;
        made->hash = hash;
        made->is_unwinder = is_unwinder(link, name);
        *slot = *link->globals_end = made;
        link->globals_end = &made->next;
        link->global_count++;
    }
    *global = *slot;
    return 0;
}

void jm_offer_want(const jm_offer *offer)
{
    size_t index = (size_t)(offer - offer->archive->offers);
    offer->archive->wanted[index / JM_OFFERS_IN_WORD] |= (uint64_t)1 << index % JM_OFFERS_IN_WORD;
    offer->archive->is_run_wanted[index / JM_OFFERS_IN_RUN] = true;
}

void jm_global_require(jm_global *global)
{
    for (; global && !global->symbol.is_required;
         global = global->has_version ? global->plain : NULL) {
        global->symbol.is_required = true;
        for (const jm_offer *offer = global->offers; offer; offer = offer->next)
            jm_offer_want(offer);
    }
}
