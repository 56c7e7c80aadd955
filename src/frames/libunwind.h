/* Tables of frames for libunwind.so.8, which does not have libgcc's interface for them. */
#ifndef JM_LIBUNWIND_H
#define JM_LIBUNWIND_H

#include "frames/unwind.h"
#include "os/dynamic.h"

typedef struct jm_libunwind_table jm_libunwind_table;

struct jm_libunwind {
    void (*add)(jm_libunwind_table *table);
    void (*remove)(jm_libunwind_table *table);
    void (*flush)(uintptr_t space, uintptr_t low, uintptr_t high);
    uintptr_t space;
    size_t unused_words; /* in a table's head, before the part that depends on its format */
    bool has_all;        /* the tables that came before it */
};

/* False if the library is no such libunwind. No lock may be held. */
bool jm_libunwind_find(jm_library *library, jm_libunwind *found);

/* For a table in the form of .eh_frame. It is on the heap; NULL if that has no room. */
jm_libunwind_table *jm_libunwind_prepare(const jm_libunwind *self, uintptr_t frames);

/* Removes a table that has been added, and frees it. */
void jm_libunwind_remove(const jm_libunwind *self, jm_libunwind_table *table);

#endif
