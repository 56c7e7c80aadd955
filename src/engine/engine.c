/* Loading and freeing an engine: the checks on the call, and the order of the steps. */
#include "engine/link/link.h"

#include "base/options.h"
#include "engine/result.h"

#include <stdatomic.h>

enum { NAME_BYTES_PER_INPUT_BYTE = 16 };

static int fail_null_item(const char *list, size_t index)
{
    return jm_fail(-EINVAL, "jitmem_engine_load: %s[%zu] is missing or holds a NULL", list, index);
}

static int check_lists(const jitmem_engine_options *options, const jitmem_input *inputs,
                       size_t count)
{
    if (count == 0)
        return jm_fail(-EINVAL, "jitmem_engine_load: there is no input");
    for (size_t index = 0; index < count; index++)
        if (!inputs || (!inputs[index].data && inputs[index].size > 0))
            return fail_null_item("inputs", index);
    for (size_t index = 0; index < options->binding_count; index++)
        if (!options->bindings || !options->bindings[index].name)
            return fail_null_item("bindings", index);
    for (size_t index = 0; index < options->resolver_count; index++)
        if (!options->resolvers || !options->resolvers[index].resolve)
            return fail_null_item("resolvers", index);
    for (size_t index = 0; index < options->exported_count; index++)
        if (!options->exported || !options->exported[index])
            return fail_null_item("exported", index);
    for (size_t index = 0; index < options->required_count; index++)
        if (!options->required || !options->required[index])
            return fail_null_item("required", index);
    for (size_t index = 0; index < options->link_count; index++) {
        if (!options->links || !options->links[index])
            return fail_null_item("links", index);
        if (options->links[index]->is_link_only && !(options->flags & JITMEM_ENGINE_LINK_ONLY))
            return jm_fail(
                -EINVAL,
                "jitmem_engine_load: links[%zu] was loaded with JITMEM_ENGINE_LINK_ONLY, so "
                "its code cannot be used",
                index);
    }
    return 0;
}

/* A count of 0 is an empty list, as on a REPL's first line. It may also have been forgotten. */
static void mention_empty_list(const jitmem_engine_options *options)
{
    const char *count = NULL;
    if (options->bindings && options->binding_count == 0)
        count = "binding_count";
    else if (options->links && options->link_count == 0)
        count = "link_count";
    else if (options->resolvers && options->resolver_count == 0)
        count = "resolver_count";
    if (count)
        jitmem_set_error("%s; note that %s is 0, although its list is set", jitmem_last_error(),
                         count);
}

static int keep_inputs(jitmem_engine *engine, const jitmem_input *inputs, size_t count)
{
    engine->inputs = jm_heap_zeroed(count, sizeof *engine->inputs);
    if (!engine->inputs)
        return jm_fail_heap("copies of the inputs");
    for (; engine->input_count < count; engine->input_count++) {
        const jitmem_input *input = &inputs[engine->input_count];
        size_t name_size = input->name ? strlen(input->name) + 1 : 0;
        char *copy = jm_heap_aligned(_Alignof(max_align_t), input->size + name_size);
        if (!copy)
            return jm_fail_heap("copies of the inputs");
        engine->inputs[engine->input_count] = (jitmem_input){
            .name = input->name ? memcpy(copy + input->size, input->name, name_size) : NULL,
            .data = memcpy(copy, input->data, input->size),
            .size = input->size};
    }
    return 0;
}

static int take_mapper(jm_image *image, jitmem_mapper *shared, const char *input_name)
{
    if (shared) {
        jm_mapper_ref(shared);
        image->mapper = shared;
        return 0;
    }
    /* Its blocks are never reused, and perf would hide what comes before a slash. */
    const jitmem_mapper_options options = {.struct_size = sizeof options, .flags = JITMEM_NO_CACHE};
    const char *slash = input_name ? strrchr(input_name, '/') : NULL;
    return jitmem_mapper_new(slash ? slash + 1 : input_name, &options, &image->mapper);
}

/* Everything up to the sizes of the parts and where they may go. */
static int plan_link(jm_link *link, const jitmem_input *inputs, size_t count)
{
    static int (*const steps[])(jm_link *) = {
        jm_sections_finish, jm_pieces_place,   jm_imports_bind,     jm_versions_join,
        jm_imports_yield,   jm_symbols_finish, jm_relocations_scan, jm_imports_resolve,
        jm_reach_confine,   jm_got_place};
    link->name_budget = JM_MIB;
    for (size_t index = 0; index < count; index++)
        link->name_budget += NAME_BYTES_PER_INPUT_BYTE * inputs[index].size;
    int error = jm_inputs_gather(link, inputs, count);
    for (size_t step = 0; step < sizeof steps / sizeof steps[0] && !error; step++)
        error = steps[step](link);
    return error;
}

static int try_opening_image(jm_link *link)
{
    int error = jm_sections_place_frames(link);
    return error ? error : jm_image_open(&link->engine->image, link->parts, link->bounds);
}

static int open_image(jm_link *link)
{
    int error = try_opening_image(link);
    while (error == JM_OUT_OF_REACH) {
        error = jm_reach_loosen(link);
        if (error)
            return error;
        error = try_opening_image(link);
    }
    if (link->tls_initial_size && !error)
        link->parts[JM_TLS].bytes = link->parts[JM_CONSTANTS].bytes + link->tls_offset;
    return error;
}

/* Static TLS is filled in as it is handed out, and the code needs to know where that is. */
static int prepare_thread_locals(jm_link *link)
{
    const jm_part *tls = &link->parts[JM_TLS];
    if (tls->alignment == 0)
        return 0;
    const jm_tls_template tls_template = {
        jm_pointer(link->parts[JM_CONSTANTS].address + link->tls_offset), link->tls_initial_size,
        tls->size, tls->alignment};
    int error = jm_tls_new(&tls_template, &link->engine->tls);
    if (!error)
        error = jm_relocations_apply_to_tls(link);
    if (error || link->engine->is_link_only)
        return error;
    if (!link->static_user) {
        if (link->engine->image.tools & JITMEM_TOOL_GDB) /* it can show no others */
            jm_tls_prefer_static(link->arch, link->engine->tls, tls->bytes);
        return 0;
    }
    error = jm_tls_make_static(link->arch, link->engine->tls, tls->bytes);
    return error ? jm_fail(error, "%.200s needs its thread-locals in static TLS: %s",
                           link->static_user->name, jitmem_last_error())
                 : 0;
}

static bool is_unwound(const jm_link *link)
{
    return link->lists[JM_FRAMES].first && !(link->options->flags & JITMEM_ENGINE_NO_UNWIND);
}

static int build_image(jm_link *link)
{
    jm_image *image = &link->engine->image;
    int error = open_image(link);
    if (error)
        return error;
    jm_pieces_surround(link);
    jm_sections_copy(link);
    jm_imports_fill(link);
    error = prepare_thread_locals(link);
    if (error)
        return error;
    jm_got_fill(link);
    error = jm_relocations_apply(link);
    if (!error)
        error = jm_moves_apply(link);
    if (!error && is_unwound(link))
        error = jm_frames_check(link);
    if (!error)
        error = jm_exports_build(link);
    /* The frames are among the constants, and the tools hear of names when their code can run. */
    if (!error)
        error = jm_image_publish(image, link->parts, JM_DATA);
    if (!error)
        error = jm_image_publish(image, link->parts, JM_CONSTANTS);
    if (!error && !link->engine->is_link_only)
        error = jm_names_give(link);
    return error ? error : jm_image_publish(image, link->parts, JM_CODE);
}

static int start_engine(jm_link *link)
{
    jitmem_engine *engine = link->engine;
    const jm_part *data = &link->parts[JM_DATA];
    engine->roots = (jm_bounds){data->address, data->address + data->size};
    jm_mark_roots(engine->roots, true);
    int error = engine->tls ? jm_tls_start(engine->tls) : 0;
    if (!error)
        jm_debugger_tell(link);
    return error ? error : jm_startup_run(link);
}

static int load_engine(jitmem_engine *engine, const jitmem_input *inputs, size_t count,
                       const jitmem_engine_options *options)
{
    jm_link link = {.arch = jm_arch_host(), .options = options, .engine = engine};
    link.globals_end = &link.globals;
    link.objects_end = &link.objects;
    link.users_end = &link.users;
    link.references_end = &link.references;
    link.low_limit = SIZE_MAX;
    static _Atomic uint64_t serials_given;
    engine->serial = ++serials_given;
    engine->is_link_only = options->flags & JITMEM_ENGINE_LINK_ONLY;
    int error = jm_links_open(engine, options->links, options->link_count);
    if (!error)
        error = take_mapper(&engine->image, options->mapper, inputs[0].name);
    if (!error && !engine->is_link_only)
        engine->image.tools =
            (options->flags & JM_TOOL_FLAGS) | jm_mapper_needs(engine->image.mapper)->audience;
    if (!error)
        error = plan_link(&link, inputs, count);
    if (!error)
        error = build_image(&link);
    if (!error && (options->flags & JITMEM_ENGINE_KEEP_INPUTS))
        error = keep_inputs(engine, inputs, count);
    if (!error && !engine->is_link_only)
        error = start_engine(&link);
    jm_scratch_free(&link);
    return error;
}

/* Sets *engine only on success. */
static int new_engine(const jitmem_input *inputs, size_t count, jitmem_engine_options *options,
                      jitmem_engine **engine)
{
    if (!jm_arch_host())
        return jm_fail(-ENOTSUP, "the engine is unsupported here: it loads objects only on ELF "
                                 "systems on x86-64, aarch64 and riscv64");
    int error = jm_check_flags(options->flags, JM_ENGINE_FLAGS | JM_TOOL_FLAGS, "engine flags");
    if (!error)
        error = check_lists(options, inputs, count);
    if (error)
        return error;
    if (!options->export_prefix)
        options->export_prefix = JITMEM_EXPORT_PREFIX;

    /* Threads, the unwinder and exit keep pointers into the library from now on. */
    jm_stay_loaded();
    jitmem_engine *made = jm_heap_zeroed(1, sizeof *made);
    if (!made)
        return jm_fail_heap("an engine");
    error = load_engine(made, inputs, count, options);
    if (error == -ENOENT)
        mention_empty_list(options);
    if (error)
        jitmem_engine_free(made);
    else
        *engine = made;
    return error;
}

int jitmem_engine_load(const jitmem_input *inputs, size_t count,
                       const jitmem_engine_options *options, jitmem_engine **engine)
{
    JM_KEEP_ERRNO;
    if (!engine)
        return jm_fail_null("engine");
    jitmem_engine_options own;
    int error = jm_read_options(&own, sizeof own, options);
    if (!error)
        error = new_engine(inputs, count, &own, engine);
    if (error && !jm_options_point_to(&own, engine))
        *engine = NULL;
    return error;
}

int jitmem_engine_input(const jitmem_engine *engine, size_t index, jitmem_input *input)
{
    if (!input)
        return jm_fail_null("input");
    *input = (jitmem_input){NULL, NULL, 0};
    if (!engine)
        return jm_fail_null("engine");
    if (!engine->inputs)
        return jm_fail(-ENOENT, "the engine kept no input; load it with JITMEM_ENGINE_KEEP_INPUTS");
    if (index >= engine->input_count)
        return jm_fail(-ENOENT, "the engine has %zu inputs, and none with index %zu",
                       engine->input_count, index);
    *input = engine->inputs[index];
    return 0;
}

static bool is_kept_by_handlers(jitmem_engine *engine)
{
    if (jm_lifetime_lingers(engine->lifetime, jitmem_engine_free, engine))
        return true;
    return !jm_lifetime_wind_down(engine->lifetime, engine);
}

static bool destroy_engine(jitmem_engine *engine)
{
    const bool is_gone = jm_lifetime_end(engine->lifetime);
    if (is_gone) {
        jm_mark_roots(engine->roots, false);
        jm_heap_free(engine->arguments);
        jm_tls_free(engine->borrowed);
        if (engine->named.high)
            jm_code_forget(engine->named);
        jm_debugger_withdraw(engine);
        jm_tls_free(engine->tls);
        jm_image_close(&engine->image);
        if (engine->image.mapper)
            jm_mapper_unref(engine->image.mapper);
        jm_imports_release(engine->libraries);
    }
    for (size_t index = 0; index < engine->input_count; index++)
        jm_heap_free(jm_pointer((uintptr_t)engine->inputs[index].data));
    jm_heap_free(engine->inputs);
    jm_heap_free(engine->exports);
    jm_heap_free(engine);
    return is_gone;
}

void jitmem_engine_free(jitmem_engine *engine)
{
    JM_KEEP_ERRNO;
    static const jm_ending ending = {is_kept_by_handlers, destroy_engine};
    for (; engine; engine = jm_lifetime_take_unforked())
        jm_links_release(engine, &ending);
}
