/* Addresses for the names that the inputs use and do not define, and where these put the image. */
#include "engine/link.h"

#include <stdio.h>

static bool is_open(const jm_global *global)
{
    return global->symbol.is_used && global->symbol.strength == JM_UNDEFINED;
}

static void define(jm_symbol *symbol, unsigned place, uint64_t value)
{
    symbol->strength = JM_IMPORTED;
    symbol->place = (uint8_t)place;
    symbol->section = NULL;
    symbol->value = value;
    symbol->size = 0;
}

static int define_in_image(jm_link *link, jm_symbol *symbol, unsigned place, size_t size)
{
    size_t offset = 0;
    int error = jm_make_room(link, place, size, JM_STUB_SIZE, &offset);
    define(symbol, place, offset);
    return error;
}

static bool define_section_end(jm_link *link, jm_symbol *symbol)
{
    bool is_start = jm_has_prefix(symbol->name, "__start_");
    if (!is_start && !jm_has_prefix(symbol->name, "__stop_"))
        return false;
    const jm_global *named = jm_global_find(link, strchr(symbol->name + 2, '_') + 1);
    const jm_section *section = !named ? NULL : is_start ? named->named.first : named->named.last;
    if (section)
        define(symbol, section->place, section->offset + (is_start ? 0 : section->size));
    return section;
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
    if (strcmp(name, "__cpu_indicator_init") == 0) /* the copy of __cpu_model is complete */
        return (uintptr_t)do_nothing;
    if (strcmp(name, "__stack_chk_fail_local") == 0)
        return jm_process_symbol("__stack_chk_fail");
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
        define(symbol, JM_CONSTANTS, 0);
        symbol->section = &link->got;
        return 0;
    }
    if (jm_copy_cpu_data(symbol->name, NULL)) {
        global->is_cpu_data = true;
        return define_in_image(link, symbol, JM_CONSTANTS, JM_CPU_DATA_SIZE);
    }
    uintptr_t helper = find_helper(link, symbol->name);
    if (helper)
        define(symbol, JM_ABSOLUTE, helper);
    return 0;
}

static uintptr_t ask_around(const jitmem_engine_options *options, jm_global *global)
{
    const char *name = global->symbol.name;
    uintptr_t address = 0;
    for (size_t index = 0; index < options->resolver_count && !address; index++)
        address =
            (uintptr_t)options->resolvers[index].resolve(options->resolvers[index].context, name);
    if (address || (options->flags & JITMEM_ENGINE_NO_PROCESS))
        return address;
    address = jm_process_symbol(name);
    if (!address && name[0] == '_')
        address = jm_runtime_symbol(name);
    global->is_dynamic = true;
    return address;
}

static int import(jm_symbol *symbol, uintptr_t address)
{
    size_t module = 0, offset = address;
    if (symbol->is_tls && address &&
        !(jm_find_thread_local(address, &module, &offset) && jm_tls_reach_process()))
        return jm_fail(-ENOEXEC,
                       "%.200s uses %.400s as a thread-local, which in the process it is not",
                       symbol->object->name, symbol->name);
    define(symbol, JM_ABSOLUTE, offset);
    symbol->size = module;
    return 0;
}

static int resolve(jm_link *link, jm_global *global)
{
    jm_symbol *symbol = &global->symbol;
    uintptr_t address = global->binding ? (uintptr_t)global->binding->address : 0;
    if (symbol->is_tls && strcmp(symbol->name, JM_TLS_BASE) == 0) {
        define(symbol, JM_TLS, 0);
        return 0;
    }
    if (!global->binding) {
        int error = symbol->is_tls ? 0 : define_ourselves(link, global);
        if (error || !is_open(global))
            return error;
        address = ask_around(link->options, global);
    }
    return address || !symbol->is_required ? import(symbol, address) : 0;
}

static bool is_missing(const jm_global *global)
{
    return is_open(global) || (global->is_root && (global->symbol.strength == JM_UNDEFINED ||
                                                   global->symbol.strength == JM_IMPORTED));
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
    for (size_t index = 0; index < options->binding_count; index++) {
        jm_global *global = jm_global_find(link, options->bindings[index].name);
        if (global && !global->binding)
            global->binding = &options->bindings[index];
    }
    int error = 0;
    for (jm_global *global = link->globals; global && !error; global = global->next)
        if (is_open(global))
            error = resolve(link, global);
    return error ? error : report_missing(link);
}

int jm_fail_no_place(const jm_link *link)
{
    return jm_fail(-ERANGE,
                   "%.200s refers to %.400s with too few bits, and no free place lets the image "
                   "reach that and all else; compile with -fPIC",
                   link->confined->name, link->confiner);
}

/* Where an image may be for the relocations against global to fit. Empty if nowhere. */
static jm_bounds bounds_for(const jm_global *global)
{
    const jm_symbol *symbol = &global->symbol;
    size_t low_limit = global->low_bits ? (size_t)1 << global->low_bits : SIZE_MAX;
    if (symbol->place != JM_ABSOLUTE || symbol->is_stub_address)
        return (jm_bounds){0, low_limit};
    if (global->low_bits && symbol->value >= low_limit && !jm_fits_signed(symbol->value, 32))
        return (jm_bounds){0, 0};
    if (!global->near_bits)
        return (jm_bounds){0, SIZE_MAX};
    size_t reach = (size_t)1 << global->near_bits;
    size_t margin = jm_min(global->slack, reach) + jitmem_page_size();
    return jm_bounds_around((uintptr_t)symbol->value, reach - jm_min(margin, reach));
}

static bool confine(jm_link *link, jm_bounds bounds)
{
    link->bounds = bounds;
    for (const jm_global *global = link->globals; global; global = global->next) {
        if (!global->near_bits && !global->low_bits)
            continue;
        jm_bounds common = jm_bounds_common(link->bounds, bounds_for(global));
        if (common.low != link->bounds.low || common.high != link->bounds.high) {
            link->confiner = global->symbol.name;
            link->confined = global->symbol.object;
        }
        link->bounds = common;
        if (common.low >= common.high)
            return false;
    }
    return true;
}

int jm_imports_confine(jm_link *link)
{
    jm_bounds bounds = link->bounds;
    jm_bounds allowed = jm_mapper_bounds(link->engine->image.mapper);
    if (confine(link, bounds)) {
        jm_bounds common = jm_bounds_common(link->bounds, allowed);
        if (common.low < common.high || !link->confiner)
            return 0;
    }
    /* As in an executable, a function can be known by the address of its stub. Data cannot. */
    for (jm_global *global = link->globals; global; global = global->next) {
        jm_symbol *symbol = &global->symbol;
        bool moves = (global->near_bits || global->low_bits) && symbol->place == JM_ABSOLUTE &&
                     jm_is_function((uintptr_t)symbol->value, global->is_dynamic);
        int error = moves ? jm_give_stand_in(link, symbol) : 0;
        if (error)
            return error;
    }
    return confine(link, bounds) ? 0 : jm_fail_no_place(link);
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
    }
}
