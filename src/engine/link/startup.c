/* Puts the constructors and destructors in the linker's order, and runs the first. */
#include "engine/link/link.h"

#include <stdlib.h>

typedef struct ranked_function {
    int32_t priority;
    size_t order;
    uintptr_t function;
} ranked_function;

static int by_priority(const void *first, const void *second)
{
    const ranked_function *a = first, *b = second;
    if (a->priority != b->priority)
        return a->priority < b->priority ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

/* The functions of one kind as the linker would list them, or NULL. */
static ranked_function *collect_ranked(jm_link *link, jm_kind kind, size_t *count)
{
    size_t most = 1;
    for (const jm_section *section = link->lists[kind].first; section; section = section->next)
        most += section->size / sizeof(uintptr_t);
    ranked_function *entries = jm_scratch(link, most, sizeof *entries);
    if (!entries)
        return NULL;
    *count = 0;
    for (const jm_section *section = link->lists[kind].first; section; section = section->next) {
        uintptr_t start = link->parts[JM_CONSTANTS].address + section->offset;
        size_t length = section->size / sizeof(uintptr_t);
        for (size_t index = 0; index < length; index++) {
            uintptr_t function;
            size_t position = section->is_reversed ? length - 1 - index : index;
            memcpy(&function, jm_pointer(start + position * sizeof function), sizeof function);
            if (function == 0 || function == UINTPTR_MAX) /* the ends of an old-style list */
                continue;
            entries[*count] = (ranked_function){section->priority, *count, function};
            ++*count;
        }
    }
    /* _init runs behind .preinit_array and before the other lists. _fini runs last. */
    const uintptr_t joined =
        jm_pieces_entry(link, kind == JM_CONSTRUCTORS ? JM_INIT_PIECE : JM_FINI_PIECE);
    if (joined) {
        entries[*count] = (ranked_function){JM_BEFORE_ALL, *count, joined};
        ++*count;
    }
    if (*count > 1)
        qsort(entries, *count, sizeof *entries, by_priority);
    return entries;
}

static int prepare_destructors(jm_link *link)
{
    jm_lifetime **lifetime = &link->engine->lifetime;
    size_t count, plain_count = 0;
    const ranked_function *entries = collect_ranked(link, JM_DESTRUCTORS, &count);
    if (!entries)
        return -ENOMEM;
    int error = count && !*lifetime ? jm_lifetime_new(lifetime) : 0;
    if (error || !*lifetime)
        return error;
    uintptr_t *functions = jm_heap_zeroed(count, sizeof *functions);
    if (!functions)
        return jm_fail_heap("the list of destructors");
    for (size_t index = 0; index < count; index++) {
        functions[count - 1 - index] = entries[index].function;
        plain_count += entries[index].priority == JM_NO_PRIORITY;
    }
    jm_lifetime_begin(*lifetime, functions, count, plain_count);
    return 0;
}

/* Go's runtime reads on past the arguments: the environment, and then an auxiliary vector. */
static char **make_empty_arguments(jitmem_engine *engine)
{
    enum { ENDS = 4 };
    char *const *variables = jm_variables();
    size_t count = 0;
    while (variables && variables[count])
        count++;
    engine->arguments = jm_heap_zeroed(count + ENDS, sizeof(char *));
    if (engine->arguments && count)
        memcpy(engine->arguments + 1, variables, count * sizeof(char *));
    return engine->arguments;
}

/* From the inputs, the links or the process; or 0. */
static uintptr_t find_function(jm_link *link, const char *name)
{
    const jm_global *own = jm_global_find(link, name);
    if (own && own->symbol.strength != JM_UNDEFINED)
        return jm_public_address(link, &own->symbol);
    const jitmem_engine *owner;
    const jm_export *entry = jm_links_find(link->engine, name, jm_hash(name, strlen(name)), &owner);
    return entry ? entry->address : jm_process_symbol(name);
}

/* The exception cannot go on to the host, since its type may be part of the engine. */
static int fail_thrown(jm_link *link, jm_exception *thrown)
{
    jm_exception_end(thrown, find_function(link, "__cxa_begin_catch"),
                     find_function(link, "__cxa_end_catch"));
    jm_lifetime_skip_destructors(link->engine->lifetime);
    return jm_fail(-ECANCELED,
                   "a constructor among the inputs, from %.200s on, has thrown an exception",
                   link->objects->name);
}

int jm_startup_run(jm_link *link)
{
    size_t count;
    const ranked_function *entries = collect_ranked(link, JM_CONSTRUCTORS, &count);
    if (!entries)
        return -ENOMEM;
    char **arguments = link->options->arguments;
    if (count && !arguments) {
        arguments = make_empty_arguments(link->engine);
        if (!arguments)
            return jm_fail_heap("the constructors' arguments");
    }
    int error = prepare_destructors(link);
    if (error)
        return error;

    int argument_count = 0;
    while (arguments && arguments[argument_count])
        argument_count++;
    jm_got_resolve_ifuncs(link);
    for (size_t index = 0; index < count; index++) {
        jm_exception *thrown =
            jm_call_constructor(entries[index].function, argument_count, arguments);
        if (thrown)
            return fail_thrown(link, thrown);
    }
    return 0;
}
