/* The two passes over the relocations: one to see what they need, and one to apply them. */
#include "engine/link/link.h"

#include <stdio.h>

typedef enum pass { SCAN, APPLY_TO_TLS, APPLY } pass;

/* One relocation, checked and looked up. */
typedef struct site {
    const jm_object *object;
    size_t section;
    const jm_elf_relocation *entry;
    uint32_t number;
    const jm_relocation_type *type;
    jm_symbol *symbol;
    bool is_global;
} site;

static int fail_at(const site *at, int error, const char *fault)
{
    char number[32];
    snprintf(number, sizeof number, "of type %u", (unsigned)at->number);
    return jm_fail(error, "%.200s: relocation %s against %.300s in section %.200s+0x%jx %s",
                   at->object->name, at->type->name ? at->type->name : number,
                   jm_symbol_name(at->object, (size_t)(at->entry->info >> 32)),
                   jm_section_name(at->object, at->section), (uintmax_t)at->entry->offset, fault);
}

static int fail_range(const site *at)
{
    return fail_at(at, -ERANGE, "is out of range or misaligned; compile with -fPIC");
}

static bool is_tls_need(unsigned need)
{
    return need >= JM_NEED_TLS_INDEX;
}

static bool is_lost(const site *at)
{
    return !at->is_global && at->symbol->place == JM_NOWHERE;
}

static int check_site(const site *at)
{
    const jm_section *section = &at->object->sections[at->section];
    if (at->type->need == JM_NEED_UNSUPPORTED)
        return fail_at(at, -ENOTSUP, "is not supported");
    if (at->entry->offset > section->size || at->type->size > section->size - at->entry->offset)
        return fail_at(at, -ENOEXEC, "lies outside the section: the file is damaged");
    /* Tables that describe discarded code get a zero, which their readers skip. */
    if (is_lost(at) && (section->place == JM_CODE || at->type->need > JM_NEED_NEAR))
        return fail_at(at, -ENOEXEC, "refers to a section that is discarded or not loaded");
    if (at->symbol->strength != JM_UNDEFINED && at->type->size &&
        at->symbol->is_tls != is_tls_need(at->type->need))
        return fail_at(at, -ENOEXEC, "disagrees with the symbol on whether it is thread-local");
    if (at->type->need == JM_NEED_TLS_OFFSET && at->symbol->place != JM_TLS)
        return fail_at(at, -ENOEXEC, "needs the thread-local to be defined in this engine");
    if (section->place == JM_TLS && at->type->need >= JM_NEED_LOCAL_EXEC)
        return fail_at(at, -ENOTSUP, "makes a thread-local's first value depend on its place");
    return 0;
}

static bool is_import(const site *at)
{
    return at->is_global && at->symbol->place >= JM_ABSOLUTE;
}

static int note_reference(jm_link *link, const site *at)
{
    jm_reference *added = jm_scratch(link, 1, sizeof *added);
    if (!added)
        return -ENOMEM;
    *added =
        (jm_reference){(jm_global *)at->symbol, &at->object->sections[at->section],
                       (size_t)at->entry->offset, (uint64_t)at->entry->addend, .type = at->number};
    *link->references_end = added;
    link->references_end = &added->next;
    return 0;
}

/* The image must lie where this relocation will fit. For an import that is settled later. */
static int note_range(jm_link *link, const site *at)
{
    const bool is_near = at->type->need == JM_NEED_NEAR;
    if (!is_import(at)) {
        if (at->symbol->place < JM_ABSOLUTE && !is_near)
            jm_keep_low(link, at->type->bits, at->object);
        return 0;
    }
    jm_global *global = (jm_global *)at->symbol;
    if (is_near) {
        const uint64_t addend = (uint64_t)at->entry->addend;
        if (!global->near_bits || at->type->bits < global->near_bits)
            global->near_bits = at->type->bits;
        global->slack = jm_max(global->slack, (size_t)(at->entry->addend < 0 ? -addend : addend));
    }
    return note_reference(link, at);
}

static void note_static_tls(jm_link *link, const site *at)
{
    if (is_import(at))
        ((jm_global *)at->symbol)->needs_static = true;
    else if (!link->static_user)
        link->static_user = at->object;
}

static bool is_branch_site(const jm_link *link, const site *at)
{
    const jm_elf_section *header = &at->object->headers[at->section];
    return at->type->need == JM_NEED_BRANCH ||
           (at->type->need == JM_NEED_NEAR && link->arch->is_branch &&
            (header->flags & JM_SHF_EXECINSTR) &&
            link->arch->is_branch(at->object->data + header->offset, (size_t)at->entry->offset));
}

static bool is_short(const jm_relocation_type *type)
{
    return type->need == JM_NEED_NEAR || type->need == JM_NEED_ABSOLUTE;
}

/* The unwinder only calls this function, so a stub will do for it. */
static bool names_personality(const site *at)
{
    return is_import(at) && is_short(at->type) &&
           at->object->sections[at->section].kind == JM_FRAMES;
}

/* As in the tiny code model. */
static bool has_tiny_reach(const jm_relocation_type *type)
{
    return type->bits > 0 && type->bits < 31;
}

static int scan_site(jm_link *link, const site *at)
{
    int error = check_site(at);
    if (error || is_lost(at))
        return error;
    link->engine->image.is_compact |= has_tiny_reach(at->type);
    jm_symbol *symbol = at->symbol;
    if (symbol->strength == JM_UNDEFINED && at->type->size) {
        bool is_tls = is_tls_need(at->type->need);
        if (symbol->is_used && symbol->is_tls != is_tls)
            return fail_at(at, -ENOEXEC, "disagrees with another use of the symbol");
        symbol->is_used = true;
        symbol->is_tls = is_tls;
    }
    error = symbol->is_ifunc ? jm_give_stand_in(link, symbol) : 0;
    if (error)
        return error;
    if (names_personality(at) && at->type->need == JM_NEED_ABSOLUTE)
        jm_keep_low(link, at->type->bits, at->object);
    if (symbol->place >= JM_ABSOLUTE && (is_branch_site(link, at) || names_personality(at)))
        return jm_give_stub(link, symbol);
    switch (at->type->need) {
    case JM_NEED_ABSOLUTE:
    case JM_NEED_NEAR:
        return note_range(link, at);
    case JM_NEED_GOT:
    case JM_NEED_SMALL_GOT:
        symbol->has_small_slot |= at->type->need == JM_NEED_SMALL_GOT;
        return jm_give_slot(link, symbol);
    case JM_NEED_LOCAL_EXEC:
    case JM_NEED_INITIAL_EXEC:
        note_static_tls(link, at);
        return at->type->need == JM_NEED_INITIAL_EXEC ? jm_give_slot(link, symbol) : 0;
    case JM_NEED_TLS_INDEX:
    case JM_NEED_TLS_DESCRIPTOR:
        return at->type->size ? jm_give_tls_slots(link, symbol) : 0;
    case JM_NEED_TLS_MODULE:
        jm_give_module_slots(link);
        return 0;
    default:
        return 0;
    }
}

/* Each of these is in the list of references. */
static bool is_left_to_moves(const jm_link *link, const site *at)
{
    return link->has_moves && is_short(at->type) && at->is_global &&
           at->symbol->place == JM_ABSOLUTE && !is_branch_site(link, at) && !names_personality(at);
}

static size_t slot_for(const jm_link *link, const site *at)
{
    switch (at->type->need) {
    case JM_NEED_TLS_INDEX:
        return at->symbol->tls_slot;
    case JM_NEED_TLS_DESCRIPTOR:
        return at->symbol->tls_slot + JM_TLS_DESCRIPTOR_SLOT;
    case JM_NEED_TLS_MODULE:
        return link->module_slot;
    default:
        return at->symbol->slot;
    }
}

static int apply_site(jm_link *link, const site *at)
{
    const jm_section *section = &at->object->sections[at->section];
    const jm_part *part = &link->parts[section->place];
    size_t offset = section->offset + (size_t)at->entry->offset;
    if (at->type->size == 0 || is_left_to_moves(link, at))
        return 0;
    if (is_lost(at)) {
        memset(part->bytes + offset, 0, at->type->size);
        return 0;
    }
    jm_operands operands = jm_common_operands(link);
    operands.symbol = names_personality(at) ? jm_stub_address(link, at->symbol)
                                            : jm_public_address(link, at->symbol);
    operands.addend = (uint64_t)at->entry->addend;
    operands.place = part->address + offset;
    operands.room = section->size - (size_t)at->entry->offset;
    if (at->type->need == JM_NEED_LOCAL_EXEC)
        operands.symbol = jm_symbol_distance(link, at->symbol);
    if (at->symbol->stub && is_branch_site(link, at))
        operands.stub = jm_stub_address(link, at->symbol);
    if (at->type->need >= JM_NEED_GOT)
        operands.slot = jm_slot_address(link, slot_for(link, at));
    return link->arch->relocate(at->number, part->bytes + offset, &operands) ? 0 : fail_range(at);
}

/* Fills in the rest of a site that has its object, section and entry. */
static int look_up_site(const jm_link *link, site *at)
{
    static const jm_relocation_type unknown = {.need = JM_NEED_UNSUPPORTED};
    const jm_object *object = at->object;
    const size_t symbol = (size_t)(at->entry->info >> 32);
    if (symbol >= object->symbol_count)
        return jm_fail_damaged(object, "a relocation in section %.200s has symbol %zu of %zu",
                               jm_section_name(object, at->section), symbol, object->symbol_count);
    at->number = (uint32_t)at->entry->info;
    at->type = at->number < link->arch->type_count ? &link->arch->types[at->number] : &unknown;
    at->symbol = object->symbols[symbol];
    at->is_global = symbol >= object->local_count;
    return 0;
}

/* Nearly all relocations are like this, and need nothing but to be applied. */
static inline bool is_plain(const jm_arch *arch, const jm_object *object,
                            const jm_elf_relocation *entry, size_t section_size)
{
    const unsigned plain_needs = 1U << JM_NEED_NOTHING | 1U << JM_NEED_NEAR | 1U << JM_NEED_BRANCH;
    if (entry->info >> 32 >= object->symbol_count || (uint32_t)entry->info >= arch->type_count)
        return false;
    const jm_symbol *symbol = object->symbols[entry->info >> 32];
    const jm_relocation_type *type = &arch->types[(uint32_t)entry->info];
    return (plain_needs >> type->need & 1) && !has_tiny_reach(type) &&
           symbol->place < JM_IMAGE_PARTS && !symbol->is_ifunc && entry->offset < section_size &&
           type->size <= section_size - entry->offset;
}

/* Moves the site on to the next entry that is not plain. */
static void skip_plain(const jm_link *link, site *at, const jm_elf_relocation *end)
{
    const size_t size = at->object->sections[at->section].size;
    const jm_elf_relocation *entry = at->entry;
    while (entry < end && is_plain(link->arch, at->object, entry, size))
        entry++;
    at->entry = entry;
}

/* The same, and applies those that it passes. False if it stops at one that is out of range. */
static bool apply_plain(const jm_link *link, site *at, const jm_elf_relocation *end)
{
    const jm_arch arch = *link->arch;
    const jm_object object = *at->object; /* copies, which the stores below cannot alias */
    const jm_section section = object.sections[at->section];
    const jm_part part = link->parts[section.place];
    jm_operands operands = jm_common_operands(link);
    for (; at->entry < end && is_plain(&arch, &object, at->entry, section.size); at->entry++) {
        const jm_elf_relocation entry = *at->entry;
        const size_t offset = section.offset + (size_t)entry.offset;
        operands.symbol = jm_symbol_address(link, object.symbols[entry.info >> 32]);
        operands.addend = (uint64_t)entry.addend;
        operands.place = part.address + offset;
        operands.room = section.size - (size_t)entry.offset;
        if (!arch.relocate((uint32_t)entry.info, part.bytes + offset, &operands))
            return false;
    }
    return true;
}

static int visit_entries(jm_link *link, site at, const jm_elf_relocation *end, bool applies)
{
    for (;; at.entry++) {
        bool is_in_range = true;
        if (applies)
            is_in_range = apply_plain(link, &at, end);
        else
            skip_plain(link, &at, end);
        if (at.entry == end)
            return 0;
        int error = look_up_site(link, &at);
        if (!error && !is_in_range)
            error = fail_range(&at);
        if (!error)
            error = applies ? apply_site(link, &at) : scan_site(link, &at);
        if (error)
            return error;
    }
}

static int visit_section(jm_link *link, jm_object *object, size_t index, pass current)
{
    const jm_elf_section *header = &object->headers[index];
    int error = jm_relocations_check(object, index);
    if (error)
        return error;
    const unsigned place = object->sections[header->info].place;
    if (place == JM_NOWHERE || (current != SCAN && (place == JM_TLS) != (current == APPLY_TO_TLS)))
        return 0;
    jm_relocations list;
    error = jm_relocations_get(link, object, index, &list);
    if (error)
        return error;
    site first = {.object = object, .section = header->info, .entry = list.entries};
    return visit_entries(link, first, list.entries + list.count, current != SCAN);
}

static int visit_objects(jm_link *link, pass current)
{
    int error = 0;
    for (jm_object *object = link->objects; object && !error; object = object->next)
        for (size_t index = 1; index < object->section_count && !error; index++)
            if (jm_holds_relocations(&object->headers[index]))
                error = visit_section(link, object, index, current);
    return error;
}

int jm_relocations_scan(jm_link *link)
{
    return visit_objects(link, SCAN);
}

int jm_relocations_apply_to_tls(jm_link *link)
{
    return visit_objects(link, APPLY_TO_TLS);
}

int jm_relocations_apply(jm_link *link)
{
    return visit_objects(link, APPLY);
}
