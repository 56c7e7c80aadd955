/* Finds where x86-64 instructions begin and end. */
#include "engine/arch/arch.h"

#if defined __x86_64__ && defined __LP64__ && defined __ELF__

#include "engine/arch/x86_64_decode.h"

/*
 * What follows each opcode:
 *
 *   .  nothing       b  1 byte         B  ModRM and 1 byte     j  a branch of 1 byte
 *   m  ModRM         w  2 bytes        Z  ModRM and z          J  a branch of 4 bytes
 *   x  not known     e  3 bytes        g  ModRM, and for TEST a number
 *   p  an opcode     o  8 bytes        z  2 or 4 bytes         v  2, 4 or 8 bytes
 */
static const char one_byte[] = "mmmmbzxxmmmmbzxxmmmmbzxxmmmmbzxx"  /* 00 */
                               "mmmmbzpxmmmmbzpxmmmmbzpxmmmmbzpx"  /* 20 */
                               "xxxxxxxxxxxxxxxx................"  /* 40 */
                               "xxxmppppzZbB....jjjjjjjjjjjjjjjj"  /* 60 */
                               "BZxBmmmmmmmmmmmm..........x....."  /* 80 */
                               "oooo....bz......bbbbbbbbvvvvvvvv"  /* a0 */
                               "BBw.xxBZe.w..bx.mmmmxxx.mmmmmmmm"  /* c0 */
                               "jjjjbbbbJJxj....p.pp..gg......mm"; /* e0 */
static const char after_0f[] = "mmmmx.....x.xm.xmmmmmmmmmmmmmmmm"  /* 00 */
                               "xxxxxxxxmmmmmmmm......x.xxxxxxxx"  /* 20 */
                               "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm"  /* 40 */
                               "mmmmmmmmmmmmmmmmBBBBmmm.xxxxmmmm"  /* 60 */
                               "JJJJJJJJJJJJJJJJmmmmmmmmmmmmmmmm"  /* 80 */
                               "...mBmmm...mBmmmmmmmmmmmmmBmmmmm"  /* a0 */
                               "mmBmBBBm........mmmmmmmmmmmmmmmm"  /* c0 */
                               "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm"; /* e0 */

enum {
    REX = 0x40,
    REX2 = 0xd5,
    VEX2 = 0xc5,
    VEX3 = 0xc4,
    EVEX = 0x62,
    ESCAPE = 0x0f,
    POP_OR_XOP = 0x8f
};
enum { FS = 0x64, GS = 0x65, OPERAND_SIZE = 0x66, ADDRESS_SIZE = 0x67 };

static unsigned next_byte(jm_reader *bytes)
{
    return (unsigned)jm_read_fixed(bytes, 1);
}

/* APX's map has the opcodes of the first for most, and puts the double shifts at 24 and 2C. */
static char promoted_letter(unsigned opcode)
{
    if (opcode == 0x24 || opcode == 0x2c)
        return 'B';
    return (char)(strchr("BZg", one_byte[opcode]) ? one_byte[opcode] : 'm');
}

/* These prefixes store their register bits inverted. Returns the letter of what follows. */
static char read_vector_opcode(jm_reader *bytes, unsigned prefix, jm_x86_64_instruction *self)
{
    const unsigned first = next_byte(bytes), second = prefix == VEX2 ? first : next_byte(bytes);
    if (prefix == EVEX)
        next_byte(bytes);
    self->map = prefix == VEX2 ? 1 : first & (prefix == EVEX ? 7 : 31);
    self->is_high = !(first & 0x80);
    self->alters_address |= (prefix != VEX2 && !(first & 0x20)) || (prefix == EVEX && (first & 8));
    self->other = ~second >> 3 & 15;
    self->opcode = next_byte(bytes);
    if (self->map == JM_X86_64_PROMOTED_MAP && prefix == EVEX) {
        self->is_narrow = (second & 0x83) == 1; /* as with the prefix 66, and without W */
        return promoted_letter(self->opcode);
    }
    if (self->map == 1)
        return (char)(strchr("B.", after_0f[self->opcode]) ? after_0f[self->opcode] : 'm');
    return (char)(self->map < 7 ? "xxmBxmm"[self->map] : 'x');
}

/* Reads any prefixes and opcode, and returns its letter. */
static char read_opcode(jm_reader *bytes, jm_x86_64_instruction *self)
{
    unsigned byte, rex = 0;
    while (one_byte[byte = next_byte(bytes)] == 'p') {
        self->is_narrow |= byte == OPERAND_SIZE;
        self->alters_address |= byte == FS || byte == GS || byte == ADDRESS_SIZE;
    }
    if (byte == VEX2 || byte == VEX3 || byte == EVEX)
        return read_vector_opcode(bytes, byte, self);
    if (byte == REX2 || (byte & 0xf0) == REX) {
        self->has_rex = true;
        rex = byte == REX2 ? next_byte(bytes) : byte & 15;
        byte = rex & 0x80 ? ESCAPE : next_byte(bytes);
    }
    self->is_wide = rex & 8;
    self->is_narrow &= !self->is_wide;
    self->is_high = rex & 0x44;
    self->alters_address |= (rex & 0x11) != 0;
    self->map = byte == ESCAPE;
    self->opcode = self->map ? next_byte(bytes) : byte;
    if (!self->map || (self->opcode != 0x38 && self->opcode != 0x3a))
        return (self->map ? after_0f : one_byte)[self->opcode];
    self->map = self->opcode == 0x38 ? 2 : 3;
    self->opcode = next_byte(bytes);
    return self->map == 2 ? 'm' : 'B';
}

/* Returns the ModRM's register field. */
static unsigned read_operand(jm_reader *bytes)
{
    const unsigned modrm = next_byte(bytes), mode = modrm >> 6;
    const unsigned base = mode != 3 && modrm % 8 == 4 ? next_byte(bytes) % 8 : modrm % 8;
    jm_take(bytes, mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
    return modrm >> 3 & 7;
}

static size_t immediate_size(char letter, const jm_x86_64_instruction *self)
{
    if (letter == 'o')
        return 8;
    if (strchr("zZv", letter))
        return letter == 'v' && self->is_wide ? 8 : self->is_narrow ? 2 : 4;
    return strchr("bBj", letter) ? 1
           : letter == 'w'       ? 2
           : letter == 'e'       ? 3
           : letter == 'J'       ? 4
                                 : 0;
}

bool jm_x86_64_decode(const unsigned char *code, size_t room, jm_x86_64_instruction *found)
{
    jm_reader bytes = jm_reader_of(code, jm_min(room, JM_LONGEST_INSTRUCTION));
    *found = (jm_x86_64_instruction){0};
    char letter = read_opcode(&bytes, found);
    if (strchr("mBZg", letter)) {
        found->modrm = (size_t)(bytes.next - code);
        const unsigned field = read_operand(&bytes);
        if (letter == 'g')
            letter = (char)(field > 1 ? 'm' : found->opcode & 1 ? 'Z' : 'B');
        if (!found->map && found->opcode == POP_OR_XOP && field) /* AMD's XOP prefix */
            return false;
    }
    /* Narrow branches differ between processors, and narrow addresses are not worth knowing. */
    if (strchr("xp", letter) || (letter == 'J' && found->is_narrow) ||
        (letter == 'o' && found->alters_address))
        return false;
    const uint64_t immediate = jm_read_fixed(&bytes, immediate_size(letter, found));
    found->is_branch = letter == 'j' || letter == 'J';
    found->distance = letter == 'j' ? (int8_t)immediate : (int32_t)immediate;
    found->size = (size_t)(bytes.next - code);
    return !bytes.has_failed;
}

void jm_x86_64_mark_instructions(const unsigned char *code, size_t size, uint8_t *marks)
{
    jm_x86_64_instruction found;
    size_t at = 0;
    for (; at < size && jm_x86_64_decode(code + at, size - at, &found); at += found.size) {
        const size_t target = at + found.size + (size_t)found.distance;
        marks[at] |= JM_STARTS_INSTRUCTION;
        if (found.is_branch && target < size)
            marks[target] |= JM_IS_TARGET;
    }
    for (size_t index = 0; at < size && index < at; index++)
        marks[index] &= (uint8_t)~JM_STARTS_INSTRUCTION;
}

#endif
