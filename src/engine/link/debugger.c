/*
 * Gives GDB an engine's objects. GDB relocates their debugging sections itself, so the copies say
 * where each section and each variable is.
 */
#include "engine/link/link.h"

#include "tools/tool.h"

static void *in_copy(unsigned char *copy, const jm_object *object, const void *part)
{
    return copy + ((const unsigned char *)part - object->data);
}

/*
 * GDB counts from the thread-locals of the process's first module, for a file that the dynamic
 * linker does not know. That reaches static TLS. All else gets a place that cannot be read.
 */
static uintptr_t offset_for_gdb(const jm_tls_module *module, uintptr_t offset)
{
    const uintptr_t nowhere = UINTPTR_MAX / 2 + 1, distance = jm_tls_distance(module);
    const uintptr_t first = distance ? jm_first_tls_block() : 0;
    return first ? jm_thread_pointer() + distance + offset - first : nowhere + offset;
}

static void place_sections(const jm_link *link, const jm_object *object, unsigned char *copy)
{
    jm_elf_section *headers = in_copy(copy, object, object->headers);
    for (size_t index = 1; index < object->section_count; index++) {
        const jm_section *section = &object->sections[index];
        if (section->place < JM_IMAGE_PARTS)
            headers[index].address = link->parts[section->place].address + section->offset;
        else if (section->place == JM_TLS)
            headers[index].address = offset_for_gdb(link->engine->tls, section->offset);
        else
            headers[index].flags &= ~(uintptr_t)JM_SHF_ALLOC;
    }
}

/* Those that are COMMON, and those for which another definition has been chosen. */
static void place_variables(const jm_link *link, const jm_object *object, unsigned char *copy)
{
    for (size_t index = object->local_count; index < object->symbol_count; index++) {
        const jm_symbol *symbol = object->symbols[index];
        const jm_elf_symbol *entry = &object->entries[index];
        const bool is_here = symbol->object == object && symbol->section;
        if (is_here || entry->section == JM_SHN_UNDEF || jm_type_of(entry) == JM_STT_FUNC)
            continue;
        const uintptr_t address = jm_symbol_address(link, symbol);
        jm_elf_symbol *edited = in_copy(copy, object, entry);
        edited->section = JM_SHN_ABS;
        edited->value =
            symbol->is_tls ? offset_for_gdb(jm_module_of(link, symbol), address) : address;
    }
}

/* A thread-local's offset has 64 bits in DWARF, of which gcc relocates only half. */
static void widen_offsets(const jm_link *link, const jm_object *object, size_t section,
                          unsigned char *copy)
{
    const jm_elf_section *header = &object->headers[section];
    if (header->type != JM_SHT_RELA || object->sections[header->info].place != JM_NOWHERE)
        return;
    jm_elf_relocation *entries = in_copy(copy, object, object->data + header->offset);
    for (size_t index = 0; index < header->size / sizeof *entries; index++) {
        const uint32_t type = (uint32_t)entries[index].info;
        if (type < link->arch->type_count && link->arch->types[type].need == JM_NEED_TLS_OFFSET)
            entries[index].info = entries[index].info - type + link->arch->address_relocation;
    }
}

static jm_gdb_entry *copy_for_gdb(const jm_link *link, const jm_object *object)
{
    unsigned char *copy;
    jm_gdb_entry *entry = jm_gdb_new(object->size, &copy);
    if (!entry)
        return NULL;
    memcpy(copy, object->data, object->size);
    place_sections(link, object, copy);
    place_variables(link, object, copy);
    for (size_t section = 1; section < object->section_count; section++)
        widen_offsets(link, object, section, copy);
    return entry;
}

void jm_debugger_tell(const jm_link *link)
{
    if (!(link->engine->image.tools & JITMEM_TOOL_GDB))
        return;
    size_t count = 0;
    for (const jm_object *object = link->objects; object; object = object->next)
        count++;
    jm_gdb_entry **entries = link->engine->gdb = jm_heap_zeroed(count + 1, sizeof(jm_gdb_entry *));
    for (const jm_object *object = link->objects; object; object = object->next) {
        jm_gdb_entry *entry = entries ? copy_for_gdb(link, object) : NULL;
        if (!entry) {
            jm_code_count(jm_mapper_code(link->engine->image.mapper), -ENOMEM);
            continue;
        }
        *entries++ = entry;
        jm_lock(JM_LOCK_CODE);
        jm_gdb_register(entry);
        jm_unlock(JM_LOCK_CODE);
    }
}

void jm_debugger_withdraw(jitmem_engine *engine)
{
    if (!engine->gdb)
        return;
    jm_lock(JM_LOCK_CODE);
    for (jm_gdb_entry **entry = engine->gdb; *entry; entry++)
        jm_gdb_remove(*entry);
    jm_unlock(JM_LOCK_CODE);
    jm_heap_free(engine->gdb);
}
