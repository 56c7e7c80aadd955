/*
 * Whatever a file claims, it is refused or costs memory and time in proportion to its size. Each
 * load runs under caps that work in proportion to the claim, or to the size squared, would pass.
 */
#include "lib/objects.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MANY = 50000, CPU_SECONDS = 3, COST_PER_BYTE = 32 };

#define GIB ((size_t)1 << 30)

static size_t peak_memory(void)
{
    struct rusage usage;
    CHECK_SYSTEM(getrusage(RUSAGE_SELF, &usage));
    return (size_t)usage.ru_maxrss * KIB;
}

/* addresses is how many the image may take, which is no measure of memory. */
static void check_load(jitmem_input input, jitmem_engine_options options, size_t addresses,
                       int expected)
{
    const bool is_plain = !is_sanitized() && !is_emulated(); /* else the costs are not all ours */
    const size_t allowance = 8 * MIB + COST_PER_BYTE * input.size;
    disable_huge_pages(); /* of 32 MiB where pages have 16 KiB */
    const size_t peak = peak_memory(), cost = memory_cost();
    const rlim_t old_time =
        set_limit(RLIMIT_CPU, (rlim_t)CPU_SECONDS * (is_plain && !is_slow() ? 1 : 20));
    const rlim_t old_space =
        is_plain ? set_limit(RLIMIT_AS, mapping_bytes("") + 64 * MIB + allowance + addresses) : 0;
    jitmem_engine *engine = NULL;
    CHECK_RESULT(try_inputs(&input, 1, options, &engine), expected);
    set_limit(RLIMIT_CPU, old_time);
    if (is_plain)
        set_limit(RLIMIT_AS, old_space);
    if (is_plain && system_has(EXACT_RSS)) {
        CHECK_AT_MOST(peak_memory(), peak + allowance);
        CHECK_AT_MOST(memory_cost(), cost + allowance);
    }
    finish(engine);
}

static void check_cheap(jitmem_input input, int expected)
{
    check_load(input, OPTIONS(.flags = 0), 0, expected);
}

static void huge_counts(void)
{
    jm_elf_header *header = (jm_elf_header *)spoilt_bytes;
    start_from("tiny.o");
    header->section_count = 0;
    spoilt_sections()[0].size = UINT32_MAX;
    check_cheap(spoilt, -ENOEXEC);
    static const char *const tables[] = {".symtab", ".strtab", ".rela.text", ".eh_frame"};
    for (size_t i = 0; i < COUNT(tables); i++) {
        start_from("parts.o");
        section_named(tables[i])->size = sizeof(jm_elf_symbol) << 25;
        check_cheap(spoilt, -ENOEXEC);
    }
    start_from("parts.o");
    section_named(".symtab")->info = UINT32_MAX;
    check_cheap(spoilt, -ENOEXEC);
}

static void huge_counts_in_archives(void)
{
    add_member("/", "\x7f\xff\xff\xff", 4);
    check_cheap(end_archive(), -ENOEXEC);
    start_from("provider.a");
    memset(spoilt_bytes + strlen("!<arch>\n") + 48, '9', 10); /* the size of a member */
    check_cheap(spoilt, -ENOEXEC);
}

static const uint32_t kinds[] = {JM_SHF_ALLOC | JM_SHF_WRITE, JM_SHF_ALLOC, CODE_FLAGS,
                                 JM_SHF_ALLOC | JM_SHF_WRITE | JM_SHF_TLS};

static void check_spacious(uint32_t flags)
{
    if (flags == CODE_FLAGS)
        check_cheap(end_object(), -E2BIG);
    else
        check_load(end_object(), OPTIONS(.flags = 0), GIB, 0);
}

static void zeros_of_every_kind(void)
{
    for (size_t i = 0; i < COUNT(kinds); i++) {
        test_context("flags %#x", kinds[i]);
        ADD_SECTION(NULL, .type = JM_SHT_NOBITS, .flags = kinds[i], .size = GIB);
        check_spacious(kinds[i]);
        for (size_t count = 0; count < 2; count++)
            ADD_SECTION(NULL, .type = JM_SHT_NOBITS, .flags = kinds[i], .size = GIB);
        check_cheap(end_object(), -E2BIG);
    }
    ADD_SYMBOL(.name = add_string("common"), .info = GLOBAL, .section = JM_SHN_COMMON, .size = GIB);
    check_spacious(JM_SHF_WRITE);
}

static void gaps_of_every_kind(void)
{
    for (size_t i = 0; i < COUNT(kinds); i++) {
        test_context("flags %#x", kinds[i]);
        for (size_t count = 0; count < 2; count++)
            ADD_SECTION("x", .type = JM_SHT_PROGBITS, .flags = kinds[i], .size = 1,
                        .alignment = GIB / 4);
        check_spacious(kinds[i]);
    }
}

static void tables_that_share_their_bytes(void)
{
    static const uint32_t types[] = {JM_SHT_PROGBITS, JM_SHT_RELA, JM_SHT_GROUP, JM_SHT_INIT_ARRAY};
    static char zeros[sizeof(jm_elf_relocation) * MANY];
    for (size_t i = 0; i < COUNT(types); i++) {
        test_context("type %u", types[i]);
        const uint16_t first = ADD_SECTION(zeros, .type = JM_SHT_PROGBITS, .flags = JM_SHF_ALLOC,
                                           .size = sizeof zeros);
        for (size_t count = 0; count < 1000; count++)
            ADD_SECTION(NULL, .type = types[i], .flags = JM_SHF_ALLOC, .size = sizeof zeros,
                        .offset = sizeof(jm_elf_header), .info = first);
        check_cheap(end_object(), -ENOEXEC);
        CHECK_MESSAGE("does not fit");
    }
}

/* The start, and then zeros as digits. */
static const char *long_name(const char *start)
{
    static char name[4 * MIB];
    memset(name, '0', sizeof name - 1);
    return memcpy(name, start, strlen(start)); // NOLINT(bugprone-not-null-terminated-result)
}

static void one_long_name_for_many_symbols(void)
{
    const uint32_t name = add_string(long_name(""));
    for (uint32_t i = 0; i < MANY; i++)
        ADD_SYMBOL(.name = name + i, .info = GLOBAL, .section = JM_SHN_ABS);
    check_cheap(end_object(), -E2BIG);
    CHECK_MESSAGE("names", "limit");
}

static void one_long_name_for_many_groups(void)
{
    const uint32_t comdat = JM_GRP_COMDAT, symbol = ADD_SYMBOL(.name = add_string(long_name("")));
    for (size_t i = 0; i < MANY; i++)
        ADD_SECTION(&comdat, .type = JM_SHT_GROUP, .size = sizeof comdat, .info = symbol);
    check_cheap(end_object(), -E2BIG);
}

static void check_sections_named(const char *start, int expected)
{
    const uint32_t name = add_string(long_name(start));
    for (size_t i = 0; i < MANY; i++)
        ADD_SECTION(NULL, .name = name, .type = JM_SHT_PROGBITS, .flags = JM_SHF_ALLOC);
    check_cheap(end_object(), expected);
}

static void one_long_name_for_many_sections(void)
{
    check_sections_named("identifier", -E2BIG);
    check_sections_named(".init_array.", 0);
}

/* A profiler is given one name for an address, so they are all compared. */
static void one_long_name_for_many_local_functions(void)
{
    const uint32_t name = add_string(long_name(""));
    const uint16_t code =
        ADD_SECTION("code", .type = JM_SHT_PROGBITS, .flags = CODE_FLAGS, .size = 4);
    for (uint32_t i = 0; i < MANY; i++)
        ADD_SYMBOL(.name = name + i, .info = JM_STT_FUNC, .section = code);
    check_load(end_object(), OPTIONS(.flags = JITMEM_TOOL_PERFMAP), 0, 0);
    char path[64];
    (void)snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)getpid());
    CHECK_SYSTEM(unlink(path));
}

static void one_long_name_for_many_members(void)
{
    add_member("//", long_name(""), strlen(long_name("")));
    const jitmem_input empty = end_object();
    for (size_t i = 0; i < MANY; i++)
        add_member("/0", i % 2 ? empty.data : "", i % 2 ? empty.size : 0);
    check_cheap(end_archive(), 0);
}

/* With any seed, jm_hash cannot tell these three flips in a pair of words from none. */
static void many_names_with_one_hash(void)
{
    enum { PAIRS = 15, PAIR = 16 };
    for (size_t i = 0; i < (size_t)1 << PAIRS; i++) {
        char name[PAIRS * PAIR + 1] = "";
        memset(name, 'a', sizeof name - 1);
        for (size_t pair = 0; pair < PAIRS; pair++)
            if (i >> pair & 1)
                name[pair * PAIR + 7] = name[pair * PAIR + 11] = name[pair * PAIR + 15] = '\xe1';
        ADD_SYMBOL(.name = add_string(name), .info = GLOBAL, .section = JM_SHN_ABS);
    }
    check_cheap(end_object(), -E2BIG);
}

/* Each needs the one before it, so each takes a pass of its own over the archive. */
static void members_in_the_worst_order(void)
{
    char name[32] = "first";
    for (size_t i = 0; i < MANY; i++) {
        if (i > 0)
            ADD_SYMBOL(.name = add_string(name), .info = GLOBAL);
        (void)snprintf(name, sizeof name, "link%zu", i);
        ADD_SYMBOL(.name = add_string(name), .info = GLOBAL, .section = JM_SHN_ABS);
        if (i == 0 || i == MANY - 1) /* shows that the first was reached */
            ADD_SYMBOL(.name = add_string("twice"), .info = GLOBAL, .section = JM_SHN_ABS,
                       .value = (uint32_t)i);
        const jitmem_input member = end_object();
        add_member("member.o/", member.data, member.size);
    }
    const char *const required[] = {name};
    check_load(end_archive(), OPTIONS(REQUIRED(required)), 0, -EEXIST);
}

static const test_case cases[] = {
    CASE(huge_counts),
    CASE(huge_counts_in_archives),
    CASE(zeros_of_every_kind),
    CASE(gaps_of_every_kind),
    CASE(tables_that_share_their_bytes),
    CASE(one_long_name_for_many_symbols),
    CASE(one_long_name_for_many_groups),
    CASE(one_long_name_for_many_sections),
    CASE(one_long_name_for_many_local_functions),
    CASE(one_long_name_for_many_members),
    CASE(many_names_with_one_hash),
    CASE(members_in_the_worst_order),
};

TEST_MAIN(cases)
