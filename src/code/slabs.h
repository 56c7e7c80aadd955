/*
 * The records of functions, packed into slabs. A writer has a cursor, which owns one slab and fills
 * its free room in order. So adding and removing a record take no lock, and no call of malloc.
 *
 * Every word is stored with release and loaded with acquire. A reader that sees a record's first
 * word unchanged after reading the rest has therefore read one whole record.
 */
#ifndef JM_SLABS_H
#define JM_SLABS_H

#include "base/list.h"
#include "code/format.h"
#include "code/listener.h"
#include "code/readers.h"

#include <jitmem/symbols.h>

enum { JM_LONGEST_SYMBOL = 4096, JM_MOST_RECORDED_DETAILS = JM_KIB };

/* Points a function at the copy of its details. Its frame may lie elsewhere, and then stays. */
static inline void jm_details_moved(jm_description *function, uintptr_t copy)
{
    if (function->frame && function->frame - (uintptr_t)function->lines < function->details_size)
        function->frame += copy - (uintptr_t)function->lines;
    function->lines = jm_pointer(copy);
}

/* A record's slab and its place there, in 30 bits; 0 is none. */
typedef uint32_t jm_ref;

/* All zeros is one that has no slab. */
typedef struct jm_cursor {
    struct jm_slab *slab;
    uint16_t next, end; /* the words between them are free */
    uint32_t added;     /* words that the slab's count of live ones lacks */
} jm_cursor;

/* The slabs of a mapper or a pool. */
typedef struct jm_shelf {
    const char *mapper;
    size_t words;
    jm_list full, reusable; /* but for those that cursors have */
    jm_cursor cursor;       /* for whoever holds JM_LOCK_CODE */
} jm_shelf;

void jm_shelf_open(jm_shelf *shelf, const char *mapper);

/*
 * 0 if the cursor's slab has no room. Only one thread may use a cursor at a time. The function's
 * details are copied to the room after its record.
 */
jm_ref jm_record_add(jm_cursor *cursor, const jm_description *function);

/* True if the caller has to pass ref to jm_slab_reclaim soon. */
bool jm_record_remove(jm_ref ref);

/* A record that stays live meanwhile, without its name. */
jm_description jm_record_read(jm_ref ref);

/* These two are for a reader, whose ref may be stale. */

/* The size of the function, or 0 unless it is a record of one that starts at start. */
size_t jm_record_size(jm_ref ref, uintptr_t start);
/* False unless it is a record that holds address. */
bool jm_record_copy(jm_ref ref, uintptr_t address, jitmem_code_info *info);

/* The rest need JM_LOCK_CODE. */

/* Adds a record, in another slab if need be. 0 if the heap has no room. */
jm_ref jm_shelf_add(jm_shelf *shelf, jm_cursor *cursor, const jm_description *function);
void jm_cursor_close(jm_cursor *cursor);

/* Frees the slab if it is empty, and else offers its room again. It may be gone already. */
void jm_slab_reclaim(jm_ref ref);

/* No reader finds its records from now on, though they can still be removed. */
void jm_shelf_hide(jm_shelf *shelf);

/* The records that are left go too. For both, all cursors but its own have been closed. */
void jm_shelf_empty(jm_shelf *shelf);

#endif
