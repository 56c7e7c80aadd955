/* No unwind table that the engine accepts can upset the unwinding of other code. */
#include "lib/objects.h"

#include <string.h>
#ifdef __GLIBC__
#include <execinfo.h>
#endif

enum { CODE_BYTES = 16 };

#ifdef __aarch64__
enum { ADDED_CODE_BYTES = 256 }; /* at most, for veneers */
#else
enum { ADDED_CODE_BYTES = 0 };
#endif

/* A CIE and an FDE, as assemblers write them. */
typedef struct frames {
    uint32_t length, zero;
    uint8_t version;
    char augmentation[5];
    uint8_t code_unit, data_unit, return_register, data_size;
    uint8_t personality_encoding, personality[4], handlers_encoding, encoding, padding[3];

    uint32_t function_length, distance, start, size;
    uint8_t function_data_size, handlers[4], function_padding[3];
} frames;

static frames table;
static jm_elf_relocation relocation;
static uint32_t covered_flags;

static void reset(void)
{
    table = (frames){.length = offsetof(frames, function_length) - sizeof table.length,
                     .version = 1,
                     .augmentation = "zPLR",
                     .code_unit = 1,
                     .data_size = 7,
                     .personality_encoding = 0x9b,
                     .handlers_encoding = 0x1b,
                     .encoding = 0x1b,
                     .function_length = sizeof table - offsetof(frames, distance),
                     .distance = offsetof(frames, distance),
                     .size = CODE_BYTES,
                     .function_data_size = sizeof table.handlers};
    relocation = (jm_elf_relocation){offsetof(frames, start), (uint64_t)1 << 32 | DISTANCE_32, 0};
    covered_flags = CODE_FLAGS;
}

static jitmem_input build(void)
{
    static const char code[CODE_BYTES];
    ADD_SYMBOL(.section = ADD_SECTION(code, .type = JM_SHT_PROGBITS, .flags = covered_flags,
                                      .size = sizeof code));
    const uint16_t section =
        ADD_SECTION(&table, .name = add_string(".eh_frame"), .type = JM_SHT_PROGBITS,
                    .flags = JM_SHF_ALLOC, .size = sizeof table);
    ADD_SECTION(&relocation, .type = JM_SHT_RELA, .size = sizeof relocation, .info = section);
    return end_object();
}

#define CHECK_ACCEPTED_WITH(change) (reset(), (change), CHECK_OK(link_result(build())))
#define CHECK_REFUSED_WITH(change, reason)                                                         \
    (reset(), (change), CHECK_RESULT(link_result(build()), -ENOEXEC),                              \
     CHECK_MESSAGE("built", ".eh_frame+0x", reason))

static void sound_entries_are_accepted(void)
{
    CHECK_ACCEPTED_WITH(table.version = 1);
    CHECK_ACCEPTED_WITH(table.version = 3);
    CHECK_ACCEPTED_WITH(table.handlers_encoding = 0xff);
    CHECK_ACCEPTED_WITH(table.size = 0);
    CHECK_ACCEPTED_WITH(covered_flags = JM_SHF_ALLOC); /* a template of code, kept as data */
    CHECK_ACCEPTED_WITH(covered_flags = 0);            /* not loaded */
}

/* It has two more bytes, which take the place of padding here. */
static void use_version_4(uint8_t address_size, uint8_t segment_size)
{
    unsigned char *rest = (unsigned char *)&table + offsetof(frames, code_unit);
    memmove(rest + 2, rest, offsetof(frames, padding) - offsetof(frames, code_unit));
    table.version = 4;
    rest[0] = address_size;
    rest[1] = segment_size;
}

static void a_cie_of_version_4_must_suit_the_host(void)
{
    CHECK_ACCEPTED_WITH(use_version_4(sizeof(void *), 0));
    CHECK_REFUSED_WITH(use_version_4(sizeof(void *) / 2, 0), "CIE");
    CHECK_REFUSED_WITH(use_version_4(sizeof(void *), 2), "CIE");
}

static void entries_must_be_whole(void)
{
    CHECK_REFUSED_WITH(table.length = UINT32_MAX, "not whole");
    CHECK_REFUSED_WITH(table.function_length++, "not whole");
    CHECK_REFUSED_WITH(table.function_length = 8, "not whole");
    CHECK_REFUSED_WITH(table.function_data_size = 0x7f, "not whole");
    CHECK_REFUSED_WITH(relocation.offset = 0, "not whole");
}

static void an_fde_must_point_at_a_cie(void)
{
    CHECK_REFUSED_WITH(table.distance++, "CIE");
    CHECK_REFUSED_WITH(table.distance -= 4, "CIE");
    CHECK_REFUSED_WITH(table.distance = 4, "CIE");
    CHECK_REFUSED_WITH(table.distance = 1, "CIE");
    CHECK_REFUSED_WITH(relocation.offset = offsetof(frames, distance), "CIE");
}

static void a_cie_must_have_a_known_form(void)
{
    CHECK_REFUSED_WITH(table.version = 2, "CIE");
    CHECK_REFUSED_WITH(table.augmentation[0] = 'e', "CIE");
    CHECK_REFUSED_WITH(table.augmentation[2] = 'S', "CIE");
    CHECK_REFUSED_WITH(table.augmentation[4] = 'R', "CIE");
    CHECK_REFUSED_WITH(memset(&table.code_unit, 0x80, 14), "CIE");
    CHECK_REFUSED_WITH(table.data_size = 6, "CIE");
    CHECK_REFUSED_WITH(table.data_size = 11, "CIE");
    CHECK_REFUSED_WITH(table.personality_encoding = 0x0f, "CIE");
    CHECK_REFUSED_WITH(table.handlers_encoding = 0x7b, "CIE");
    CHECK_REFUSED_WITH(table.encoding = 0x9b, "CIE");
    CHECK_REFUSED_WITH(table.encoding = 0x11, "CIE");
    CHECK_REFUSED_WITH(table.encoding = 0xff, "CIE");
}

static void an_fde_may_cover_only_its_own_image(void)
{
    CHECK_REFUSED_WITH(table.size = CODE_BYTES + ADDED_CODE_BYTES + 1, "outside the image");
    CHECK_REFUSED_WITH(table.size = UINT32_MAX, "outside the image");
    CHECK_REFUSED_WITH(relocation.addend = -1, "outside the image");
    CHECK_REFUSED_WITH(table.encoding = 0x0b, "outside the image");
}

static void tables_that_are_not_registered_need_not_be_sound(void)
{
    reset();
    table.version = 2;
    const jitmem_input input = build();
    jitmem_engine *engine = NULL;
    CHECK_OK(try_inputs(&input, 1, OPTIONS(.flags = JITMEM_ENGINE_NO_UNWIND), &engine));
    finish(engine);
}

static int count_frames(void)
{
#ifdef __GLIBC__
    void *addresses[64];
    return backtrace(addresses, COUNT(addresses));
#else
    test_skip("this C library has no backtrace");
#endif
}

/* The fixture has no constructors, so loading it registers its table and runs nothing. */
static void the_host_unwinds_whatever_byte_of_a_table_is_changed(void)
{
    static const unsigned char values[] = {0, 1, 0x0c, 0x50, 0x7f, 0x9b, 0xff};
    const jitmem_resolver resolvers[] = {{resolve_anything, &table}};
    const int expected = count_frames();
    start_from("exceptions.o");
    const jm_elf_section section = *section_named(".eh_frame");
    size_t loaded = 0;
    for (size_t i = 0; i < section.size * COUNT(values); i++) {
        test_context("byte %zu is %#x", i / COUNT(values), values[i % COUNT(values)]);
        start_from("exceptions.o");
        spoilt_bytes[section.offset + i / COUNT(values)] = values[i % COUNT(values)];
        jitmem_engine *engine = NULL;
        loaded += try_inputs(&spoilt, 1, OPTIONS(RESOLVERS(resolvers)), &engine) == 0;
        CHECK_INT(count_frames(), expected);
        jitmem_engine_free(engine);
    }
    CHECK_AT_LEAST(loaded, section.size);
    finish(NULL);
}

static const test_case cases[] = {
    CASE(sound_entries_are_accepted),
    CASE(a_cie_of_version_4_must_suit_the_host),
    CASE(entries_must_be_whole),
    CASE(an_fde_must_point_at_a_cie),
    CASE(a_cie_must_have_a_known_form),
    CASE(an_fde_may_cover_only_its_own_image),
    CASE(tables_that_are_not_registered_need_not_be_sound),
    CASE(the_host_unwinds_whatever_byte_of_a_table_is_changed),
};

TEST_MAIN(cases, VARIANTS(placements), .ignores_backend = true)
