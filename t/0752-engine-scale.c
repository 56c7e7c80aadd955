/* Engines in great numbers, and in an address space that is full of walls. */
#include "fixtures/soak/usage.h"
#include "lib/engines.h"

#include <sys/mman.h>

static void load_run_and_free(size_t times)
{
    const jitmem_input inputs[] = {fixture("parts.o"), fixture("tls.o")};
    const jitmem_engine_options options = {.struct_size = sizeof options, .mapper = case_mapper()};
    while (times-- > 0) {
        jitmem_engine *engine = NULL;
        CHECK_OK(jitmem_engine_load(inputs, COUNT(inputs), &options, &engine));
        CHECK_INT(call(engine, "count"), 11);
        jitmem_engine_free(engine);
    }
}

static void a_hundred_thousand_loads_leave_memory_flat(void)
{
    const usage slack = {.resident = 64 * PAGE, .heap = KIB, .mappings = 4, .mapped = MIB};
    const size_t batch = affordable(is_sanitized() ? 500 : 10000);
    load_run_and_free(batch / 10);
    const usage early = usage_now();
    for (size_t loads = batch; loads <= 10 * batch; loads += batch) {
        load_run_and_free(batch);
        test_context("after %zu loads", loads);
        check_flat(early, usage_now(), slack);
    }
    finish(NULL);
}

/* Whatever the kernel places after this is out of the reach of all that came before. */
static void build_wall(void)
{
    static size_t gibibytes = 4; /* not a constant, which would overflow on 32-bit systems */
    if (mmap(NULL, gibibytes * KIB * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0) == MAP_FAILED)
        test_skip("there are not enough addresses");
}

/* The code reaches the data with 32 bits, and the two need more room at different times. */
static void parts_stay_in_range_between_walls(void)
{
    static jitmem_engine *engines[3000];
    enum { WITHOUT_DATA = 10, BETWEEN_WALLS = 500 };
    for (size_t i = 0; i < COUNT(engines); i++) {
        test_context("engine %zu", i);
        if (i % BETWEEN_WALLS == WITHOUT_DATA)
            build_wall();
        engines[i] = load(i < WITHOUT_DATA ? "tiny.o" : "parts.o");
    }
    for (size_t i = 0; i < COUNT(engines); i++) {
        if (i >= WITHOUT_DATA)
            CHECK_INT(call(engines[i], "advance"), 101);
        jitmem_engine_free(engines[i]);
    }
    finish(NULL);
}

static const test_case cases[] = {
    CASE(a_hundred_thousand_loads_leave_memory_flat),
    CASE(parts_stay_in_range_between_walls),
};

TEST_MAIN(cases, VARIANTS(placements), .ignores_backend = true)
