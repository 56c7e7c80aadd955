/* Structs that can grow, and flags. Each call sets the error text when it fails. */
#ifndef JM_OPTIONS_H
#define JM_OPTIONS_H

#include <jitmem.h>

/* No struct of ours will grow this far, so a larger struct_size was never initialised. */
enum { JM_LARGEST_STRUCT = 4096 };

/*
 * Copies the caller's options into own. NULL gives zeros, and a struct_size of 0 stands for
 * own_size. A larger struct, from a newer header, must have only zeros past that.
 */
int jm_read_options(void *own, size_t own_size, const void *given);

/* Copies own into the caller's struct, and zeroes the rest of a larger one. */
int jm_write_stats(void *given, const void *own, size_t own_size);

/* Refuses a list whose count is 0, where a forgotten count would otherwise go unnoticed. */
int jm_check_counted(const void *list, size_t count, const char *list_name, const char *count_name);

enum {
    JM_ENGINE_FLAGS = JITMEM_ENGINE_LINK_ONLY | JITMEM_ENGINE_NO_PROCESS | JITMEM_ENGINE_NO_UNWIND |
                      JITMEM_ENGINE_KEEP_INPUTS | JITMEM_ENGINE_WHOLE_ARCHIVES,
    JM_TOOL_FLAGS = JITMEM_TOOL_PERF | JITMEM_TOOL_PERFMAP | JITMEM_TOOL_JITDUMP | JITMEM_TOOL_GDB,
    JM_LLVM_FLAGS = 0x8000000 /* by number, because <jitmem/llvm.h> needs LLVM's headers */
};

/* Refuses any flag but the known ones, and says where it belongs. what names the field. */
int jm_check_flags(unsigned flags, unsigned known, const char *what);

#endif
