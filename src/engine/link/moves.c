/*
 * Imports that no one place lets the image reach, such as libc's variables once the executable has
 * copies of some. Each instruction that refers to one can move to a stub, which has its whole
 * address. A symbol with any other kind of short reference has to stay within reach.
 */
#include "engine/link/link.h"

static bool is_outside(const jm_reference *self)
{
    return self->global->symbol.place == JM_ABSOLUTE && !self->global->symbol.is_stub_address;
}

static size_t section_index_of(const jm_reference *self)
{
    return jm_section_index(self->section);
}

static const unsigned char *code_of(const jm_object *object, size_t section)
{
    return object->data + object->headers[section].offset;
}

/* Decoding starts afresh at each end of a symbol, since padding and tables lie between them. */
static void mark_symbols(const jm_object *object, uint8_t *const *marks)
{
    for (size_t index = 1; index < object->symbol_count; index++) {
        const jm_elf_symbol *entry = &object->entries[index];
        const size_t section = jm_symbol_section(object, index);
        if (section >= object->section_count || !marks[section])
            continue;
        const bool is_typed = jm_type_of(entry) != JM_STT_NOTYPE;
        marks[section][entry->value] |= is_typed ? JM_IS_BOUNDARY : JM_IS_TARGET;
        if (is_typed && entry->size <= object->sections[section].size - entry->value)
            marks[section][entry->value + entry->size] |= JM_IS_BOUNDARY;
    }
}

/* The marks of each section of code that has one of the references from first on, or NULL. */
static uint8_t **mark_object(jm_link *link, const jm_reference *first)
{
    const jm_object *object = first->section->object;
    uint8_t **marks = jm_scratch(link, object->section_count, sizeof *marks);
    for (const jm_reference *each = first; marks && each && each->section->object == object;
         each = each->next)
        if (is_outside(each) && each->section->place == JM_CODE && !marks[section_index_of(each)] &&
            !(marks[section_index_of(each)] = jm_scratch(link, each->section->size + 1, 1)))
            return NULL;
    if (!marks)
        return NULL;
    mark_symbols(object, marks);
    for (size_t section = 1; section < object->section_count; section++) {
        const size_t size = marks[section] ? object->sections[section].size : 0;
        for (size_t start = 0, end = 1; end <= size; end++)
            if (end == size || (marks[section][end] & JM_IS_BOUNDARY)) {
                link->arch->mark_instructions(code_of(object, section) + start, end - start,
                                              marks[section] + start);
                start = end;
            }
    }
    return marks;
}

/* Sets self->field, if the reference lies in an instruction that nothing jumps into. */
static bool find_instruction(jm_reference *self, const uint8_t *marks)
{
    const uint8_t *place = marks + self->offset;
    while (!(*(place - self->field) & JM_STARTS_INSTRUCTION))
        if (*(place - self->field) || ++self->field > jm_min(self->offset, JM_LONGEST_INSTRUCTION))
            return false;
    for (place++; place < marks + self->section->size && !*place;)
        place++;
    return *place != JM_IS_TARGET || place == marks + self->section->size;
}

/* Tries it on a copy. */
static bool can_move(const jm_link *link, const jm_reference *self)
{
    unsigned char instruction[JM_LONGEST_INSTRUCTION], stub[JM_MOVED_SIZE];
    const size_t start = self->offset - self->field;
    const size_t room = jm_min(self->section->size - start, sizeof instruction);
    memcpy(instruction, code_of(self->section->object, section_index_of(self)) + start, room);
    return link->arch->move(&(jm_moving){.type = self->type,
                                         .instruction = instruction,
                                         .stub = stub,
                                         .room = room,
                                         .field = self->field});
}

static bool is_excused(const jm_link *link, const jm_reference *self)
{
    const jm_symbol *symbol = &self->global->symbol;
    return link->arch->excuses_weak && !symbol->is_required && symbol->value == 0;
}

int jm_moves_plan(jm_link *link)
{
    const jm_section *marked = NULL;
    uint8_t **marks = NULL;
    link->has_moves = true;
    for (jm_reference *each = link->references; each; each = each->next) {
        if (!is_outside(each))
            continue;
        if (link->arch->mark_instructions && each->section->object->sections != marked) {
            marked = each->section->object->sections;
            if (!(marks = mark_object(link, each)))
                return -ENOMEM;
        }
        each->can_move = link->arch->move && each->section->place == JM_CODE &&
                         (!marks || find_instruction(each, marks[section_index_of(each)])) &&
                         can_move(link, each);
        int error = each->can_move
                        ? jm_make_room(link, JM_CODE, JM_MOVED_SIZE, JM_STUB_SIZE, &each->stub)
                        : 0;
        if (error)
            return error;
        if (!each->can_move && !is_excused(link, each) && !each->global->anchor)
            each->global->anchor = each;
    }
    return 0;
}

static bool apply_move(const jm_link *link, const jm_reference *self)
{
    const jm_part *part = &link->parts[self->section->place], *code = &link->parts[JM_CODE];
    const size_t offset = self->section->offset + self->offset;
    jm_operands operands = {.symbol = jm_public_address(link, &self->global->symbol),
                            .addend = self->addend,
                            .place = part->address + offset};
    if (link->arch->relocate(self->type, part->bytes + offset, &operands))
        return true;
    if (self->can_move)
        return link->arch->move(
            &(jm_moving){.type = self->type,
                         .instruction = part->bytes + offset - self->field,
                         .stub = code->bytes + self->stub,
                         .address = operands.place - self->field,
                         .stub_address = code->address + self->stub,
                         .room = self->section->size - self->offset + self->field,
                         .field = self->field,
                         .target = operands.symbol + operands.addend});
    operands.symbol = operands.place;
    return is_excused(link, self) &&
           link->arch->relocate(self->type, part->bytes + offset, &operands);
}

int jm_moves_apply(const jm_link *link)
{
    for (const jm_reference *each = link->references; each && link->has_moves; each = each->next)
        if (each->global->symbol.place == JM_ABSOLUTE && !apply_move(link, each))
            return jm_fail(-ERANGE,
                           "%.200s: the reference to %.300s in section %.200s+0x%zx is out of "
                           "range or misaligned; compile with -fPIC",
                           each->section->object->name, each->global->symbol.name,
                           jm_section_name(each->section->object, section_index_of(each)),
                           each->offset);
    return 0;
}
