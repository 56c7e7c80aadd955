/*
 * What the parser asks of an architecture. The generated function is double f(double x). It keeps
 * the current value in the result register, and left operands that wait on the machine's stack.
 */
#ifndef EXAMPLES_EMIT_H
#define EXAMPLES_EMIT_H

#include "code.h"

enum operation { ADD, SUBTRACT, MULTIPLY, DIVIDE };

struct emitter {
    void (*enter)(struct code *code);
    void (*constant)(struct code *code, uint64_t bits);           /* value = constant */
    void (*variable)(struct code *code);                          /* value = x */
    void (*negate)(struct code *code);                            /* value = -value */
    void (*push)(struct code *code);                              /* save value */
    void (*combine)(struct code *code, enum operation operation); /* value = saved OP value */
    void (*leave)(struct code *code);
};

extern const struct emitter aarch64_emitter;
extern const struct emitter x86_64_emitter;

/* The emitter for this processor, or NULL if there is none. */
const struct emitter *native_emitter(void);

#endif
