/* Each kind of bad input gets its own error, with the input, the section and the symbol. */
#include "lib/engines.h"

#include "os/elf.h"

#include <string.h>

enum { EXECUTABLE = 2, UNKNOWN_RELOCATION = 0x7777 };

/* The object that a case spoils. */
static unsigned char bytes[32 * KIB];
static jitmem_input input;
static jm_elf_header *const header = (jm_elf_header *)bytes;

static void start_from(const char *name)
{
    const jitmem_input original = fixture(name);
    CHECK_AT_MOST(original.size, sizeof bytes);
    input = (jitmem_input){"spoilt.o", memcpy(bytes, original.data, original.size), original.size};
}

static jm_elf_section *sections(void)
{
    return (jm_elf_section *)(bytes + header->sections_offset);
}

static const char *string_at(size_t section, size_t offset)
{
    return (const char *)bytes + sections()[section].offset + offset;
}

static jm_elf_section *section(const char *name)
{
    for (size_t i = 0; i < header->section_count; i++)
        if (strcmp(string_at(header->names_section, sections()[i].name), name) == 0)
            return &sections()[i];
    FAIL("there is no section %s", name);
}

static jm_elf_symbol *symbol(const char *name)
{
    const jm_elf_section *table = section(".symtab");
    jm_elf_symbol *symbols = (jm_elf_symbol *)(bytes + table->offset);
    for (size_t i = 0; i < table->size / sizeof *symbols; i++)
        if (strcmp(string_at(table->link, symbols[i].name), name) == 0)
            return &symbols[i];
    FAIL("there is no symbol %s", name);
}

/* Starts from parts.o, whose code refers to nothing but "variable". */
static jm_elf_relocation *fresh_relocation(void)
{
    start_from("parts.o");
    return (jm_elf_relocation *)(bytes + section(".rela.text")->offset);
}

static int refusal(void)
{
    jitmem_engine *engine = NULL;
    const int result = try_inputs(&input, 1, OPTIONS(.flags = JITMEM_ENGINE_LINK_ONLY), &engine);
    finish(engine);
    return result;
}

#define CHECK_REFUSED(error, ...)                                                                  \
    (CHECK_RESULT(refusal(), error), CHECK_MESSAGE("spoilt.o", __VA_ARGS__))

static void something_else_altogether(void)
{
    start_from("tiny.o");
    input.size = 0;
    CHECK_REFUSED(-ENOEXEC, "empty");
    input = (jitmem_input){"spoilt.o", "int main;\n", 10};
    CHECK_REFUSED(-ENOEXEC, "not an ELF object");
    input.name = NULL;
    CHECK_RESULT(refusal(), -ENOEXEC);
    CHECK_MESSAGE("input 0");
}

static void a_truncated_file(void)
{
    start_from("tiny.o");
    input.size /= 2;
    CHECK_REFUSED(-ENOEXEC, "truncated");
    start_from("library.a");
    input.size -= 10;
    CHECK_REFUSED(-ENOEXEC, "truncated");
}

/* Only the index can tell that there were more members. */
static void an_archive_truncated_between_members(void)
{
    const size_t member_header = 60;
    start_from("library.a");
    input.size -= member_header + fixture("packed.o").size;
    CHECK_REFUSED(-ENOEXEC, "truncated");
}

static void another_architecture(void)
{
    start_from("tiny.o");
    header->machine = JM_EM_RISCV;
    CHECK_REFUSED(-ENOEXEC, "architecture", "riscv");
    start_from("tiny.o");
    header->word_class = 1;
    CHECK_REFUSED(-ENOEXEC, "architecture");
    start_from("tiny.o");
    header->byte_order = 2;
    CHECK_REFUSED(-ENOEXEC, "architecture");
}

static void an_executable(void)
{
    start_from("tiny.o");
    header->type = EXECUTABLE;
    CHECK_REFUSED(-ENOEXEC, "executable");
}

static void check_fixture_refused(const char *name, int error, const char *reason)
{
    CHECK_RESULT(LOAD_RESULT(name, .flags = 0), error);
    CHECK_MESSAGE(name, reason);
    finish(NULL);
}

static void a_shared_library(void)
{
    check_fixture_refused("order.so", -ENOEXEC, "shared library");
}

static void bitcode(void)
{
    start_from("tiny.o");
    input = (jitmem_input){"spoilt.o", "BC\xc0\xde\x35\x14", 6};
    CHECK_REFUSED(-ENOEXEC, "bitcode", "-flto");
    check_fixture_refused("lto.o", -ENOEXEC, "-flto");
}

static void a_thin_archive(void)
{
    check_fixture_refused("thin.a", -ENOEXEC, "thin archive");
}

static void an_executable_stack(void)
{
    check_fixture_refused("executable-stack.o", -ENOTSUP, "executable stack");
}

static void thread_locals_of_an_executable(void)
{
    check_fixture_refused("static-tls.o", -ENOTSUP, "-fPIC");
    CHECK_MESSAGE(".text", "against");
}

static void a_duplicate_symbol(void)
{
    CHECK_RESULT(LOAD_RESULT("provider.o library.a", .flags = JITMEM_ENGINE_WHOLE_ARCHIVES),
                 -EEXIST);
    CHECK_MESSAGE("imported", "provider.o", "library.a(a-member-with-a-long-name.o)");
    finish(NULL);
}

static void a_writable_and_executable_section(void)
{
    start_from("tiny.o");
    section(".text")->flags |= JM_SHF_WRITE;
    CHECK_REFUSED(-ENOTSUP, ".text", "writable and executable");
}

static void bad_relocations(void)
{
    jm_elf_relocation *relocation = fresh_relocation();
    relocation->info = relocation->info >> 32 << 32 | UNKNOWN_RELOCATION;
    CHECK_REFUSED(-ENOTSUP, ".text", "variable", "30583");
    fresh_relocation()->info |= (uint64_t)1 << 62;
    CHECK_REFUSED(-ENOEXEC, ".text", "symbol");
    relocation = fresh_relocation();
    relocation->offset = section(".text")->size - 1;
    CHECK_REFUSED(-ENOEXEC, ".text", "variable", "outside");
    fresh_relocation()->offset = UINTPTR_MAX - 1;
    CHECK_REFUSED(-ENOEXEC, ".text", "variable", "outside");
    fresh_relocation()->addend = (int64_t)1 << 40;
    CHECK_REFUSED(-ERANGE, ".text", "variable", "-fPIC");
}

static void bad_symbols(void)
{
    start_from("tiny.o");
    symbol("answer")->section = header->section_count;
    CHECK_REFUSED(-ENOEXEC, "answer");
    start_from("tiny.o");
    symbol("answer")->value = section(".text")->size + 1;
    CHECK_REFUSED(-ENOEXEC, "answer", ".text");
    start_from("tiny.o");
    symbol("answer")->name = UINT32_MAX;
    CHECK_REFUSED(-ENOEXEC, "name");
}

static void bad_sections(void)
{
    start_from("tiny.o");
    section(".text")->alignment = 24;
    CHECK_REFUSED(-ENOEXEC, ".text", "alignment");
    start_from("tiny.o");
    bytes[section(".eh_frame")->offset + 2] = 1;
    CHECK_REFUSED(-ENOEXEC, ".eh_frame");
    start_from("tiny.o");
    section(".text")->offset = UINTPTR_MAX - 1;
    CHECK_REFUSED(-ENOEXEC, "damaged", ".text");
}

static void huge_counts(void)
{
    start_from("tiny.o");
    header->section_count = 0xfeff;
    CHECK_REFUSED(-ENOEXEC, "sections");
    header->section_count = 0;
    sections()[0].size = SIZE_MAX / sizeof *sections() + 1; /* in bytes, this wraps around to 0 */
    CHECK_REFUSED(-ENOEXEC, "sections");
    static const char *const tables[] = {".symtab", ".strtab", ".rela.text", ".text"};
    for (size_t i = 0; i < COUNT(tables); i++) {
        start_from("parts.o");
        section(tables[i])->size = sizeof(jm_elf_symbol) << 20 << 10;
        CHECK_REFUSED(-ENOEXEC, "damaged");
    }
    start_from("provider.a");
    memset(bytes + strlen("!<arch>\n") + 48, '9', 10);
    CHECK_REFUSED(-ENOEXEC, "damaged");
}

static void huge_sizes(void)
{
    static const uint64_t sizes[] = {((uint64_t)1 << 31) + 1, (uint64_t)1 << 40, UINT64_MAX};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        test_context("%ju bytes", (uintmax_t)sizes[i]);
        start_from("parts.o");
        section(".bss")->size = sizes[i];
        CHECK_REFUSED(-E2BIG, ".bss", "2 GiB");
        start_from("parts.o");
        symbol("common")->size = sizes[i];
        CHECK_REFUSED(-E2BIG, "common", "2 GiB");
        start_from("tls.o");
        section(".tbss")->size = sizes[i];
        CHECK_REFUSED(-E2BIG, ".tbss", "2 GiB");
    }
    start_from("parts.o");
    section(".data")->alignment = (uint64_t)1 << 31;
    CHECK_REFUSED(-E2BIG, ".data", "1 GiB");
}

static void a_large_claim_within_the_limits_costs_no_memory(void)
{
    start_from("parts.o");
    section(".bss")->size = 256 * MIB;
    const size_t before = memory_cost();
    jitmem_engine *engine = NULL;
    CHECK_OK(try_inputs(&input, 1, OPTIONS(.flags = 0), &engine));
    CHECK_INT(call(engine, "advance"), 101);
    CHECK_AT_MOST(memory_cost(), before + 16 * MIB);
    finish(engine);
}

static const test_case cases[] = {
    CASE(something_else_altogether),
    CASE(a_truncated_file),
    CASE(an_archive_truncated_between_members),
    CASE(another_architecture),
    CASE(an_executable),
    CASE(a_shared_library),
    CASE(bitcode),
    CASE(a_thin_archive),
    CASE(an_executable_stack),
    CASE(thread_locals_of_an_executable),
    CASE(a_duplicate_symbol),
    CASE(a_writable_and_executable_section),
    CASE(bad_relocations),
    CASE(bad_symbols),
    CASE(bad_sections),
    CASE(huge_counts),
    CASE(huge_sizes),
    CASE(a_large_claim_within_the_limits_costs_no_memory),
};

TEST_MAIN(cases, .ignores_backend = true)
