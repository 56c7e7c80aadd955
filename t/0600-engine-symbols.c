/* Where an engine's imports come from, and how its own symbols are handed out. */
#include "lib/engines.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

static int two(void)
{
    return 2;
}

static int three(void)
{
    return 3;
}

typedef struct offer {
    jitmem_binding binding;
    size_t times_asked;
} offer;

static void *resolve_offer(void *context, const char *name)
{
    offer *self = context;
    if (strcmp(name, self->binding.name) != 0)
        return NULL;
    self->times_asked++;
    return self->binding.address;
}

static void inputs_come_before_bindings_and_resolvers(void)
{
    offer other = {{"imported", (void *)three}, 0};
    const jitmem_binding bindings[] = {{"imported", (void *)two}};
    const jitmem_resolver resolvers[] = {{resolve_offer, &other}};
    jitmem_engine *engine = LOAD("imports.o provider.o", BINDINGS(bindings), RESOLVERS(resolvers));
    CHECK_INT(call(engine, "call_imported"), 1);
    CHECK_SIZE(other.times_asked, 0);
    finish(engine);
}

static void the_first_binding_comes_before_resolvers_and_the_process(void)
{
    offer other = {{"getpid", (void *)three}, 0};
    const jitmem_binding bindings[] = {
        {"unused", (void *)three}, {"getpid", (void *)two}, {"getpid", (void *)three}};
    const jitmem_resolver resolvers[] = {{resolve_offer, &other}};
    jitmem_engine *engine = LOAD("imports.o provider.o", BINDINGS(bindings), RESOLVERS(resolvers));
    CHECK_INT(call(engine, "call_getpid"), 2);
    CHECK_SIZE(other.times_asked, 0);
    finish(engine);
}

static void resolvers_are_asked_once_in_order_before_the_process(void)
{
    offer offers[] = {
        {{"getpid", NULL}, 0}, {{"getpid", (void *)two}, 0}, {{"getpid", (void *)three}, 0}};
    const jitmem_resolver resolvers[] = {
        {resolve_offer, &offers[0]}, {resolve_offer, &offers[1]}, {resolve_offer, &offers[2]}};
    jitmem_engine *engine = LOAD("imports.o provider.o", RESOLVERS(resolvers));
    CHECK_INT(call(engine, "call_getpid"), 2);
    for (size_t i = 0; i < COUNT(offers); i++)
        CHECK_SIZE(offers[i].times_asked, i < 2);
    finish(engine);
}

static bool process_has_symbols(void)
{
    return !host_is_static();
}

static void the_process_comes_last_unless_it_is_turned_off(void)
{
    jitmem_engine *engine = load("imports.o provider.o");
    CHECK_INT(call(engine, "call_getpid"), getpid());
    jitmem_engine_free(engine);
    CHECK_RESULT(LOAD_RESULT("imports.o provider.o", .flags = JITMEM_ENGINE_NO_PROCESS), -ENOENT);
    CHECK_MESSAGE("getpid", "imports.o");
    const jitmem_binding bindings[] = {{"getpid", (void *)two}};
    engine = LOAD("imports.o provider.o", .flags = JITMEM_ENGINE_NO_PROCESS, BINDINGS(bindings));
    CHECK_INT(call(engine, "call_getpid"), 2);
    finish(engine);
}

static void a_weak_import_is_null_unless_something_has_it(void)
{
    const jitmem_binding bindings[] = {{"optional", (void *)two}};
    jitmem_engine *without = load("imports.o provider.o");
    jitmem_engine *with = LOAD("imports.o provider.o", BINDINGS(bindings));
    CHECK_INT(call(without, "call_optional"), -1);
    CHECK_INT(call(with, "call_optional"), 2);
    jitmem_engine_free(without);
    finish(with);
}

static void a_missing_name_leaves_nothing_for_dlerror(void)
{
    dlerror();
    CHECK_RESULT(LOAD_RESULT("imports.o", .flags = 0), -ENOENT);
    CHECK(dlerror() == NULL);
    finish(NULL);
}

static void *resolve_in_engine(void *engine, const char *name)
{
    return defines(engine, name) ? address_of(engine, name) : NULL;
}

static void one_engine_serves_another_only_through_a_resolver(void)
{
    jitmem_engine *provider = load("provider.o");
    CHECK_RESULT(LOAD_RESULT("imports.o", .flags = 0), -ENOENT);
    const jitmem_resolver resolvers[] = {{resolve_in_engine, provider}};
    jitmem_engine *user = LOAD("imports.o", RESOLVERS(resolvers));
    CHECK_INT(call(user, "call_imported"), 1);
    CHECK_POINTER(*(void **)address_of(user, "imported_pointer"), address_of(provider, "imported"));
    jitmem_engine_free(user);
    finish(provider);
}

static void lookup_finds_the_inputs_globals_and_nothing_else(void)
{
    jitmem_engine *engine = load("parts.o imports.o provider.o");
    CHECK_INT(call(engine, "advance"), 101);
    CHECK_INT(*(int *)address_of(engine, "variable"), 101);
    CHECK_INT(*(int *)address_of(engine, "constant"), 7);
    CHECK_INT(*(int *)address_of(engine, "replaceable"), 5);
    CHECK_INT(*(int *)address_of(engine, "common"), 0);
    static const char *const absent[] = {"local", "getpid", "optional", "advanc", "advance2", ""};
    for (size_t i = 0; i < COUNT(absent); i++) {
        test_context("looking for '%s'", absent[i]);
        CHECK(!defines(engine, absent[i]));
        CHECK_MESSAGE(absent[i]);
    }
    finish(engine);
}

static int call_packed(const jitmem_engine *engine, size_t ordinal, int left, int right)
{
    int result = 0;
    const jitmem_packed_fn function = jitmem_engine_exported(engine, ordinal);
    CHECK(function != NULL);
    function((void *[]){&left, &right, &result});
    return result;
}

static void packed_functions_go_by_ordinal(void)
{
    const char *const exported[] = {"subtract", "add", "subtract"};
    jitmem_engine *engine = LOAD("packed.o", EXPORTED(exported));
    CHECK_INT(call_packed(engine, 0, 7, 3), 4);
    CHECK_INT(call_packed(engine, 1, 7, 3), 10);
    CHECK_INT(call_packed(engine, 2, 9, 3), 6);
    CHECK(jitmem_engine_exported(engine, 3) == NULL);
    CHECK(jitmem_engine_exported(engine, SIZE_MAX) == NULL);
    finish(engine);
}

static void the_prefix_can_be_changed_or_empty(void)
{
    const char *const short_name[] = {"add"}, *const full_name[] = {"own_add"};
    jitmem_engine *changed = LOAD("packed.o", EXPORTED(short_name), .export_prefix = "own_");
    jitmem_engine *empty = LOAD("packed.o", EXPORTED(full_name), .export_prefix = "");
    CHECK_INT(call_packed(changed, 0, 6, 3), 7);
    CHECK_INT(call_packed(empty, 0, 6, 3), 7);
    jitmem_engine_free(changed);
    finish(empty);
}

static void missing_names_are_listed_together(void)
{
    CHECK_RESULT(LOAD_RESULT("imports.o near.o", .flags = 0), -ENOENT);
    CHECK_MESSAGE("imported", "first_datum", "second_datum", "imports.o");
    CHECK(!strstr(jitmem_last_error(), "optional"));
    const char *const exported[] = {"add", "divide"}, *const required[] = {"getpid"};
    CHECK_RESULT(LOAD_RESULT("packed.o imports.o", EXPORTED(exported), REQUIRED(required)),
                 -ENOENT);
    CHECK_MESSAGE("__xla__divide", "getpid", "imported");
    finish(NULL);
}

static void data_cannot_be_exported_as_a_function(void)
{
    const char *const exported[] = {"datum"};
    CHECK_RESULT(LOAD_RESULT("packed.o", EXPORTED(exported)), -ENOEXEC);
    CHECK_MESSAGE("packed.o", "__xla__datum");
    finish(NULL);
}

static const test_case cases[] = {
    CASE(inputs_come_before_bindings_and_resolvers),
    CASE(the_first_binding_comes_before_resolvers_and_the_process),
    CASE(resolvers_are_asked_once_in_order_before_the_process),
    CASE_IF(the_process_comes_last_unless_it_is_turned_off, process_has_symbols),
    CASE(a_weak_import_is_null_unless_something_has_it),
    CASE(a_missing_name_leaves_nothing_for_dlerror),
    CASE(one_engine_serves_another_only_through_a_resolver),
    CASE(lookup_finds_the_inputs_globals_and_nothing_else),
    CASE(packed_functions_go_by_ordinal),
    CASE(the_prefix_can_be_changed_or_empty),
    CASE(missing_names_are_listed_together),
    CASE(data_cannot_be_exported_as_a_function),
};

TEST_MAIN(cases, VARIANTS(placements), .ignores_backend = true)
