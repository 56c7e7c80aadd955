/*
 * Makes sljit take its executable memory from jitmem. Have the compiler read this before
 * sljitLir.c, with -include or from sljitConfigPre.h, and link jitmem-sljit.c.
 */
#ifndef JITMEM_SLJIT_H
#define JITMEM_SLJIT_H

/* No header of the C library, which would come before the program's feature-test macros. */
#include <stddef.h>

/* Other ports of sljit keep data after the end that they report, which would be given back. */
#if !defined __x86_64__ && !defined __i386__ && !defined __aarch64__ && !defined __riscv
#error "this adapter knows sljit's ports for x86, aarch64 and RISC-V"
#endif

#ifdef __cplusplus
extern "C" {
#endif

void *jitmem_sljit_allocate(size_t size);
ptrdiff_t jitmem_sljit_offset(const void *write);
void jitmem_sljit_written(const void *from, const void *to);
void jitmem_sljit_free(void *exec);

/* In place of sljit_free_unused_memory_exec, which only sljit's own allocators have. */
void jitmem_sljit_trim(void);

#ifdef __cplusplus
}
#endif

#define SLJIT_EXECUTABLE_ALLOCATOR 0
/* Selects no allocator here. Without it sljit ignores SLJIT_EXEC_OFFSET in its addresses. */
#define SLJIT_PROT_EXECUTABLE_ALLOCATOR 1

#define SLJIT_MALLOC_EXEC(size, data) jitmem_sljit_allocate(size)
#define SLJIT_EXEC_OFFSET(write) jitmem_sljit_offset(write)
#define SLJIT_FREE_EXEC(exec, data) jitmem_sljit_free(exec)
#define SLJIT_UPDATE_WX_FLAGS(from, to, is_written)                                                \
    ((is_written) ? jitmem_sljit_written(from, to) : (void)0)

#endif
