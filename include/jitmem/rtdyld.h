/*
 * Memory for RuntimeDyld through LLVM's C interface. It needs no header or library of LLVM.
 *
 * The functions that take void pointers have the types of the callbacks of
 * LLVMCreateSimpleMCJITMemoryManager and of
 * LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks, and so they report
 * failure as LLVM expects.
 */
#ifndef JITMEM_RTDYLD_H
#define JITMEM_RTDYLD_H

#include <jitmem/mapper.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One span of 2 GiB, which keeps all of its sections within reach of each other. */
typedef struct jitmem_rtdyld jitmem_rtdyld;

/* Makes a memory, with a mapper that has this name and these flags. */
JITMEM_API int jitmem_rtdyld_new(const char *name, unsigned flags, jitmem_rtdyld **memory);

/* The same with reserve bytes of addresses set aside for it alone. With 0 it shares them. */
JITMEM_API int jitmem_rtdyld_new_with(const char *name, unsigned flags, size_t reserve,
                                      jitmem_rtdyld **memory);

/* Allocates from the memory's mapper, and uses the addresses that were set aside if it must. */
JITMEM_API int jitmem_rtdyld_allocate_block(jitmem_rtdyld *memory, jitmem_purpose purpose,
                                            size_t size, unsigned prot, jitmem_block *block);

/* Names a finalized function, whose size is known from its frame. */
JITMEM_API int jitmem_rtdyld_name(jitmem_rtdyld *memory, const void *function, const char *symbol);

/* For statistics, trimming and jitmem_name_code. It stays the memory's. */
JITMEM_API jitmem_mapper *jitmem_rtdyld_mapper(const jitmem_rtdyld *memory);

/* The memory goes once its contexts are destroyed too. It can serve as ORC's NotifyTerminating. */
JITMEM_API void jitmem_rtdyld_free(void *memory);

/* A context holds the sections of one object, or of one MCJIT. One thread at a time may use it. */
JITMEM_API void *jitmem_rtdyld_create_context(void *memory);

/* Each gives writable zeros, or NULL. */
JITMEM_API uint8_t *jitmem_rtdyld_allocate_code(void *context, uintptr_t size, unsigned alignment,
                                                unsigned id, const char *section);
JITMEM_API uint8_t *jitmem_rtdyld_allocate_data(void *context, uintptr_t size, unsigned alignment,
                                                unsigned id, const char *section, int is_read_only);

/* Protects the sections so far. On failure it returns 1, and a message that the caller frees. */
JITMEM_API int jitmem_rtdyld_finalize(void *context, char **message);

/* Releases the context's sections. */
JITMEM_API void jitmem_rtdyld_destroy(void *context);

#ifdef __cplusplus
}
#endif

#endif
