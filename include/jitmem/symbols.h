/* What code lives where: names, frames and lines, for the program, its profilers and debuggers. */
#ifndef JITMEM_SYMBOLS_H
#define JITMEM_SYMBOLS_H

#include <jitmem/mapper.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Flags of a mapper or an engine. The variable JITMEM_TOOLS adds to them in any program: it lists
 * the words perf, perfmap, jitdump and gdb.
 */
enum {
    JITMEM_TOOL_PERF = 0x100,    /* run code from an ELF file, whose symbols plain perf reads */
    JITMEM_TOOL_PERFMAP = 0x200, /* write /tmp/perf-PID.map */
    JITMEM_TOOL_JITDUMP = 0x400, /* write jit-PID.dump, for perf inject --jit */
    JITMEM_TOOL_GDB = 0x800      /* use GDB's JIT interface */
};

/*
 * Names the function in range, which lies inside one live block, before or after it is made
 * executable. The name replaces those that it overlaps, and lasts until the block is released.
 * Pools and engines name their own code.
 */
JITMEM_API int jitmem_name_code(jitmem_mapper *mapper, jitmem_block range, const char *symbol);

/* The code from offset up to the next line's comes from this line of the source. */
typedef struct jitmem_line {
    uint32_t offset;
    uint32_t line;
    const char *file;
} jitmem_line;

/* bytes always counts downward from where the stack pointer was at the function's entry. */
typedef enum jitmem_frame_change {
    JITMEM_FRAME_POINTER = 1, /* the usual prologue that sets the frame pointer starts at offset */
    JITMEM_FRAME_SIZE,        /* from offset on, the stack pointer is bytes down */
    JITMEM_FRAME_SAVED,       /* from offset on, the caller's value of reg is stored bytes down */
    JITMEM_FRAME_RESTORED     /* from offset on, that value is in reg again */
} jitmem_frame_change;

/* DWARF's numbers for the registers that x86-64 code saves. On aarch64, xN is N and dN is 64 + N.
 */
enum {
    JITMEM_X86_64_RBX = 3,
    JITMEM_X86_64_RBP = 6,
    JITMEM_X86_64_R12 = 12,
    JITMEM_X86_64_R13,
    JITMEM_X86_64_R14,
    JITMEM_X86_64_R15
};

typedef struct jitmem_frame_step {
    uint32_t offset;
    jitmem_frame_change change;
    uint32_t bytes;
    uint32_t reg; /* by DWARF's number */
} jitmem_frame_step;

/*
 * All that can be said of a function. Its frame is given by cfi or by steps, and lets exceptions,
 * backtraces and profilers pass through it. cfi holds the instructions of one DWARF FDE, which
 * start from the state at a function's entry, with a code alignment of 1 and a data alignment of
 * minus the size of a pointer.
 */
typedef struct jitmem_code_details {
    size_t struct_size;
    const char *symbol;
    const void *cfi;
    size_t cfi_size;
    const jitmem_line *lines; /* by rising offset */
    size_t line_count;
    const jitmem_frame_step *steps; /* by rising offset */
    size_t step_count;
} jitmem_code_details;

/* jitmem_name_code with more to say. The details are checked first, and copied. */
JITMEM_API int jitmem_describe_code(jitmem_mapper *mapper, jitmem_block range,
                                    const jitmem_code_details *details);

typedef struct jitmem_code_info {
    size_t struct_size;
    void *start;
    size_t size;
    char symbol[256]; /* cut to whole characters; empty if it has none */
    char mapper[256];
} jitmem_code_info;

/*
 * Gives the function of any pool, block or engine that holds address, or returns -ENOENT. Set
 * info->struct_size first. It is async-signal-safe and never waits, and so it sets no error text.
 */
JITMEM_API int jitmem_find_code(const void *address, jitmem_code_info *info);

#ifdef __cplusplus
}
#endif

#endif
