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
#include "code/readers.h"
#include "tools/tool.h"

/* A record's slab and its place there, in 30 bits; 0 is none. */
typedef uint32_t jm_ref;

/* The slabs of a mapper or a pool. */
typedef struct jm_shelf {
    const char *mapper;
    size_t words;
    jm_list full, reusable; /* but for those that cursors have */
} jm_shelf;

/* All zeros is one that has no slab. */
typedef struct jm_cursor {
    struct jm_slab *slab;
    uint16_t next, end; /* the words between them are free */
    uint32_t added;     /* words that the slab's count of live ones lacks */
} jm_cursor;

void jm_shelf_open(jm_shelf *shelf, const char *mapper);

/* 0 if the cursor's slab has no room. Only one thread may use a cursor at a time. */
jm_ref jm_record_add(jm_cursor *cursor, const jm_description *function);

/* True if the caller has to pass ref to jm_slab_tend soon. */
bool jm_record_remove(jm_ref ref);

/* A record that stays live meanwhile, without its name. */
jm_description jm_record_read(jm_ref ref);

/* For a reader, whose ref may be stale. False unless it is a record that holds address. */
bool jm_record_copy(jm_ref ref, uintptr_t address, jitmem_code_info *info);

/* The rest need JM_LOCK_CODE. */

/* Adds a record, in another slab if need be. 0 if the heap has no room. */
jm_ref jm_shelf_add(jm_shelf *shelf, jm_cursor *cursor, const jm_description *function);
void jm_cursor_close(jm_cursor *cursor);

/* Frees the slab if it is empty, and else offers its room again. It may be gone already. */
void jm_slab_tend(jm_ref ref);

/* Its cursors are closed. The records that are left go too. */
void jm_shelf_empty(jm_shelf *shelf);

#endif
