/* Which sections are loaded, in which part of the image, and where in it. */
#include "engine/link/link.h"

/* Zeros in data cost nothing, but making code executable may have to flush or copy every page. */
enum { MOST_CODE_ZEROS = 64 * JM_MIB };

enum { LOWEST_PRIORITY = 65535, MOST_DIGITS = 9 };

int jm_make_room(jm_link *link, unsigned place, uint64_t size, uint64_t alignment, size_t *offset)
{
    jm_part *part = &link->parts[place];
    alignment = alignment ? alignment : 1;
    if (alignment > JM_LARGEST_ALIGNMENT)
        return jm_fail(-E2BIG, "an alignment of %ju bytes passes the limit of 1 GiB",
                       (uintmax_t)alignment);
    size_t start = jm_round_up(part->size, (size_t)alignment);
    if (start > JM_LARGEST_IMAGE || size > JM_LARGEST_IMAGE - start)
        return jm_fail(-E2BIG, "%ju more bytes make the image pass its limit of 2 GiB",
                       (uintmax_t)size);
    part->size = start + (size_t)size;
    part->alignment = jm_max(part->alignment, (size_t)alignment);
    *offset = start;
    return 0;
}

static int lay_out(jm_link *link, jm_section *section)
{
    const jm_object *object = section->object;
    const jm_elf_section *header = &object->headers[jm_section_index(section)];
    /* A gap between two tables of frames would read as their end. */
    uint64_t alignment = section->kind == JM_FRAMES ? 1 : header->alignment;
    int error = jm_make_room(link, section->place, section->size, alignment, &section->offset);
    jm_part *part = &link->parts[section->place];
    part->filled += header->type == JM_SHT_NOBITS ? 0 : section->size;
    if (!error && section->place == JM_CODE && part->size - part->filled > MOST_CODE_ZEROS)
        error = jm_fail(-E2BIG, "the gaps and zeros in the code pass the limit of 64 MiB");
    if (error)
        return jm_fail(error, "%.200s: section %.200s: %s", object->name,
                       jm_section_name(object, jm_section_index(section)), jitmem_last_error());
    return 0;
}

static int discard_if_seen(jm_link *link, jm_object *object, size_t index)
{
    const jm_elf_section *header = &object->headers[index];
    const jm_elf_word *words = (const jm_elf_word *)(object->data + header->offset);
    size_t count = (size_t)header->size / sizeof *words;
    if (count == 0 || header->info >= object->symbol_count)
        return jm_fail_damaged(object, "section %zu is not a valid group", index);
    if (!(words[0].value & JM_GRP_COMDAT))
        return 0;
    jm_global *signature;
    int error = jm_global_get(link, jm_symbol_name(object, header->info), &signature);
    if (error)
        return error;
    for (size_t member = 1; member < count; member++) {
        if (words[member].value >= object->section_count)
            return jm_fail_damaged(object, "group %.200s has a member that does not exist",
                                   signature->symbol.name);
        if (signature->has_group)
            object->sections[words[member].value].kind = JM_DISCARDED;
    }
    signature->has_group = true;
    return 0;
}

/* Whether name is base, or base with a suffix; a numeric one is the priority. */
static bool is_named(const char *name, const char *base, int32_t *priority)
{
    size_t length = strlen(base);
    if (!jm_has_prefix(name, base) || (name[length] && name[length] != '.'))
        return false;
    const char *digits = name + length + (name[length] == '.');
    int32_t value = 0;
    const char *end = digits;
    for (; *end >= '0' && *end <= '9' && end - digits < MOST_DIGITS; end++)
        value = 10 * value + (*end - '0');
    *priority = end > digits && !*end && value <= LOWEST_PRIORITY ? value : JM_NO_PRIORITY;
    return true;
}

/* Recognises a list of constructors or destructors, and sets its kind and priority. */
static void classify_list(jm_section *section, const char *name, uint32_t type)
{
    int32_t priority = JM_NO_PRIORITY;
    bool is_old_constructor = is_named(name, ".ctors", &priority);
    section->is_reversed = is_old_constructor || is_named(name, ".dtors", &priority);
    if (section->is_reversed) {
        section->kind = is_old_constructor ? JM_CONSTRUCTORS : JM_DESTRUCTORS;
        priority = priority == JM_NO_PRIORITY ? priority : LOWEST_PRIORITY - priority;
    } else if (type == JM_SHT_PREINIT_ARRAY) {
        section->kind = JM_CONSTRUCTORS;
        priority = JM_BEFORE_ALL;
    } else if (is_named(name, ".init_array", &priority) || type == JM_SHT_INIT_ARRAY) {
        section->kind = JM_CONSTRUCTORS;
    } else if (is_named(name, ".fini_array", &priority) || type == JM_SHT_FINI_ARRAY) {
        section->kind = JM_DESTRUCTORS;
    } else {
        return;
    }
    if (type == JM_SHT_NOBITS)
        section->kind = JM_PLAIN; /* it lists nothing */
    section->priority = priority;
    section->place = JM_CONSTANTS;
}

static bool is_loaded(const jm_object *object, size_t index)
{
    return index >= object->section_count || (object->headers[index].flags & JM_SHF_ALLOC);
}

static int check_supported(const jm_object *object, size_t index)
{
    const jm_elf_section *header = &object->headers[index];
    const char *name = jm_section_name(object, index);
    const char *fault = NULL;
    if (header->type == JM_SHT_REL && is_loaded(object, header->info))
        fault = "holds relocations in an unsupported form; assemble it with RELA";
    else if (!(header->flags & JM_SHF_ALLOC))
        fault = (header->flags & JM_SHF_EXECINSTR) && strcmp(name, ".note.GNU-stack") == 0
                    ? "asks for an executable stack; do not take a nested function's address"
                    : NULL;
    else if ((header->flags & JM_SHF_WRITE) && (header->flags & JM_SHF_EXECINSTR))
        fault = "is both writable and executable; put code and data in sections of their own";
    else if (header->flags & JM_SHF_COMPRESSED)
        fault = "is compressed; only debugging sections may be";
    else if (header->size && strcmp(name, ".tm_clone_table") == 0)
        fault = "lists functions for transactional memory; compile without -fgnu-tm";
    if (fault)
        return jm_fail(-ENOTSUP, "%.200s: section %.200s %s", object->name, name, fault);
    if (header->alignment & (header->alignment - 1))
        return jm_fail_damaged(object, "the alignment of section %.200s is not a power of two",
                               name);
    return 0;
}

/* ld puts these where they come, among those of other names. */
static bool is_usual(const char *name)
{
    static const char *const bases[] = {
        ".text", ".rodata", ".data",    ".bss",   ".tdata", ".tbss",    ".gcc_except_table",
        ".note", ".ltext",  ".lrodata", ".ldata", ".lbss",  ".srodata", ".sdata",
        ".sbss"};
    int32_t unused;
    for (size_t index = 0; index < sizeof bases / sizeof *bases; index++)
        if (is_named(name, bases[index], &unused))
            return true;
    return !*name;
}

static void classify(jm_section *section, const jm_elf_section *header, const char *name)
{
    section->kind = is_usual(name) ? JM_PLAIN : JM_NAMED;
    section->size = (size_t)header->size;
    const bool is_init = strcmp(name, ".init") == 0;
    if (is_init || strcmp(name, ".fini") == 0) {
        section->place = JM_CODE;
        section->kind = is_init ? JM_INIT_PIECE : JM_FINI_PIECE;
    } else if (header->flags & JM_SHF_TLS) {
        section->place = JM_TLS;
        section->kind = header->type == JM_SHT_NOBITS ? JM_TLS_ZEROS : section->kind;
    } else if (header->flags & JM_SHF_EXECINSTR) {
        section->place = JM_CODE;
    } else if (header->type != JM_SHT_NOBITS && strcmp(name, ".eh_frame") == 0) {
        section->place = JM_CONSTANTS;
        section->kind = JM_FRAMES;
    } else {
        /* .data.rel.ro is writable only for the sake of its relocations. */
        bool is_constant = !(header->flags & JM_SHF_WRITE) || strcmp(name, ".data.rel.ro") == 0 ||
                           jm_has_prefix(name, ".data.rel.ro.");
        section->place = is_constant ? JM_CONSTANTS : JM_DATA;
        classify_list(section, name, header->type);
    }
}

static void append_section(jm_section_list *list, jm_section *section)
{
    *(list->last ? &list->last->next : &list->first) = section;
    list->last = section;
}

static int add_section(jm_link *link, jm_object *object, size_t index)
{
    const jm_elf_section *header = &object->headers[index];
    jm_section *section = &object->sections[index];
    if (section->kind == JM_DISCARDED || header->type == JM_SHT_NULL)
        return 0;
    int error = check_supported(object, index);
    if (error || !(header->flags & JM_SHF_ALLOC))
        return error;
    const char *name = jm_section_name(object, index);
    classify(section, header, name);
    if (section->kind == JM_FRAMES)
        section->size = jm_frames_size(object->data + header->offset, section->size);

    jm_section_list *list = &link->lists[section->kind];
    if (section->kind == JM_NAMED) {
        jm_global *global;
        error = jm_global_get(link, name, &global);
        if (error)
            return error;
        list = &global->named;
    }
    if (section->kind != JM_PLAIN)
        append_section(list, section);
    return section->kind == JM_PLAIN ? lay_out(link, section) : 0;
}

int jm_sections_add(jm_link *link, jm_object *object)
{
    object->sections = jm_scratch(link, object->section_count, sizeof *object->sections);
    if (!object->sections)
        return -ENOMEM;
    int error = 0;
    for (size_t index = 0; index < object->section_count && !error; index++) {
        object->sections[index].object = object;
        object->sections[index].place = JM_NOWHERE;
        if (index > 0 && object->headers[index].type == JM_SHT_GROUP)
            error = discard_if_seen(link, object, index);
    }
    for (size_t index = 1; index < object->section_count && !error; index++)
        error = add_section(link, object, index);
    return error;
}

int jm_sections_lay_out(jm_link *link, const jm_section_list *list)
{
    int error = 0;
    for (jm_section *section = list->first; section && !error; section = section->next)
        error = lay_out(link, section);
    return error;
}

/* If one of them is writable they all are, as they would be in one output section. */
static int lay_out_named(jm_link *link, const jm_global *global)
{
    unsigned used = 0;
    for (const jm_section *section = global->named.first; section; section = section->next)
        used |= 1U << section->place;
    const unsigned others = used & ~(1U << JM_CONSTANTS);
    if (others & (others - 1))
        return jm_fail(-ENOTSUP, "%.200s: sections named %.200s hold both %s",
                       global->named.last->object->name, global->symbol.name,
                       used & 1U << JM_TLS ? "thread-locals and other things"
                                           : "code and writable data");
    const uint8_t place = others ? (uint8_t)__builtin_ctz(others) : JM_CONSTANTS;
    for (jm_section *section = global->named.first; section; section = section->next)
        section->place = place;
    return jm_sections_lay_out(link, &global->named);
}

int jm_sections_finish(jm_link *link)
{
    int error = 0;
    for (const jm_global *global = link->globals; global && !error; global = global->next)
        error = lay_out_named(link, global);
    link->tls_initial_size = link->parts[JM_TLS].size;
    for (unsigned kind = JM_TLS_ZEROS; kind <= JM_DESTRUCTORS && !error; kind++)
        error = jm_sections_lay_out(link, &link->lists[kind]);
    if (!error && link->tls_initial_size)
        error = jm_make_room(link, JM_CONSTANTS, link->tls_initial_size, 1, &link->tls_offset);
    return error;
}

int jm_sections_place_frames(jm_link *link)
{
    jm_part *constants = &link->parts[JM_CONSTANTS];
    if (!link->lists[JM_FRAMES].first)
        return 0;
    if (link->frames_offset)
        *constants = link->constants_before_frames;
    link->constants_before_frames = *constants;
    /* At an odd word: libgcc takes a table for empty if its address has a low half of 0. */
    size_t unused;
    int error = jm_make_room(link, JM_CONSTANTS, sizeof(uint32_t), sizeof(uint64_t), &unused);
    link->frames_offset = constants->size;
    if (!error)
        error = jm_sections_lay_out(link, &link->lists[JM_FRAMES]);
    if (error)
        return error;
    const uint64_t terminator = sizeof(uint32_t);
    return jm_make_room(link, JM_CONSTANTS, link->move_count * JM_MOVED_FRAME_SIZE + terminator, 1,
                        &link->moved_frames.offset);
}

void jm_sections_copy(const jm_link *link)
{
    for (const jm_object *object = link->objects; object; object = object->next)
        for (size_t index = 1; index < object->section_count; index++) {
            const jm_section *section = &object->sections[index];
            const jm_elf_section *header = &object->headers[index];
            if (section->place != JM_NOWHERE && header->type != JM_SHT_NOBITS && section->size)
                memcpy(link->parts[section->place].bytes + section->offset,
                       object->data + header->offset, section->size);
        }
}
