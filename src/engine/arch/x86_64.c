/*
 * x86-64. Nearly every reference is a 32-bit distance from the end of the instruction, which the
 * addend accounts for, so code reaches 2 GiB each way. What lies farther is reached through the GOT
 * or a stub. The relaxations that the psABI allows are optional, and none is made.
 *
 * S is the symbol, A the addend, P the place, L the stub, GOT the table and G a slot's offset.
 */
#include "engine/arch/arch.h"

#if defined __x86_64__ && defined __LP64__ && defined __ELF__

#include "engine/arch/x86_64_decode.h"

#include "base/elf.h"

/* name, number, size of the place, need, bits */
#define TYPES(X)                                                                                   \
    X(NONE, 0, 0, NOTHING, 0)                                                                      \
    X(64, 1, 8, NOTHING, 0)                                                                        \
    X(PC32, 2, 4, NEAR, 31)                                                                        \
    X(GOT32, 3, 4, GOT, 0)                                                                         \
    X(PLT32, 4, 4, BRANCH, 0)                                                                      \
    X(COPY, 5, 0, UNSUPPORTED, 0)                                                                  \
    X(GLOB_DAT, 6, 0, UNSUPPORTED, 0)                                                              \
    X(JUMP_SLOT, 7, 0, UNSUPPORTED, 0)                                                             \
    X(RELATIVE, 8, 0, UNSUPPORTED, 0)                                                              \
    X(GOTPCREL, 9, 4, GOT, 0)                                                                      \
    X(32, 10, 4, ABSOLUTE, 32)                                                                     \
    X(32S, 11, 4, ABSOLUTE, 31)                                                                    \
    X(16, 12, 2, NOTHING, 0)                                                                       \
    X(PC16, 13, 2, NOTHING, 0)                                                                     \
    X(8, 14, 1, NOTHING, 0)                                                                        \
    X(PC8, 15, 1, NOTHING, 0)                                                                      \
    X(DTPMOD64, 16, 0, UNSUPPORTED, 0)                                                             \
    X(DTPOFF64, 17, 8, TLS_OFFSET, 0)                                                              \
    X(TPOFF64, 18, 8, LOCAL_EXEC, 0)                                                               \
    X(TLSGD, 19, 4, TLS_INDEX, 0)                                                                  \
    X(TLSLD, 20, 4, TLS_MODULE, 0)                                                                 \
    X(DTPOFF32, 21, 4, TLS_OFFSET, 0)                                                              \
    X(GOTTPOFF, 22, 4, INITIAL_EXEC, 0)                                                            \
    X(TPOFF32, 23, 4, LOCAL_EXEC, 0)                                                               \
    X(PC64, 24, 8, NOTHING, 0)                                                                     \
    X(GOTOFF64, 25, 8, NOTHING, 0)                                                                 \
    X(GOTPC32, 26, 4, NOTHING, 0)                                                                  \
    X(GOT64, 27, 8, GOT, 0)                                                                        \
    X(GOTPCREL64, 28, 8, GOT, 0)                                                                   \
    X(GOTPC64, 29, 8, NOTHING, 0)                                                                  \
    X(GOTPLT64, 30, 8, GOT, 0)                                                                     \
    X(PLTOFF64, 31, 8, NOTHING, 0)                                                                 \
    X(SIZE32, 32, 0, UNSUPPORTED, 0)                                                               \
    X(SIZE64, 33, 0, UNSUPPORTED, 0)                                                               \
    X(GOTPC32_TLSDESC, 34, 4, TLS_DESCRIPTOR, 0)                                                   \
    X(TLSDESC_CALL, 35, 0, TLS_DESCRIPTOR, 0)                                                      \
    X(TLSDESC, 36, 0, UNSUPPORTED, 0)                                                              \
    X(IRELATIVE, 37, 0, UNSUPPORTED, 0)                                                            \
    X(GOTPCRELX, 41, 4, GOT, 0)                                                                    \
    X(REX_GOTPCRELX, 42, 4, GOT, 0)                                                                \
    X(CODE_4_GOTPCRELX, 43, 4, GOT, 0)                                                             \
    X(CODE_4_GOTTPOFF, 44, 4, INITIAL_EXEC, 0)                                                     \
    X(CODE_4_GOTPC32_TLSDESC, 45, 4, TLS_DESCRIPTOR, 0)                                            \
    X(CODE_5_GOTPCRELX, 46, 4, GOT, 0)                                                             \
    X(CODE_5_GOTTPOFF, 47, 4, INITIAL_EXEC, 0)                                                     \
    X(CODE_5_GOTPC32_TLSDESC, 48, 4, TLS_DESCRIPTOR, 0)                                            \
    X(CODE_6_GOTPCRELX, 49, 4, GOT, 0)                                                             \
    X(CODE_6_GOTTPOFF, 50, 4, INITIAL_EXEC, 0)                                                     \
    X(CODE_6_GOTPC32_TLSDESC, 51, 4, TLS_DESCRIPTOR, 0)

#define TYPE_PREFIX "R_X86_64_"
enum { TYPES(JM_TYPE_NUMBER) };
static const jm_relocation_type types[] = {TYPES(JM_TYPE_ENTRY)};
#undef TYPES
#undef TYPE_PREFIX

static bool apply_relocation(uint32_t type, unsigned char *at, const jm_operands *operands)
{
    const uint64_t S = operands->symbol, A = operands->addend, P = operands->place;
    const uint64_t L = operands->stub, GOT = operands->got, G = operands->slot - GOT;
    switch (type) {
    case R_PC32:
    case R_PLT32:
        return jm_store_signed(at, S + A - P, 4) || (L && jm_store_signed(at, L + A - P, 4));
    case R_64:
    case R_DTPOFF64:
    case R_TPOFF64:
        return jm_store(at, S + A, 8);
    case R_32:
        return jm_store_unsigned(at, S + A, 4);
    case R_32S:
    case R_DTPOFF32:
    case R_TPOFF32:
        return jm_store_signed(at, S + A, 4);
    case R_16:
    case R_8:
        return jm_store_either(at, S + A, types[type].size);
    case R_PC16:
    case R_PC8:
        return jm_store_signed(at, S + A - P, types[type].size);
    case R_PC64:
        return jm_store(at, S + A - P, 8);
    case R_GOT32:
        return jm_store_signed(at, G + A, 4);
    case R_GOT64:
    case R_GOTPLT64:
        return jm_store(at, G + A, 8);
    case R_GOTPCREL64:
        return jm_store(at, GOT + G + A - P, 8);
    case R_GOTPC32:
        return jm_store_signed(at, GOT + A - P, 4);
    case R_GOTPC64:
        return jm_store(at, GOT + A - P, 8);
    case R_GOTOFF64:
    case R_PLTOFF64: /* 64 bits need no stub */
        return jm_store(at, S + A - GOT, 8);
    case R_NONE:
    case R_TLSDESC_CALL: /* only marks an instruction */
        return true;
    default: /* all others are the distance to a slot */
        return jm_store_signed(at, GOT + G + A - P, 4);
    }
}

/* Older assemblers use PC32 for calls. None of these bytes can be the ModRM of a data access. */
static bool follows_branch_opcode(const unsigned char *code, size_t offset)
{
    enum { TWO_BYTE = 0x0f, JCC = 0x80 };
    return (offset >= 1 &&
            (code[offset - 1] == JM_X86_64_CALL || code[offset - 1] == JM_X86_64_JUMP)) ||
           (offset >= 2 && code[offset - 2] == TWO_BYTE && (code[offset - 1] & 0xf0) == JCC);
}

static void write_stub(unsigned char *at, uint64_t place, uint64_t slot)
{
    static const unsigned char stub[] = {0xf3, 0x0f, 0x1e, 0xfa,        /* endbr64 */
                                         0xff, 0x25, 0,    0,    0, 0}; /* jmp *slot(%rip) */
    jm_fill_traps(at, JM_STUB_SIZE);
    memcpy(at, stub, sizeof stub);
    jm_store(at + 6, slot - (place + sizeof stub), 4);
}

static void write_thunk(unsigned char *at, uint64_t target, uint64_t argument)
{
    static const unsigned char thunk[] = {
        0xf3, 0x0f, 0x1e, 0xfa,                   /* endbr64 */
        0x48, 0xb9, 0,    0,    0, 0, 0, 0, 0, 0, /* movabs $argument, %rcx */
        0x49, 0xbb, 0,    0,    0, 0, 0, 0, 0, 0, /* movabs $target, %r11 */
        0x41, 0xff, 0xe3};                        /* jmp *%r11 */
    jm_fill_traps(at, JM_THUNK_SIZE);
    memcpy(at, thunk, sizeof thunk);
    jm_store(at + 6, argument, 8);
    jm_store(at + 16, target, 8);
}

const jm_arch *jm_arch_x86_64(void)
{
    static const unsigned char prologue[] = {0xf3, 0x0f, 0x1e, 0xfa,  /* endbr64 */
                                             0x48, 0x83, 0xec, 0x08}; /* sub $8, %rsp */
    static const unsigned char epilogue[] = {0x48, 0x83, 0xc4, 0x08,  /* add $8, %rsp */
                                             0xc3};                   /* ret */
    static const unsigned char nop = 0x90;
    static const jm_arch arch = {.name = "x86-64",
                                 .machine = JM_EM_X86_64,
                                 .types = types,
                                 .type_count = sizeof types / sizeof types[0],
                                 .relocate = apply_relocation,
                                 .is_branch = follows_branch_opcode,
                                 .mark_instructions = jm_x86_64_mark_instructions,
                                 .move = jm_x86_64_move,
                                 .write_stub = write_stub,
                                 .write_thunk = write_thunk,
                                 .prologue = {prologue, sizeof prologue},
                                 .epilogue = {epilogue, sizeof epilogue},
                                 .nop = {&nop, sizeof nop},
                                 .tls_descriptor = jm_x86_64_tls_descriptor,
                                 .module_relocation = R_DTPMOD64,
                                 .static_relocation = R_TPOFF64,
                                 .address_relocation = R_64,
                                 .features_property = 0xc0000002,
                                 .features = 3};
    return &arch;
}

#else

const jm_arch *jm_arch_x86_64(void)
{
    return NULL;
}

#endif
