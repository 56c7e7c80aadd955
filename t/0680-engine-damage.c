/* Whatever is done to an input, linking it ends in an engine or a message, and leaks nothing. */
#include "lib/objects.h"

#include <string.h>
#include <sys/mman.h>

enum { ROOM = 64 * KIB, MUTANTS = 4000 };

/* A copy that ends at a page which cannot be read, so that an overrun shows in every build. */
static unsigned char *guarded_copy(const void *data, size_t size)
{
    static unsigned char *end;
    if (!end) {
        end = (unsigned char *)map_foreign(ROOM + PAGE).base + ROOM;
        CHECK_SYSTEM(mprotect(end, PAGE, PROT_NONE));
    }
    CHECK_AT_MOST(size, ROOM);
    return memcpy(end - size, data, size);
}

static bool links(const unsigned char *data, size_t size)
{
    static int datum;
    const jitmem_resolver resolvers[] = {{resolve_anything, &datum}};
    const jitmem_input input = {"victim.o", data, size};
    void *address = NULL;
    CHECK_RESULT(jitmem_engine_lookup(NULL, "", &address), -EINVAL); /* replaces the message */
    jitmem_engine *engine = NULL;
    const int result = try_inputs(
        &input, 1, OPTIONS(.flags = JITMEM_ENGINE_LINK_ONLY, RESOLVERS(resolvers)), &engine);
    if (result == -ENOMEM || result == -E2BIG)
        CHECK_MESSAGE("limit");
    else if (result == -ENOEXEC || result == -ENOTSUP || result == -ENOENT || result == -EEXIST ||
             result == -ERANGE)
        CHECK_MESSAGE("victim.o");
    else
        CHECK_OK(result);
    jitmem_engine_free(engine);
    return result == 0;
}

static size_t truncations_that_link(const char *name)
{
    const jitmem_input whole = fixture(name);
    CHECK(links(guarded_copy(whole.data, whole.size), whole.size));
    size_t count = 0;
    for (size_t size = 0; size < whole.size; size++) {
        test_context("the first %zu bytes of %s", size, name);
        count += links(guarded_copy(whole.data, size), size);
    }
    finish(NULL);
    return count;
}

static void every_truncation_of_an_object_is_refused(void)
{
    CHECK_SIZE(truncations_that_link("parts.o"), 0);
}

/* What is left may be an archive in its own right: the magic, the index, the names, each member. */
static void a_truncated_archive_links_only_if_it_ends_with_a_member(void)
{
    CHECK_AT_MOST(truncations_that_link("library.a"), 5);
}

static jitmem_input with_compact_relocations(const unsigned char *list, size_t size)
{
    static const char code[8];
    const uint16_t section =
        ADD_SECTION(code, .type = JM_SHT_PROGBITS, .flags = CODE_FLAGS, .size = sizeof code);
    ADD_SYMBOL(.section = section);
    ADD_SECTION(list, .name = add_string(".crel.text"), .type = JM_SHT_CREL, .size = size,
                .info = section);
    return end_object();
}

static void compact_relocations_must_be_whole(void)
{
    /* One entry with addends. At offset 4 it sets the symbol, the type in two bytes, and 0. */
    unsigned char list[] = {1 << 3 | 4,       4 << 3 | 7, 1, (DISTANCE_32 | 0x80) & 0xff,
                            DISTANCE_32 >> 7, 0};
    CHECK_OK(link_result(with_compact_relocations(list, sizeof list)));
    for (size_t size = 1; size < sizeof list; size++) {
        test_context("the first %zu bytes", size);
        CHECK_RESULT(link_result(with_compact_relocations(list, size)), -ENOEXEC);
        CHECK_MESSAGE("built", ".crel.text", "CREL");
    }
    test_context("without addends");
    list[0] = 1 << 3;
    CHECK_RESULT(link_result(with_compact_relocations(list, sizeof list)), -ENOEXEC);
    CHECK_MESSAGE("built", ".crel.text", "CREL");
}

static void mutate(unsigned char *data, size_t size, uint64_t *seed)
{
    static const unsigned char edges[] = {0, 1, 0x7f, 0x80, 0xff};
    const size_t at = random_below(seed, size);
    switch (random_below(seed, 4)) {
    case 0:
        data[at] ^= (unsigned char)(1U << random_below(seed, 8));
        break;
    case 1: /* most indexes and types are small numbers in aligned fields */
        data[at / 4 * 4] = (unsigned char)random_below(seed, 48);
        break;
    case 2:
        data[at] = (unsigned char)random_below(seed, 256);
        break;
    default:
        memset(data + at, edges[random_below(seed, COUNT(edges))], size - at < 8 ? size - at : 8);
    }
}

static void sweep(const char *name)
{
    const jitmem_input whole = fixture(name);
    use_mapper(NEW_MAPPER(.limit = 16 * MIB));
    uint64_t seed = 1 + test_variant_value();
    size_t linked = 0;
    const size_t mutants = affordable(MUTANTS);
    for (size_t mutant = 0; mutant < mutants; mutant++) {
        test_context("mutant %zu of %s", mutant, name);
        unsigned char *data = guarded_copy(whole.data, whole.size);
        for (size_t changes = 1 + random_below(&seed, 4); changes > 0; changes--)
            mutate(data, whole.size, &seed);
        linked += links(data, whole.size);
    }
    /* A sweep with only one outcome would have tested little. */
    CHECK_AT_LEAST(linked, mutants / 20);
    CHECK_AT_MOST(linked, mutants - mutants / 20);
    finish(NULL);
}

static void mutants_of_c_objects(void)
{
    static const char *const names[] = {"parts.o", "near.o", "tls.o", "order.o", "ifunc.o"};
    for (size_t i = 0; i < COUNT(names); i++)
        sweep(names[i]);
}

static void mutants_of_a_cxx_object(void)
{
    sweep("exceptions.o");
}

static void mutants_of_an_archive(void)
{
    sweep("library.a");
}

static const test_case cases[] = {
    CASE(every_truncation_of_an_object_is_refused),
    CASE(a_truncated_archive_links_only_if_it_ends_with_a_member),
    CASE(compact_relocations_must_be_whole),
    CASE(mutants_of_c_objects),
    CASE(mutants_of_a_cxx_object),
    CASE(mutants_of_an_archive),
};

TEST_MAIN(cases, VARIANTS(placements), .ignores_backend = true)
