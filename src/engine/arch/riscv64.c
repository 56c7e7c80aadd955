/*
 * riscv64. An address is built in two halves: AUIPC or LUI gives the upper 20 bits, and an ADDI, a
 * load or a store adds 12 signed bits. The assembler expects the linker to shorten code, so it
 * leaves even differences of labels to relocations. We shorten nothing, but do delete the surplus
 * padding.
 *
 * S is the symbol, A the addend, P the place, L the stub and G a slot's address.
 */
#include "engine/link/link.h"

#if defined __riscv && defined __LP64__ && defined __ELF__ && defined __riscv_float_abi_double

/* name, number, size of the place, need, bits. The last three are our own, from join_halves. */
#define TYPES(X)                                                                                   \
    X(NONE, 0, 0, NOTHING, 0)                                                                      \
    X(32, 1, 4, ABSOLUTE, 32)                                                                      \
    X(64, 2, 8, NOTHING, 0)                                                                        \
    X(TLS_DTPMOD64, 7, 0, UNSUPPORTED, 0)                                                          \
    X(TLS_TPREL64, 11, 0, UNSUPPORTED, 0)                                                          \
    X(BRANCH, 16, 4, BRANCH, 0)                                                                    \
    X(JAL, 17, 4, BRANCH, 0)                                                                       \
    X(CALL, 18, 8, BRANCH, 0)                                                                      \
    X(CALL_PLT, 19, 8, BRANCH, 0)                                                                  \
    X(GOT_HI20, 20, 4, GOT, 0)                                                                     \
    X(TLS_GOT_HI20, 21, 4, INITIAL_EXEC, 0)                                                        \
    X(TLS_GD_HI20, 22, 4, TLS_INDEX, 0)                                                            \
    X(PCREL_HI20, 23, 4, NEAR, 31)                                                                 \
    X(PCREL_LO12_I, 24, 4, NOTHING, 0)                                                             \
    X(PCREL_LO12_S, 25, 4, NOTHING, 0)                                                             \
    X(HI20, 26, 4, ABSOLUTE, 31)                                                                   \
    X(LO12_I, 27, 4, NOTHING, 0)                                                                   \
    X(LO12_S, 28, 4, NOTHING, 0)                                                                   \
    X(TPREL_HI20, 29, 4, LOCAL_EXEC, 0)                                                            \
    X(TPREL_LO12_I, 30, 4, LOCAL_EXEC, 0)                                                          \
    X(TPREL_LO12_S, 31, 4, LOCAL_EXEC, 0)                                                          \
    X(TPREL_ADD, 32, 0, NOTHING, 0)                                                                \
    X(ADD8, 33, 1, NOTHING, 0)                                                                     \
    X(ADD16, 34, 2, NOTHING, 0)                                                                    \
    X(ADD32, 35, 4, NEAR, 31)                                                                      \
    X(ADD64, 36, 8, NOTHING, 0)                                                                    \
    X(SUB8, 37, 1, NOTHING, 0)                                                                     \
    X(SUB16, 38, 2, NOTHING, 0)                                                                    \
    X(SUB32, 39, 4, NOTHING, 0)                                                                    \
    X(SUB64, 40, 8, NOTHING, 0)                                                                    \
    X(GOT32_PCREL, 41, 4, GOT, 0)                                                                  \
    X(ALIGN, 43, 0, NOTHING, 0)                                                                    \
    X(RVC_BRANCH, 44, 2, BRANCH, 0)                                                                \
    X(RVC_JUMP, 45, 2, BRANCH, 0)                                                                  \
    X(RELAX, 51, 0, NOTHING, 0)                                                                    \
    X(SUB6, 52, 1, NOTHING, 0)                                                                     \
    X(SET6, 53, 1, NOTHING, 0)                                                                     \
    X(SET8, 54, 1, NOTHING, 0)                                                                     \
    X(SET16, 55, 2, NOTHING, 0)                                                                    \
    X(SET32, 56, 4, NOTHING, 0)                                                                    \
    X(32_PCREL, 57, 4, NEAR, 31)                                                                   \
    X(PLT32, 59, 4, BRANCH, 0)                                                                     \
    X(SET_ULEB128, 60, 1, NOTHING, 0)                                                              \
    X(SUB_ULEB128, 61, 1, NOTHING, 0)                                                              \
    X(TLSDESC_HI20, 62, 0, UNSUPPORTED, 0)                                                         \
    X(GOT_LO12, 253, 4, GOT, 0)                                                                    \
    X(TLS_GOT_LO12, 254, 4, INITIAL_EXEC, 0)                                                       \
    X(TLS_GD_LO12, 255, 4, TLS_INDEX, 0)

#define TYPE_PREFIX "R_RISCV_"
enum { TYPES(JM_TYPE_NUMBER) };
static const jm_relocation_type types[] = {TYPES(JM_TYPE_ENTRY)};
#undef TYPES
#undef TYPE_PREFIX

enum { FLOAT_ABI = 6, DOUBLE_FLOAT_ABI = 4 };

static uint64_t read_little_endian(const unsigned char *at, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, at, size);
    return value;
}

/* Scatters a number over an instruction. From its top bit down, each letter is a bit's number. */
static bool scatter(unsigned char *at, uint64_t value, const char *layout)
{
    const size_t width = strlen(layout);
    uint64_t instruction = read_little_endian(at, width / 8);
    for (size_t bit = 0; bit < width; bit++) {
        const char from = layout[width - 1 - bit];
        if (from != '-')
            instruction = (instruction & ~((uint64_t)1 << bit)) |
                          (value >> (from <= '9' ? from - '0' : from - 'a' + 10) & 1) << bit;
    }
    return jm_store(at, instruction, width / 8);
}

static bool put_high(unsigned char *at, uint64_t value)
{
    return jm_fits_signed(value + 0x800, 32) &&
           jm_store(at, (read_little_endian(at, 4) & 0xfff) | ((value + 0x800) & 0xfffff000), 4);
}

static bool put_low(unsigned char *at, uint64_t value, bool is_store)
{
    const uint64_t old = read_little_endian(at, 4);
    return jm_store(at,
                    is_store ? (old & 0x01fff07f) | (value & 0xfe0) << 20 | (value & 0x1f) << 7
                             : (old & 0xfffff) | value << 20,
                    4);
}

static bool put_branch(uint32_t type, unsigned char *at, uint64_t distance)
{
    switch (type) {
    case R_PLT32:
        return jm_store_signed(at, distance, 4);
    case R_BRANCH:
        return jm_fits_signed(distance, 13) &&
               scatter(at, distance, "ca98765-------------4321b-------");
    case R_JAL:
        return jm_fits_signed(distance, 21) &&
               scatter(at, distance, "ka987654321bjihgfedc------------");
    case R_RVC_BRANCH:
        return jm_fits_signed(distance, 9) && scatter(at, distance, "---843---76215--");
    case R_RVC_JUMP:
        return jm_fits_signed(distance, 12) && scatter(at, distance, "---b498a673215--");
    default:
        return put_high(at, distance) && put_low(at + 4, distance, false);
    }
}

/* In as many bytes as the assembler has given it. */
static bool put_leb128(unsigned char *at, size_t room, uint64_t value, bool subtracts)
{
    size_t size = 0;
    uint64_t old = 0;
    do {
        if (size == jm_min(room, 10))
            return false;
        old |= (uint64_t)(at[size] & 0x7f) << 7 * size;
    } while (at[size++] & 0x80);
    value = subtracts ? old - value : value;
    for (size_t index = 0; index < size; index++, value >>= 7)
        at[index] = (unsigned char)((at[index] & 0x80) | (value & 0x7f));
    return true;
}

/* The halves of a difference are stored in turn, so each may overflow. ADD32 is NEAR for that. */
static bool relocate_data(uint32_t type, unsigned char *at, uint64_t X, size_t room)
{
    const size_t size = types[type].size;
    const uint64_t old = read_little_endian(at, size);
    if (type >= R_ADD8 && type <= R_SUB64)
        return jm_store(at, type <= R_ADD64 ? old + X : old - X, size);
    if (type == R_SET6 || type == R_SUB6)
        return jm_store(at, (old & 0xc0) | ((type == R_SET6 ? X : old - X) & 0x3f), 1);
    if (type == R_SET_ULEB128 || type == R_SUB_ULEB128)
        return put_leb128(at, room, X, type == R_SUB_ULEB128);
    return type == R_32 ? jm_store_either(at, X, 4) : jm_store(at, X, size);
}

static bool apply_relocation(uint32_t type, unsigned char *at, const jm_operands *operands)
{
    const uint64_t A = operands->addend, P = operands->place, L = operands->stub;
    const uint64_t X = operands->symbol + A, G = operands->slot; /* X is S + A */
    if (types[type].need == JM_NEED_BRANCH)
        return put_branch(type, at, X - P) || (L && put_branch(type, at, L + A - P));
    switch (type) {
    case R_GOT_HI20:
    case R_TLS_GOT_HI20:
    case R_TLS_GD_HI20:
        return put_high(at, G + A - P);
    case R_GOT_LO12:
    case R_TLS_GOT_LO12:
    case R_TLS_GD_LO12:
        return put_low(at, G + A - P, false);
    case R_GOT32_PCREL:
        return jm_store_signed(at, G + A - P, 4);
    case R_PCREL_HI20:
        return put_high(at, X - P);
    case R_PCREL_LO12_I:
    case R_PCREL_LO12_S:
        return put_low(at, X - P, type == R_PCREL_LO12_S);
    case R_HI20:
    case R_TPREL_HI20:
        return put_high(at, X);
    case R_LO12_I:
    case R_LO12_S:
    case R_TPREL_LO12_I:
    case R_TPREL_LO12_S:
        return put_low(at, X, type == R_LO12_S || type == R_TPREL_LO12_S);
    case R_32_PCREL:
        return jm_store_signed(at, X - P, 4);
    default: /* a marker has no bytes */
        return relocate_data(type, at, X, operands->room);
    }
}

static uint32_t type_of(const jm_elf_relocation *entry)
{
    return (uint32_t)entry->info;
}

/* The offset and the index of each entry of some types, sorted. NULL if there is no memory. */
static jm_pair *find_all(jm_link *link, jm_relocations list, uint32_t first, uint32_t last,
                         size_t *count)
{
    *count = 0;
    for (size_t index = 0; index < list.count; index++)
        *count += type_of(&list.entries[index]) - first <= last - first;
    jm_pair *found = jm_scratch(link, 2 * *count, sizeof *found), *end = found;
    for (size_t index = 0; found && index < list.count; index++)
        if (type_of(&list.entries[index]) - first <= last - first)
            *end++ = (jm_pair){list.entries[index].offset, index};
    if (found)
        jm_sort(found, end, *count);
    return found;
}

/* A low half names the place of its high half. It gets that one's symbol, and so stands alone. */
static int join_halves(jm_link *link, jm_object *object, size_t index, jm_relocations list)
{
    size_t count;
    const jm_pair *highs = find_all(link, list, R_GOT_HI20, R_PCREL_HI20, &count);
    jm_elf_relocation *joined = highs ? jm_scratch(link, list.count, sizeof *joined) : NULL;
    if (!joined)
        return -ENOMEM;
    for (size_t each = 0; each < list.count; each++) {
        const jm_elf_relocation low = joined[each] = list.entries[each];
        if (type_of(&low) != R_PCREL_LO12_I && type_of(&low) != R_PCREL_LO12_S)
            continue;
        const size_t label = (size_t)(low.info >> 32);
        const bool is_here = label < object->symbol_count &&
                             jm_symbol_section(object, label) == object->headers[index].info;
        const size_t rank = is_here ? jm_rank(highs, count, object->entries[label].value) : 0;
        const jm_elf_relocation *high = rank ? &list.entries[highs[rank - 1].value] : NULL;
        if (!high || high->offset != object->entries[label].value ||
            (type_of(high) != R_PCREL_HI20 && type_of(&low) == R_PCREL_LO12_S))
            return jm_fail_damaged(object, "a low half in section %.200s has no high half",
                                   jm_section_name(object, index));
        const uint32_t type =
            type_of(high) == R_PCREL_HI20 ? type_of(&low) : type_of(high) - R_GOT_HI20 + R_GOT_LO12;
        joined[each].info = high->info >> 32 << 32 | type;
        joined[each].addend =
            (int64_t)((uint64_t)high->addend + (uint64_t)low.addend + low.offset - high->offset);
    }
    return jm_relocations_set(link, object, index, (jm_relocations){joined, list.count});
}

/* The padding that has gone from a section: where each cut ended, and the bytes gone by then. */
typedef struct cuts {
    jm_pair *ends;
    size_t count;
} cuts;

static uint64_t after_cuts(cuts made, uint64_t offset)
{
    const size_t rank = made.count ? jm_rank(made.ends, made.count, offset) : 0;
    return offset - (rank ? made.ends[rank - 1].value : 0);
}

/* The object is our own copy by then, or the list has been expanded. */
static void *editable(const void *part)
{
    return jm_pointer((uintptr_t)part);
}

/* Each ALIGN stands before as many bytes of no-ops as could ever be needed. */
static int cut_padding(jm_link *link, const jm_object *object, size_t section, jm_relocations list,
                       cuts *made)
{
    const bool is_first = !made->ends;
    jm_elf_section *header = editable(&object->headers[section]);
    unsigned char *code = editable(object->data + header->offset);
    made->ends = find_all(link, list, R_ALIGN, R_ALIGN, &made->count);
    if (!made->ends)
        return -ENOMEM;
    uint64_t read = 0, gone = 0;
    for (jm_pair *cut = made->ends; cut < made->ends + made->count; cut++) {
        const uint64_t start = cut->key, most = (uint64_t)list.entries[cut->value].addend;
        const uint64_t alignment =
            most < JM_LARGEST_ALIGNMENT ? (uint64_t)2 << (63 - __builtin_clzll(most | 1)) : 0;
        const uint64_t kept = (gone - start) & (alignment - 1);
        if (!is_first || !(header->flags & JM_SHF_EXECINSTR) || header->type != JM_SHT_PROGBITS ||
            start < read || start > header->size || most > header->size - start || kept > most ||
            kept % 2)
            return jm_fail_damaged(object, "section %.200s has padding that cannot be right",
                                   jm_section_name(object, section));
        memmove(code + read - gone, code + read, start - read);
        for (uint64_t done = 0; done < kept; done += 4) /* nop, and at the end perhaps c.nop */
            jm_store(code + start - gone + done, kept - done > 2 ? 0x13 : 1,
                     jm_min(kept - done, 4));
        header->alignment = jm_max(header->alignment, alignment);
        read = start + most;
        gone += most - kept;
        *cut = (jm_pair){read, gone};
    }
    memmove(code + read - gone, code + read, header->size - read);
    header->size -= gone;
    return 0;
}

static void move_symbols(const jm_object *object, const cuts *by_section)
{
    for (size_t index = 1; index < object->symbol_count; index++) {
        jm_elf_symbol *entry = editable(&object->entries[index]);
        const size_t section = jm_symbol_section(object, index);
        if (section >= object->section_count)
            continue;
        const uint64_t end = after_cuts(by_section[section], entry->value + entry->size);
        entry->value = after_cuts(by_section[section], entry->value);
        entry->size = end - entry->value;
    }
}

/* Lists that are not for a loaded section count too, since GDB reads them. */
static int for_each_list(jm_link *link, jm_object *object, cuts *by_section,
                         int (*visit)(jm_link *, jm_object *, size_t, jm_relocations, cuts *))
{
    int error = 0;
    for (size_t index = 1; index < object->section_count && !error; index++) {
        if (!jm_holds_relocations(&object->headers[index]))
            continue;
        jm_relocations list;
        error = jm_relocations_check(object, index);
        if (!error)
            error = jm_relocations_get(link, object, index, &list);
        if (!error)
            error = visit(link, object, index, list, by_section);
    }
    return error;
}

static bool has_padding(jm_relocations list)
{
    for (size_t each = 0; each < list.count; each++)
        if (type_of(&list.entries[each]) == R_ALIGN)
            return true;
    return false;
}

/* by_section[0] notes that some section has padding. */
static int note_padding(jm_link *link, jm_object *object, size_t index, jm_relocations list,
                        cuts *by_section)
{
    (void)link, (void)object, (void)index;
    by_section->count |= has_padding(list);
    return 0;
}

static int cut_list(jm_link *link, jm_object *object, size_t index, jm_relocations list,
                    cuts *by_section)
{
    const size_t section = object->headers[index].info;
    return has_padding(list) ? cut_padding(link, object, section, list, &by_section[section]) : 0;
}

static int move_list(jm_link *link, jm_object *object, size_t index, jm_relocations list,
                     cuts *by_section)
{
    (void)link;
    for (size_t each = 0; each < list.count; each++) {
        jm_elf_relocation *entry = editable(&list.entries[each]);
        const size_t symbol = (size_t)(entry->info >> 32);
        const size_t section =
            symbol < object->symbol_count ? jm_symbol_section(object, symbol) : SIZE_MAX;
        entry->offset = after_cuts(by_section[object->headers[index].info], entry->offset);
        if (section < object->section_count &&
            jm_type_of(&object->entries[symbol]) == JM_STT_SECTION)
            entry->addend = (int64_t)after_cuts(by_section[section], (uint64_t)entry->addend);
    }
    return 0;
}

static int join_list(jm_link *link, jm_object *object, size_t index, jm_relocations list,
                     cuts *by_section)
{
    (void)by_section;
    const bool is_code = object->headers[object->headers[index].info].flags & JM_SHF_EXECINSTR;
    return is_code ? join_halves(link, object, index, list) : 0;
}

/* If sections overlapped, an edit to one could spoil a table that has been checked. */
static int check_no_overlap(jm_link *link, const jm_object *object)
{
    jm_pair *parts = jm_scratch(link, 2 * (object->section_count + 1), sizeof *parts), *end = parts;
    if (!parts)
        return -ENOMEM;
    *end++ = (jm_pair){0, sizeof(jm_elf_header)};
    *end++ = (jm_pair){(uintptr_t)object->headers - (uintptr_t)object->data,
                       object->section_count * sizeof(jm_elf_section)};
    for (const jm_elf_section *each = object->headers + 1;
         each < object->headers + object->section_count; each++)
        if (each->type != JM_SHT_NOBITS && each->size)
            *end++ = (jm_pair){each->offset, each->size};
    jm_sort(parts, end, (size_t)(end - parts));
    for (const jm_pair *part = parts + 1; part < end; part++)
        if (part->key - part[-1].key < part[-1].value)
            return jm_fail_damaged(object, "two of its sections overlap at offset %ju",
                                   (uintmax_t)part->key);
    return 0;
}

static int delete_padding(jm_link *link, jm_object *object)
{
    unsigned char *copy = jm_scratch(link, object->size, 1);
    cuts *by_section = copy ? jm_scratch(link, object->section_count, sizeof *by_section) : NULL;
    if (!by_section)
        return -ENOMEM;
    *object = (jm_object){.name = object->name,
                          .data = memcpy(copy, object->data, object->size),
                          .size = object->size};
    int error = jm_object_open(link->arch, object);
    if (!error)
        error = check_no_overlap(link, object);
    if (!error)
        error = for_each_list(link, object, by_section, cut_list);
    if (!error)
        error = for_each_list(link, object, by_section, move_list);
    if (!error)
        move_symbols(object, by_section);
    return error;
}

static bool has_text(const jm_object *object, const char *section, const char *text)
{
    for (size_t index = 1; index < object->section_count; index++) {
        const jm_elf_section *header = &object->headers[index];
        if (header->type != JM_SHT_NOBITS && strcmp(jm_section_name(object, index), section) == 0)
            return memmem(object->data + header->offset, header->size, text, strlen(text));
    }
    return false;
}

/* LLVM up to 16, which is the last to name this version, passes halves in integer registers. */
static bool passes_halves_as_integers(const jm_object *object)
{
    const bool converts = has_text(object, ".strtab", "__extendhfsf2") ||
                          has_text(object, ".strtab", "__truncsfhf2") ||
                          has_text(object, ".strtab", "__truncdfhf2");
    return converts && has_text(object, ".riscv.attributes", "rv64i2p0") &&
           !has_text(object, ".comment", "GCC:");
}

static int prepare_object(jm_link *link, jm_object *object)
{
    if ((((const jm_elf_header *)object->data)->flags & FLOAT_ABI) != DOUBLE_FLOAT_ABI)
        return jm_fail(-ENOEXEC, "%.200s passes floats in another way; compile it with -mabi=lp64d",
                       object->name);
    link->has_integer_halves |= passes_halves_as_integers(object);
    cuts padding = {NULL, 0};
    int error = for_each_list(link, object, &padding, note_padding);
    if (!error && padding.count)
        error = delete_padding(link, object);
    return error ? error : for_each_list(link, object, NULL, join_list);
}

/* An AUIPC or a LUI becomes a load of what its low halves expect, so those need no change. */
static bool move_to_stub(const jm_moving *self)
{
    enum { AUIPC = 0x17, LUI = 0x37, LOAD = 0x01003003, JUMP = 0x6f }; /* ld from 16 bytes on; j */
    const uint64_t old = read_little_endian(self->instruction, 4), target = old & 0xf80;
    const bool is_absolute = self->type == R_HI20;
    const uint64_t base = is_absolute ? 0 : self->address;
    const uint64_t upper = (self->target - base + 0x800) & ~(uint64_t)0xfff;
    if ((!is_absolute && self->type != R_PCREL_HI20) ||
        (old & 0x7f) != (is_absolute ? LUI : AUIPC) || !target)
        return false;
    jm_store(self->stub, AUIPC | target, 4);
    jm_store(self->stub + 4, LOAD | target | target << 8, 4);
    jm_store(self->stub + 8, JUMP, 4);
    jm_store(self->stub + 16, base + upper, 8);
    jm_store(self->instruction, JUMP, 4);
    return put_branch(R_JAL, self->stub + 8, self->address - self->stub_address - 4) &&
           put_branch(R_JAL, self->instruction, self->stub_address - self->address);
}

static void write_stub(unsigned char *at, uint64_t place, uint64_t slot)
{
    static const uint32_t stub[] = {0x00000e17, /* auipc t3, slot */
                                    0x000e3e03, /* ld t3, slot(t3) */
                                    0x000e0067, /* jr t3 */
                                    0};
    memcpy(at, stub, sizeof stub);
    put_branch(R_CALL, at, slot - place);
}

static void write_thunk(unsigned char *at, uint64_t target, uint64_t argument)
{
    static const uint32_t thunk[] = {0x00000e17,  /* auipc t3, 0 */
                                     0x010e3683,  /* ld a3, 16(t3) */
                                     0x018e3e03,  /* ld t3, 24(t3) */
                                     0x000e0067}; /* jr t3 */
    memcpy(at, thunk, sizeof thunk);
    jm_store(at + 16, argument, 8);
    jm_store(at + 24, target, 8);
}

const jm_arch *jm_arch_riscv64(void)
{
    static const jm_arch arch = {.name = "riscv64",
                                 .machine = JM_EM_RISCV,
                                 .flags = DOUBLE_FLOAT_ABI,
                                 .types = types,
                                 .type_count = sizeof types / sizeof types[0],
                                 .prepare = prepare_object,
                                 .relocate = apply_relocation,
                                 .move = move_to_stub,
                                 .write_stub = write_stub,
                                 .write_thunk = write_thunk,
                                 .find_helper = jm_riscv64_find_helper,
                                 .module_relocation = R_TLS_DTPMOD64,
                                 .static_relocation = R_TLS_TPREL64,
                                 .address_relocation = R_64,
                                 .features_property = 0xc0000000,
                                 .features = 3};
    return &arch;
}

#else

const jm_arch *jm_arch_riscv64(void)
{
    return NULL;
}

#endif
