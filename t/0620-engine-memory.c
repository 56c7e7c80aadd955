/* The pages of an engine: their protection, name and number, and that they are returned. */
#include "lib/pools.h"

#include "lib/engines.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MOST = 10000 };
#define MANY affordable(MOST)

static jitmem_engine *engines[MOST];

static void check_permissions(jitmem_engine *engine, const char *name, const char *expected)
{
    mapping found;
    test_context("the page of %s", name);
    CHECK(mapping_find(address_of(engine, name), &found));
    found.permissions[3] = '\0';
    /* qemu-user lists code and the anonymous constants after it as one mapping. */
    if (!is_emulated() || backend_has_names())
        CHECK_STRING(found.permissions, expected);
    CHECK_INT(can_write(address_of(engine, name)), expected[1] == 'w');
}

static void check_parts(jitmem_engine *engine)
{
    check_permissions(engine, "advance", "r-x");
    check_permissions(engine, "constant", "r--");
    check_permissions(engine, "relocated", "r--");
    check_permissions(engine, "variable", "rw-");
    check_permissions(engine, "zeros", "rw-");
    check_permissions(engine, "common", "rw-");
    CHECK_POINTER(*(void **)address_of(engine, "relocated"), address_of(engine, "variable"));
    CHECK_SIZE((uintptr_t)address_of(engine, "aligned") % 256, 0);
    CHECK_INT(shows_name(address_of(engine, "advance"), 1, TEST_NAME), backend_has_names());
    CHECK_INT(call(engine, "advance"), 101);
}

static void each_part_has_its_protection_and_the_code_its_name(void)
{
    const size_t before = writable_code_count();
    jitmem_engine *engine = load("parts.o");
    check_parts(engine);
    CHECK_SIZE(writable_code_count(), before);
    finish(engine);
}

static void engines_share_pages_only_after_the_first_few(void)
{
    jitmem_engine *first = load("parts.o"), *second = load("parts.o");
    const uintptr_t first_page = (uintptr_t)address_of(first, "advance") / PAGE;
    CHECK_INT(first_page == (uintptr_t)address_of(second, "advance") / PAGE,
              in_shared_pages() && pools_can_pack());
    check_parts(first);
    jitmem_engine_free(first);
    check_parts(second);
    finish(second);
}

static void an_own_mapper_is_named_after_the_first_input(void)
{
    jitmem_input inputs[] = {fixture("tiny.o"), fixture("parts.o")};
    inputs[0].name = "some/where/kernel.o";
    jitmem_engine *engine = NULL;
    CHECK_OK(jitmem_engine_load(inputs, COUNT(inputs), NULL, &engine));
    const void *code = address_of(engine, "answer");
    CHECK_INT(shows_name(code, 1, "kernel.o"), backend_has_names());
    jitmem_engine_free(engine);
    CHECK(!can_run(code));
    CHECK_SIZE(mapping_count("kernel.o"), 0);
}

static void the_mapper_may_be_freed_first(void)
{
    jitmem_mapper *mapper = new_mapper();
    const size_t count = in_shared_pages() ? 8 : 1;
    for (size_t i = 0; i < count; i++)
        engines[i] = LOAD("parts.o", .mapper = mapper);
    jitmem_mapper_free(mapper);
    for (size_t i = 0; i < count; i++) {
        check_parts(engines[i]);
        jitmem_engine_free(engines[i]);
    }
    CHECK_SIZE(mapping_count(TEST_NAME), 0);
}

static void reused_memory_starts_afresh(void)
{
    for (int round = 0; round < 3; round++) {
        jitmem_engine *engine = load("parts.o");
        CHECK_INT(call(engine, "advance"), 101);
        CHECK_FILLED(address_of(engine, "zeros"), 16 * sizeof(int), 0);
        memset(address_of(engine, "zeros"), 0xff, 16 * sizeof(int));
        jitmem_engine_free(engine);
    }
    finish(NULL);
}

/* clang's -fsanitize=function looks there before each indirect call. */
static void the_bytes_before_a_function_can_be_read(void)
{
    const size_t count = in_shared_pages() ? 2500 : 4;
    for (size_t i = 0; i < count; i++) {
        test_context("engine %zu", i);
        engines[i] = load("tiny.o");
        CHECK(can_read((char *)address_of(engines[i], "answer") - 8));
    }
    for (size_t i = 0; i < count; i++) {
        test_context("engine %zu, with the earlier ones freed", i);
        CHECK(can_read((char *)address_of(engines[i], "answer") - 8));
        jitmem_engine_free(engines[i]);
    }
    finish(NULL);
}

static void the_mappers_limit_holds(void)
{
    const size_t limit = in_shared_pages() ? ((size_t)1 << 20) + 16 * PAGE : 8 * PAGE;
    const jitmem_input input = fixture("parts.o");
    use_mapper(NEW_MAPPER(.limit = limit));
    size_t count = 0;
    int result = 0;
    while (count < MOST &&
           (result = try_inputs(&input, 1, OPTIONS(.flags = 0), &engines[count])) == 0)
        count++;
    CHECK_RESULT(result, -ENOMEM);
    CHECK_MESSAGE("limit");
    CHECK_AT_LEAST(count, 2);
    const jitmem_mapper_stats stats = stats_of(case_mapper());
    CHECK_AT_MOST(stats.live_bytes[0] + stats.live_bytes[1] + stats.live_bytes[2], limit);
    jitmem_engine_free(engines[0]);
    engines[0] = load("parts.o");
    for (size_t i = 0; i < count; i++) {
        CHECK_INT(call(engines[i], "advance"), 101);
        jitmem_engine_free(engines[i]);
    }
    finish(NULL);
}

static void ten_thousand_tiny_objects_are_cheap(void)
{
    if (!dual_can_work())
        test_skip("without dual each engine takes pages of its own");
    memset(engines, 1, sizeof engines);
    case_mapper();
    const size_t mappings = mapping_count(""), cost = memory_cost();
    uint64_t seed = 1;
    for (size_t i = 0; i < MANY; i++) {
        const size_t place = random_below(&seed, i + 1);
        engines[i] = engines[place];
        engines[place] = load("tiny.o");
        CHECK_INT(call(engines[place], "answer"), 42);
    }
    CHECK_AT_MOST(mapping_count(TEST_NAME), 100);
    if (!is_sanitized()) { /* a sanitizer's heap is larger, and has mappings of its own */
        CHECK_AT_MOST(mapping_count(""), mappings + 100);
        CHECK_AT_MOST(memory_cost(), cost + 2 * KIB * MANY);
    }
    for (size_t i = 0; i < MANY; i++) {
        CHECK_INT(call(engines[i], "answer"), 42);
        jitmem_engine_free(engines[i]);
    }
    finish(NULL);
}

static void cycle(size_t times)
{
    for (size_t i = 0; i < times; i++) {
        jitmem_engine *engine = LOAD("parts.o tls.o order.o", .flags = JITMEM_ENGINE_KEEP_INPUTS);
        CHECK_INT(call(engine, "count"), 11);
        jitmem_engine_free(engine);
    }
}

static void loading_and_freeing_keeps_memory_flat(void)
{
    CHECK(freopen("/dev/null", "w", stdout) != NULL);
    cycle(affordable(1000)); /* musl's malloc takes a while to touch all of its pages */
    const size_t mappings = mapping_count(TEST_NAME), cost = memory_cost();
    const descriptor_set before = descriptors_now();
    cycle(affordable(2000));
    int opened[DESCRIPTOR_RANGE];
    CHECK_SIZE(descriptors_since(&before, opened), 0);
    CHECK_AT_MOST(mapping_count(TEST_NAME), mappings);
    /* A sanitizer holds freed memory back, and an emulator keeps what it has translated. */
    if (!is_sanitized() && !is_emulated())
        CHECK_AT_MOST(memory_cost(), cost + 32 * KIB);
    finish(NULL);
}

static void after_a_fork_each_side_has_its_own_copy(void)
{
    jitmem_engine *kept = load("parts.o"), *freed = load("parts.o");
    const pid_t child = test_fork();
    CHECK_INT(call(kept, "advance"), 101);
    if (child == 0) {
        CHECK_INT(call(freed, "advance"), 101);
        jitmem_engine_free(freed);
        freed = load("tiny.o");
        CHECK_INT(call(freed, "answer"), 42);
        CHECK_INT(call(kept, "advance"), 102);
        jitmem_engine_free(freed);
        finish(kept);
        _exit(0);
    }
    jitmem_engine *late = load("parts.o");
    test_wait(child);
    CHECK_INT(call(kept, "advance"), 102);
    check_parts(freed);
    check_parts(late);
    jitmem_engine_free(freed);
    jitmem_engine_free(late);
    finish(kept);
}

static void it_works_under_mdwe(void)
{
    need(FILE_CODE);
    case_mapper();
    capture_notes();
    deny_exec_by_mdwe();
    jitmem_engine *engine = load("parts.o ifunc.o");
    check_parts(engine);
    CHECK_INT(call(engine, "chosen"), 9);
    jitmem_engine_free(engine);
    finish(NULL);
}

static const test_case cases[] = {
    CASE(each_part_has_its_protection_and_the_code_its_name),
    CASE(engines_share_pages_only_after_the_first_few),
    CASE(an_own_mapper_is_named_after_the_first_input),
    CASE(the_mapper_may_be_freed_first),
    CASE(reused_memory_starts_afresh),
    CASE(the_bytes_before_a_function_can_be_read),
    CASE(the_mappers_limit_holds),
    CASE(ten_thousand_tiny_objects_are_cheap),
    CASE(loading_and_freeing_keeps_memory_flat),
    CASE(after_a_fork_each_side_has_its_own_copy),
    CASE(it_works_under_mdwe),
};

TEST_MAIN(cases, VARIANTS(placements))
