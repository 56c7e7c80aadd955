/*
 * aarch64. Instructions are 32 bits, so an address is built in pieces: ADRP gives its 4 KiB page
 * within 4 GiB, and an ADD or a load gives the low 12 bits; the large model uses four MOVs.
 * Branches reach 128 MiB, and go through a stub beyond that.
 *
 * S is the symbol, A the addend, P the place, L the stub, GOT the table and G a slot's address.
 */
#include "engine/arch/arch.h"

#if defined __AARCH64EL__ && defined __LP64__ && defined __ELF__

#include "base/elf.h"

/* name, number, size of the place, need, bits */
#define TYPES(X)                                                                                   \
    X(NONE, 0, 0, NOTHING, 0)                                                                      \
    X(ABS64, 257, 8, NOTHING, 0)                                                                   \
    X(ABS32, 258, 4, ABSOLUTE, 32)                                                                 \
    X(ABS16, 259, 2, NOTHING, 0)                                                                   \
    X(PREL64, 260, 8, NOTHING, 0)                                                                  \
    X(PREL32, 261, 4, NEAR, 31)                                                                    \
    X(PREL16, 262, 2, NOTHING, 0)                                                                  \
    X(MOVW_UABS_G0, 263, 4, NOTHING, 0)                                                            \
    X(MOVW_UABS_G0_NC, 264, 4, NOTHING, 0)                                                         \
    X(MOVW_UABS_G1, 265, 4, ABSOLUTE, 32)                                                          \
    X(MOVW_UABS_G1_NC, 266, 4, NOTHING, 0)                                                         \
    X(MOVW_UABS_G2, 267, 4, NOTHING, 0)                                                            \
    X(MOVW_UABS_G2_NC, 268, 4, NOTHING, 0)                                                         \
    X(MOVW_UABS_G3, 269, 4, NOTHING, 0)                                                            \
    X(LD_PREL_LO19, 273, 4, NEAR, 20)                                                              \
    X(ADR_PREL_LO21, 274, 4, NEAR, 20)                                                             \
    X(ADR_PREL_PG_HI21, 275, 4, NEAR, 32)                                                          \
    X(ADR_PREL_PG_HI21_NC, 276, 4, NOTHING, 0)                                                     \
    X(ADD_ABS_LO12_NC, 277, 4, NOTHING, 0)                                                         \
    X(LDST8_ABS_LO12_NC, 278, 4, NOTHING, 0)                                                       \
    X(TSTBR14, 279, 4, BRANCH, 0)                                                                  \
    X(CONDBR19, 280, 4, BRANCH, 0)                                                                 \
    X(JUMP26, 282, 4, BRANCH, 0)                                                                   \
    X(CALL26, 283, 4, BRANCH, 0)                                                                   \
    X(LDST16_ABS_LO12_NC, 284, 4, NOTHING, 0)                                                      \
    X(LDST32_ABS_LO12_NC, 285, 4, NOTHING, 0)                                                      \
    X(LDST64_ABS_LO12_NC, 286, 4, NOTHING, 0)                                                      \
    X(LDST128_ABS_LO12_NC, 299, 4, NOTHING, 0)                                                     \
    X(GOT_LD_PREL19, 309, 4, GOT, 20)                                                              \
    X(ADR_GOT_PAGE, 311, 4, GOT, 0)                                                                \
    X(LD64_GOT_LO12_NC, 312, 4, GOT, 0)                                                            \
    X(LD64_GOTPAGE_LO15, 313, 4, SMALL_GOT, 0)                                                     \
    X(PLT32, 314, 4, BRANCH, 0)                                                                    \
    X(GOTPCREL32, 315, 4, GOT, 0)                                                                  \
    X(TLSGD_ADR_PAGE21, 513, 4, TLS_INDEX, 0)                                                      \
    X(TLSGD_ADD_LO12_NC, 514, 4, TLS_INDEX, 0)                                                     \
    X(TLSIE_ADR_GOTTPREL_PAGE21, 541, 4, INITIAL_EXEC, 0)                                          \
    X(TLSIE_LD64_GOTTPREL_LO12_NC, 542, 4, INITIAL_EXEC, 0)                                        \
    X(TLSIE_LD_GOTTPREL_PREL19, 543, 4, INITIAL_EXEC, 20)                                          \
    X(TLSLE_MOVW_TPREL_G2, 544, 4, LOCAL_EXEC, 0)                                                  \
    X(TLSLE_MOVW_TPREL_G1, 545, 4, LOCAL_EXEC, 0)                                                  \
    X(TLSLE_MOVW_TPREL_G1_NC, 546, 4, LOCAL_EXEC, 0)                                               \
    X(TLSLE_MOVW_TPREL_G0, 547, 4, LOCAL_EXEC, 0)                                                  \
    X(TLSLE_MOVW_TPREL_G0_NC, 548, 4, LOCAL_EXEC, 0)                                               \
    X(TLSLE_ADD_TPREL_HI12, 549, 4, LOCAL_EXEC, 0)                                                 \
    X(TLSLE_ADD_TPREL_LO12, 550, 4, LOCAL_EXEC, 0)                                                 \
    X(TLSLE_ADD_TPREL_LO12_NC, 551, 4, LOCAL_EXEC, 0)                                              \
    X(TLSDESC_ADR_PAGE21, 562, 4, TLS_DESCRIPTOR, 0)                                               \
    X(TLSDESC_LD64_LO12, 563, 4, TLS_DESCRIPTOR, 0)                                                \
    X(TLSDESC_ADD_LO12, 564, 4, TLS_DESCRIPTOR, 0)                                                 \
    X(TLSDESC_CALL, 569, 0, TLS_DESCRIPTOR, 0)

#define TYPE_PREFIX "R_AARCH64_"
enum { TYPES(JM_TYPE_NUMBER) R_TLS_DTPMOD = 1028, R_TLS_TPREL = 1030 };
static const jm_relocation_type types[] = {TYPES(JM_TYPE_ENTRY)};

static uint64_t adrp_page(uint64_t address)
{
    return address & ~(uint64_t)0xfff;
}

/* Replaces width bits of the instruction, from bit low up. */
static bool put_field(unsigned char *at, uint64_t value, unsigned low, unsigned width)
{
    uint32_t instruction, mask = ((1U << width) - 1) << low;
    memcpy(&instruction, at, sizeof instruction);
    return jm_store(at, (instruction & ~mask) | (value << low & mask), sizeof instruction);
}

/* A distance in instructions. */
static bool put_words(unsigned char *at, uint64_t distance, unsigned low, unsigned width)
{
    return distance % 4 == 0 && jm_fits_signed(distance, width + 2) &&
           put_field(at, distance >> 2, low, width);
}

static bool put_adr(unsigned char *at, uint64_t value)
{
    return put_field(at, value, 29, 2) && put_field(at, value >> 2, 5, 19);
}

static bool put_page(unsigned char *at, uint64_t target, uint64_t place)
{
    uint64_t distance = adrp_page(target) - adrp_page(place);
    return jm_fits_signed(distance, 33) && put_adr(at, distance >> 12);
}

/* The offset of a load or store, which is scaled by its size. */
static bool put_scaled(unsigned char *at, uint64_t offset, unsigned size)
{
    return offset % size == 0 && offset / size < 0x1000 && put_field(at, offset / size, 10, 12);
}

static bool put_branch(uint32_t type, unsigned char *at, uint64_t distance)
{
    if (type == R_PLT32)
        return jm_store_signed(at, distance, 4);
    return type == R_TSTBR14    ? put_words(at, distance, 5, 14)
           : type == R_CONDBR19 ? put_words(at, distance, 5, 19)
                                : put_words(at, distance, 0, 26);
}

/* Here an addend would be part of what the slot holds, which no compiler asks for. */
static bool relocate_to_slot(uint32_t type, unsigned char *at, const jm_operands *operands)
{
    const uint64_t G = operands->slot, A = operands->addend, P = operands->place;
    if (type == R_GOTPCREL32)
        return jm_store_signed(at, G + A - P, 4);
    if (A != 0)
        return false;
    switch (type) {
    case R_GOT_LD_PREL19:
    case R_TLSIE_LD_GOTTPREL_PREL19:
        return put_words(at, G - P, 5, 19);
    case R_ADR_GOT_PAGE:
    case R_TLSGD_ADR_PAGE21:
    case R_TLSIE_ADR_GOTTPREL_PAGE21:
    case R_TLSDESC_ADR_PAGE21:
        return put_page(at, G, P);
    case R_LD64_GOT_LO12_NC:
    case R_TLSIE_LD64_GOTTPREL_LO12_NC:
    case R_TLSDESC_LD64_LO12:
        return put_scaled(at, G & 0xfff, 8);
    case R_LD64_GOTPAGE_LO15:
        return put_scaled(at, G - adrp_page(operands->got), 8);
    case R_TLSGD_ADD_LO12_NC:
    case R_TLSDESC_ADD_LO12:
        return put_scaled(at, G & 0xfff, 1);
    default: /* only marks an instruction */
        return true;
    }
}

/* Thread-locals lie above the thread pointer, so no MOVZ has to become a MOVN. */
static bool relocate_local_exec(uint32_t type, unsigned char *at, uint64_t X)
{
    switch (type) {
    case R_TLSLE_MOVW_TPREL_G2:
        return put_field(at, X >> 32, 5, 16);
    case R_TLSLE_MOVW_TPREL_G1:
    case R_TLSLE_MOVW_TPREL_G1_NC:
        return (type == R_TLSLE_MOVW_TPREL_G1_NC || X >> 32 == 0) && put_field(at, X >> 16, 5, 16);
    case R_TLSLE_MOVW_TPREL_G0:
    case R_TLSLE_MOVW_TPREL_G0_NC:
        return (type == R_TLSLE_MOVW_TPREL_G0_NC || X >> 16 == 0) && put_field(at, X, 5, 16);
    case R_TLSLE_ADD_TPREL_HI12:
        return put_scaled(at, X >> 12, 1);
    default:
        return put_scaled(at, type == R_TLSLE_ADD_TPREL_LO12_NC ? X & 0xfff : X, 1);
    }
}

static bool apply_relocation(uint32_t type, unsigned char *at, const jm_operands *operands)
{
    const uint64_t A = operands->addend, P = operands->place, L = operands->stub;
    const uint64_t X = operands->symbol + A;              /* S + A */
    if (X == 0 && (type == R_CALL26 || type == R_JUMP26)) /* a missing weak function is skipped */
        return put_branch(type, at, 4);
    if (types[type].need == JM_NEED_LOCAL_EXEC)
        return relocate_local_exec(type, at, X);
    if (types[type].need == JM_NEED_BRANCH)
        return put_branch(type, at, X - P) || (L && put_branch(type, at, L + A - P));
    if (types[type].need >= JM_NEED_GOT)
        return relocate_to_slot(type, at, operands);
    if (type >= R_MOVW_UABS_G0 && type <= R_MOVW_UABS_G3) {
        uint64_t rest = X >> (type - R_MOVW_UABS_G0) / 2 * 16;
        bool is_checked = (type - R_MOVW_UABS_G0) % 2 == 0;
        return (!is_checked || rest <= 0xffff) && put_field(at, rest, 5, 16);
    }
    switch (type) {
    case R_ABS64:
        return jm_store(at, X, 8);
    case R_ABS32:
    case R_ABS16:
        return jm_store_either(at, X, types[type].size);
    case R_PREL64:
        return jm_store(at, X - P, 8);
    case R_PREL32:
    case R_PREL16:
        return jm_store_signed(at, X - P, types[type].size);
    case R_LD_PREL_LO19:
        return put_words(at, X - P, 5, 19);
    case R_ADR_PREL_LO21:
        return jm_fits_signed(X - P, 21) && put_adr(at, X - P);
    case R_ADR_PREL_PG_HI21:
        return put_page(at, X, P);
    case R_ADR_PREL_PG_HI21_NC:
        return put_adr(at, (adrp_page(X) - adrp_page(P)) >> 12);
    case R_ADD_ABS_LO12_NC:
    case R_LDST8_ABS_LO12_NC:
        return put_scaled(at, X & 0xfff, 1);
    case R_LDST16_ABS_LO12_NC:
    case R_LDST32_ABS_LO12_NC:
    case R_LDST64_ABS_LO12_NC:
        return put_scaled(at, X & 0xfff, 2U << (type - R_LDST16_ABS_LO12_NC));
    case R_LDST128_ABS_LO12_NC:
        return put_scaled(at, X & 0xfff, 16);
    default:
        return true;
    }
}

static void write_stub(unsigned char *at, uint64_t place, uint64_t slot)
{
    static const uint32_t stub[] = {0xd503245f,  /* bti c */
                                    0x90000010,  /* adrp x16, slot */
                                    0xf9400211,  /* ldr x17, [x16, :lo12:slot] */
                                    0xd61f0220}; /* br x17 */
    memcpy(at, stub, sizeof stub);
    put_page(at + 4, slot, place + 4);
    put_scaled(at + 8, slot & 0xfff, 8);
}

static void write_thunk(unsigned char *at, uint64_t target, uint64_t argument)
{
    static const uint32_t thunk[] = {0xd503245f,  /* bti c */
                                     0x58000063,  /* ldr x3, argument */
                                     0x58000091,  /* ldr x17, target */
                                     0xd61f0220}; /* br x17 */
    memcpy(at, thunk, sizeof thunk);
    jm_store(at + 16, argument, 8);
    jm_store(at + 24, target, 8);
}

/* An ADRP becomes a load of the page's address. What adds the low 12 bits needs no change. */
static bool move_to_stub(const jm_moving *self)
{
    enum { LOAD = 0x58000040, BRANCH = 0x14000000, REGISTER_FIELD = 31 }; /* ldr xN, . + 8; b */
    const uint32_t old = ((const jm_elf_word *)self->instruction)->value;
    if (self->type != R_ADR_PREL_PG_HI21 || (old & 0x9f000000) != 0x90000000)
        return false;
    jm_store(self->stub, LOAD | (old & REGISTER_FIELD), 4);
    jm_store(self->stub + 4, BRANCH, 4);
    jm_store(self->stub + 8, adrp_page(self->target), 8);
    jm_store(self->instruction, BRANCH, 4);
    return put_words(self->stub + 4, self->address - self->stub_address, 0, 26) &&
           put_words(self->instruction, self->stub_address - self->address, 0, 26);
}

const jm_arch *jm_arch_aarch64(void)
{
    static const jm_arch arch = {.name = "aarch64",
                                 .machine = JM_EM_AARCH64,
                                 .types = types,
                                 .type_count = sizeof types / sizeof types[0],
                                 .relocate = apply_relocation,
                                 .move = move_to_stub,
                                 .excuses_weak = true,
                                 .write_stub = write_stub,
                                 .write_thunk = write_thunk,
                                 .find_helper = jm_aarch64_find_helper,
                                 .tls_descriptor = jm_aarch64_tls_descriptor,
                                 .module_relocation = R_TLS_DTPMOD,
                                 .static_relocation = R_TLS_TPREL};
    return &arch;
}

#else

const jm_arch *jm_arch_aarch64(void)
{
    return NULL;
}

#undef TYPES
#undef TYPE_PREFIX

#endif
