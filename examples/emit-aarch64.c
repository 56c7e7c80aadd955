/* aarch64 code: the value is in d0, a left operand in d1, and x in d2. */
#include "emit.h"

static void enter(struct code *code)
{
    emit_word(code, 0x1e604002); /* fmov d2, d0 */
}

static void constant(struct code *code, uint64_t bits)
{
    for (uint32_t part = 0; part < 4; part++) {
        const uint32_t piece = (uint16_t)(bits >> 16 * part);
        emit_word(code, 0xf2800000 | part << 21 | piece << 5); /* movk x0, piece, lsl 16 * part */
    }
    emit_word(code, 0x9e670000); /* fmov d0, x0 */
}

static void variable(struct code *code)
{
    emit_word(code, 0x1e604040); /* fmov d0, d2 */
}

static void negate(struct code *code)
{
    emit_word(code, 0x1e614000); /* fneg d0, d0 */
}

static void push(struct code *code)
{
    emit_word(code, 0xfc1f0fe0); /* str d0, [sp, -16]! */
}

static void combine(struct code *code, enum operation operation)
{
    static const uint32_t instructions[] = {
        [ADD] = 0x1e602820,      /* fadd d0, d1, d0 */
        [SUBTRACT] = 0x1e603820, /* fsub d0, d1, d0 */
        [MULTIPLY] = 0x1e600820, /* fmul d0, d1, d0 */
        [DIVIDE] = 0x1e601820,   /* fdiv d0, d1, d0 */
    };
    emit_word(code, 0xfc4107e1); /* ldr d1, [sp], 16 */
    emit_word(code, instructions[operation]);
}

static void leave(struct code *code)
{
    emit_word(code, 0xd65f03c0); /* ret */
}

const struct emitter aarch64_emitter = {enter, constant, variable, negate, push, combine, leave};
