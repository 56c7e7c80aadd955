/* The arguments of a load, how long they must live, and which members of an archive are taken. */
#include "lib/engines.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void only_some_systems_have_an_engine(void)
{
    const jitmem_input input = {"text", "text", 4};
    jitmem_engine *engine = NULL;
    CHECK_RESULT(jitmem_engine_load(&input, 1, NULL, &engine),
                 engine_is_supported() ? -ENOEXEC : -ENOTSUP);
    CHECK_POINTER(engine, NULL);
}

static void bad_lists_and_flags_are_refused(void)
{
    const jitmem_binding bindings[] = {{NULL, NULL}};
    const jitmem_resolver resolvers[] = {{NULL, NULL}};
    const char *const names[] = {NULL};
    const jitmem_engine_options bad[] = {
        {.flags = 1U << 30},    {.binding_count = 1},  {.resolver_count = 1},
        {.exported_count = 1},  {.required_count = 1}, {BINDINGS(bindings)},
        {RESOLVERS(resolvers)}, {EXPORTED(names)},     {REQUIRED(names)}};
    for (size_t i = 0; i < COUNT(bad); i++) {
        test_context("options %zu", i);
        CHECK_RESULT(load_result("tiny.o", bad[i]), -EINVAL);
    }
    finish(NULL);
}

static void missing_arguments_are_refused(void)
{
    jitmem_input input = fixture("tiny.o");
    jitmem_engine *engine = NULL;
    CHECK_RESULT(jitmem_engine_load(&input, 1, NULL, NULL), -EINVAL);
    CHECK_RESULT(jitmem_engine_load(&input, 0, NULL, &engine), -EINVAL);
    CHECK_RESULT(jitmem_engine_load(NULL, 1, NULL, &engine), -EINVAL);
    CHECK_RESULT(jitmem_engine_load(&(jitmem_input){"a", NULL, 1}, 1, NULL, &engine), -EINVAL);
    CHECK_RESULT(jitmem_engine_load(&input, 1, &OPTIONS(.struct_size = 1), &engine), -EINVAL);
    engine = load("tiny.o");
    void *address = NULL;
    CHECK_RESULT(jitmem_engine_lookup(NULL, "answer", &address), -EINVAL);
    CHECK_RESULT(jitmem_engine_lookup(engine, NULL, &address), -EINVAL);
    CHECK_RESULT(jitmem_engine_lookup(engine, "answer", NULL), -EINVAL);
    CHECK_RESULT(jitmem_engine_input(NULL, 0, &input), -EINVAL);
    CHECK_RESULT(jitmem_engine_input(engine, 0, NULL), -EINVAL);
    CHECK(jitmem_engine_exported(NULL, 0) == NULL);
    jitmem_engine_free(NULL);
    finish(engine);
}

/* Loads a copy that lies offset bytes into its buffer, and then destroys the copy and its name. */
static jitmem_engine *load_fleeting(const char *name, size_t offset, unsigned flags)
{
    const jitmem_input original = fixture(name);
    char *buffer = malloc(offset + original.size), *label = strdup(name);
    CHECK(buffer != NULL && label != NULL);
    const jitmem_input inputs[] = {
        {label, memcpy(buffer + offset, original.data, original.size), original.size},
        {NULL, fixture("tiny.o").data, fixture("tiny.o").size}};
    jitmem_engine *engine = NULL;
    CHECK_OK(try_inputs(inputs, COUNT(inputs),
                        OPTIONS(.flags = flags | JITMEM_ENGINE_WHOLE_ARCHIVES), &engine));
    for (size_t i = 0; i < original.size; i++)
        ((volatile char *)buffer)[offset + i] = '?';
    *(volatile char *)label = '?';
    free(buffer);
    free(label);
    return engine;
}

static void an_input_may_be_unaligned_and_then_freed(void)
{
    for (size_t offset = 0; offset < 8; offset++) {
        jitmem_engine *object = load_fleeting("parts.o", offset, 0);
        jitmem_engine *archive = load_fleeting("library.a", offset, 0);
        CHECK_INT(call(object, "advance"), 101);
        CHECK_INT(call(archive, "call_imported"), 1);
        jitmem_engine_free(object);
        jitmem_engine_free(archive);
    }
    finish(NULL);
}

static void inputs_are_kept_on_request(void)
{
    jitmem_engine *engine = load_fleeting("library.a", 1, JITMEM_ENGINE_KEEP_INPUTS);
    jitmem_input kept;
    for (size_t i = 0; i < 2; i++) {
        const jitmem_input original = fixture(i == 0 ? "library.a" : "tiny.o");
        CHECK_OK(jitmem_engine_input(engine, i, &kept));
        CHECK_STRING(kept.name ? kept.name : "no name", i == 0 ? "library.a" : "no name");
        CHECK_SIZE(kept.size, original.size);
        CHECK(kept.data != original.data && memcmp(kept.data, original.data, kept.size) == 0);
    }
    CHECK_RESULT(jitmem_engine_input(engine, 2, &kept), -ENOENT);
    CHECK_POINTER(kept.data, NULL);
    jitmem_engine_free(engine);
    engine = load("tiny.o");
    CHECK_RESULT(jitmem_engine_input(engine, 0, &kept), -ENOENT);
    CHECK_MESSAGE("JITMEM_ENGINE_KEEP_INPUTS");
    finish(engine);
}

/* Says which members of library.a the engine has, and frees it. */
static const char *members_of(jitmem_engine *engine)
{
    static char text[32];
    (void)snprintf(text, sizeof text, "%s%s%s", defines(engine, "imported") ? "provider " : "",
                   defines(engine, "call_imported") ? "imports " : "",
                   defines(engine, "own_add") ? "packed " : "");
    if (defines(engine, "call_imported"))
        CHECK_INT(call(engine, "call_imported"), 1);
    jitmem_engine_free(engine);
    return text;
}

static void an_archive_gives_only_what_is_needed(void)
{
    CHECK_STRING(members_of(load("tiny.o library.a")), "");
    CHECK_STRING(members_of(load("imports.o library.a")), "provider imports ");
    CHECK_STRING(members_of(load("provider.a imports.o")), "provider imports ");
    CHECK_STRING(members_of(load("imports.o provider.a library.a")), "provider imports ");
    CHECK_STRING(members_of(load("provider.o imports.o provider.a")), "provider imports ");
    finish(NULL);
}

static void required_and_exported_names_pull_members(void)
{
    const char *const required[] = {"call_imported"}, *const exported[] = {"add"};
    CHECK_STRING(members_of(LOAD("library.a", REQUIRED(required))), "provider imports ");
    CHECK_STRING(members_of(LOAD("unindexed.a", REQUIRED(required))), "provider imports ");
    CHECK_STRING(members_of(LOAD("library.a", EXPORTED(exported))), "packed ");
    finish(NULL);
}

static void archives_alone_or_on_request_are_loaded_whole(void)
{
    CHECK_STRING(members_of(load("library.a")), "provider imports packed ");
    CHECK_STRING(members_of(LOAD("tiny.o library.a", .flags = JITMEM_ENGINE_WHOLE_ARCHIVES)),
                 "provider imports packed ");
    finish(NULL);
}

static void a_member_comes_before_a_binding(void)
{
    const jitmem_binding bindings[] = {{"imported", (void *)abort}};
    CHECK_STRING(members_of(LOAD("imports.o provider.a", BINDINGS(bindings))), "provider imports ");
    finish(NULL);
}

static void a_bsd_archive_has_names_before_its_members(void)
{
    static char archive[16 * KIB];
    const char name[] = "a name of odd size.o.";
    const jitmem_input member = fixture("tiny.o");
    const size_t start =
        (size_t)snprintf(archive, sizeof archive, "!<arch>\n#1/%-13zu%-12d%-6d%-6d%-8d%-10zu`\n%s",
                         strlen(name), 0, 0, 0, 644, strlen(name) + member.size, name);
    CHECK_AT_MOST(start + member.size, sizeof archive);
    memcpy(archive + start, member.data, member.size);
    const jitmem_input inputs[] = {{"bsd.a", archive, start + member.size}, member};
    jitmem_engine *engine = NULL;
    CHECK_RESULT(try_inputs(inputs, 2, OPTIONS(.flags = JITMEM_ENGINE_WHOLE_ARCHIVES), &engine),
                 -EEXIST);
    CHECK_MESSAGE("bsd.a(a name of odd size.o.)");
    CHECK_OK(try_inputs(inputs, 1, OPTIONS(.flags = 0), &engine));
    CHECK_INT(call(engine, "answer"), 42);
    finish(engine);
}

static const test_case cases[] = {
    CASE(only_some_systems_have_an_engine),
    CASE(bad_lists_and_flags_are_refused),
    CASE(missing_arguments_are_refused),
    CASE(an_input_may_be_unaligned_and_then_freed),
    CASE(inputs_are_kept_on_request),
    CASE(an_archive_gives_only_what_is_needed),
    CASE(required_and_exported_names_pull_members),
    CASE(archives_alone_or_on_request_are_loaded_whole),
    CASE(a_member_comes_before_a_binding),
    CASE(a_bsd_archive_has_names_before_its_members),
};

TEST_MAIN(cases, .ignores_backend = true)
