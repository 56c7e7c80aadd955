/* The state machine of section 6.2 of DWARF 5, as far as addresses, files and lines need it. */
#include "dwarf/programs.h"

/* DW_LNS_*, DW_LNE_*, DW_LNCT_* and DW_FORM_*. */
enum { OP_EXTENDED, OP_COPY, OP_ADVANCE_ADDRESS, OP_ADVANCE_LINE, OP_SET_FILE };
enum { OP_ADD_CONSTANT = 8, OP_ADVANCE_FIXED = 9, LAST_OPCODE = 255 };
enum { OP_END_SEQUENCE = 1, OP_SET_ADDRESS = 2 };
enum { CONTENT_PATH = 1, CONTENT_DIRECTORY = 2 };
enum { AS_DATA_2 = 5, AS_DATA_4, AS_DATA_8, AS_STRING, AS_BLOCK, AS_DATA_1 = 0xb, AS_STRP = 0xe };
enum { AS_NUMBER = 0xf, AS_DATA_16 = 0x1e, AS_LINE_STRP = 0x1f };

typedef struct line_program {
    const jm_line_sections *sections;
    jm_row_consumer *consumer;
    bool is_stopped;
    size_t offset_size;
    uint64_t version, instruction_size, line_range, first_special;
    int line_base;
    jm_reader operand_counts; /* of the standard opcodes, from 1 on */
    jm_source_file *directories, *files;
    size_t directory_count, file_count;
} line_program;

/* Most strings lie before a final zero, which spares looking for their ends. */
static const char *string_at(jm_reader strings, uint64_t offset)
{
    const bool is_ended = jm_bytes_left(&strings) && strings.end[-1] == '\0';
    return is_ended && offset < jm_bytes_left(&strings) ? (const char *)strings.next + offset : "";
}

/* Reads a value that is a text or a number. */
static uint64_t read_form(const line_program *self, jm_reader *header, uint64_t form,
                          const char **text)
{
    static const uint8_t sizes[] = {
        [AS_DATA_1] = 1, [AS_DATA_2] = 2, [AS_DATA_4] = 4, [AS_DATA_8] = 8};
    *text = "";
    if (form == AS_NUMBER)
        return jm_read_number(header);
    if (form < sizeof sizes && sizes[form])
        return jm_read_fixed(header, sizes[form]);
    if (form == AS_STRING)
        *text = jm_read_text(header);
    else if (form == AS_LINE_STRP)
        *text = string_at(self->sections->line_strings, jm_read_fixed(header, self->offset_size));
    else if (form == AS_STRP)
        *text = string_at(self->sections->strings, jm_read_fixed(header, self->offset_size));
    else if (jm_require(header, form == AS_DATA_16 || form == AS_BLOCK))
        jm_take(header, form == AS_BLOCK ? jm_read_number(header) : 16);
    return 0;
}

static const char *directory_name(const line_program *self, uint64_t index)
{
    return index < self->directory_count && self->directories[index].name
               ? self->directories[index].name
               : "";
}

/* Each entry takes at least a byte. */
static jm_source_file *take_table(line_program *self, jm_reader *header, uint64_t count)
{
    if (!jm_require(header, count <= jm_bytes_left(header)))
        return NULL;
    jm_source_file *table = self->consumer->take_files(self->consumer, (size_t)count + 1);
    self->is_stopped = !jm_require(header, table != NULL);
    return table;
}

/* DWARF 5's table of directories or of files, which starts with the format of its entries. */
static jm_source_file *read_formatted_table(line_program *self, jm_reader *header, size_t *count)
{
    const uint64_t field_count = jm_read_fixed(header, 1);
    const jm_reader first_field = *header;
    for (uint64_t index = 0; index < 2 * field_count; index++)
        jm_read_number(header);
    const uint64_t total = jm_read_number(header);
    jm_source_file *table = take_table(self, header, total);
    for (size_t done = 0; done < total && !header->has_failed; done++) {
        jm_reader fields = first_field;
        table[done] = (jm_source_file){directory_name(self, 0), "", "", NULL};
        for (uint64_t index = 0; index < field_count; index++) {
            const char *text;
            const uint64_t content = jm_read_number(&fields);
            const uint64_t number = read_form(self, header, jm_read_number(&fields), &text);
            if (content == CONTENT_PATH)
                table[done].name = text;
            else if (content == CONTENT_DIRECTORY)
                table[done].directory = number ? directory_name(self, number) : "";
        }
    }
    *count = header->has_failed ? 0 : (size_t)total;
    return table;
}

/* Reads the entries of an older table, up to an empty one, and returns their number. */
static size_t read_listed_entries(const line_program *self, jm_reader *header, bool are_files,
                                  jm_source_file *entries)
{
    size_t count = 0;
    for (const char *name; *(name = jm_read_text(header)); count++) {
        const uint64_t directory = are_files ? jm_read_number(header) : UINT64_MAX;
        for (int skipped = 0; are_files && skipped < 2; skipped++) /* its time and its size */
            jm_read_number(header);
        if (entries)
            entries[count] = (jm_source_file){"", directory_name(self, directory), name, NULL};
    }
    return count;
}

/* A table of DWARF 2 to 4, whose entries count from 1. */
static jm_source_file *read_listed_table(line_program *self, jm_reader *header, bool are_files,
                                         size_t *count)
{
    jm_reader counted = *header;
    jm_source_file *table =
        take_table(self, header, read_listed_entries(self, &counted, are_files, NULL));
    *count = table ? 1 + read_listed_entries(self, header, are_files, table + 1) : 0;
    return table;
}

/* Leaves the unit at its first opcode. False if the program cannot be run. */
static bool read_program_header(line_program *self, jm_reader *unit)
{
    self->version = jm_read_fixed(unit, 2);
    jm_take(unit, self->version >= 5 ? 2 : 0); /* the sizes of an address and of a segment */
    jm_reader header = jm_take(unit, jm_read_fixed(unit, self->offset_size));
    self->instruction_size = jm_read_fixed(&header, 1);
    jm_take(&header, self->version >= 4 ? 2 : 1); /* about bundles and statements */
    self->line_base = (int)(jm_read_fixed(&header, 1) ^ 0x80) - 0x80;
    self->line_range = jm_read_fixed(&header, 1);
    self->first_special = jm_read_fixed(&header, 1);
    self->operand_counts = jm_take(&header, self->first_special - 1);
    if (self->version < 2 || self->version > 5 || self->line_range == 0)
        return false;
    if (self->version == 5) {
        self->directories = read_formatted_table(self, &header, &self->directory_count);
        self->files = read_formatted_table(self, &header, &self->file_count);
    } else {
        self->directories = read_listed_table(self, &header, false, &self->directory_count);
        self->files = read_listed_table(self, &header, true, &self->file_count);
    }
    return !header.has_failed;
}

typedef struct line_state {
    uint64_t address, file, line;
} line_state;

static const line_state first_line_state = {.file = 1, .line = 1};

static void give_row(line_program *self, const line_state *state, bool is_end)
{
    const bool has_file =
        !is_end && state->file < self->file_count && self->files[state->file].name;
    self->is_stopped =
        !self->consumer->take_row(self->consumer, state->address, (uint32_t)state->line,
                                  has_file ? &self->files[state->file] : NULL);
}

static void run_extended(line_program *self, jm_reader *unit, line_state *state)
{
    jm_reader operands = jm_take(unit, jm_read_number(unit));
    const uint64_t opcode = jm_read_fixed(&operands, 1);
    if (opcode == OP_END_SEQUENCE) {
        give_row(self, state, true);
        *state = first_line_state;
    } else if (opcode == OP_SET_ADDRESS) {
        state->address =
            jm_read_fixed(&operands, jm_min(jm_bytes_left(&operands), sizeof(uint64_t)));
    }
}

static uint64_t special_advance(const line_program *self, uint64_t opcode)
{
    return (opcode - self->first_special) / self->line_range * self->instruction_size;
}

static void run_opcode(line_program *self, jm_reader *unit, line_state *state)
{
    const uint64_t opcode = jm_read_fixed(unit, 1);
    if (opcode >= self->first_special) {
        state->address += special_advance(self, opcode);
        state->line +=
            (uint64_t)self->line_base + (opcode - self->first_special) % self->line_range;
        give_row(self, state, false);
    } else if (opcode == OP_EXTENDED) {
        run_extended(self, unit, state);
    } else if (opcode == OP_COPY) {
        give_row(self, state, false);
    } else if (opcode == OP_ADVANCE_ADDRESS) {
        state->address += jm_read_number(unit) * self->instruction_size;
    } else if (opcode == OP_ADVANCE_LINE) {
        state->line += (uint64_t)jm_read_signed(unit);
    } else if (opcode == OP_SET_FILE) {
        state->file = jm_read_number(unit);
    } else if (opcode == OP_ADD_CONSTANT) {
        state->address += special_advance(self, LAST_OPCODE);
    } else if (opcode == OP_ADVANCE_FIXED) {
        state->address += jm_read_fixed(unit, 2);
    } else {
        for (unsigned left = self->operand_counts.next[opcode - 1]; left > 0; left--)
            jm_read_number(unit);
    }
}

bool jm_line_programs_run(jm_line_sections sections, jm_row_consumer *consumer)
{
    for (jm_reader rest = sections.programs; jm_bytes_left(&rest);) {
        line_program self = {.sections = &sections, .consumer = consumer, .offset_size = 4};
        uint64_t length = jm_read_fixed(&rest, 4);
        if (length == UINT32_MAX) {
            self.offset_size = sizeof length;
            length = jm_read_fixed(&rest, sizeof length);
        }
        jm_reader unit = jm_take(&rest, length);
        line_state state = first_line_state;
        if (read_program_header(&self, &unit))
            while (jm_bytes_left(&unit) && !self.is_stopped)
                run_opcode(&self, &unit, &state);
        if (self.is_stopped)
            return false;
    }
    return true;
}
