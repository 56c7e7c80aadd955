/* Tables of frames for libunwind.so.8, which does not have libgcc's interface for them. */
#ifndef JM_LIBUNWIND_H
#define JM_LIBUNWIND_H

#include "frames/unwind.h"
#include "os/dynamic.h"

typedef struct jm_libunwind_table jm_libunwind_table;
typedef struct jm_libunwind_node jm_libunwind_node;

struct jm_libunwind {
    void (*add)(jm_libunwind_node *node);
    void (*flush)(uintptr_t space, uintptr_t low, uintptr_t high);
    int (*describe)(uintptr_t space, uintptr_t address, uintptr_t *description, void *unused);
    uintptr_t space;
};

/* False if the library is no such libunwind. No lock may be held. */
bool jm_libunwind_find(jm_library *library, jm_libunwind *found);

/* The rest need JM_LOCK_CODE. */

/* Enters its list, and tries out its layout. Only the first call can succeed. */
bool jm_libunwind_start(const jm_libunwind *self);

/* For a table in the form of .eh_frame, and at least one of its FDEs. NULL if the heap is full. */
jm_libunwind_table *jm_libunwind_prepare(uintptr_t frames, const jm_fde_array *sorted);

/* Adding a table again does nothing. Removing frees it, and it need not have been added. */
void jm_libunwind_add(jm_libunwind_table *table);
void jm_libunwind_remove(const jm_libunwind *self, jm_libunwind_table *table);

#endif
