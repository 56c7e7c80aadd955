/*
 * Imports that no one place lets the image reach, such as libc's variables once the executable has
 * copies of some, and those whose address is too high for code that is not position-independent.
 * Each instruction that refers to one can move to a stub, which has its whole address. A symbol
 * with any other kind of short reference has to stay within reach.
 */
#include "engine/link/link.h"

#include "dwarf/frames.h"

static bool is_outside(const jm_reference *self)
{
    return self->global->symbol.place == JM_ABSOLUTE;
}

bool jm_is_too_high(const jm_link *link, const jm_reference *reference)
{
    unsigned char place[sizeof(uint64_t)] = {0};
    const jm_operands operands = {.symbol = reference->global->symbol.value,
                                  .addend = reference->addend};
    return is_outside(reference) && link->arch->types[reference->type].need == JM_NEED_ABSOLUTE &&
           !link->arch->relocate(reference->type, place, &operands);
}

static bool may_need_move(const jm_link *link, const jm_reference *self)
{
    const bool is_near = link->arch->types[self->type].need == JM_NEED_NEAR;
    return is_near ? is_outside(self) : jm_is_too_high(link, self);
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
    if (!marks)
        return NULL;
    for (const jm_reference *each = first; each && each->section->object == object;
         each = each->next) {
        uint8_t **own = &marks[section_index_of(each)];
        if (*own || !is_outside(each) || each->section->place != JM_CODE)
            continue;
        *own = jm_scratch(link, each->section->size + 1, 1);
        if (!*own)
            return NULL;
    }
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
                                         .rules = &(jm_writer){0},
                                         .room = room,
                                         .field = self->field});
}

static bool is_excused(const jm_link *link, const jm_reference *self)
{
    const jm_symbol *symbol = &self->global->symbol;
    return link->arch->excuses_weak && !symbol->is_required && symbol->value == 0;
}

/* Gives the reference a stub, or else ties the image to its symbol. marks may be NULL. */
static int plan_move(jm_link *link, jm_reference *self, uint8_t *const *marks)
{
    bool is_in_instruction = self->section->place == JM_CODE;
    if (is_in_instruction && marks)
        is_in_instruction = find_instruction(self, marks[section_index_of(self)]);
    self->can_move = is_in_instruction && can_move(link, self);
    if (self->can_move) {
        link->move_count++;
        return jm_make_room(link, JM_CODE, JM_MOVED_SIZE, JM_STUB_SIZE, &self->stub);
    }
    if (!is_excused(link, self) && (!self->global->anchor || jm_is_too_high(link, self)))
        self->global->anchor = self;
    return 0;
}

int jm_moves_plan(jm_link *link)
{
    const jm_section *marked = NULL;
    uint8_t **marks = NULL;
    link->has_moves = true;
    for (jm_reference *each = link->references; each; each = each->next) {
        if (!may_need_move(link, each))
            continue;
        if (link->arch->mark_instructions && each->section->object->sections != marked) {
            marked = each->section->object->sections;
            marks = mark_object(link, each);
            if (!marks)
                return -ENOMEM;
        }
        int error = plan_move(link, each, marks);
        if (error)
            return error;
    }
    return 0;
}

static jm_operands operands_for(const jm_link *link, const jm_reference *self)
{
    jm_operands operands = jm_common_operands(link);
    operands.symbol = self->global->symbol.value;
    operands.addend = self->addend;
    operands.place =
        link->parts[self->section->place].address + self->section->offset + self->offset;
    operands.room = self->section->size - self->offset;
    return operands;
}

static unsigned char *bytes_of(const jm_link *link, const jm_reference *self)
{
    return link->parts[self->section->place].bytes + self->section->offset + self->offset;
}

static bool apply_in_place(const jm_link *link, const jm_reference *self)
{
    jm_operands operands = operands_for(link, self);
    if (link->arch->relocate(self->type, bytes_of(link, self), &operands))
        return true;
    if (self->can_move || !is_excused(link, self))
        return false;
    operands.symbol = operands.place;
    return link->arch->relocate(self->type, bytes_of(link, self), &operands);
}

static void add_stubs_frame(jm_link *link, uintptr_t stub, jm_reader rules)
{
    const jm_part *constants = &link->parts[JM_CONSTANTS];
    jm_section *frames = &link->moved_frames;
    jm_frame frame = {.start = stub - (constants->address + frames->offset),
                      .size = JM_MOVED_SIZE,
                      .rules = rules};
    if (!link->frames_offset || !jm_bytes_left(&rules))
        return;
    jm_entry_cie(&frame.cie);
    jm_writer writer = {constants->bytes + frames->offset, frames->size};
    jm_frame_write(&writer, &frame, true);
    frames->size = writer.size;
}

static bool apply_move(jm_link *link, const jm_reference *self)
{
    const jm_part *code = &link->parts[JM_CODE];
    const jm_operands operands = operands_for(link, self);
    unsigned char rules[JM_MOVED_FRAME_SIZE / 2];
    const jm_moving moving = {.type = self->type,
                              .instruction = bytes_of(link, self) - self->field,
                              .stub = code->bytes + self->stub,
                              .rules = &(jm_writer){rules, 0},
                              .address = operands.place - self->field,
                              .stub_address = code->address + self->stub,
                              .room = operands.room + self->field,
                              .field = self->field,
                              .target = operands.symbol + operands.addend};
    if (!self->can_move || !link->arch->move(&moving))
        return false;
    add_stubs_frame(link, (uintptr_t)moving.stub_address, jm_reader_of(rules, moving.rules->size));
    return true;
}

int jm_moves_apply(jm_link *link)
{
    if (!link->has_moves)
        return 0;
    /* These come first, because an instruction that moves takes its other operand with it. */
    for (jm_reference *each = link->references; each; each = each->next)
        each->is_moved = is_outside(each) && !apply_in_place(link, each);
    for (const jm_reference *each = link->references; each; each = each->next)
        if (each->is_moved && !apply_move(link, each))
            return jm_fail(-ERANGE,
                           "%.200s: the reference to %.300s in section %.200s+0x%zx is out of "
                           "range or misaligned; compile with -fPIC",
                           each->section->object->name, each->global->symbol.name,
                           jm_section_name(each->section->object, section_index_of(each)),
                           each->offset);
    if (link->moved_frames.size) {
        link->moved_frames.object = link->objects;
        link->lists[JM_FRAMES].last->next = &link->moved_frames;
    }
    return 0;
}
