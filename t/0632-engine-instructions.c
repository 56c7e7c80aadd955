/*
 * Which x86-64 instructions move to a stub, and which fail the load. They are given as bytes, since
 * few assemblers know them all. t/0631 compares the usual ones with what they do in place.
 */
#include "lib/relocations.h"

#include <string.h>
#include <sys/mman.h>

#if defined __x86_64__ && defined __LP64__

enum { UNSIGNED_32 = 10, ADDRESS_32 = 11 }; /* R_X86_64_32 and R_X86_64_32S */

/* These four bytes stand for the field that refers to the variable "far". */
#define FAR "FAR!"
#define LOAD_FAR "\x48\x8b\x05" FAR /* mov far(%rip), %rax */
#define RETURN "\xc3"

typedef struct sample {
    const char *name;
    literal code;
} sample;

static uint64_t *far;
static jitmem_binding bindings[2];

/* The image has to lie near the second, which is 8 GiB from the first. */
static void map_variables(void)
{
    const size_t size = (size_t)16 << 30;
    fixture("tiny.o");
    char *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED);
    far = (void *)(start + size / 2);
    CHECK_SYSTEM(mprotect(far, PAGE, PROT_READ | PROT_WRITE));
    *far = 42;
    bindings[0] = (jitmem_binding){"far", far};
    bindings[1] = (jitmem_binding){"anchor", start + size - PAGE};
    CHECK_SYSTEM(munmap(start + size - 64 * MIB, 64 * MIB));
}

/* An object with the function "subject". label is the offset of a symbol in it, or 0. */
static jitmem_input object_with(literal code, uint32_t type, size_t label)
{
    const uint16_t text = add_code(code.bytes, code.size);
    const uint16_t data = add_data(".data", &(uint32_t){0}, sizeof(uint32_t));
    if (label)
        ADD_SYMBOL(.name = add_string("label"), .section = text, .value = label);
    ADD_SYMBOL(.name = add_string("subject"), .info = GLOBAL | JM_STT_FUNC, .section = text,
               .size = code.size);
    const uint32_t symbol = add_import("far");
    jm_elf_relocation entries[2];
    size_t count = 0;
    for (size_t at = 0; at + strlen(FAR) <= code.size; at++)
        if (memcmp(code.bytes + at, FAR, strlen(FAR)) == 0)
            entries[count++] = relocation_at(at, type, symbol, type == DISTANCE_32 ? -4 : 0);
    add_relocations(text, entries, count);
    entries[0] = relocation_at(0, DISTANCE_32, add_import("anchor"), 0);
    add_relocations(data, entries, 1);
    return end_object();
}

/* The function gets zeroed words, and the number 1. */
static uint64_t result_of(jitmem_input input)
{
    jitmem_engine *engine = load_inputs(&input, 1, OPTIONS(BINDINGS(bindings)));
    uint64_t (*subject)(uint64_t *, uint64_t) = (__typeof__(subject))address_of(engine, "subject");
    const uint64_t result = subject((uint64_t[2]){0}, 1);
    jitmem_engine_free(engine);
    return result;
}

static void check_refused(jitmem_input input)
{
    jitmem_engine *engine;
    CHECK_RESULT(try_inputs(&input, 1, OPTIONS(BINDINGS(bindings)), &engine), -ERANGE);
    CHECK_MESSAGE("cannot be moved", "-fPIC");
}

static void check_all_refused(const sample *samples, size_t count, uint32_t type)
{
    map_variables();
    for (size_t i = 0; i < count; i++) {
        test_context("%s", samples[i].name);
        check_refused(object_with(samples[i].code, type, 0));
    }
    finish(NULL);
}

/* A function that jumps over the sample, and then reads the variable. */
static jitmem_input object_that_skips(sample skipped)
{
    static const literal rest = LITERAL(LOAD_FAR RETURN);
    char code[64] = {'\xeb', (char)skipped.code.size};
    test_context("%s", skipped.name);
    memcpy(code + 2, skipped.code.bytes, skipped.code.size);
    memcpy(code + 2 + skipped.code.size, rest.bytes, rest.size);
    return object_with((literal){code, 2 + skipped.code.size + rest.size}, DISTANCE_32, 0);
}

/* The numbers are of sixes, which is no opcode, so a length that is too short shows too. */
static void rare_instructions_do_not_keep_their_neighbours_from_moving(void)
{
    static const sample samples[] = {
        {"ret $n", LITERAL("\xc2\6\6")},
        {"enter $n, $6", LITERAL("\xc8\6\6\6")},
        {"mov %gs:6(%rdi), %eax", LITERAL("\x65\x8b\x47\6")},
        {"mov 6(%edi), %eax", LITERAL("\x67\x8b\x47\6")},
        {"testb $6, %bl", LITERAL("\xf6\xc3\6")},
        {"vzeroupper", LITERAL("\xc5\xf8\x77")},
        {"vpshufd $6, %xmm0, %xmm0", LITERAL("\xc5\xf9\x70\xc0\6")},
        {"vmovups 6(%r8), %xmm0", LITERAL("\xc4\xc1\x78\x10\x40\6")},
        {"{evex} shld $6, %eax, %ebx", LITERAL("\x62\xf4\x7c\x08\x24\xc3\6")},
        {"{evex} shrd $6, %eax, %ebx", LITERAL("\x62\xf4\x7c\x08\x2c\xc3\6")},
        {"{evex} add far(%rip), %eax", LITERAL("\x62\xf4\x7c\x08\x03\x05" FAR)},
        {"add $6, %r16d", LITERAL("\xd5\x10\x83\xc0\6")},
        {"bt $6, %r16d", LITERAL("\xd5\x90\xba\xe0\6")}};
    map_variables();
    for (size_t i = 0; i < COUNT(samples); i++)
        CHECK_SIZE(result_of(object_that_skips(samples[i])), 42);
    finish(NULL);
}

static void nothing_moves_in_a_function_with_an_instruction_of_unsure_length(void)
{
    static const sample samples[] = {
        {"AMD's vprotb $1, %xmm0, %xmm0", LITERAL("\x8f\xe8\x78\xc0\xc0\1")},
        {"a jump with the prefix 66", LITERAL("\x66\xe9\0\0\0\0")},
        {"a move from an address of 32 bits", LITERAL("\x67\xa1\0\0\0\0\x90\x90\x90\x90")},
        {"VEX with map 4", LITERAL("\xc4\xe4\x78\x01\xc0")},
        {"VEX with map 8", LITERAL("\xc4\xe8\x78\x01\xc0")}};
    map_variables();
    for (size_t i = 0; i < COUNT(samples); i++)
        check_refused(object_that_skips(samples[i]));
    finish(NULL);
}

static void a_distance_that_a_register_cannot_replace_is_refused(void)
{
    static const sample samples[] = {
        {"mov %fs:far(%rip), %eax", LITERAL("\x64\x8b\x05" FAR)},
        {"mov %gs:far(%rip), %eax", LITERAL("\x65\x8b\x05" FAR)},
        {"mov far(%eip), %eax", LITERAL("\x67\x8b\x05" FAR)},
        {"REX.B, which would change the borrowed register", LITERAL("\x41\x8b\x05" FAR)},
        {"the same bit in VEX", LITERAL("\xc4\xc1\x78\x10\x05" FAR)},
        {"APX's like of it in EVEX", LITERAL("\x62\xf9\x7c\x48\x10\x05" FAR)},
        {"lcall *far(%rip)", LITERAL("\xff\x1d" FAR)},
        {"pushw far(%rip)", LITERAL("\x66\xff\x35" FAR)},
        {"mov %spl, far(%rip)", LITERAL("\x40\x88\x25" FAR)},
        {"andn far(%rip), %rsp, %rax", LITERAL("\xc4\xe2\xd8\xf2\x05" FAR)},
        {"mov far - .(%rdi), %eax", LITERAL("\x8b\x87" FAR)},
        {"mov $far - ., %eax", LITERAL("\xb8" FAR)},
        {"movl $far - ., 8(%rdi)", LITERAL("\xc7\x47\x08" FAR)},
        {"two that cannot move", LITERAL("\xb8" FAR "\xb8" FAR)},
        {"two distant operands", LITERAL("\xc7\x05" FAR FAR)},
        {"a table after the code", LITERAL(RETURN "\6\6\6\6\6\6\6\6\6\6\6\6\6\6\6\6\6\6" FAR)}};
    check_all_refused(samples, COUNT(samples), DISTANCE_32);
}

/* Each stores the address or adds it to a zero, and returns what it finds there. */
static void a_high_address_gets_whole_into_any_operand(void)
{
    static const sample samples[] = {
        {"add $far, %rax", LITERAL("\x31\xc0\x48\x05" FAR RETURN)},
        {"add $far, %r12", LITERAL("\x31\xc0\x49\x94\x49\x81\xc4" FAR "\x49\x94" RETURN)},
        {"movq $far, (%r12)",
         LITERAL("\x49\x87\xfc\x49\xc7\x04\x24" FAR "\x49\x87\xfc\x48\x8b\x07" RETURN)},
        {"movq $far, (%rdi,%rsi,8)", LITERAL("\x48\xc7\x04\xf7" FAR "\x48\x8b\x47\x08" RETURN)},
        {"movq $far, -8(%rsp)", LITERAL("\x48\xc7\x44\x24\xf8" FAR "\x48\x8b\x44\x24\xf8" RETURN)}};
    map_variables();
    for (size_t i = 0; i < COUNT(samples); i++) {
        test_context("%s", samples[i].name);
        CHECK_SIZE(result_of(object_with(samples[i].code, ADDRESS_32, 0)), (uintptr_t)far);
    }
    finish(NULL);
}

/* Code that is not position-independent has these, for example from clang -O0. */
static void an_operand_at_a_high_address_is_reached(void)
{
    static const struct {
        sample code;
        uint64_t result;
    } samples[] = {
        {{"mov far, %rax", LITERAL("\x48\x8b\x04\x25" FAR RETURN)}, 42},
        {{"mov far, %rsi", LITERAL("\x48\x8b\x34\x25" FAR "\x48\x96" RETURN)}, 42},
        {{"cmpq $42, far", LITERAL("\x31\xc0\x48\x83\x3c\x25" FAR "\x2a\x0f\x94\xc0" RETURN)}, 1},
        {{"push far", LITERAL("\xff\x34\x25" FAR "\x58" RETURN)}, 42},
        {{"mov far(,%rsi,8), %rax", LITERAL("\x48\x8b\x04\xf5" FAR RETURN)}, 7},
        {{"mov far(,%rsi,8), %rdi", LITERAL("\x48\x8b\x3c\xf5" FAR "\x48\x97" RETURN)}, 7},
        {{"mov far(,%r12,8), %rax",
          LITERAL("\x49\x87\xf4\x4a\x8b\x04\xe5" FAR "\x49\x87\xf4" RETURN)},
         7},
        {{"lea far(,%rsi,8), %rax", LITERAL("\x48\x8d\x04\xf5" FAR "\x48\x8b\x00" RETURN)}, 7}};
    map_variables();
    far[1] = 7;
    for (size_t i = 0; i < COUNT(samples); i++) {
        test_context("%s", samples[i].code.name);
        CHECK_SIZE(result_of(object_with(samples[i].code.code, ADDRESS_32, 0)), samples[i].result);
    }
    finish(NULL);
}

static void an_unsigned_address_moves_only_if_it_is_too_high(void)
{
    static const literal code = LITERAL("\x41\xb9" FAR "\x4c\x89\xc8" RETURN); /* through %r9d */
    static const uintptr_t addresses[] = {UINT32_MAX, (uintptr_t)UINT32_MAX + 1};
    map_variables();
    for (size_t i = 0; i < COUNT(addresses); i++) {
        bindings[0].address = (void *)addresses[i];
        CHECK_SIZE(result_of(object_with(code, UNSIGNED_32, 0)), addresses[i]);
    }
    finish(NULL);
}

static void code_for_low_addresses_is_refused_by_a_mapper_that_has_none(void)
{
    map_variables();
    use_mapper(NEW_MAPPER(.anchor = bindings[1].address, .reach = 64 * MIB));
    const uint16_t text = add_code("\xb8" FAR, 5); /* mov $itself, %eax */
    const jm_elf_relocation entry = relocation_at(1, UNSIGNED_32, add_global("itself", text, 0), 0);
    add_relocations(text, &entry, 1);
    CHECK_RESULT(link_result(end_object()), -ERANGE);
    CHECK_MESSAGE("not position-independent", "-fPIC");
}

static void a_high_address_is_never_cut_short(void)
{
    static const sample samples[] = {
        {"movl $far, (%rdi)", LITERAL("\xc7\x07" FAR)},
        {"add $far, %eax", LITERAL("\x05" FAR)},
        {"add $far, %rax with REX.B", LITERAL("\x49\x05" FAR)},
        {"add $far, %rsp", LITERAL("\x48\x81\xc4" FAR)},
        {"test $far, %rax", LITERAL("\x48\xa9" FAR)},
        {"xbegin", LITERAL("\x48\xc7\xf8" FAR)},
        {"movq $far, %gs:(%rdi)", LITERAL("\x65\x48\xc7\x07" FAR)},
        {"ds push $far", LITERAL("\x3e\x68" FAR)},
        {"movq $far, 0x7fffffff(%rsp)", LITERAL("\x48\xc7\x84\x24\xff\xff\xff\x7f" FAR)},
        {"movzbl far(%rdi), %eax", LITERAL("\x0f\xb6\x87" FAR)},
        {"movq $1, far(%rdi)", LITERAL("\x48\xc7\x87" FAR "\1\0\0\0")},
        {"lea far(,%rdi,8), %eax", LITERAL("\x8d\x04\xfd" FAR)},
        {"mov %fs:far, %rax", LITERAL("\x64\x48\x8b\x04\x25" FAR)},
        {"mov %bh, far(,%rsi)", LITERAL("\x88\x3c\x35" FAR)},
        {"jmp *far(,%rdi,8)", LITERAL("\xff\x24\xfd" FAR)},
        {"call *far(,%r12)", LITERAL("\x42\xff\x14\x25" FAR)},
        {"andn far(,%rsi), %rdi, %rax", LITERAL("\xc4\xe2\xc0\xf2\x04\x35" FAR)}};
    check_all_refused(samples, COUNT(samples), ADDRESS_32);
}

static void a_label_inside_an_instruction_keeps_it_in_place(void)
{
    static const literal code = LITERAL("\x90" LOAD_FAR RETURN);
    map_variables();
    for (size_t label = 1; label <= code.size; label++) {
        test_context("a label at %zu", label);
        if (label == 1 || label >= code.size - 1)
            CHECK_SIZE(result_of(object_with(code, DISTANCE_32, label)), 42);
        else
            check_refused(object_with(code, DISTANCE_32, label));
    }
    finish(NULL);
}

static uint64_t seven(void)
{
    return 7;
}

static void the_last_instruction_of_a_section_moves(void)
{
    static const literal code = LITERAL("\xff\x25" FAR); /* jmp *far(%rip) */
    map_variables();
    *far = (uintptr_t)seven;
    CHECK_SIZE(result_of(object_with(code, DISTANCE_32, 0)), 7);
    CHECK_SIZE(result_of(object_with(code, DISTANCE_32, code.size)), 7);
    CHECK_SIZE(result_of(object_with((literal)LITERAL("\xff\x24\x25" FAR), ADDRESS_32, 0)), 7);
    finish(NULL);
}

/* Before binutils 2.31, a branch had the same relocation as a variable. */
static void the_branches_of_older_assemblers_reach_any_function(void)
{
    static const sample samples[] = {{"jmp far", LITERAL("\xe9" FAR)},
                                     {"call far", LITERAL("\x50\xe8" FAR "\x59" RETURN)},
                                     {"jz far", LITERAL("\x31\xc0\x0f\x84" FAR RETURN)}};
    map_variables();
    bindings[0].address = (void *)seven;
    for (size_t i = 0; i < COUNT(samples); i++) {
        test_context("%s", samples[i].name);
        CHECK_SIZE(result_of(object_with(samples[i].code, DISTANCE_32, 0)), 7);
    }
    finish(NULL);
}

static const test_case cases[] = {
    CASE(rare_instructions_do_not_keep_their_neighbours_from_moving),
    CASE(nothing_moves_in_a_function_with_an_instruction_of_unsure_length),
    CASE(a_distance_that_a_register_cannot_replace_is_refused),
    CASE(a_high_address_gets_whole_into_any_operand),
    CASE(an_operand_at_a_high_address_is_reached),
    CASE(an_unsigned_address_moves_only_if_it_is_too_high),
    CASE(code_for_low_addresses_is_refused_by_a_mapper_that_has_none),
    CASE(a_high_address_is_never_cut_short),
    CASE(a_label_inside_an_instruction_keeps_it_in_place),
    CASE(the_last_instruction_of_a_section_moves),
    CASE(the_branches_of_older_assemblers_reach_any_function),
};
#else
static void instructions_move(void)
{
    test_skip("the instructions are those of x86-64");
}

static const test_case cases[] = {CASE(instructions_move)};
#endif

TEST_MAIN(cases, .ignores_backend = true)
