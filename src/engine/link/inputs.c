/*
 * Decides which objects take part. As in GNU ld, an archive gives the members that define a name
 * which is wanted by then, over and over until it has no more. Unlike there, earlier archives are
 * then asked again, as if all inputs formed one group.
 */
#include "engine/link/link.h"

#include <stdio.h>

static int take_part(jm_link *link, jm_object *object)
{
    *link->objects_end = object;
    link->objects_end = &object->next;
    int error = link->arch->prepare ? link->arch->prepare(link, object) : 0;
    if (!error)
        error = jm_sections_add(link, object);
    return error ? error : jm_symbols_add(link, object);
}

static int offer_member(jm_link *link, jm_archive *archive, jm_object *member)
{
    for (size_t index = member->local_count; index < member->symbol_count; index++) {
        if (member->entries[index].section == JM_SHN_UNDEF)
            continue;
        jm_global *global;
        int error = jm_global_of(link, member, index, &global);
        if (error)
            return error;
        if (global->is_unwinder)
            continue;
        jm_offer *offer = &archive->offers[archive->offer_count++];
        const jm_elf_symbol *entry = &member->entries[index];
        bool is_strong_data = jm_binding_of(entry) == JM_STB_GLOBAL &&
                              jm_type_of(entry) != JM_STT_FUNC && !jm_is_common(entry);
        *offer = (jm_offer){archive, member, global, global->offers, is_strong_data};
        global->offers = offer;
        if (global->symbol.is_required)
            jm_offer_want(offer);
    }
    return 0;
}

static int offer_members(jm_link *link, jm_archive *archive)
{
    size_t most = 0;
    for (size_t index = 0; index < archive->member_count; index++)
        most += archive->members[index].symbol_count - archive->members[index].local_count;
    archive->offers = jm_scratch(link, most, sizeof *archive->offers);
    archive->wanted = jm_scratch(link, most / JM_OFFERS_IN_WORD + 1, sizeof *archive->wanted);
    archive->is_run_wanted = jm_scratch(link, most / JM_OFFERS_IN_RUN + 1, sizeof(bool));
    int error = archive->offers && archive->wanted && archive->is_run_wanted ? 0 : -ENOMEM;
    for (size_t index = 0; index < archive->member_count && !error; index++)
        error = offer_member(link, archive, &archive->members[index]);
    return error;
}

/* A COMMON symbol gives way to data that has a value, as Fortran's BLOCK DATA expects. */
static bool is_needed(const jm_offer *offer)
{
    unsigned strength = offer->global->symbol.strength;
    return !offer->member->sections &&
           (strength == JM_UNDEFINED || (strength == JM_COMMON && offer->is_strong_data));
}

/* Takes the needed members of one run, in the archive's order. Sets *pulled if there is one. */
static int pull_run(jm_link *link, const jm_archive *archive, size_t run, bool *pulled)
{
    archive->is_run_wanted[run] = false;
    for (size_t index = run * JM_OFFERS_IN_RUN;
         index < jm_min((run + 1) * JM_OFFERS_IN_RUN, archive->offer_count); index++) {
        uint64_t *word = &archive->wanted[index / JM_OFFERS_IN_WORD];
        uint64_t rest = *word >> index % JM_OFFERS_IN_WORD;
        if (rest == 0) {
            index |= JM_OFFERS_IN_WORD - 1;
            continue;
        }
        index += (size_t)__builtin_ctzll(rest);
        *word &= ~((uint64_t)1 << index % JM_OFFERS_IN_WORD);
        const jm_offer *offer = &archive->offers[index];
        if (!is_needed(offer))
            continue;
        *pulled = true;
        int error = take_part(link, offer->member);
        if (error)
            return error;
    }
    return 0;
}

static int pull(jm_link *link, const jm_archive *archives, size_t count)
{
    int error = 0;
    for (bool pulled = true; pulled && !error;) {
        pulled = false;
        for (size_t index = 0; index < count && !error; index++)
            for (size_t run = 0; run * JM_OFFERS_IN_RUN < archives[index].offer_count && !error;
                 run++)
                if (archives[index].is_run_wanted[run])
                    error = pull_run(link, &archives[index], run, &pulled);
    }
    return error;
}

static int add_archive(jm_link *link, const jitmem_input *input, jm_archive *archive, bool is_whole)
{
    int error = jm_archive_open(link, input, archive);
    if (!error && !is_whole)
        error = offer_members(link, archive);
    if (!error && !is_whole)
        return pull(link, archive, 1);
    for (size_t index = 0; index < archive->member_count && !error; index++)
        error = take_part(link, &archive->members[index]);
    return error;
}

static int add_object(jm_link *link, const jitmem_input *input)
{
    jm_object *object = jm_scratch(link, 1, sizeof *object);
    if (!object)
        return -ENOMEM;
    *object = (jm_object){.name = input->name, .data = input->data, .size = input->size};
    int error = jm_object_open(link->arch, object);
    return error ? error : take_part(link, object);
}

int jm_root_get(jm_link *link, size_t index, jm_global **global)
{
    const jitmem_engine_options *options = link->options;
    const char *name = index < options->exported_count
                           ? jm_scratch_join(link, options->export_prefix, options->exported[index])
                           : options->required[index - options->exported_count];
    if (!name)
        return -ENOMEM;
    link->name_budget += strlen(name);
    return jm_global_get(link, name, global);
}

static int require_roots(jm_link *link, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        jm_global *global;
        int error = jm_root_get(link, index, &global);
        if (error)
            return error;
        global->is_root = true;
        jm_global_require(global);
    }
    return 0;
}

static const char *input_name(jm_link *link, const jitmem_input *inputs, size_t index)
{
    if (inputs[index].name && *inputs[index].name)
        return inputs[index].name;
    char number[24];
    snprintf(number, sizeof number, "%zu", index);
    return jm_scratch_join(link, "input ", number);
}

int jm_inputs_gather(jm_link *link, const jitmem_input *inputs, size_t count)
{
    size_t roots = link->options->exported_count + link->options->required_count;
    size_t archive_count = 0;
    for (size_t index = 0; index < count; index++)
        archive_count += jm_is_archive(&inputs[index]);
    /* Archives alone would otherwise give an empty engine. */
    bool is_whole = (link->options->flags & JITMEM_ENGINE_WHOLE_ARCHIVES) ||
                    (archive_count == count && roots == 0);
    jm_archive *archives = jm_scratch(link, archive_count, sizeof *archives);
    int error = archives ? require_roots(link, roots) : -ENOMEM;

    for (size_t index = 0, seen = 0; index < count && !error; index++) {
        jitmem_input input = {input_name(link, inputs, index), inputs[index].data,
                              inputs[index].size};
        if (!input.name)
            error = -ENOMEM;
        else if (jm_is_archive(&input))
            error = add_archive(link, &input, &archives[seen++], is_whole);
        else
            error = add_object(link, &input);
    }
    return error ? error : pull(link, archives, archive_count);
}
