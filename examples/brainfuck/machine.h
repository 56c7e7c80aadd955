/*
 * What the Brainfuck JIT asks of an architecture. Every function, generated or the host's, takes
 * the address of the current cell and returns the new one. Generated functions begin with the
 * usual prologue that sets a frame pointer.
 */
#ifndef EXAMPLES_MACHINE_H
#define EXAMPLES_MACHINE_H

#include "../code.h"

enum {
    MAX_STEP_SIZE = 16, /* the most bytes that any one step below emits */
    LINK_SIZE = 4       /* the last bytes of a call, which say where it goes */
};

struct machine {
    uint32_t return_size; /* of the last instruction of leave, before which the frame has gone */
    uint32_t
        restored[2]; /* DWARF's numbers of the frame pointer, and the return address's register */
    void (*enter)(struct code *code);
    void (*leave)(struct code *code);
    void (*add)(struct code *code, uint8_t amount);
    void (*move)(struct code *code, uint16_t distance); /* within the low 16 bits of the address */
    void (*call)(struct code *code, uintptr_t target);
    void (*call_unless_zero)(struct code *code, uintptr_t target);
    void (*jump_unless_zero)(struct code *code, uintptr_t target);
    void (*link)(struct code *code, uintptr_t target);
    /* A whole function, which passes argument second and leaves by a jump to target. */
    void (*stub)(struct code *code, uintptr_t target, uintptr_t argument);
};

extern const struct machine aarch64_machine;
extern const struct machine x86_64_machine;

#endif
