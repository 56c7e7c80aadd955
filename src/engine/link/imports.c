/* Addresses for the names that the inputs use and do not define. */
#include "engine/link/link.h"

#include "tools/elf.h"

#include <stdio.h>

static bool is_open(const jm_global *global)
{
    return global->symbol.is_used && global->symbol.strength == JM_UNDEFINED;
}

static void define_import(jm_symbol *symbol, unsigned place, uint64_t value)
{
    symbol->strength = JM_IMPORTED;
    symbol->place = (uint8_t)place;
    symbol->section = NULL;
    symbol->value = value;
    symbol->module = NULL;
}

static int define_in_image(jm_link *link, jm_symbol *symbol, unsigned place, size_t size)
{
    size_t offset = 0;
    int error = jm_make_room(link, place, size, JM_STUB_SIZE, &offset);
    define_import(symbol, place, offset);
    return error;
}

static bool define_section_end(jm_link *link, jm_symbol *symbol)
{
    bool is_start = jm_has_prefix(symbol->name, "__start_");
    if (!is_start && !jm_has_prefix(symbol->name, "__stop_"))
        return false;
    const jm_global *named = jm_global_find(link, strchr(symbol->name + 2, '_') + 1);
    const jm_section *section = !named ? NULL : is_start ? named->named.first : named->named.last;
    if (!section || section->place == JM_TLS)
        return false;
    define_import(symbol, section->place, section->offset + (is_start ? 0 : section->size));
    return true;
}

static int do_nothing(void)
{
    return 0;
}

/* What a static link would take from the C library's or the compiler's small archives. */
static uintptr_t find_helper(const jm_link *link, const char *name)
{
    if (strcmp(name, "__tls_get_addr") == 0)
        return (uintptr_t)jm_tls_address;
    /* What these would fill in is complete. */
    if (strcmp(name, "__cpu_indicator_init") == 0 || jm_has_prefix(name, "__init_cpu_features") ||
        strcmp(name, "__init_riscv_feature_bits") == 0)
        return (uintptr_t)do_nothing;
    if (strcmp(name, "__stack_chk_fail_local") == 0)
        return jm_process_symbol("__stack_chk_fail");
    if (strcmp(name, "_DYNAMIC") == 0 && !(link->options->flags & JITMEM_ENGINE_NO_PROCESS))
        return jm_dynamic_section();
    return link->arch->find_helper ? (uintptr_t)link->arch->find_helper(name) : 0;
}

/* These come before the resolvers, since the process's own would outlive the engine or miss it. */
static int define_ourselves(jm_link *link, jm_global *global)
{
    jm_symbol *symbol = &global->symbol;
    global->thunk = jm_lifetime_find(symbol->name);
    if (global->thunk) {
        int error = link->engine->lifetime ? 0 : jm_lifetime_new(&link->engine->lifetime);
        return error ? error : define_in_image(link, symbol, JM_CODE, JM_THUNK_SIZE);
    }
    if (symbol->name[0] != '_' || define_section_end(link, symbol))
        return 0;
    if (strcmp(symbol->name, "__dso_handle") == 0)
        return define_in_image(link, symbol, JM_CONSTANTS, sizeof(uintptr_t));
    if (strcmp(symbol->name, "_GLOBAL_OFFSET_TABLE_") == 0) {
        define_import(symbol, JM_CONSTANTS, 0);
        symbol->section = &link->got;
        return 0;
    }
    if (strcmp(symbol->name, "__ehdr_start") == 0) {
        global->is_header = true;
        return define_in_image(link, symbol, JM_CONSTANTS, sizeof(jm_elf_header));
    }
    if (jm_copy_cpu_data(symbol->name, NULL)) {
        global->is_cpu_data = true;
        return define_in_image(link, symbol, JM_CONSTANTS, JM_CPU_DATA_SIZE);
    }
    uintptr_t helper = find_helper(link, symbol->name);
    if (helper)
        define_import(symbol, JM_ABSOLUTE, helper);
    return 0;
}

/* What is known of an import's place in static TLS. */
typedef struct static_place {
    bool is_known;
    uintptr_t distance;
} static_place;

/* Before any dlsym, which would settle a library that dlopen has loaded outside static TLS. */
static void ask_for_static(const jm_link *link, const jm_global *global, static_place *place)
{
    if (global->needs_static && !place->is_known &&
        !(link->options->flags & JITMEM_ENGINE_NO_PROCESS))
        place->is_known = jm_find_static_tls(link->arch, global->symbol.name, &place->distance);
}

static uintptr_t ask_resolvers(const jitmem_engine_options *options, const char *name)
{
    void *address = NULL;
    for (size_t index = 0; index < options->resolver_count && !address; index++)
        address = options->resolvers[index].resolve(options->resolvers[index].context, name);
    return (uintptr_t)address;
}

static int ask_around(const jm_link *link, const jm_global *global, static_place *place,
                      uintptr_t *address)
{
    const char *name = global->symbol.name;
    *address = ask_resolvers(link->options, name);
    if (!*address && !(link->options->flags & JITMEM_ENGINE_NO_PROCESS)) {
        ask_for_static(link, global, place); /* a resolver may have opened its library */
        int error = jm_import_take(name, &link->engine->libraries, address);
        if (error)
            return error;
    }
    if (!link->has_integer_halves || !strstr(name, "hf"))
        *address = jm_floats_supply(name, *address);
    return 0;
}

static int import_thread_local(jm_link *link, jm_global *global, uintptr_t address,
                               static_place place)
{
    jm_symbol *symbol = &global->symbol;
    jm_thread_local found;
    if (!jm_find_thread_local(address, &found))
        return jm_fail(
            -ENOEXEC,
            "%.200s uses %.400s as a thread-local, and the program and its libraries have "
            "none at that address; for another engine's, give that engine in links",
            symbol->object->name, symbol->name);
    const uintptr_t distance = address - jm_thread_pointer();
    const bool is_static = found.is_executables || (place.is_known && place.distance == distance);
    if (global->needs_static && !is_static)
        return jm_fail(
            -ENOTSUP,
            "%.200s needs %.400s in static TLS, and its library cannot be put there; link "
            "the program with that library, or compile with -fPIC",
            symbol->object->name, symbol->name);
    int error = jm_tls_borrow(found.module, &link->engine->borrowed);
    if (error)
        return error;
    define_import(symbol, JM_ABSOLUTE, found.offset);
    symbol->module = link->engine->borrowed;
    if (is_static)
        jm_tls_note_static(symbol->module, distance - found.offset);
    return 0;
}

static void import_export(jm_global *global, const jitmem_engine *owner, const jm_export *entry)
{
    jm_symbol *symbol = &global->symbol;
    global->is_linked = true;
    define_import(symbol, JM_ABSOLUTE, entry->address);
    symbol->module = entry->is_thread_local ? owner->tls : NULL;
    symbol->is_ifunc = false;
}

int jm_imports_bind(jm_link *link)
{
    const jitmem_engine_options *options = link->options;
    for (size_t index = 0; index < options->binding_count; index++) {
        jm_global *global = jm_global_find(link, options->bindings[index].name);
        if (global && !global->binding)
            global->binding = &options->bindings[index];
    }
    return 0;
}

static int yield_to_links(const jm_link *link, jm_global *global)
{
    const jm_symbol *symbol = &global->symbol;
    const jitmem_engine *owner;
    const jm_export *entry = jm_links_find(link->engine, symbol->name, global->hash, &owner);
    if (!entry || entry->is_thread_local != symbol->is_tls)
        return 0;
    if (symbol->strength == JM_COMMON && (entry->is_code || entry->size < symbol->size))
        return jm_fail(
            -EEXIST, "%.200s has a COMMON symbol %.400s of %ju bytes, and a linked engine's is %s",
            symbol->object->name, symbol->name, (uintmax_t)symbol->size,
            entry->is_code ? "a function" : "smaller");
    global->has_yielded = true;
    import_export(global, owner, entry);
    return 0;
}

/* It becomes an import like any other. */
static void yield_to_process(const jm_link *link, jm_global *global)
{
    jm_symbol *symbol = &global->symbol;
    if ((link->options->flags & JITMEM_ENGINE_NO_PROCESS) || !jm_is_global_symbol(symbol->name))
        return;
    global->has_yielded = true;
    *symbol = (jm_symbol){.name = symbol->name,
                          .object = symbol->object,
                          .place = JM_NOWHERE,
                          .is_used = true,
                          .is_required = true,
                          .is_tls = symbol->is_tls};
}

int jm_imports_yield(jm_link *link)
{
    for (jm_global *global = link->globals; global; global = global->next) {
        const jm_symbol *symbol = &global->symbol;
        /* A function that the options ask for is the one in these inputs. */
        if ((symbol->strength != JM_WEAK && symbol->strength != JM_COMMON) ||
            symbol->binds_locally || (global->is_root && symbol->place == JM_CODE))
            continue;
        int error = yield_to_links(link, global);
        if (error)
            return error;
        if (symbol->is_singleton && !global->has_yielded)
            yield_to_process(link, global);
    }
    return 0;
}

static int import_from_links(const jm_link *link, jm_global *global)
{
    jm_symbol *symbol = &global->symbol;
    const jitmem_engine *owner;
    const jm_export *entry = jm_links_find(link->engine, symbol->name, global->hash, &owner);
    if (entry && entry->is_thread_local != symbol->is_tls)
        return jm_fail(-ENOEXEC,
                       "%.200s and a linked engine disagree on whether %.400s is thread-local",
                       symbol->object->name, symbol->name);
    if (entry)
        import_export(global, owner, entry);
    return 0;
}

static int resolve_import(jm_link *link, jm_global *global)
{
    jm_symbol *symbol = &global->symbol;
    if (symbol->is_tls && strcmp(symbol->name, JM_TLS_BASE) == 0) {
        define_import(symbol, JM_TLS, 0);
        return 0;
    }
    int error = global->binding || symbol->is_tls ? 0 : define_ourselves(link, global);
    if (!error && !global->binding && is_open(global))
        error = import_from_links(link, global);
    if (error || !is_open(global))
        return error;
    static_place place = {false, 0};
    ask_for_static(link, global, &place);
    uintptr_t address = 0;
    const bool is_own_or_absent = symbol->binds_locally && !symbol->is_required;
    if (global->binding)
        address = (uintptr_t)global->binding->address;
    else if (!is_own_or_absent)
        error = ask_around(link, global, &place, &address);
    if (error)
        return error;
    if (address && symbol->is_tls)
        return import_thread_local(link, global, address, place);
    if (address || !symbol->is_required)
        define_import(symbol, JM_ABSOLUTE, address);
    return 0;
}

static int make_links_static(const jm_link *link)
{
    for (const jm_global *global = link->globals; global; global = global->next) {
        const jm_symbol *symbol = &global->symbol;
        int error = global->needs_static && global->is_linked
                        ? jm_tls_make_static(link->arch, symbol->module, NULL)
                        : 0;
        if (error)
            return jm_fail(error, "%.200s needs %.300s in static TLS: %s", symbol->object->name,
                           symbol->name, jitmem_last_error());
    }
    return 0;
}

static bool is_missing(const jm_global *global)
{
    const unsigned strength = global->symbol.strength;
    return is_open(global) || (global->is_root && !global->has_yielded &&
                               (strength == JM_UNDEFINED || strength == JM_IMPORTED));
}

static int report_missing(const jm_link *link)
{
    char list[JM_ERROR_SIZE - 450] = "";
    size_t used = 0, count = 0, left_out = 0;
    const jm_global *first = NULL;
    for (const jm_global *global = link->globals; global; global = global->next) {
        if (!is_missing(global))
            continue;
        first = first ? first : global;
        if (count++ > 0 && used + global->length + 2 >= sizeof list)
            left_out++;
        else
            used += (size_t)snprintf(list + used, sizeof list - used, "%s%s", used ? ", " : "",
                                     global->symbol.name);
    }
    if (!first)
        return 0;
    char more[48] = "";
    if (left_out)
        snprintf(more, sizeof more, " and %zu more", left_out);
    if (first->is_root)
        return jm_fail(-ENOENT, "unresolved symbol%s %s%s; no input defines %s",
                       count > 1 ? "s" : "", list, more, count > 1 ? "the first" : "it");
    return jm_fail(-ENOENT, "unresolved symbol%s %s%s, first used by %.200s; %s",
                   count > 1 ? "s" : "", list, more, first->symbol.object->name,
                   first->is_unwinder
                       ? "the unwinder must be the process's, and an input's own counts only "
                         "with JITMEM_ENGINE_NO_UNWIND"
                       : "add the object or binding that is missing, or link the program with "
                         "its library, or dlopen that with RTLD_GLOBAL");
}

int jm_imports_resolve(jm_link *link)
{
    const jitmem_engine_options *options = link->options;
    int error = 0;
    /* These go first, for the reason at ask_for_static. */
    for (jm_global *global = link->globals; global && !error; global = global->next)
        if (global->needs_static && is_open(global))
            error = resolve_import(link, global);
    for (jm_global *global = link->globals; global && !error; global = global->next)
        if (!global->needs_static && is_open(global))
            error = resolve_import(link, global);
    if (!error)
        error = report_missing(link);
    return error || !options->link_count || link->engine->is_link_only ? error
                                                                       : make_links_static(link);
}

void jm_imports_fill(const jm_link *link)
{
    for (const jm_global *global = link->globals; global; global = global->next) {
        const jm_symbol *symbol = &global->symbol;
        if (global->thunk)
            link->arch->write_thunk(link->parts[JM_CODE].bytes + symbol->value,
                                    (uintptr_t)global->thunk, (uintptr_t)link->engine->lifetime);
        if (global->is_cpu_data)
            jm_copy_cpu_data(symbol->name, link->parts[JM_CONSTANTS].bytes + symbol->value);
        if (global->is_header) /* with no segments, and so no build id */
            *(jm_elf_header *)(link->parts[JM_CONSTANTS].bytes + symbol->value) =
                jm_own_elf_header();
    }
}
