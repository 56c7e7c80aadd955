/* A result may be stored to a variable that the call's other arguments point to. */
#include "lib/engines.h"
#include "lib/pools.h"

/* The result goes to *engine. As a REPL would, this frees the engine that it replaces. */
static int load_over(const char *name, jitmem_engine_options options, jitmem_engine **engine)
{
    const jitmem_input input = fixture(name);
    jitmem_engine *previous = *engine;
    options.mapper = case_mapper();
    const int result = jitmem_engine_load(&input, 1, &options, engine);
    if (result == 0)
        jitmem_engine_free(previous);
    else
        CHECK_POINTER(*engine, previous);
    return result;
}

static void a_repl_keeps_one_handle(void)
{
    jitmem_engine *engine = NULL;
    CHECK_OK(load_over("tiny.o", OPTIONS(.links = &engine), &engine));
    const jitmem_engine_options linked = {.links = &engine, .link_count = 1};
    CHECK_RESULT(load_over("imports.o", linked, &engine), -ENOENT);
    CHECK_RESULT(load_over("tiny.o",
                           OPTIONS(.flags = JITMEM_NO_CACHE, .links = &engine, .link_count = 1),
                           &engine),
                 -EINVAL);
    CHECK_OK(load_over("provider.o", linked, &engine));
    CHECK_OK(load_over("imports.o", linked, &engine));
    CHECK_INT(call(engine, "answer"), 42);
    finish(engine);
}

static void the_result_may_replace_any_link(void)
{
    jitmem_engine *links[] = {load("tiny.o"), load("tiny.o")};
    const jitmem_engine_options options = {.links = links, .link_count = COUNT(links)};
    CHECK_RESULT(load_over("imports.o", options, &links[1]), -ENOENT);
    CHECK_OK(load_over("provider.o", options, &links[1]));
    jitmem_engine_free(links[0]);
    finish(links[1]);
}

static void *resolve_in_engine(void *variable, const char *name)
{
    jitmem_engine *engine = *(jitmem_engine **)variable;
    CHECK(engine);
    return defines(engine, name) ? address_of(engine, name) : NULL;
}

static void resolvers_and_bindings_may_point_to_the_result(void)
{
    jitmem_engine *engine = load("tiny.o");
    const jitmem_resolver resolvers[] = {{resolve_in_engine, &engine}};
    const jitmem_binding bindings[] = {{"current", &engine}};
    CHECK_RESULT(load_over("imports.o", OPTIONS(RESOLVERS(resolvers)), &engine), -ENOENT);
    CHECK_RESULT(load_over("imports.o", OPTIONS(BINDINGS(bindings)), &engine), -ENOENT);
    finish(engine);
}

static void an_address_may_replace_its_name(void)
{
    union {
        char name[16];
        void *address;
    } symbol = {"answer"};
    jitmem_engine *engine = load("tiny.o");
    CHECK_OK(jitmem_engine_lookup(engine, symbol.name, &symbol.address));
    CHECK_POINTER(symbol.address, address_of(engine, "answer"));
    finish(engine);
}

static void a_function_may_replace_its_code(void)
{
    union {
        unsigned char code[CODE_SIZE];
        void *exec;
    } slot;
    jitmem_pool *pool = new_automatic_pool();
    const size_t size = code_write(slot.code, 7);
    CHECK_OK(jitmem_pool_add(pool, slot.code, size, NULL, &slot.exec));
    CHECK_INT(code_run(slot.exec), 7);
    jitmem_pool_free(pool);
}

static void a_total_may_replace_a_buffers_size(void)
{
    jitmem_buffer buffers[] = {{100, JITMEM_BUFFER_TEMP}, {1, JITMEM_BUFFER_TEMP}};
    CHECK_OK(jitmem_buffers_size(buffers, COUNT(buffers), 0, &buffers[0].size));
    CHECK_SIZE(buffers[0].size, 192);
}

static const test_case cases[] = {
    CASE(a_repl_keeps_one_handle),
    CASE(the_result_may_replace_any_link),
    CASE(resolvers_and_bindings_may_point_to_the_result),
    CASE(an_address_may_replace_its_name),
    CASE(a_function_may_replace_its_code),
    CASE(a_total_may_replace_a_buffers_size),
};

TEST_MAIN(cases)
