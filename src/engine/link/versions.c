/*
 * Names with a version, which come from the assembler's .symver. NAME@@VERSION defines both NAME
 * and NAME@VERSION. A definition without a version serves every version, as in the dynamic linker.
 */
#include "engine/link/link.h"

/* The global whose name is that of the first length bytes of name, and then suffix. */
static int get_respelt(jm_link *link, const char *name, size_t length, const char *suffix,
                       jm_global **global)
{
    char *respelt = jm_scratch(link, length + strlen(suffix) + 1, 1);
    if (!respelt)
        return -ENOMEM;
    stpcpy((char *)memcpy(respelt, name, length) + length, suffix);
    return jm_global_get(link, respelt, global);
}

int jm_global_of(jm_link *link, const jm_object *object, size_t index, jm_global **global)
{
    const char *name = object->names + object->entries[index].name;
    const char *at = strchr(name, '@');
    if (!at)
        return jm_global_get(link, name, global);
    const bool is_default = at[1] == '@';
    jm_global *plain, *versioned;
    int error = get_respelt(link, name, (size_t)(at - name), at + is_default, &versioned);
    if (!error)
        error = get_respelt(link, name, (size_t)(at - name), "", &plain);
    if (error)
        return error;
    link->has_versions = true;
    versioned->plain = plain;
    if (is_default && object->entries[index].section != JM_SHN_UNDEF)
        versioned->has_version = plain->has_version = true;
    if (versioned->has_version && versioned->symbol.is_required)
        jm_global_require(plain);
    *global = is_default ? plain : versioned;
    return 0;
}

static bool is_in_links(const jm_link *link, const jm_global *global)
{
    const jitmem_engine *owner;
    return jm_links_find(link->engine, global->symbol.name, global->hash, &owner);
}

static bool means_plain(const jm_link *link, const jm_global *global)
{
    const jm_global *plain = global->plain;
    if (!plain || global->symbol.strength != JM_UNDEFINED || global->binding)
        return false;
    if (plain->symbol.strength != JM_UNDEFINED)
        return plain->has_version ? global->has_version : !plain->symbol.binds_locally;
    return plain->binding || jm_lifetime_find(plain->symbol.name) ||
           (is_in_links(link, plain) && !is_in_links(link, global));
}

int jm_versions_join(jm_link *link)
{
    for (jm_object *object = link->objects; object && link->has_versions; object = object->next)
        for (size_t index = object->local_count; index < object->symbol_count; index++) {
            const jm_global *global = (jm_global *)object->symbols[index];
            if (!means_plain(link, global))
                continue;
            jm_symbol *plain = object->symbols[index] = &global->plain->symbol;
            plain->is_required |= global->symbol.is_required;
            if (!plain->object)
                plain->object = object;
        }
    return 0;
}
