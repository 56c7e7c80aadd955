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
    X(TLSGD_ADR_PREL21, 512, 4, TLS_INDEX, 20)                                                     \
    X(TLSGD_ADR_PAGE21, 513, 4, TLS_INDEX, 0)                                                      \
    X(TLSGD_ADD_LO12_NC, 514, 4, TLS_INDEX, 0)                                                     \
    X(TLSLD_ADR_PREL21, 517, 4, TLS_MODULE, 20)                                                    \
    X(TLSLD_ADR_PAGE21, 518, 4, TLS_MODULE, 0)                                                     \
    X(TLSLD_ADD_LO12_NC, 519, 4, TLS_MODULE, 0)                                                    \
    X(TLSLD_MOVW_DTPREL_G2, 523, 4, TLS_OFFSET, 0)                                                 \
    X(TLSLD_MOVW_DTPREL_G1, 524, 4, TLS_OFFSET, 0)                                                 \
    X(TLSLD_MOVW_DTPREL_G1_NC, 525, 4, TLS_OFFSET, 0)                                              \
    X(TLSLD_MOVW_DTPREL_G0, 526, 4, TLS_OFFSET, 0)                                                 \
    X(TLSLD_MOVW_DTPREL_G0_NC, 527, 4, TLS_OFFSET, 0)                                              \
    X(TLSLD_ADD_DTPREL_HI12, 528, 4, TLS_OFFSET, 0)                                                \
    X(TLSLD_ADD_DTPREL_LO12, 529, 4, TLS_OFFSET, 0)                                                \
    X(TLSLD_ADD_DTPREL_LO12_NC, 530, 4, TLS_OFFSET, 0)                                             \
    X(TLSLD_LDST8_DTPREL_LO12, 531, 4, TLS_OFFSET, 0)                                              \
    X(TLSLD_LDST8_DTPREL_LO12_NC, 532, 4, TLS_OFFSET, 0)                                           \
    X(TLSLD_LDST16_DTPREL_LO12, 533, 4, TLS_OFFSET, 0)                                             \
    X(TLSLD_LDST16_DTPREL_LO12_NC, 534, 4, TLS_OFFSET, 0)                                          \
    X(TLSLD_LDST32_DTPREL_LO12, 535, 4, TLS_OFFSET, 0)                                             \
    X(TLSLD_LDST32_DTPREL_LO12_NC, 536, 4, TLS_OFFSET, 0)                                          \
    X(TLSLD_LDST64_DTPREL_LO12, 537, 4, TLS_OFFSET, 0)                                             \
    X(TLSLD_LDST64_DTPREL_LO12_NC, 538, 4, TLS_OFFSET, 0)                                          \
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
    X(TLSLE_LDST8_TPREL_LO12, 552, 4, LOCAL_EXEC, 0)                                               \
    X(TLSLE_LDST8_TPREL_LO12_NC, 553, 4, LOCAL_EXEC, 0)                                            \
    X(TLSLE_LDST16_TPREL_LO12, 554, 4, LOCAL_EXEC, 0)                                              \
    X(TLSLE_LDST16_TPREL_LO12_NC, 555, 4, LOCAL_EXEC, 0)                                           \
    X(TLSLE_LDST32_TPREL_LO12, 556, 4, LOCAL_EXEC, 0)                                              \
    X(TLSLE_LDST32_TPREL_LO12_NC, 557, 4, LOCAL_EXEC, 0)                                           \
    X(TLSLE_LDST64_TPREL_LO12, 558, 4, LOCAL_EXEC, 0)                                              \
    X(TLSLE_LDST64_TPREL_LO12_NC, 559, 4, LOCAL_EXEC, 0)                                           \
    X(TLSDESC_LD_PREL19, 560, 4, TLS_DESCRIPTOR, 20)                                               \
    X(TLSDESC_ADR_PREL21, 561, 4, TLS_DESCRIPTOR, 20)                                              \
    X(TLSDESC_ADR_PAGE21, 562, 4, TLS_DESCRIPTOR, 0)                                               \
    X(TLSDESC_LD64_LO12, 563, 4, TLS_DESCRIPTOR, 0)                                                \
    X(TLSDESC_ADD_LO12, 564, 4, TLS_DESCRIPTOR, 0)                                                 \
    X(TLSDESC_CALL, 569, 0, TLS_DESCRIPTOR, 0)

#define TYPE_PREFIX "R_AARCH64_"
enum { TYPES(JM_TYPE_NUMBER) R_TLS_DTPMOD = 1028, R_TLS_TPREL = 1030 };
static const jm_relocation_type types[] = {TYPES(JM_TYPE_ENTRY)};
#undef TYPES
#undef TYPE_PREFIX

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

static bool put_near_adr(unsigned char *at, uint64_t distance)
{
    return jm_fits_signed(distance, 21) && put_adr(at, distance);
}

static bool put_page(unsigned char *at, uint64_t target, uint64_t place)
{
    uint64_t distance = adrp_page(target) - adrp_page(place);
    return jm_fits_signed(distance, 33) && put_adr(at, distance >> 12);
}

/* An ADR or an ADRP becomes a load of its result. What adds the low 12 bits needs no change. */
static bool move_to_stub(const jm_moving *self)
{
    enum { LOAD = 0x58000040, BRANCH = 0x14000000, REGISTER_FIELD = 31 }; /* ldr xN, . + 8; b */
    const uint32_t old = ((const jm_elf_word *)self->instruction)->value;
    if ((old & 0x1f000000) != 0x10000000 || types[self->type].need == JM_NEED_ABSOLUTE ||
        self->type == R_PREL32)
        return false;
    jm_store(self->stub, LOAD | (old & REGISTER_FIELD), 4);
    jm_store(self->stub + 4, BRANCH, 4);
    jm_store(self->stub + 8, old >> 31 ? adrp_page(self->target) : self->target, 8);
    jm_store(self->instruction, BRANCH, 4);
    return put_words(self->stub + 4, self->address - self->stub_address, 0, 26) &&
           put_words(self->instruction, self->stub_address - self->address, 0, 26);
}

/* Erratum 843419 of the Cortex-A53 needs an ADRP at the end of 4 KiB, and then a load or a store.
 */
static bool may_set_off_erratum(const unsigned char *at, const jm_operands *operands)
{
    const jm_elf_word *words = (const jm_elf_word *)at;
    return (operands->place & 0xfff) >= 0xff8 && operands->room >= 2 * sizeof *words &&
           operands->place - operands->code < operands->veneers - operands->code &&
           (words[1].value & 0x0a000000) == 0x08000000;
}

static bool put_adrp(unsigned char *at, uint64_t target, const jm_operands *operands)
{
    const uint64_t P = operands->place;
    if (!may_set_off_erratum(at, operands))
        return put_page(at, target, P);
    if (put_near_adr(at, adrp_page(target) - P))
        return put_field(at, 0, 31, 1); /* now an ADR */
    const uint64_t veneer = (adrp_page(P) - adrp_page(operands->code)) / 0x1000 * JM_VENEER_SIZE;
    return move_to_stub(&(jm_moving){.instruction = at,
                                     .stub = operands->veneer_bytes + veneer,
                                     .address = P,
                                     .stub_address = operands->veneers + veneer,
                                     .target = target});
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
    case R_TLSDESC_LD_PREL19:
        return put_words(at, G - P, 5, 19);
    case R_TLSGD_ADR_PREL21:
    case R_TLSLD_ADR_PREL21:
    case R_TLSDESC_ADR_PREL21:
        return put_near_adr(at, G - P);
    case R_ADR_GOT_PAGE:
    case R_TLSGD_ADR_PAGE21:
    case R_TLSLD_ADR_PAGE21:
    case R_TLSIE_ADR_GOTTPREL_PAGE21:
    case R_TLSDESC_ADR_PAGE21:
        return put_adrp(at, G, operands);
    case R_LD64_GOT_LO12_NC:
    case R_TLSIE_LD64_GOTTPREL_LO12_NC:
    case R_TLSDESC_LD64_LO12:
        return put_scaled(at, G & 0xfff, 8);
    case R_LD64_GOTPAGE_LO15:
        return put_scaled(at, G - adrp_page(operands->got), 8);
    case R_TLSGD_ADD_LO12_NC:
    case R_TLSLD_ADD_LO12_NC:
    case R_TLSDESC_ADD_LO12:
        return put_scaled(at, G & 0xfff, 1);
    default: /* only marks an instruction */
        return true;
    }
}

/* The linker chooses between MOVZ and MOVN. No thread-local's offset is negative. */
static bool put_first_move(unsigned char *at, uint64_t value)
{
    return value <= 0xffff && put_field(at, value, 5, 16) && put_field(at, 1, 30, 1);
}

/* type is one for the local-exec model. Those for local-dynamic have the same order. */
static bool relocate_tls_offset(uint32_t type, unsigned char *at, uint64_t X)
{
    switch (type) {
    case R_TLSLE_MOVW_TPREL_G2:
        return put_first_move(at, X >> 32);
    case R_TLSLE_MOVW_TPREL_G1:
        return put_first_move(at, X >> 16);
    case R_TLSLE_MOVW_TPREL_G1_NC:
        return put_field(at, X >> 16, 5, 16);
    case R_TLSLE_MOVW_TPREL_G0:
        return put_first_move(at, X);
    case R_TLSLE_MOVW_TPREL_G0_NC:
        return put_field(at, X, 5, 16);
    case R_TLSLE_ADD_TPREL_HI12:
        return put_scaled(at, X >> 12, 1);
    default: { /* pairs of a checked and an unchecked one: for ADD, and then for each size */
        const unsigned rank = type - R_TLSLE_ADD_TPREL_LO12;
        const unsigned size = rank < 2 ? 1 : 1U << (rank / 2 - 1);
        return (rank % 2 || X <= 0xfff) && put_scaled(at, X & 0xfff, size);
    }
    }
}

static bool apply_relocation(uint32_t type, unsigned char *at, const jm_operands *operands)
{
    const uint64_t A = operands->addend, P = operands->place, L = operands->stub;
    const uint64_t X = operands->symbol + A;              /* S + A */
    if (X == 0 && (type == R_CALL26 || type == R_JUMP26)) /* a missing weak function is skipped */
        return put_branch(type, at, 4);
    if (types[type].need == JM_NEED_LOCAL_EXEC)
        return relocate_tls_offset(type, at, X);
    if (types[type].need == JM_NEED_TLS_OFFSET)
        return relocate_tls_offset(type - R_TLSLD_MOVW_DTPREL_G2 + R_TLSLE_MOVW_TPREL_G2, at, X);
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
        return put_near_adr(at, X - P);
    case R_ADR_PREL_PG_HI21:
        return put_adrp(at, X, operands);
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

const jm_arch *jm_arch_aarch64(void)
{
    static const uint32_t prologue[] = {0xd503245f,  /* bti c */
                                        0xa9bf7bfd,  /* stp x29, x30, [sp, #-16]! */
                                        0x910003fd}; /* mov x29, sp */
    static const uint32_t epilogue[] = {0xa8c17bfd,  /* ldp x29, x30, [sp], #16 */
                                        0xd65f03c0}; /* ret */
    static const uint32_t nop = 0xd503201f;
    static const jm_arch arch = {.name = "aarch64",
                                 .machine = JM_EM_AARCH64,
                                 .types = types,
                                 .type_count = sizeof types / sizeof types[0],
                                 .relocate = apply_relocation,
                                 .move = move_to_stub,
                                 .excuses_weak = true,
                                 .has_veneers = true,
                                 .write_stub = write_stub,
                                 .write_thunk = write_thunk,
                                 .prologue = {prologue, sizeof prologue},
                                 .epilogue = {epilogue, sizeof epilogue},
                                 .nop = {&nop, sizeof nop},
                                 .find_helper = jm_aarch64_find_helper,
                                 .tls_descriptor = jm_aarch64_tls_descriptor,
                                 .module_relocation = R_TLS_DTPMOD,
                                 .static_relocation = R_TLS_TPREL,
                                 .address_relocation = R_ABS64,
                                 .features_property = 0xc0000000,
                                 .features = 7};
    return &arch;
}

#else

const jm_arch *jm_arch_aarch64(void)
{
    return NULL;
}

#endif
