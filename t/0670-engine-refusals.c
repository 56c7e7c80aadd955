/* Each kind of bad input gets its own error, with the input, the section and the symbol. */
#include "lib/objects.h"

#include <string.h>

enum { EXECUTABLE = 2, UNKNOWN_RELOCATION = 0x7777 };

static jm_elf_header *const header = (jm_elf_header *)spoilt_bytes;

/* Starts from parts.o, whose code refers to nothing but "variable". */
static jm_elf_relocation *fresh_relocation(void)
{
    start_from("parts.o");
    jm_elf_relocation *first =
        (jm_elf_relocation *)(spoilt_bytes + section_named(".rela.text")->offset);
#ifdef __riscv /* where the second depends on the first */
    first->offset += 2;
    CHECK_REFUSED(-ENOEXEC, "no high half");
    first->offset -= 2;
    first[1].info = 0;
#endif
    return first;
}

static void something_else_altogether(void)
{
    start_from("tiny.o");
    spoilt.size = 0;
    CHECK_REFUSED(-ENOEXEC, "empty");
    spoilt = (jitmem_input){"spoilt.o", "int main;\n", 10};
    CHECK_REFUSED(-ENOEXEC, "not an ELF object");
    spoilt.name = NULL;
    CHECK_RESULT(link_result(spoilt), -ENOEXEC);
    CHECK_MESSAGE("input 0");
}

static void a_truncated_file(void)
{
    start_from("tiny.o");
    spoilt.size /= 2;
    CHECK_REFUSED(-ENOEXEC, "truncated");
    start_from("library.a");
    spoilt.size -= 10;
    CHECK_REFUSED(-ENOEXEC, "truncated");
}

static void another_architecture(void)
{
    start_from("tiny.o");
    header->machine = JM_EM_386;
    CHECK_REFUSED(-ENOEXEC, "architecture", "32-bit x86");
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
    spoilt = (jitmem_input){"spoilt.o", "BC\xc0\xde\x35\x14", 6};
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

static void static_tls_with_a_large_alignment(void)
{
    check_fixture_refused("overaligned-tls.o", -ENOTSUP, "-fPIC");
    CHECK_MESSAGE("static TLS", "8192");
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
    section_named(".text")->flags |= JM_SHF_WRITE;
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
    relocation->offset = section_named(".text")->size - 1;
    CHECK_REFUSED(-ENOEXEC, ".text", "variable", "outside");
    fresh_relocation()->offset = UINTPTR_MAX - 1;
    CHECK_REFUSED(-ENOEXEC, ".text", "variable", "outside");
    fresh_relocation()->addend = (int64_t)1 << 40;
    CHECK_REFUSED(-ERANGE, ".text", "variable", "-fPIC");
}

static void bad_symbols(void)
{
    start_from("tiny.o");
    symbol_named("answer")->section = header->section_count;
    CHECK_REFUSED(-ENOEXEC, "answer");
    start_from("tiny.o");
    symbol_named("answer")->value = section_named(".text")->size + 1;
    CHECK_REFUSED(-ENOEXEC, "answer", ".text");
    start_from("tiny.o");
    symbol_named("answer")->name = UINT32_MAX;
    CHECK_REFUSED(-ENOEXEC, "name");
}

static void bad_sections(void)
{
    start_from("tiny.o");
    section_named(".text")->alignment = 24;
    CHECK_REFUSED(-ENOEXEC, ".text", "alignment");
    start_from("tiny.o");
    spoilt_bytes[section_named(".eh_frame")->offset + 2] = 1;
    CHECK_REFUSED(-ENOEXEC, ".eh_frame");
    start_from("tiny.o");
    section_named(".text")->offset = UINTPTR_MAX - 1;
    CHECK_REFUSED(-ENOEXEC, "damaged", ".text");
}

static void huge_counts(void)
{
    start_from("tiny.o");
    header->section_count = 0xfeff;
    CHECK_REFUSED(-ENOEXEC, "sections");
    header->section_count = 0;
    spoilt_sections()[0].size =
        SIZE_MAX / sizeof *spoilt_sections() + 1; /* in bytes, this wraps around to 0 */
    CHECK_REFUSED(-ENOEXEC, "sections");
    static const char *const tables[] = {".symtab", ".strtab", ".rela.text", ".text"};
    for (size_t i = 0; i < COUNT(tables); i++) {
        start_from("parts.o");
        section_named(tables[i])->size = sizeof(jm_elf_symbol) << 20 << 10;
        CHECK_REFUSED(-ENOEXEC, "damaged");
    }
    start_from("provider.a");
    memset(spoilt_bytes + strlen("!<arch>\n") + 48, '9', 10);
    CHECK_REFUSED(-ENOEXEC, "damaged");
}

static void huge_sizes(void)
{
    static const uint64_t sizes[] = {((uint64_t)1 << 31) + 1, (uint64_t)1 << 40, UINT64_MAX};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        test_context("%ju bytes", (uintmax_t)sizes[i]);
        start_from("parts.o");
        section_named(".bss")->size = sizes[i];
        CHECK_REFUSED(-E2BIG, ".bss", "2 GiB");
        start_from("parts.o");
        symbol_named("common")->size = sizes[i];
        CHECK_REFUSED(-E2BIG, "common", "2 GiB");
        start_from("tls.o");
        section_named(".tbss")->size = sizes[i];
        CHECK_REFUSED(-E2BIG, ".tbss", "2 GiB");
    }
    start_from("parts.o");
    section_named(".data")->alignment = (uint64_t)1 << 31;
    CHECK_REFUSED(-E2BIG, ".data", "1 GiB");
}

static const test_case cases[] = {
    CASE(something_else_altogether),
    CASE(a_truncated_file),
    CASE(another_architecture),
    CASE(an_executable),
    CASE(a_shared_library),
    CASE(bitcode),
    CASE(a_thin_archive),
    CASE(an_executable_stack),
    CASE(static_tls_with_a_large_alignment),
    CASE(a_duplicate_symbol),
    CASE(a_writable_and_executable_section),
    CASE(bad_relocations),
    CASE(bad_symbols),
    CASE(bad_sections),
    CASE(huge_counts),
    CASE(huge_sizes),
};

TEST_MAIN(cases, .ignores_backend = true)
