/* Tells profilers and debuggers what lives where. */
#ifndef JITMEM_SYMBOLS_H
#define JITMEM_SYMBOLS_H

#include <jitmem/mapper.h>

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

#ifdef __cplusplus
}
#endif

#endif
