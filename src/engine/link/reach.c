/* Where the image may lie, so that its short references reach what it imports. */
#include "engine/link/link.h"

#include <stdio.h>

static bool needs_short_reach(const jm_link *link, const jm_global *global)
{
    if (link->has_moves)
        return global->anchor;
    return global->near_bits && global->symbol.place == JM_ABSOLUTE;
}

/* Where an image may be for the relocations against global to fit. Empty if nowhere. */
static jm_bounds bounds_for(const jm_link *link, const jm_global *global)
{
    const jm_symbol *symbol = &global->symbol;
    if (global->anchor && jm_is_too_high(link, global->anchor))
        return (jm_bounds){0, 0};
    size_t reach = (size_t)1 << global->near_bits;
    size_t margin = jm_min(global->slack, reach) + jitmem_page_size();
    return jm_bounds_around((uintptr_t)symbol->value, reach - jm_min(margin, reach));
}

static bool confine(jm_link *link)
{
    link->bounds = (jm_bounds){0, link->low_limit};
    link->confiners[0] = link->confiners[1] = NULL;
    for (const jm_global *global = link->globals; global; global = global->next) {
        if (!needs_short_reach(link, global))
            continue;
        jm_bounds common = jm_bounds_common(link->bounds, bounds_for(link, global));
        if (common.low != link->bounds.low || common.high != link->bounds.high) {
            link->confiners[1] = link->confiners[0];
            link->confiners[0] = global;
        }
        link->bounds = common;
        if (common.low >= common.high)
            return false;
    }
    return true;
}

static bool is_host_copy(const jm_global *global)
{
    return global && jm_is_host_copy(global->symbol.name, (uintptr_t)global->symbol.value);
}

static int fail_no_place(const jm_link *link)
{
    const jm_global *last = link->confiners[0], *before = link->confiners[1];
    if (!last)
        return jm_fail(-ERANGE,
                       "%.200s is not position-independent, and there is no room at low "
                       "addresses; compile with -fPIC",
                       link->low_object->name);
    const jm_reference *anchor = last->anchor;
    const jm_object *object = anchor ? anchor->section->object : last->symbol.object;
    char place[128] = "", cause[400] = "";
    if (anchor)
        snprintf(place, sizeof place, " at %.60s+0x%zx, which cannot be moved to a stub,",
                 jm_section_name(object, jm_section_index(anchor->section)), anchor->offset);
    const jm_global *copy = !anchor || jm_is_too_high(link, anchor) ? NULL
                            : is_host_copy(last)                    ? last
                            : is_host_copy(before)                  ? before
                                                                    : NULL;
    if (copy)
        snprintf(cause, sizeof cause,
                 "the host's executable has its own copy of %.200s, far from the library's other "
                 "data: compile the host with -fPIC, or ",
                 copy->symbol.name);
    return jm_fail(-ERANGE,
                   "%.200s refers to %.200s with too few bits%s and no free place lets the image "
                   "reach that and all else; %scompile %s with -fPIC",
                   object->name, last->symbol.name, anchor ? place : ",", cause,
                   copy ? "the object" : "it");
}

int jm_reach_loosen(jm_link *link)
{
    if (link->has_moves)
        return fail_no_place(link);
    int error = jm_moves_plan(link);
    if (error)
        return error;
    return confine(link) ? 0 : fail_no_place(link);
}

int jm_reach_confine(jm_link *link)
{
    bool needs_moves = false;
    for (const jm_reference *each = link->references; each; each = each->next) {
        const jm_relocation_type *type = &link->arch->types[each->type];
        if (type->need == JM_NEED_ABSOLUTE && each->global->symbol.place != JM_ABSOLUTE)
            jm_keep_low(link, type->bits, each->section->object);
        needs_moves |= jm_is_too_high(link, each);
    }
    if (needs_moves || !confine(link))
        return jm_reach_loosen(link);
    const jm_bounds common =
        jm_bounds_common(link->bounds, jm_mapper_bounds(link->engine->image.mapper));
    return common.low < common.high || !jm_is_bounded(link->bounds) ? 0 : jm_reach_loosen(link);
}
