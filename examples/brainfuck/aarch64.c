/* aarch64 code for Brainfuck: the cell's address is in x0, and x1 is scratch. */
#include "machine.h"

static void branch(struct code *code, uint32_t opcode, uintptr_t target)
{
    const uint32_t instructions = (uint32_t)(target - next_address(code)) >> 2;
    emit_word(code, opcode | (instructions & 0x3ffffff));
}

static void call(struct code *code, uintptr_t target)
{
    branch(code, 0x94000000, target); /* bl target */
}

static void jump(struct code *code, uintptr_t target)
{
    branch(code, 0x14000000, target); /* b target */
}

static void enter(struct code *code)
{
    emit_word(code, 0xa9bf7bfd); /* stp x29, x30, [sp, -16]! */
    emit_word(code, 0x910003fd); /* mov x29, sp */
}

static void leave(struct code *code)
{
    emit_word(code, 0xa8c17bfd); /* ldp x29, x30, [sp], 16 */
    emit_word(code, 0xd65f03c0); /* ret */
}

static void add(struct code *code, uint8_t amount)
{
    emit_word(code, 0x39400001);                          /* ldrb w1, [x0] */
    emit_word(code, 0x11000021 | (uint32_t)amount << 10); /* add w1, w1, amount */
    emit_word(code, 0x39000001);                          /* strb w1, [x0] */
}

static void move(struct code *code, uint16_t distance)
{
    emit_word(code, 0x52800001 | (uint32_t)distance << 5); /* mov w1, distance */
    emit_word(code, 0x0b010001);                           /* add w1, w0, w1 */
    emit_word(code, 0xb3403c20);                           /* bfxil x0, x1, 0, 16 */
}

static void skip_if_zero(struct code *code)
{
    emit_word(code, 0x39400001); /* ldrb w1, [x0] */
    emit_word(code, 0x34000041); /* cbz w1, past the next instruction */
}

static void call_unless_zero(struct code *code, uintptr_t target)
{
    skip_if_zero(code);
    call(code, target);
}

static void jump_unless_zero(struct code *code, uintptr_t target)
{
    skip_if_zero(code);
    jump(code, target);
}

static void stub(struct code *code, uintptr_t target, uintptr_t argument)
{
    emit_word(code, 0x58000041); /* ldr x1, the 8 bytes after the jump */
    jump(code, target);
    emit_integer(code, argument, 8);
}

/* A call is a single instruction, so all of it is its link. */
const struct machine aarch64_machine = {
    4, {29, 30}, enter, leave, add, move, call, call_unless_zero, jump_unless_zero, call, stub};
