/* Where an image goes when what it refers to, or its mapper, is far away. */
#include "lib/engines.h"

#include <string.h>
#include <sys/mman.h>

#define GIB (1024 * MIB)

/* The middle of a region in which nothing can be mapped, 8 GiB from either end. */
static char *middle_of_nowhere(void)
{
    static size_t half = 8; /* not a constant, which would overflow on 32-bit systems */
    fixture("tiny.o");
    char *start = mmap(NULL, 2 * half * GIB + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (start == MAP_FAILED)
        test_skip("16 GiB of addresses cannot be had");
    return start + half * GIB;
}

static int *put_data(char *page)
{
    CHECK_SYSTEM(mprotect(page, PAGE, PROT_READ | PROT_WRITE));
    int *data = (int *)(void *)page;
    data[0] = 30;
    data[1] = 12;
    return data;
}

static jitmem_block open_hole(char *start, size_t size)
{
    CHECK_SYSTEM(munmap(start, size));
    return (jitmem_block){start, size};
}

static void check_inside(jitmem_engine *engine, const char *name, jitmem_block hole)
{
    test_context("the address of %s", name);
    CHECK_AT_MOST((uintptr_t)address_of(engine, name) - (uintptr_t)hole.base, hole.size - 1);
}

static int try_near(int *first, int *second, jitmem_engine **engine)
{
    const jitmem_binding bindings[] = {{"first_datum", first}, {"second_datum", second}};
    const jitmem_input inputs[] = {fixture("near.o"), fixture("anchored.o"), fixture("parts.o")};
    return try_inputs(inputs, COUNT(inputs), OPTIONS(BINDINGS(bindings)), engine);
}

static jitmem_engine *load_near(int *data, jitmem_block hole)
{
    jitmem_engine *engine = NULL;
    CHECK_OK(try_near(data, data + 1, &engine));
    check_inside(engine, "add_data", hole);
    CHECK_INT(call(engine, "add_data"), 42);
    CHECK_INT(call(engine, "advance"), 101);
    return engine;
}

static void a_function_may_be_8_gib_away(void)
{
    need(ANONYMOUS_CODE); /* for the test's own function */
    char *far = middle_of_nowhere();
    put_data(far);
    __builtin___clear_cache(far, far + code_write(far, 77));
    CHECK_SYSTEM(mprotect(far, PAGE, PROT_READ | PROT_EXEC));
    const jitmem_binding bindings[] = {{"imported", far}};
    jitmem_engine *engine = LOAD("imports.o", BINDINGS(bindings));
    CHECK_INT(call(engine, "call_imported"), 77);
    CHECK_POINTER(*(void **)address_of(engine, "imported_pointer"), far);
    finish(engine);
}

static void the_image_moves_to_the_data_that_it_needs(void)
{
    char *places[] = {middle_of_nowhere(), middle_of_nowhere()};
    jitmem_engine *elsewhere = load("parts.o");
    const jitmem_block above = open_hole(places[0] + GIB, 64 * MIB);
    const jitmem_block below = open_hole(places[1] - GIB, 64 * MIB);
    jitmem_engine *first = load_near(put_data(places[0]), above);
    jitmem_engine *second = load_near(put_data(places[1]), below);
    jitmem_engine_free(elsewhere);
    jitmem_engine_free(first);
    finish(second);
}

static void data_too_far_apart_needs_pic(void)
{
    char *places[] = {middle_of_nowhere(), middle_of_nowhere()};
    case_mapper();
    for (size_t i = 0; i < COUNT(places); i++)
        open_hole(places[i] + PAGE, GIB);
    jitmem_engine *engine = NULL;
    CHECK_RESULT(try_near(put_data(places[0]), put_data(places[1]), &engine), -ERANGE);
    CHECK_MESSAGE("anchored.o", "_datum", "-fPIC");
    finish(NULL);
}

static void the_one_hole_that_fits_is_found(void)
{
    char *middle = middle_of_nowhere();
    int *data = put_data(middle);
    case_mapper();
    /* One page of 64 KiB is enough for a chunk of shared pages. */
    const size_t holes = in_shared_pages() && PAGE >= 64 * KIB ? 0 : 200;
    for (size_t i = 1; i <= holes; i++) {
        open_hole(middle - i * MIB, PAGE);
        open_hole(middle + i * MIB, PAGE);
    }
    jitmem_engine *engine = NULL;
    CHECK_RESULT(try_near(data, data + 1, &engine), -ERANGE);
    CHECK_MESSAGE("anchored.o", "_datum", "-fPIC");
    finish(load_near(data, open_hole(middle + GIB + GIB / 2, 4 * PAGE)));
}

static void the_mappers_reach_holds(void)
{
    char *middle = middle_of_nowhere();
    open_hole(middle - 64 * MIB, 128 * MIB);
    const jitmem_block allowed = {middle - 16 * MIB, 32 * MIB};
    use_mapper(NEW_MAPPER(.anchor = middle, .reach = 16 * MIB));
    jitmem_engine *engine = load("parts.o");
    check_inside(engine, "advance", allowed);
    check_inside(engine, "constant", allowed);
    check_inside(engine, "variable", allowed);
    jitmem_engine_free(engine);

    char *other = middle_of_nowhere();
    open_hole(other + PAGE, GIB);
    int *data = put_data(other);
    CHECK_RESULT(try_near(data, data + 1, &engine), -ERANGE);
    CHECK_MESSAGE("anchored.o", "_datum", "-fPIC");
    finish(NULL);
}

static void a_mapper_without_room_is_out_of_memory(void)
{
    jitmem_mapper *mapper = NEW_MAPPER(.anchor = middle_of_nowhere(), .reach = GIB);
    CHECK_RESULT(LOAD_RESULT("tiny.o", .mapper = mapper), -ENOMEM);
    CHECK(!strstr(jitmem_last_error(), "-fPIC"));
    jitmem_mapper_free(mapper);
}

/* Fills the mapper and frees oldest first, so that each engine is at some time its chunk's first.
 */
static void fill_and_empty(void)
{
    static jitmem_engine *engines[5000];
    const jitmem_input input = fixture("tiny.o");
    CHECK_OK(try_inputs(&input, 1, OPTIONS(.flags = 0), &engines[0]));
    size_t count = 1;
    while (count < affordable(COUNT(engines)) &&
           try_inputs(&input, 1, OPTIONS(.flags = 0), &engines[count]) == 0)
        count++;
    for (size_t i = 0; i < count; i++) {
        CHECK_INT(call(engines[i], "answer"), 42);
        jitmem_engine_free(engines[i]);
    }
    finish(NULL);
}

/* libgcc takes a list of tables for empty if the low half of its first address is zero. */
static void an_image_may_lie_at_a_multiple_of_4_gib(void)
{
    char *middle = middle_of_nowhere();
    char *boundary = middle - (uint32_t)(uintptr_t)middle;
    open_hole(boundary - 8 * MIB, 16 * MIB);
    for (char *anchor = boundary - 2 * MIB; anchor < boundary + 2 * MIB; anchor += 320 * KIB) {
        test_context("the anchor is %td bytes from the multiple", anchor - boundary);
        use_mapper(NEW_MAPPER(.anchor = anchor, .reach = 3 * MIB));
        fill_and_empty();
    }
}

static const test_case cases[] = {
    CASE(a_function_may_be_8_gib_away),
    CASE(the_image_moves_to_the_data_that_it_needs),
    CASE(data_too_far_apart_needs_pic),
    CASE(the_one_hole_that_fits_is_found),
    CASE(the_mappers_reach_holds),
    CASE(a_mapper_without_room_is_out_of_memory),
    CASE(an_image_may_lie_at_a_multiple_of_4_gib),
};

TEST_MAIN(cases, VARIANTS(placements))
