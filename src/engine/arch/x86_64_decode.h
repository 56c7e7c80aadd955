/* As much of an x86-64 instruction as it takes to step over it, or to change its memory operand. */
#ifndef JM_X86_64_DECODE_H
#define JM_X86_64_DECODE_H

#include "base/basics.h"

/* The opcodes of the branches with a distance of 32 bits. */
enum { JM_X86_64_CALL = 0xe8, JM_X86_64_JUMP = 0xe9 };

enum { JM_X86_64_PROMOTED_MAP = 4 }; /* of APX */

typedef struct jm_x86_64_instruction {
    size_t size;
    size_t modrm; /* its offset, or 0 if there is none */
    unsigned map; /* 0 for opcodes of one byte, 1 after 0F, 2 after 0F 38, 3 after 0F 3A */
    unsigned opcode;
    unsigned other; /* the register that a VEX or EVEX prefix names, or 0 */
    bool has_rex;
    bool is_high;        /* a prefix extends the register field of the ModRM */
    bool alters_address; /* a prefix would change the meaning of a base register */
    bool is_wide;        /* its operands have 64 bits, by a REX prefix */
    bool is_narrow;      /* its operands have 16 bits */
    bool is_branch;
    int64_t distance; /* of a direct branch, from the instruction's end */
} jm_x86_64_instruction;

/* False if the bytes are cut short, or are no instruction that we know. */
bool jm_x86_64_decode(const unsigned char *code, size_t room, jm_x86_64_instruction *found);

#endif
