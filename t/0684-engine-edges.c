/* Inputs that are all but empty, all but too large, or meant for something else. */
#include "lib/relocations.h"
#include "lib/symbols.h"

#include <string.h>

extern char **environ;

static void a_file_for_another_machine_or_linker_is_called_so(void)
{
    static const struct {
        uint16_t number;
        const char *name;
    } machines[] = {
        {JM_EM_X86_64, "(x86-64"}, {JM_EM_AARCH64, "(aarch64"}, {JM_EM_RISCV, "(riscv"}};
    for (size_t i = 0; i < COUNT(machines); i++) {
        start_from("tiny.o");
        jm_elf_header *header = (jm_elf_header *)spoilt_bytes;
        header->machine = machines[i].number;
        header->word_class = 1;
        CHECK_REFUSED(-ENOEXEC, "another architecture", machines[i].name);
    }
    add_member("wrapped/", "\xde\xc0\x17\x0b", 4); /* as Apple's compilers write bitcode */
    CHECK_RESULT(link_result(end_archive()), -ENOEXEC);
    CHECK_MESSAGE("wrapped", "LLVM bitcode");
}

static void an_index_is_checked_against_its_size(void)
{
    add_member("/", "", 0);
    add_member("tiny.o/", fixture("tiny.o").data, fixture("tiny.o").size);
    CHECK_OK(link_result(end_archive()));

    add_member("/", "\0\0\0\2\0\0\0\x4c", 8); /* it counts two names, and lists one */
    add_member("tiny.o/", fixture("tiny.o").data, fixture("tiny.o").size);
    CHECK_RESULT(link_result(end_archive()), -ENOEXEC);
    CHECK_MESSAGE("its index");
}

static void a_member_without_a_size_is_damage(void)
{
    char archive[8 + 60];
    add_member("empty/", "", 0);
    memcpy(archive, end_archive().data, sizeof archive);
    archive[8 + 48] = ' ';
    CHECK_RESULT(link_result((jitmem_input){"blank.a", archive, sizeof archive}), -ENOEXEC);
    CHECK_MESSAGE("blank.a");
}

/* A local may lie past the end of its data, so a lookup of it could give any address at all. */
static void a_local_symbol_is_never_exported(void)
{
    const uint16_t data = ADD_SECTION("", .type = JM_SHT_PROGBITS, .flags = JM_SHF_ALLOC);
    ADD_SYMBOL(.name = add_string("first"), .info = GLOBAL, .section = data);
    ADD_SYMBOL(.name = add_string("stray"), .section = data, .value = 76);
    CHECK_RESULT(link_result(end_object()), -ENOEXEC);
    CHECK_MESSAGE("built", "local symbol stray");
}

static void an_input_without_bytes_is_called_empty(void)
{
    fixture("tiny.o");
    CHECK_RESULT(link_result((jitmem_input){"nothing.o", NULL, 0}), -ENOEXEC);
    CHECK_MESSAGE("nothing.o is empty");
}

static void an_object_without_symbols_has_no_use_for_bindings(void)
{
    const jitmem_binding bindings[] = {{"unused", &environ}};
    const jitmem_input input = end_object();
    jitmem_engine *engine = load_inputs(&input, 1, OPTIONS(BINDINGS(bindings)));
    CHECK(!defines(engine, "unused"));
    finish(engine);
}

static void code_without_function_symbols_still_has_its_frames(void)
{
    enum { OBJECT = 1 };
    start_from("tiny.o");
    symbol_named("answer")->info = GLOBAL | OBJECT;
    jitmem_engine *engine = load_inputs(&spoilt, 1, OPTIONS(.flags = 0));
    char *answer = address_of(engine, "answer");
    CHECK_POINTER(unwound_at(answer + 1), answer);
    finish(engine);
}

/* The engine's own tables come after the sections: the GOT, the stubs and the frames. */
static void whatever_tips_an_image_over_the_limit_fails_the_load(void)
{
    const size_t limit = 2047 * MIB;
    for (size_t room = 0; room < 512; room += 4) {
        test_context("%zu bytes below the limit", room);
        ADD_SECTION(NULL, .type = JM_SHT_NOBITS, .flags = JM_SHF_ALLOC, .size = limit - room);
        const jitmem_input inputs[] = {end_object(), fixture("weak.o")};
        jitmem_engine *engine;
        CHECK_RESULT(try_inputs(inputs, COUNT(inputs), OPTIONS(.flags = 0), &engine), -E2BIG);
        CHECK_MESSAGE("2 GiB");
    }
    finish(NULL);
}

static bool has_started;

static void check_arguments(int count, char **arguments)
{
    CHECK_INT(count, 0);
    CHECK(!arguments[0] && !arguments[1]);
    has_started = true;
}

static void do_nothing(void)
{
}

static void constructors_run_in_a_process_without_an_environment(void)
{
    const jitmem_binding bindings[] = {{"on_start", (void *)check_arguments},
                                       {"on_end", (void *)do_nothing}};
    char **variables = environ;
    environ = NULL; /* as clearenv leaves it */
    jitmem_engine *engine = LOAD("hooks.o", BINDINGS(bindings));
    environ = variables;
    CHECK(has_started);
    finish(engine);
}

static const test_case cases[] = {
    CASE(a_file_for_another_machine_or_linker_is_called_so),
    CASE(an_index_is_checked_against_its_size),
    CASE(a_member_without_a_size_is_damage),
    CASE(a_local_symbol_is_never_exported),
    CASE(an_input_without_bytes_is_called_empty),
    CASE(an_object_without_symbols_has_no_use_for_bindings),
    CASE(code_without_function_symbols_still_has_its_frames),
    CASE(whatever_tips_an_image_over_the_limit_fails_the_load),
    CASE(constructors_run_in_a_process_without_an_environment),
};

TEST_MAIN(cases, .ignores_backend = true)
