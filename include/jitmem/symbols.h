/* What code lives where: names, frames and lines, for the program, its profilers and debuggers. */
#ifndef JITMEM_SYMBOLS_H
#define JITMEM_SYMBOLS_H

#include <jitmem/mapper.h>
#include <jitmem/unwinder.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Flags of a mapper or an engine. The variable JITMEM_TOOLS adds to them in any program: it lists
 * the words perf, perfmap, jitdump and gdb.
 */
#define JITMEM_TOOL_PERF 0x100U    /* run code from an ELF file, whose symbols plain perf reads */
#define JITMEM_TOOL_PERFMAP 0x200U /* write /tmp/perf-PID.map */
#define JITMEM_TOOL_JITDUMP 0x400U /* write jit-PID.dump, for perf inject --jit */
#define JITMEM_TOOL_GDB 0x800U     /* use GDB's JIT interface */

/* Lets code in memory that the program has mapped itself be named, until it is disowned. */
JITMEM_API int jitmem_adopt(jitmem_mapper *mapper, jitmem_block range);
JITMEM_API int jitmem_disown(jitmem_mapper *mapper, jitmem_block range);

/* Names a function in a block or in adopted memory. Pools and engines name their own. */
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

/* DWARF's numbers for the registers that x86-64 code saves. */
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

/* A function's frame is given by steps, or by the instructions of one DWARF FDE in cfi. */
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

/* Names a function as jitmem_name_code does, and gives its frame and lines. */
JITMEM_API int jitmem_describe_code(jitmem_mapper *mapper, jitmem_block range,
                                    const jitmem_code_details *details);

typedef struct jitmem_code_info {
    size_t struct_size;
    void *start;
    size_t size;
    char symbol[256]; /* cut to whole characters; empty if it has none */
    char mapper[256];
} jitmem_code_info;

/* Gives the function that holds address. It is async-signal-safe. */
JITMEM_API int jitmem_find_code(const void *address, jitmem_code_info *info);

#ifdef __cplusplus
}
#endif

#endif
