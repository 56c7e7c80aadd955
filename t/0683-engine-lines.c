/*
 * Line tables that are unusual, damaged or out of all proportion. None fails a load, and a function
 * gets the right lines or none. t/0937 has the tables of real compilers.
 */
#include "lib/details.h"
#include "lib/relocations.h"

#include "base/bytes.h"

/* The opcodes of a line program. Each operand is one byte. */
#define ROW "\x01"
#define ADVANCE(bytes) "\x02" bytes
#define ADD_TO_LINE(count) "\x03" count
#define SET_FILE(number) "\x04" number
#define END_SEQUENCE "\0\1\1"

/* DWARF 5's tables: a count of fields, each field's meaning and form, a count, and the entries. */
#define PATHS(count) "\1\1\x08" count
#define ONE_DIRECTORY PATHS("\1") "/src\0"
#define TWO_FILES PATHS("\2") "a.c\0b.c\0"

#define TWO_ROWS ROW ADVANCE("\4") ADD_TO_LINE("\1") ROW ADVANCE("\4") END_SEQUENCE
#define USUAL_LINES "0=/src/b.c:1 4=/src/b.c:2 "

enum { FUNCTION_SIZE = 512, FIRST = 1, SECOND = 2, IMPORT = 3 }; /* the last three are symbols */

typedef struct unit {
    unsigned version, line_range;
    literal tables, program;
} unit;

static const unit usual = {5, 14, LITERAL(ONE_DIRECTORY TWO_FILES), LITERAL(TWO_ROWS)};

static unsigned char section[256 * KIB];
static jm_writer programs = {section, 0};
static jm_elf_relocation relocations[2];
static size_t unit_count;
static literal strings = LITERAL("/strings\0c.c\0");

/* Its program starts at the function with that symbol. */
static void add_unit(unit self, uint32_t symbol)
{
    static const unsigned char operand_counts[] = {0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1};
    const size_t whole = jm_begin_length(&programs);
    jm_put_fixed(&programs, self.version, 2);
    jm_put(&programs, "\x08\0", self.version >= 5 ? 2 : 0);
    const size_t header = jm_begin_length(&programs);
    jm_put(&programs, "\1\1\1", self.version >= 4 ? 3 : 2);
    jm_put_fixed(&programs, 0, 1); /* the least that a special opcode adds to the line */
    jm_put_fixed(&programs, self.line_range, 1);
    jm_put_fixed(&programs, sizeof operand_counts + 1, 1);
    jm_put(&programs, operand_counts, sizeof operand_counts);
    jm_put(&programs, self.tables.bytes, self.tables.size);
    jm_end_length(&programs, header);
    jm_put(&programs, "\0\x09\2", 3);
    relocations[unit_count++] = relocation_at(programs.size, ADDRESS_64, symbol, 0);
    jm_put_fixed(&programs, 0, sizeof(uint64_t));
    jm_put(&programs, self.program.bytes, self.program.size);
    jm_end_length(&programs, whole);
}

static uint16_t add_debugging_section(const char *name, const void *bytes, size_t size)
{
    return ADD_SECTION(bytes, .name = add_string(name), .type = JM_SHT_PROGBITS, .size = size);
}

/* Loads the functions "first" and "second" with the units so far. */
static jitmem_engine *load_units(void)
{
    static const char zeros[2 * FUNCTION_SIZE];
    static const char *const exported[] = {"first"};
    const uint16_t text = add_code(zeros, sizeof zeros);
    add_global("first", text, 0);
    add_global("second", text, FUNCTION_SIZE);
    add_import("elsewhere");
    add_relocations(add_debugging_section(".debug_line", section, programs.size), relocations,
                    unit_count);
    add_debugging_section(".debug_str", strings.bytes, strings.size);
    programs.size = unit_count = 0;
    const jitmem_input input = end_object();
    return load_inputs(&input, 1, OPTIONS(EXPORTED(exported), .export_prefix = ""));
}

static void check_lines(const char *first, const char *second)
{
    jitmem_engine *engine = load_units();
    CHECK_STRING(lines_at(address_of(engine, "first")), first);
    CHECK_STRING(lines_at(address_of(engine, "second")), second);
    CHECK_FOUND(((jitmem_block){address_of(engine, "first"), FUNCTION_SIZE}), "first");
    finish(engine);
}

typedef struct sample {
    const char *name;
    literal bytes;
    const char *lines;
} sample;

/* The unit that follows must not suffer. */
static void check_unit(const char *name, unit first, const char *lines)
{
    test_context("%s", name);
    add_unit(first, FIRST);
    add_unit(usual, SECOND);
    check_lines(lines, USUAL_LINES);
}

static void check_tables(unsigned version, const sample *samples, size_t count)
{
    for (size_t i = 0; i < count; i++)
        check_unit(samples[i].name, (unit){version, 14, samples[i].bytes, LITERAL(ROW)},
                   samples[i].lines);
}

/* Two files, which have a path and then one more field. */
#define FILES_WITH(field, value) ONE_DIRECTORY "\2\1\x08" field "\2a.c\0" value "b.c\0" value
#define FILES_IN_STRINGS(offset) ONE_DIRECTORY "\1\1\x0e\2\0\0\0\0" offset "\0\0\0"

static void files_are_named_in_any_form(void)
{
    static const sample samples[] = {
        {"a directory in one byte", LITERAL(FILES_WITH("\2\x0b", "\0")), "0=/src/b.c:1 "},
        {"a size in eight bytes", LITERAL(FILES_WITH("\4\7", "\1\1\1\1\1\1\1\1")), "0=/src/b.c:1 "},
        {"a time in a block", LITERAL(FILES_WITH("\3\x09", "\3\1\1\1")), "0=/src/b.c:1 "},
        {"a name in .debug_str", LITERAL(FILES_IN_STRINGS("\x09")), "0=/src/c.c:1 "},
        {"an absolute name", LITERAL(FILES_IN_STRINGS("\0")), "0=/strings:1 "}};
    check_tables(5, samples, COUNT(samples));
}

static void a_name_that_is_lost_does_not_cost_the_line(void)
{
    static const sample samples[] = {
        {"past the strings", LITERAL(FILES_IN_STRINGS("\x40")), "0=?:1 "},
        {"in a section that is missing", LITERAL(ONE_DIRECTORY "\1\1\x1f\2\0\0\0\0\0\0\0\0"),
         "0=?:1 "},
        {"in a directory that is not listed", LITERAL(FILES_WITH("\2\x0b", "\7")),
         "0=/src/b.c:1 "}};
    check_tables(5, samples, COUNT(samples));
    static const sample unended = {"without an end", LITERAL(FILES_IN_STRINGS("\x09")), "0=?:1 "};
    strings.size--;
    check_tables(5, &unended, 1);
}

static void a_unit_with_a_damaged_header_is_passed_over(void)
{
    static const sample samples[] = {
        {"a form for addresses", LITERAL(FILES_WITH("\3\1", "\0")), ""},
        {"a form from the future", LITERAL(FILES_WITH("\3\x7f", "\0")), ""},
        {"more files than bytes", LITERAL(ONE_DIRECTORY PATHS("\x7f") "a.c\0b.c\0"), ""},
        {"a name without an end", LITERAL(ONE_DIRECTORY PATHS("\3") "a.c\0b.c"), ""}};
    check_tables(5, samples, COUNT(samples));
    static const sample older[] = {
        {"a whole list", LITERAL("/src\0\0b.c\0\1\0\0\0"), "0=/src/b.c:1 "},
        {"a list without an end", LITERAL("/src\0\0b.c\0\1\0\0"), ""}};
    check_tables(4, older, COUNT(older));
    check_unit("version 1", (unit){1, 14, older[0].bytes, usual.program}, "");
    check_unit("version 6", (unit){6, 14, usual.tables, usual.program}, "");
    check_unit("a range of 0, by which opcodes are divided",
               (unit){5, 0, usual.tables, LITERAL("\x20")}, "");
}

static void rows_are_kept_in_order_and_in_their_function(void)
{
    static const sample samples[] = {
        {"an advance in two bytes", LITERAL(ROW "\x09\6\0" SET_FILE("\0") ROW END_SEQUENCE),
         "0=/src/b.c:1 6=/src/a.c:1 "},
        {"a row that goes back",
         LITERAL(ADVANCE("\6") ROW ADVANCE("\xfe\xff\xff\xff\xff\xff\xff\xff\xff\1")
                     ADD_TO_LINE("\1") ROW END_SEQUENCE),
         "6=/src/b.c:1 "},
        {"a file that is not listed", LITERAL(SET_FILE("\2") TWO_ROWS), ""},
        {"rows past the code", LITERAL(ADVANCE("\xff\x7f") TWO_ROWS), ""}};
    for (size_t i = 0; i < COUNT(samples); i++)
        check_unit(samples[i].name, (unit){5, 14, usual.tables, samples[i].bytes},
                   samples[i].lines);
    check_unit("file 0, which came with version 5",
               (unit){4, 14, LITERAL("\0b.c\0\0\0\0\0"), LITERAL(SET_FILE("\0") TWO_ROWS)}, "");
}

static void a_unit_whose_address_cannot_be_relocated_is_passed_over(void)
{
    enum { NO_TYPE = 0, DYNAMIC_TYPE = 5, UNKNOWN_TYPE = 100000 };
    add_unit(usual, FIRST);
    add_unit(usual, SECOND);
    const size_t field = (size_t)relocations[0].offset, end = programs.size;
    check_lines(USUAL_LINES, USUAL_LINES);
    const jm_elf_relocation wrong[] = {
        relocation_at(field, UNKNOWN_TYPE, FIRST, 0), relocation_at(field, NO_TYPE, FIRST, 0),
        relocation_at(field, DYNAMIC_TYPE, FIRST, 0), relocation_at(field, ADDRESS_64, 1000, 0),
        relocation_at(field, ADDRESS_64, IMPORT, 0),  relocation_at(end - 1, ADDRESS_64, FIRST, 0),
        relocation_at(end + 1, ADDRESS_64, FIRST, 0)};
    for (size_t i = 0; i < COUNT(wrong); i++) {
        test_context("relocation %zu", i);
        add_unit(usual, FIRST);
        add_unit(usual, SECOND);
        relocations[0] = wrong[i];
        check_lines("", USUAL_LINES);
    }
}

static void no_wrong_byte_fails_the_load(void)
{
    static const unsigned char values[] = {0, 0x7f, 0xff};
    add_unit(usual, FIRST);
    const size_t size = programs.size;
    check_lines(USUAL_LINES, "");
    for (size_t at = 0; at < size; at++)
        for (size_t i = 0; i < COUNT(values); i++) {
            test_context("%#x at byte %zu", values[i], at);
            add_unit(usual, FIRST);
            section[at] = values[i];
            jitmem_engine_free(load_units());
        }
    finish(NULL);
}

static unsigned char large_tables[128 * KIB], large_program[16 * KIB];

/* The lines that came before stay, and the load still has room for its other names. */
static void check_too_large(const jm_writer *tables, const jm_writer *program)
{
    add_unit(usual, SECOND);
    add_unit((unit){5,
                    14,
                    {(const char *)tables->bytes, tables->size},
                    {(const char *)program->bytes, program->size}},
             FIRST);
    check_lines("", USUAL_LINES);
}

static void files_that_take_no_bytes_are_left_out(void)
{
    enum { FILES = 120000 };
    jm_writer tables = {large_tables, 0}, program = {large_program, 0};
    jm_put(&tables, ONE_DIRECTORY "\0", sizeof ONE_DIRECTORY); /* a file has no field */
    jm_put_number(&tables, FILES);
    jm_put(&tables, NULL, FILES);
    jm_put(&program, ROW, 1);
    check_too_large(&tables, &program);
}

static void put_long_directory(jm_writer *tables)
{
    char name[4000] = "";
    memset(name, '/', sizeof name - 1);
    jm_put(tables, PATHS("\1"), 4);
    jm_put_text(tables, name);
}

static void one_long_directory_for_many_files_is_left_out(void)
{
    enum { FILES = 1000 };
    jm_writer tables = {large_tables, 0}, program = {large_program, 0};
    put_long_directory(&tables);
    jm_put(&tables, PATHS(""), 3);
    jm_put_number(&tables, FILES);
    for (size_t i = 0; i < FILES; i++) {
        jm_put_text(&tables, "a");
        jm_put(&program, SET_FILE(""), 1);
        jm_put_number(&program, i);
        jm_put(&program, ROW, 1);
    }
    check_too_large(&tables, &program);
}

/* A name is stored again at each change of file. */
static void rows_that_alternate_between_long_names_are_left_out(void)
{
    enum { ROWS = 400 };
    jm_writer tables = {large_tables, 0}, program = {large_program, 0};
    put_long_directory(&tables);
    jm_put(&tables, TWO_FILES, sizeof TWO_FILES - 1);
    for (size_t i = 0; i < ROWS; i++) {
        jm_put(&program, i % 2 ? SET_FILE("\0") : SET_FILE("\1"), 2);
        jm_put(&program, ROW ADVANCE("\1"), 3);
    }
    check_too_large(&tables, &program);
}

static const test_case cases[] = {
    CASE(files_are_named_in_any_form),
    CASE(a_name_that_is_lost_does_not_cost_the_line),
    CASE(a_unit_with_a_damaged_header_is_passed_over),
    CASE(rows_are_kept_in_order_and_in_their_function),
    CASE(a_unit_whose_address_cannot_be_relocated_is_passed_over),
    CASE(no_wrong_byte_fails_the_load),
    CASE(files_that_take_no_bytes_are_left_out),
    CASE(one_long_directory_for_many_files_is_left_out),
    CASE(rows_that_alternate_between_long_names_are_left_out),
};

TEST_MAIN(cases, .ignores_backend = true)
