/* An object's symbols, and the rules by which one definition of a name wins over another. */
#include "engine/link/link.h"

/* What the entry says on its own. One in a discarded section defines nothing. */
static int read_symbol(const jm_object *object, size_t index, jm_symbol *symbol)
{
    const jm_elf_symbol *entry = &object->entries[index];
    unsigned binding = jm_binding_of(entry), type = jm_type_of(entry);
    *symbol = (jm_symbol){.name = object->names + entry->name,
                          .object = object,
                          .value = entry->value,
                          .size = entry->size,
                          .place = JM_NOWHERE,
                          .is_tls = type == JM_STT_TLS,
                          .binds_locally = entry->other & JM_STV_MASK};
    uint8_t strength = binding == JM_STB_WEAK || binding == JM_STB_GNU_UNIQUE ? JM_WEAK : JM_STRONG;
    if (entry->section == JM_SHN_ABS || index == 0) {
        symbol->place = JM_ABSOLUTE;
        symbol->strength = strength;
    } else if (jm_is_common(entry)) {
        symbol->strength = JM_COMMON;
    } else if (entry->section != JM_SHN_UNDEF) {
        size_t section = jm_symbol_section(object, index);
        if (section >= object->section_count)
            return jm_fail_damaged(object, "symbol %.200s is in a section that does not exist",
                                   symbol->name);
        symbol->section = &object->sections[section];
        symbol->place = symbol->section->place;
        symbol->strength = symbol->place == JM_NOWHERE ? JM_UNDEFINED : strength;
        symbol->is_tls = symbol->place == JM_TLS;
        symbol->is_ifunc = type == JM_STT_GNU_IFUNC && symbol->place == JM_CODE;
        symbol->is_singleton =
            symbol->strength == JM_WEAK && symbol->place != JM_CODE &&
            (binding == JM_STB_GNU_UNIQUE || (object->headers[section].flags & JM_SHF_GROUP));
        /* gcc's section anchors may lie past the end of the data that is addressed from them. */
        const bool may_be_anchor = binding == JM_STB_LOCAL && symbol->place != JM_CODE;
        if (symbol->place != JM_NOWHERE && entry->value > symbol->section->size && !may_be_anchor)
            return jm_fail_damaged(object, "symbol %.200s lies outside section %.200s",
                                   symbol->name, jm_section_name(object, section));
    }
    return 0;
}

static int merge_symbol(jm_global *global, const jm_symbol *fresh)
{
    jm_symbol *old = &global->symbol;
    if (fresh->strength == JM_STRONG && old->strength == JM_STRONG &&
        !(fresh->place == JM_ABSOLUTE && old->place == JM_ABSOLUTE && fresh->value == old->value))
        return jm_fail(-EEXIST, "duplicate symbol %.400s: both %.200s and %.200s define it",
                       old->name, old->object->name, fresh->object->name);
    if (fresh->strength == JM_COMMON) {
        /* The value of a COMMON symbol is its alignment. */
        if (fresh->value & (fresh->value - 1))
            return jm_fail_damaged(fresh->object, "the alignment of %.200s is not a power of two",
                                   fresh->name);
        global->alignment = jm_max(global->alignment, (size_t)fresh->value);
    }
    bool is_larger =
        fresh->strength == JM_COMMON && old->strength == JM_COMMON && fresh->size > old->size;
    const bool binds_locally = old->binds_locally || fresh->binds_locally;
    if (fresh->strength > old->strength || is_larger) {
        bool is_required = old->is_required;
        *old = *fresh;
        old->is_required = is_required;
    } else if (!old->object) {
        old->object = fresh->object;
        old->is_tls = fresh->is_tls;
    }
    old->binds_locally = binds_locally;
    return 0;
}

static int add_global(jm_link *link, jm_object *object, size_t index)
{
    jm_symbol fresh;
    jm_global *global;
    int error = read_symbol(object, index, &fresh);
    if (!error && jm_binding_of(&object->entries[index]) == JM_STB_LOCAL)
        error = jm_fail_damaged(object, "local symbol %.200s is listed among the global ones",
                                fresh.name);
    if (!error)
        error = jm_global_of(link, object, index, &global);
    if (error)
        return error;
    object->symbols[index] = &global->symbol;
    fresh.name = global->symbol.name;
    if (global->is_unwinder)
        fresh.strength = JM_UNDEFINED;
    if (fresh.strength == JM_UNDEFINED &&
        (fresh.section || jm_binding_of(&object->entries[index]) != JM_STB_WEAK))
        jm_global_require(global);
    if (fresh.strength == JM_COMMON)
        jm_global_require(global);
    return merge_symbol(global, &fresh);
}

int jm_symbols_add(jm_link *link, jm_object *object)
{
    object->symbols = jm_scratch(link, object->symbol_count, sizeof(jm_symbol *));
    jm_symbol *locals = jm_scratch(link, object->local_count, sizeof *locals);
    int error = object->symbols && locals ? 0 : -ENOMEM;
    for (size_t index = 0; index < object->local_count && !error; index++) {
        object->symbols[index] = &locals[index];
        error = read_symbol(object, index, &locals[index]);
    }
    for (size_t index = object->local_count; index < object->symbol_count && !error; index++)
        error = add_global(link, object, index);
    return error;
}

int jm_symbols_finish(jm_link *link)
{
    for (jm_global *global = link->globals; global; global = global->next) {
        jm_symbol *symbol = &global->symbol;
        int error = symbol->is_ifunc ? jm_give_stand_in(link, symbol) : 0;
        if (error)
            return error;
        if (symbol->strength != JM_COMMON)
            continue;
        size_t offset;
        symbol->place = symbol->is_tls ? JM_TLS : JM_DATA;
        error = jm_make_room(link, symbol->place, symbol->size, global->alignment, &offset);
        if (error)
            return jm_fail(error, "%.200s: symbol %.200s: %s", symbol->object->name, symbol->name,
                           jitmem_last_error());
        symbol->value = offset;
    }
    return 0;
}
