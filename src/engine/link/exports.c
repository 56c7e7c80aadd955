/* The names that can be looked up after a load, and the packed functions, in one heap block. */
#include "engine/link/link.h"

static bool is_exported(const jm_global *global)
{
    if (global->symbol.strength == JM_IMPORTED) /* a lookup must find a singleton too */
        return global->has_yielded && !global->is_linked && !global->symbol.is_tls;
    return global->symbol.strength != JM_UNDEFINED;
}

static jitmem_packed_fn *packed_functions(const jitmem_engine *engine)
{
    return (jitmem_packed_fn *)(engine->exports + engine->export_slots);
}

static int fill_packed(jm_link *link)
{
    for (size_t ordinal = 0; ordinal < link->engine->packed_count; ordinal++) {
        jm_global *global;
        int error = jm_root_get(link, ordinal, &global);
        if (error)
            return error;
        if (global->symbol.place != JM_CODE)
            return jm_fail(-ENOEXEC, "%.200s: exported symbol %.400s is not a function",
                           global->symbol.object->name, global->symbol.name);
        packed_functions(link->engine)[ordinal] =
            (jitmem_packed_fn)jm_public_address(link, &global->symbol);
    }
    return 0;
}

int jm_exports_build(jm_link *link)
{
    jitmem_engine *engine = link->engine;
    size_t count = 0, names_size = 0;
    for (const jm_global *global = link->globals; global; global = global->next)
        if (is_exported(global)) {
            count++;
            names_size += global->length + 1;
        }
    engine->export_slots = count + count / 2 + 1;
    engine->packed_count = link->options->exported_count;
    size_t used =
        engine->export_slots * sizeof(jm_export) + engine->packed_count * sizeof(jitmem_packed_fn);
    if (used + names_size > JM_LARGEST_IMAGE)
        return jm_fail(-E2BIG, "the names of %zu symbols pass the limit of 2 GiB", count);
    engine->exports = jm_heap_zeroed(used + names_size, 1);
    if (!engine->exports)
        return jm_fail_heap("the engine's symbols");

    for (const jm_global *global = link->globals; global; global = global->next) {
        const jm_symbol *symbol = &global->symbol;
        if (!is_exported(global))
            continue;
        *jm_export_entry(engine, symbol->name, global->hash) = (jm_export){
            jm_public_address(link, symbol), (uint32_t)used,          (uint32_t)symbol->size,
            (uint16_t)global->hash,          symbol->place == JM_TLS, symbol->place == JM_CODE};
        memcpy((char *)engine->exports + used, symbol->name, global->length);
        used += global->length + 1;
    }
    return fill_packed(link);
}

static int look_up(const jitmem_engine *engine, const char *name, void **address)
{
    const uint32_t hash = jm_hash(name, strlen(name));
    const jitmem_engine *owner = engine;
    const jm_export *entry = jm_export_entry(engine, name, hash);
    bool is_base = !entry->name && engine->tls && strcmp(name, JM_TLS_BASE) == 0;
    if (!entry->name && !is_base && !(entry = jm_links_find(engine, name, hash, &owner)))
        return jm_fail(-ENOENT, "the engine has no global symbol %.400s", name);
    unsigned char *base = NULL;
    int error = entry->is_thread_local || is_base ? jm_tls_get(owner->tls, &base) : 0;
    if (!error)
        *address = jm_pointer((uintptr_t)base + entry->address);
    return error;
}

int jitmem_engine_lookup(jitmem_engine *engine, const char *name, void **address)
{
    JM_KEEP_ERRNO;
    if (!address)
        return jm_fail_null("address");
    int error;
    if (engine && name)
        error = look_up(engine, name, address);
    else
        error = jm_fail_null(engine ? "name" : "engine");
    if (error)
        *address = NULL;
    return error;
}

jitmem_packed_fn jitmem_engine_exported(const jitmem_engine *engine, size_t ordinal)
{
    return engine && ordinal < engine->packed_count ? packed_functions(engine)[ordinal] : NULL;
}
