/* x86-64 code: the value is in xmm0, a right operand in xmm1, and x in xmm2. */
#include "emit.h"

static void enter(struct code *code)
{
    emit_string(code, "\x66\x0f\x28\xd0"); /* movapd xmm2, xmm0 */
}

static void constant(struct code *code, uint64_t bits)
{
    emit_string(code, "\x48\xb8"); /* mov rax, bits */
    emit_integer(code, bits, 8);
    emit_string(code, "\x66\x48\x0f\x6e\xc0"); /* movq xmm0, rax */
}

static void variable(struct code *code)
{
    emit_string(code, "\x66\x0f\x28\xc2"); /* movapd xmm0, xmm2 */
}

static void negate(struct code *code)
{
    emit_string(code, "\x66\x48\x0f\x7e\xc0"); /* movq rax, xmm0 */
    emit_string(code, "\x48\x0f\xba\xf8\x3f"); /* btc rax, 63 */
    emit_string(code, "\x66\x48\x0f\x6e\xc0"); /* movq xmm0, rax */
}

static void push(struct code *code)
{
    emit_string(code, "\x48\x83\xec\x08");     /* sub rsp, 8 */
    emit_string(code, "\xf2\x0f\x11\x04\x24"); /* movsd [rsp], xmm0 */
}

static void combine(struct code *code, enum operation operation)
{
    static const char *const instructions[] = {
        [ADD] = "\xf2\x0f\x58\xc1",      /* addsd xmm0, xmm1 */
        [SUBTRACT] = "\xf2\x0f\x5c\xc1", /* subsd xmm0, xmm1 */
        [MULTIPLY] = "\xf2\x0f\x59\xc1", /* mulsd xmm0, xmm1 */
        [DIVIDE] = "\xf2\x0f\x5e\xc1",   /* divsd xmm0, xmm1 */
    };
    emit_string(code, "\x66\x0f\x28\xc8");     /* movapd xmm1, xmm0 */
    emit_string(code, "\xf2\x0f\x10\x04\x24"); /* movsd xmm0, [rsp] */
    emit_string(code, "\x48\x83\xc4\x08");     /* add rsp, 8 */
    emit_string(code, instructions[operation]);
}

static void leave(struct code *code)
{
    emit_string(code, "\xc3"); /* ret */
}

const struct emitter x86_64_emitter = {enter, constant, variable, negate, push, combine, leave};
