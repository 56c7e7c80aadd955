/*
 * aarch64. Instructions are 32 bits, so an address is built in pieces: ADRP gives its 4 KiB page
 * within 4 GiB, and an ADD or a load gives the low 12 bits; the large model uses four MOVs.
 * Branches reach 128 MiB, and go through a stub beyond that. No instruction is ever rewritten.
 *
 * S is the symbol, A the addend, P the place, L the stub, GOT the table and G a slot's address.
 */
#include "engine/arch.h"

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
    X(LD64_GOTPAGE_LO15, 313, 4, GOT, 0)                                                           \
    X(PLT32, 314, 4, BRANCH, 0)                                                                    \
    X(GOTPCREL32, 315, 4, GOT, 0)                                                                  \
    X(TLSGD_ADR_PAGE21, 513, 4, TLS_INDEX, 0)                                                      \
    X(TLSGD_ADD_LO12_NC, 514, 4, TLS_INDEX, 0)                                                     \
    X(TLSIE_ADR_GOTTPREL_PAGE21, 541, 4, STATIC_TLS, 0)                                            \
    X(TLSIE_LD64_GOTTPREL_LO12_NC, 542, 4, STATIC_TLS, 0)                                          \
    X(TLSIE_LD_GOTTPREL_PREL19, 543, 4, STATIC_TLS, 0)                                             \
    X(TLSLE_MOVW_TPREL_G2, 544, 4, STATIC_TLS, 0)                                                  \
    X(TLSLE_MOVW_TPREL_G1, 545, 4, STATIC_TLS, 0)                                                  \
    X(TLSLE_ADD_TPREL_HI12, 549, 4, STATIC_TLS, 0)                                                 \
    X(TLSLE_ADD_TPREL_LO12, 550, 4, STATIC_TLS, 0)                                                 \
    X(TLSLE_ADD_TPREL_LO12_NC, 551, 4, STATIC_TLS, 0)                                              \
    X(TLSDESC_ADR_PAGE21, 562, 4, TLS_DESCRIPTOR, 0)                                               \
    X(TLSDESC_LD64_LO12, 563, 4, TLS_DESCRIPTOR, 0)                                                \
    X(TLSDESC_ADD_LO12, 564, 4, TLS_DESCRIPTOR, 0)                                                 \
    X(TLSDESC_CALL, 569, 0, TLS_DESCRIPTOR, 0)

#define TYPE_PREFIX "R_AARCH64_"
enum { TYPES(JM_TYPE_NUMBER) };
static const jm_relocation_type types[] = {TYPES(JM_TYPE_ENTRY)};

static uint64_t page(uint64_t address)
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
    uint64_t distance = page(target) - page(place);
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
        return put_words(at, G - P, 5, 19);
    case R_ADR_GOT_PAGE:
    case R_TLSGD_ADR_PAGE21:
    case R_TLSDESC_ADR_PAGE21:
        return put_page(at, G, P);
    case R_LD64_GOT_LO12_NC:
    case R_TLSDESC_LD64_LO12:
        return put_scaled(at, G & 0xfff, 8);
    case R_LD64_GOTPAGE_LO15:
        return put_scaled(at, G - page(operands->got), 8);
    case R_TLSGD_ADD_LO12_NC:
    case R_TLSDESC_ADD_LO12:
        return put_scaled(at, G & 0xfff, 1);
    default: /* only marks an instruction */
        return true;
    }
}

static bool relocate(uint32_t type, unsigned char *at, const jm_operands *operands)
{
    const uint64_t A = operands->addend, P = operands->place, L = operands->stub;
    const uint64_t X = operands->symbol + A; /* S + A */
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
        return put_adr(at, (page(X) - page(P)) >> 12);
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

/*
 * Outline atomics, named like __aarch64_ldadd4_acq_rel, are only in the static runtime. Each of
 * ours serves every memory order, by being the strongest.
 */
#define ORDER __ATOMIC_SEQ_CST
#define ATOMIC(name, size, bits, call)                                                             \
    static uint##bits##_t name##size(uint##bits##_t value, uint##bits##_t *at)                     \
    {                                                                                              \
        uint##bits##_t old = (call);                                                               \
        __atomic_thread_fence(ORDER);                                                              \
        return old;                                                                                \
    }
#define COMPARE_AND_SWAP(size, type)                                                               \
    static type cas##size(type expected, type desired, type(*at))                                  \
    {                                                                                              \
        return __sync_val_compare_and_swap(at, expected, desired);                                 \
    }
#define ATOMICS(size, bits)                                                                        \
    COMPARE_AND_SWAP(size, uint##bits##_t)                                                         \
    ATOMIC(swp, size, bits, __atomic_exchange_n(at, value, ORDER))                                 \
    ATOMIC(ldadd, size, bits, __atomic_fetch_add(at, value, ORDER))                                \
    ATOMIC(ldclr, size, bits, __atomic_fetch_and(at, (uint##bits##_t) ~value, ORDER))              \
    ATOMIC(ldeor, size, bits, __atomic_fetch_xor(at, value, ORDER))                                \
    ATOMIC(ldset, size, bits, __atomic_fetch_or(at, value, ORDER))
ATOMICS(1, 8)
ATOMICS(2, 16)
ATOMICS(4, 32)
ATOMICS(8, 64)
COMPARE_AND_SWAP(16, __uint128_t)

#define HELPER(name)                                                                               \
    {                                                                                              \
        "__aarch64_" #name "_", (jm_function)(name)                                                \
    }
#define HELPERS(name) HELPER(name##1), HELPER(name##2), HELPER(name##4), HELPER(name##8)

static jm_function find_helper(const char *name)
{
    static const struct {
        const char *prefix;
        jm_function function;
    } helpers[] = {HELPERS(cas),   HELPER(cas16),  HELPERS(swp),  HELPERS(ldadd),
                   HELPERS(ldclr), HELPERS(ldeor), HELPERS(ldset)};
    for (size_t index = 0; index < sizeof helpers / sizeof helpers[0]; index++)
        if (jm_has_prefix(name, helpers[index].prefix))
            return helpers[index].function;
    return NULL;
}

/*
 * A TLS descriptor's function gets the descriptor in x0, returns the variable's distance from the
 * thread pointer there, and keeps every other register.
 */
#define EACH_PAIR(operation)                                                                       \
    "  " operation " x1, x2, [sp, 16]; " operation " x3, x4, [sp, 32]\n"                           \
    "  " operation " x5, x6, [sp, 48]; " operation " x7, x8, [sp, 64]\n"                           \
    "  " operation " x9, x10, [sp, 80]; " operation " x11, x12, [sp, 96]\n"                        \
    "  " operation " x13, x14, [sp, 112]; " operation " x15, x16, [sp, 128]\n"                     \
    "  " operation " x17, x18, [sp, 144]\n"
#define EACH_VECTOR(operation)                                                                     \
    "  add x1, sp, 160\n"                                                                          \
    "  " operation " {v0.2d-v3.2d}, [x1], 64; " operation " {v4.2d-v7.2d}, [x1], 64\n"             \
    "  " operation " {v8.2d-v11.2d}, [x1], 64; " operation " {v12.2d-v15.2d}, [x1], 64\n"          \
    "  " operation " {v16.2d-v19.2d}, [x1], 64; " operation " {v20.2d-v23.2d}, [x1], 64\n"         \
    "  " operation " {v24.2d-v27.2d}, [x1], 64; " operation " {v28.2d-v31.2d}, [x1]\n"

void jm_aarch64_tls_descriptor(void);
/* clang-format off */
__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".globl jm_aarch64_tls_descriptor\n"
        ".hidden jm_aarch64_tls_descriptor\n"
        ".type jm_aarch64_tls_descriptor, %function\n"
        "jm_aarch64_tls_descriptor:\n"
        "  hint 34\n" /* bti c */
        "  sub sp, sp, 672; stp x29, x30, [sp]; mov x29, sp\n"
        EACH_PAIR("stp") EACH_VECTOR("st1")
        "  ldr x0, [x0, 8]; bl jm_tls_address\n"
        "  mrs x1, tpidr_el0; sub x0, x0, x1\n"
        EACH_VECTOR("ld1") EACH_PAIR("ldp")
        "  ldp x29, x30, [sp]; add sp, sp, 672\n"
        "  ret\n"
        ".size jm_aarch64_tls_descriptor, . - jm_aarch64_tls_descriptor\n"
        ".popsection");
/* clang-format on */

const jm_arch *jm_arch_aarch64(void)
{
    static const jm_arch arch = {.name = "aarch64",
                                 .machine = JM_EM_AARCH64,
                                 .types = types,
                                 .type_count = sizeof types / sizeof types[0],
                                 .relocate = relocate,
                                 .write_stub = write_stub,
                                 .write_thunk = write_thunk,
                                 .find_helper = find_helper,
                                 .tls_descriptor = jm_aarch64_tls_descriptor};
    return &arch;
}

#else

const jm_arch *jm_arch_aarch64(void)
{
    return NULL;
}

#endif
