/* Engines that link to each other. */
#include "lib/objects.h"

#define LINKS(...)                                                                                 \
    .links = (jitmem_engine *const[]){__VA_ARGS__},                                                \
    .link_count = COUNT(((jitmem_engine *const[]){__VA_ARGS__}))

static int seven(void)
{
    return 7;
}

static void *resolve_to_seven(void *context, const char *name)
{
    (void)context;
    (void)name;
    return (void *)seven;
}

/* Where a new engine with these options finds "imported". */
static void *imported_with(jitmem_engine_options options)
{
    jitmem_engine *user = load_with("imports.o", options);
    void *found = *(void **)address_of(user, "imported_pointer");
    jitmem_engine_free(user);
    return found;
}

#define IMPORTED(...) imported_with(OPTIONS(__VA_ARGS__))

static void links_come_after_bindings_and_before_resolvers(void)
{
    const jitmem_binding bindings[] = {{"imported", (void *)seven}};
    const jitmem_resolver resolvers[] = {{resolve_to_seven, NULL}};
    jitmem_engine *first = load("provider.o"), *second = load("provider.o");
    jitmem_engine *above = LOAD("tiny.o", LINKS(first));
    void *in_first = address_of(first, "imported"), *in_second = address_of(second, "imported");
    CHECK_POINTER(IMPORTED(LINKS(first, second), RESOLVERS(resolvers)), in_first);
    CHECK_POINTER(IMPORTED(LINKS(second, first, second)), in_second);
    CHECK_POINTER(IMPORTED(LINKS(first), BINDINGS(bindings)), (void *)seven);
    CHECK_POINTER(IMPORTED(LINKS(above), RESOLVERS(resolvers)), in_first);
    CHECK_POINTER(IMPORTED(LINKS(above, second)), in_second);
    CHECK_POINTER(address_of(above, "imported"), in_first);
    CHECK(!defines(first, "answer"));
    jitmem_engine_free(first);
    jitmem_engine_free(second);
    finish(above);
}

static void weak_definitions_exist_once_unless_they_are_hidden(void)
{
    jitmem_engine *first = load("weak.o"), *between = LOAD("tiny.o", LINKS(first));
    static const char *const required[] = {"shared_count"};
    jitmem_engine *last = LOAD("weak.o", LINKS(between), REQUIRED(required));
    CHECK_INT(call(first, "count_shared"), 111);
    CHECK_INT(call(last, "count_shared"), 221);
    CHECK_POINTER(address_of(last, "shared_local"), address_of(first, "shared_local"));
    CHECK_POINTER(address_of(last, "shared_function"), address_of(first, "shared_function"));
    CHECK(address_of(last, "count_shared") != address_of(first, "count_shared"));
    jitmem_engine_free(first);
    jitmem_engine_free(between);
    CHECK_INT(call(last, "count_shared"), 332);
    finish(last);
}

static jitmem_engine *pair[2];

static void *count_in_both(void *unused)
{
    CHECK_INT(call(pair[0], "count_shared") / 10 % 10, 1);
    CHECK_INT(call(pair[1], "count_shared") / 10 % 10, 2);
    return unused;
}

static void thread_locals_cross_between_all_models(void)
{
    static const char *const objects[] = {"weak.o", "weak-pie.o"};
    need_static_tls();
    for (size_t i = 0; i < 4; i++) {
        test_context("%s links to %s", objects[i / 2], objects[i % 2]);
        pair[0] = load(objects[i % 2]);
        pair[1] = LOAD(objects[i / 2], LINKS(pair[0]));
        count_in_both(NULL);
        run_threads(1, count_in_both);
        jitmem_engine_free(pair[0]);
        jitmem_engine_free(pair[1]);
    }
    pair[0] = load("weak.o");
    call(pair[0], "count_shared");
    CHECK_RESULT(LOAD_RESULT("weak-pie.o", LINKS(pair[0])), -ENOTSUP);
    CHECK_MESSAGE("weak-pie.o", "shared_local", "already in use", "-fPIC");
    CHECK_INT(call(pair[0], "count_shared"), 222);
    finish(pair[0]);
}

static void a_thread_local_is_no_ordinary_variable(void)
{
    jitmem_engine *first = load("weak.o"), *second = NULL;
    static const char code[4];
    const uint16_t section =
        ADD_SECTION(code, .type = JM_SHT_PROGBITS, .flags = CODE_FLAGS, .size = sizeof code);
    const uint64_t symbol = ADD_SYMBOL(.name = add_string("shared_local"), .info = GLOBAL);
    const jm_elf_relocation use = {0, symbol << 32 | DISTANCE_32, 0};
    ADD_SECTION(&use, .type = JM_SHT_RELA, .size = sizeof use, .info = section);
    const jitmem_input input = end_object();
    CHECK_RESULT(try_inputs(&input, 1, OPTIONS(LINKS(first)), &second), -ENOEXEC);
    CHECK_MESSAGE("built", "shared_local", "thread-local");
    finish(first);
}

static void a_link_lives_until_its_users_are_freed(void)
{
    if (host_is_static())
        test_skip("the fixture needs the C library");
    capture_notes();
    jitmem_engine *first = load("order.o");
    jitmem_engine *users[] = {LOAD("tiny.o", LINKS(first)), LOAD("tiny.o", LINKS(first, first))};
    CHECK_RESULT(LOAD_RESULT("imports.o", LINKS(first)), -ENOENT);
    take_notes();
    jitmem_engine_free(first);
    jitmem_engine_free(users[0]);
    CHECK_STRING(take_notes(), "");
    jitmem_engine_free(users[1]);
    CHECK(*take_notes());
    finish(NULL);
}

static void misuse_is_refused(void)
{
    jitmem_engine *idle = LOAD("provider.o", .flags = JITMEM_ENGINE_LINK_ONLY),
                  *tls = load("tls.o");
    CHECK_RESULT(LOAD_RESULT("tiny.o", .link_count = 1), -EINVAL);
    CHECK_RESULT(LOAD_RESULT("tiny.o", LINKS(tls, NULL)), -EINVAL);
    CHECK_MESSAGE("links[1]");
    CHECK_RESULT(LOAD_RESULT("imports.o", LINKS(idle)), -EINVAL);
    CHECK_MESSAGE("links[0]", "JITMEM_ENGINE_LINK_ONLY");
    CHECK_OK(LOAD_RESULT("imports.o", LINKS(idle), .flags = JITMEM_ENGINE_LINK_ONLY));
    const jitmem_binding bindings[] = {{"counter", address_of(tls, "counter")}};
    CHECK_RESULT(LOAD_RESULT("tls-user.o", BINDINGS(bindings)), -ENOEXEC);
    CHECK_MESSAGE("counter", "give that engine in links");
    jitmem_engine_free(idle);
    finish(tls);
}

enum { GRAPH = 300, CHAIN = 10000 };

static jitmem_engine *engines[CHAIN];

static void free_at_random(size_t count, uint64_t *seed)
{
    for (; count > 0; count--) {
        const size_t index = random_below(seed, count);
        jitmem_engine_free(engines[index]);
        engines[index] = engines[count - 1];
    }
}

/* Each links to up to three older ones. Some define the name, and a model says who should win. */
static void any_graph_finds_the_nearest_definition(void)
{
    static bool has_it[GRAPH];
    static size_t newest[GRAPH]; /* 1 + the newest that has it, of it and its ancestors */
    uint64_t seed = 1;
    for (size_t i = 0; i < GRAPH; i++) {
        jitmem_engine *links[3];
        const size_t count = i ? random_below(&seed, 4) : 0;
        size_t direct = 0;
        for (size_t link = 0; link < count; link++) {
            const size_t chosen = i - 1 - random_below(&seed, i < 8 ? i : 8);
            links[link] = engines[chosen];
            direct = !direct && has_it[chosen] ? chosen + 1 : direct;
            newest[i] = newest[chosen] > newest[i] ? newest[chosen] : newest[i];
        }
        has_it[i] = random_below(&seed, 8) == 0;
        engines[i] = LOAD(has_it[i] ? "provider.o" : "tiny.o", .links = links, .link_count = count);
        newest[i] = has_it[i] ? i + 1 : newest[i];
        const size_t expected = direct && !has_it[i] ? direct : newest[i];
        CHECK_INT(defines(engines[i], "imported"), expected != 0);
        if (expected)
            CHECK_POINTER(address_of(engines[i], "imported"),
                          address_of(engines[expected - 1], "imported"));
    }
    free_at_random(GRAPH, &seed);
    finish(NULL);
}

static void a_long_chain_goes_with_its_last_engine(void)
{
    uint64_t seed = 1;
    engines[0] = load("provider.o");
    for (size_t i = 1; i < CHAIN; i++)
        engines[i] = LOAD("imports.o", LINKS(engines[i - 1]));
    jitmem_engine *last = engines[CHAIN - 1];
    free_at_random(CHAIN - 1, &seed);
    CHECK_INT(call(last, "call_imported"), 1);
    finish(last);
}

/* Each line of a REPL has a side engine, which has served as a link before the next line does. */
static void side_branches_take_memory_in_proportion(void)
{
    enum { LINES = CHAIN / 2 };
    skip_under_sanitizer("its heap keeps what is freed");
    engines[0] = load("provider.o");
    size_t costs[3] = {memory_cost()};
    for (size_t line = 1; line < LINES; line++) {
        engines[line] = LOAD("tiny.o", LINKS(engines[line - 1]));
        engines[LINES + line] = LOAD("tiny.o", LINKS(engines[line]));
        CHECK_POINTER(IMPORTED(LINKS(engines[LINES + line])), address_of(engines[0], "imported"));
        if (line == LINES / 2 || line == LINES - 1)
            costs[1 + (line > LINES / 2)] = memory_cost();
    }
    CHECK_AT_MOST(costs[2] - costs[1], 3 * (costs[1] - costs[0]) / 2 + 2 * MIB);
    for (size_t i = 0; i < 2 * (size_t)LINES; i++)
        jitmem_engine_free(engines[i]);
    finish(NULL);
}

static const test_case cases[] = {
    CASE(links_come_after_bindings_and_before_resolvers),
    CASE(weak_definitions_exist_once_unless_they_are_hidden),
    CASE(thread_locals_cross_between_all_models),
    CASE(a_thread_local_is_no_ordinary_variable),
    CASE(a_link_lives_until_its_users_are_freed),
    CASE(misuse_is_refused),
    CASE(any_graph_finds_the_nearest_definition),
    CASE_IF(a_long_chain_goes_with_its_last_engine, in_shared_pages),
    CASE_IF(side_branches_take_memory_in_proportion, in_shared_pages),
};

TEST_MAIN(cases, VARIANTS(placements))
