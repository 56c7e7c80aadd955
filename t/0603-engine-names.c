/* What a name means where several things could answer to it, and sections with special names. */
#include "lib/relocations.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { WEAK = JM_STB_WEAK << 4, HIDDEN = 2, WORD = sizeof(void *) };

static const char zeros[64];
static int bound, bound_with_version;

/* Adds the variable "pointer", which holds the address of that symbol. */
static void add_pointer_to(uint32_t symbol)
{
    const uint16_t data = add_data(".data", zeros, WORD);
    const jm_elf_relocation entry = relocation_at(0, ADDRESS_64, symbol, 0);
    add_global("pointer", data, 0);
    add_relocations(data, &entry, 1);
}

static jitmem_input user_of(const char *name)
{
    add_pointer_to(add_import(name));
    return keep_object("user.o");
}

/* It defines each of the names, as a variable of its own. The macro takes the names. */
#define DEFINER_OF(...) definer_of((const char *const[]){__VA_ARGS__, NULL})
static jitmem_input definer_of(const char *const *names)
{
    const uint16_t data = add_data(".data", zeros, sizeof zeros);
    for (size_t i = 0; names[i]; i++)
        add_global(names[i], data, i * WORD);
    return keep_object("definer.o");
}

static void *pointer_in(jitmem_engine *engine)
{
    return *(void **)address_of(engine, "pointer");
}

/* The address that an import gets. The macro takes fields of the options. */
#define IMPORTED(name, ...) imported(name, OPTIONS(__VA_ARGS__))
static void *imported(const char *name, jitmem_engine_options options)
{
    const jitmem_input input = user_of(name);
    jitmem_engine *engine = load_inputs(&input, 1, options);
    void *address = pointer_in(engine);
    jitmem_engine_free(engine);
    return address;
}

static int result_for(const jitmem_input *inputs, size_t count, unsigned flags)
{
    jitmem_engine *engine;
    const int result = try_inputs(inputs, count, OPTIONS(.flags = flags), &engine);
    jitmem_engine_free(engine);
    return result;
}

static int result_for_built(void)
{
    const jitmem_input input = end_object();
    return result_for(&input, 1, 0);
}

static void a_binding_serves_every_version_that_has_none_of_its_own(void)
{
    const jitmem_binding bindings[] = {{"value", &bound}, {"value@V2", &bound_with_version}};
    CHECK_POINTER(IMPORTED("value@V1", BINDINGS(bindings)), &bound);
    CHECK_POINTER(IMPORTED("value@V2", BINDINGS(bindings)), &bound_with_version);
    CHECK_POINTER(IMPORTED("value@@V3", BINDINGS(bindings)), &bound);
    finish(NULL);
}

static void a_link_serves_every_version_that_it_does_not_define(void)
{
    const jitmem_input input = DEFINER_OF("value", "value@V2");
    jitmem_engine *link = load_inputs(&input, 1, OPTIONS(.flags = 0));
    char *plain = address_of(link, "value");
    CHECK_POINTER(IMPORTED("value@V1", .links = &link, .link_count = 1), plain);
    CHECK_POINTER(IMPORTED("value@V2", .links = &link, .link_count = 1), plain + WORD);
    finish(link);
}

static void an_input_serves_every_version_with_a_plain_and_visible_name(void)
{
    jitmem_input inputs[] = {user_of("value@V1"), DEFINER_OF("value")};
    jitmem_engine *engine = load_inputs(inputs, 2, OPTIONS(.flags = 0));
    CHECK_POINTER(pointer_in(engine), address_of(engine, "value"));

    inputs[1] = DEFINER_OF("value@@V2");
    CHECK_RESULT(result_for(inputs, 2, 0), -ENOENT);
    CHECK_MESSAGE("value@V1", "user.o");

    const uint16_t data = add_data(".data", zeros, WORD);
    ADD_SYMBOL(.name = add_string("value"), .info = GLOBAL, .other = HIDDEN, .section = data);
    inputs[1] = keep_object("hidden.o");
    CHECK_RESULT(result_for(inputs, 2, 0), -ENOENT);
    finish(engine);
}

static void count_call(void)
{
    bound++;
}

static void atexit_with_a_version_still_ends_with_the_engine(void)
{
    const jitmem_input input = user_of("atexit@GLIBC_2.2.5");
    jitmem_engine *engine = load_inputs(&input, 1, OPTIONS(.flags = 0));
    CHECK_INT(((int (*)(void (*)(void)))pointer_in(engine))(count_call), 0);
    CHECK_INT(bound, 0);
    finish(engine);
    CHECK_INT(bound, 1);
}

static void a_version_that_the_process_lacks_is_missing(void)
{
    char long_name[400];
    memset(long_name, 'x', sizeof long_name);
    memcpy(long_name + sizeof long_name - sizeof "@V1", "@V1", sizeof "@V1");
    const jitmem_input inputs[] = {user_of("no_such_function@V1"), user_of(long_name)};
    for (size_t i = 0; i < COUNT(inputs); i++) {
        CHECK_RESULT(result_for(&inputs[i], 1, 0), -ENOENT);
        CHECK_MESSAGE("unresolved", "user.o");
    }
    finish(NULL);
}

static void the_compilers_start_up_calls_need_no_library(void)
{
    static const char *const names[] = {"__cpu_indicator_init", "__init_cpu_features_resolver",
                                        "__init_riscv_feature_bits"};
    for (size_t i = 0; i < COUNT(names); i++)
        CHECK_INT(code_run(IMPORTED(names[i], .flags = JITMEM_ENGINE_NO_PROCESS)), 0);
    void *handler = dlsym(RTLD_DEFAULT, "__stack_chk_fail");
    if (handler)
        CHECK_POINTER(IMPORTED("__stack_chk_fail_local", .flags = 0), handler);
    finish(NULL);
}

static void the_programs_dynamic_section_is_part_of_the_process(void)
{
    const jitmem_input input = user_of("_DYNAMIC");
    CHECK_RESULT(result_for(&input, 1, JITMEM_ENGINE_NO_PROCESS), -ENOENT);
    CHECK_MESSAGE("_DYNAMIC");
    finish(NULL);
}

static uint16_t add_thread_locals(const char *name)
{
    return ADD_SECTION(zeros, .name = add_string(name), .type = JM_SHT_PROGBITS,
                       .flags = JM_SHF_ALLOC | JM_SHF_WRITE | JM_SHF_TLS, .size = WORD);
}

static void only_a_section_with_one_address_has_a_start(void)
{
    add_pointer_to(add_import("__start_absent"));
    CHECK_RESULT(result_for_built(), -ENOENT);
    CHECK_MESSAGE("__start_absent");

    add_pointer_to(add_import("__start_pointer")); /* which is a symbol, and no section */
    CHECK_RESULT(result_for_built(), -ENOENT);

    add_thread_locals("own");
    add_pointer_to(add_import("__start_own"));
    CHECK_RESULT(result_for_built(), -ENOENT);
    finish(NULL);
}

static void sections_that_cannot_work_are_refused(void)
{
    add_thread_locals("mixed");
    add_data("mixed", zeros, WORD);
    CHECK_RESULT(result_for_built(), -ENOTSUP);
    CHECK_MESSAGE("mixed", "thread-locals and other things");

    add_data(".tm_clone_table", zeros, WORD);
    CHECK_RESULT(result_for_built(), -ENOTSUP);
    CHECK_MESSAGE("-fgnu-tm");

    ADD_SECTION(zeros, .type = JM_SHT_REL, .info = 1000, .size = sizeof zeros);
    CHECK_RESULT(result_for_built(), -ENOTSUP);
    CHECK_MESSAGE("RELA");

    ADD_SECTION(zeros, .type = JM_SHT_SYMTAB, .size = sizeof(jm_elf_symbol), .link = 2, .info = 1,
                .entry_size = sizeof(jm_elf_symbol));
    CHECK_RESULT(result_for_built(), -ENOEXEC);
    CHECK_MESSAGE("symbol table");
    finish(NULL);
}

static char calls[8];

static void call_a(void)
{
    calls[strlen(calls)] = 'a';
}

static void call_b(void)
{
    calls[strlen(calls)] = 'b';
}

/* As crtbegin.o and crtend.o would frame them. A list without bytes in the file lists nothing. */
static void old_lists_of_constructors_and_destructors_run_in_their_order(void)
{
    const uintptr_t list[] = {UINTPTR_MAX, (uintptr_t)call_a, (uintptr_t)call_b, 0};
    add_data(".ctors", list, sizeof list);
    add_data(".dtors", list, sizeof list);
    ADD_SECTION(NULL, .name = add_string(".init_array"), .type = JM_SHT_NOBITS,
                .flags = JM_SHF_ALLOC, .size = WORD);
    const jitmem_input input = end_object();
    jitmem_engine *engine = load_inputs(&input, 1, OPTIONS(.flags = 0));
    CHECK_STRING(calls, "ba");
    finish(engine);
    CHECK_STRING(calls, "baab");
}

static jitmem_input constant_of(size_t value)
{
    add_global("constant", JM_SHN_ABS, value);
    return keep_object("constant.o");
}

static void a_constant_may_be_defined_twice_with_one_value(void)
{
    const jitmem_input inputs[] = {constant_of(0), constant_of(0), DEFINER_OF("constant"),
                                   constant_of(0), constant_of(1)};
    CHECK_OK(result_for(inputs, 2, 0));
    for (size_t first = 1; first + 1 < COUNT(inputs); first++) {
        CHECK_RESULT(result_for(inputs + first, 2, 0), -EEXIST);
        CHECK_MESSAGE("duplicate symbol constant");
    }
    finish(NULL);
}

static void add_common(const char *name)
{
    ADD_SYMBOL(.name = add_string(name), .info = GLOBAL, .section = JM_SHN_COMMON, .value = WORD,
               .size = WORD);
}

static void a_common_symbol_pulls_in_no_member_that_only_has_it_too(void)
{
    add_common("shared");
    add_common("members_own");
    const jitmem_input member = end_object();
    add_member("member.o/", member.data, member.size);
    add_common("shared");
    const jitmem_input inputs[] = {keep_object("first.o"), end_archive()};
    jitmem_engine *engine = load_inputs(inputs, 2, OPTIONS(.flags = 0));
    CHECK(defines(engine, "shared") && !defines(engine, "members_own"));
    finish(engine);
}

static void a_weak_definition_stays_if_it_is_asked_for_or_of_another_kind(void)
{
    static const char *const required[] = {"function", "variable"};
    const jitmem_input first = DEFINER_OF("function", "variable", "own");
    jitmem_engine *link = load_inputs(&first, 1, OPTIONS(.flags = 0));
    const uint16_t text = add_code(zeros, WORD), data = add_data(".data", zeros, WORD);
    const uint16_t thread_locals = add_thread_locals(".tdata");
    ADD_SYMBOL(.name = add_string("function"), .info = WEAK, .section = text);
    ADD_SYMBOL(.name = add_string("variable"), .info = WEAK, .section = data);
    ADD_SYMBOL(.name = add_string("own"), .info = WEAK | JM_STT_TLS, .section = thread_locals);
    const jitmem_input second = end_object();
    jitmem_engine *engine =
        load_inputs(&second, 1, OPTIONS(.links = &link, .link_count = 1, REQUIRED(required)));
    CHECK(address_of(engine, "function") != address_of(link, "function"));
    CHECK(address_of(engine, "own") != address_of(link, "own"));
    CHECK_POINTER(address_of(engine, "variable"), address_of(link, "variable"));
    jitmem_engine_free(link);
    finish(engine);
}

static void a_required_name_is_not_satisfied_by_an_import(void)
{
    static const char *const required[] = {"value"};
    const jitmem_binding bindings[] = {{"value", &bound}};
    const jitmem_input input = user_of("value");
    jitmem_engine *engine;
    CHECK_RESULT(try_inputs(&input, 1, OPTIONS(BINDINGS(bindings), REQUIRED(required)), &engine),
                 -ENOENT);
    CHECK_MESSAGE("value", "no input defines it");
    finish(NULL);
}

static void a_function_is_shown_by_its_global_name(void)
{
    const uint16_t text = add_code(zeros, sizeof zeros);
    ADD_SYMBOL(.name = add_string("alias"), .info = JM_STT_FUNC, .section = text);
    add_global("public", text, 0);
    add_global("end_of_code", text, sizeof zeros);
    const jitmem_input input = end_object();
    jitmem_engine *engine = load_inputs(&input, 1, OPTIONS(.flags = 0));
    jitmem_code_info info = {.struct_size = sizeof info};
    CHECK_OK(jitmem_find_code(address_of(engine, "public"), &info));
    CHECK_STRING(info.symbol, "public");
    CHECK_INT(jitmem_find_code(address_of(engine, "end_of_code"), &info), -ENOENT);
    finish(engine);
}

static const test_case cases[] = {
    CASE(a_binding_serves_every_version_that_has_none_of_its_own),
    CASE(a_link_serves_every_version_that_it_does_not_define),
    CASE(an_input_serves_every_version_with_a_plain_and_visible_name),
    CASE(atexit_with_a_version_still_ends_with_the_engine),
    CASE(a_version_that_the_process_lacks_is_missing),
    CASE(the_compilers_start_up_calls_need_no_library),
    CASE(the_programs_dynamic_section_is_part_of_the_process),
    CASE(only_a_section_with_one_address_has_a_start),
    CASE(sections_that_cannot_work_are_refused),
    CASE(old_lists_of_constructors_and_destructors_run_in_their_order),
    CASE(a_constant_may_be_defined_twice_with_one_value),
    CASE(a_common_symbol_pulls_in_no_member_that_only_has_it_too),
    CASE(a_weak_definition_stays_if_it_is_asked_for_or_of_another_kind),
    CASE(a_required_name_is_not_satisfied_by_an_import),
    CASE(a_function_is_shown_by_its_global_name),
};

TEST_MAIN(cases, .ignores_backend = true)
