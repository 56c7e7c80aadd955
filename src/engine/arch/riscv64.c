/*
 * riscv64. An address is built in two halves: AUIPC or LUI gives the upper 20 bits, and an ADDI, a
 * load or a store adds 12 signed bits. The assembler expects the linker to shorten code, so it
 * leaves even differences of labels to relocations.
 *
 * S is the symbol, A the addend, P the place, L the stub and G a slot's address.
 */
#include "base/elf.h"
#include "engine/arch/arch.h"

#if defined __riscv && defined __LP64__ && defined __ELF__ && defined __riscv_float_abi_double

#include "engine/arch/riscv64.h"

#define TYPE_PREFIX "R_RISCV_"
static const jm_relocation_type types[] = {TYPES(JM_TYPE_ENTRY)};
#undef TYPES
#undef TYPE_PREFIX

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
                                 .prepare = jm_riscv64_prepare,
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
