/* Tells profilers and debuggers about an engine's code. A failure here never fails the load. */
#include "engine/link.h"

#include <stdlib.h>

/* Local names may overlap in their table, and so be far longer in all than the file. */
enum { COMPARED_BYTES = 256 };

typedef struct function {
    uintptr_t address, section_end;
    const jm_symbol *symbol;
    bool is_local;
} function;

/* Assembly often leaves out the type. */
static bool is_function(const jm_object *object, size_t index)
{
    const jm_symbol *symbol = object->symbols[index];
    unsigned type = jm_type_of(&object->entries[index]);
    bool is_code = type == JM_STT_FUNC || type == JM_STT_GNU_IFUNC ||
                   (type == JM_STT_NOTYPE && index >= object->local_count);
    return is_code && symbol->object == object && symbol->section && symbol->place == JM_CODE;
}

/* Of several names for one address, the one to show comes first: a global one if there is any. */
static int by_address(const void *first, const void *second)
{
    const function *a = first, *b = second;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    if (a->symbol->is_ifunc != b->symbol->is_ifunc)
        return a->symbol->is_ifunc - b->symbol->is_ifunc;
    return a->is_local != b->is_local ? a->is_local - b->is_local
                                      : strncmp(a->symbol->name, b->symbol->name, COMPARED_BYTES);
}

static function *list_functions(jm_link *link, size_t *count)
{
    size_t most = 0;
    for (const jm_object *object = link->objects; object; object = object->next)
        most += object->symbol_count;
    jm_mute_errors(true);
    function *functions = jm_scratch(link, most, sizeof *functions);
    jm_mute_errors(false);
    if (!functions)
        jm_code_count(jm_mapper_code(link->engine->image.mapper), -ENOMEM);
    *count = 0;
    for (const jm_object *object = link->objects; object && functions; object = object->next)
        for (size_t index = 0; index < object->symbol_count; index++) {
            const jm_symbol *symbol = object->symbols[index];
            if (!is_function(object, index) || symbol->value >= symbol->section->size)
                continue;
            uintptr_t address = jm_symbol_address(link, symbol);
            functions[(*count)++] =
                (function){address, address + (symbol->section->size - (size_t)symbol->value),
                           symbol, index < object->local_count};
        }
    if (*count > 1)
        qsort(functions, *count, sizeof *functions, by_address);
    return functions;
}

void jm_names_give(jm_link *link)
{
    const jm_image *image = &link->engine->image;
    unsigned tools = image->tools & ~(unsigned)JITMEM_TOOL_GDB; /* which gets whole objects */
    size_t count = 0;
    const function *functions = tools ? list_functions(link, &count) : NULL;
    for (size_t index = 0, next; index < count; index = next) {
        const function *self = &functions[index];
        next = index + 1;
        while (next < count && functions[next].address == self->address)
            next++;
        size_t room =
            jm_min(self->section_end, next < count ? functions[next].address : UINTPTR_MAX) -
            self->address;
        size_t size =
            self->symbol->size && self->symbol->size < room ? (size_t)self->symbol->size : room;
        jm_code_owner *owner = jm_mapper_code(image->mapper);
        jm_bounds range = {self->address, self->address + size};
        jm_code_count(owner, jm_code_name(owner, range, self->symbol->name, tools, NULL));
    }
}

/* GDB relocates an object's debugging sections itself, given the address of each section. */
static jm_gdb_entry *copy_for_gdb(const jm_link *link, const jm_object *object)
{
    unsigned char *file;
    jm_gdb_entry *entry = jm_gdb_new(object->size, &file);
    if (!entry)
        return NULL;
    memcpy(file, object->data, object->size);
    jm_elf_section *headers =
        (jm_elf_section *)(file + ((const unsigned char *)object->headers - object->data));
    for (size_t index = 1; index < object->section_count; index++) {
        const jm_section *section = &object->sections[index];
        if (section->place < JM_IMAGE_PARTS)
            headers[index].address = link->parts[section->place].address + section->offset;
        else if (section->place == JM_NOWHERE)
            headers[index].flags &= ~(uintptr_t)JM_SHF_ALLOC;
    }
    return entry;
}

void jm_names_tell_gdb(const jm_link *link)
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

void jm_names_withdraw(jitmem_engine *engine)
{
    if (!engine->gdb)
        return;
    jm_lock(JM_LOCK_CODE);
    for (jm_gdb_entry **entry = engine->gdb; *entry; entry++)
        jm_gdb_remove(*entry);
    jm_unlock(JM_LOCK_CODE);
    jm_heap_free(engine->gdb);
}
