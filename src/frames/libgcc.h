/*
 * A registration with libgcc up to version 12, whose sorted array of FDEs we keep ourselves.
 *
 * Through its own calls, a change means registering the whole table again, and the next throw sorts
 * all of it under a global lock. These versions are no longer developed, and their layout is tried
 * out before it is trusted. A child of fork may find that lock held for good, so it is not taken
 * before fork has returned. Every call needs JM_LOCK_CODE.
 */
#ifndef JM_LIBGCC_H
#define JM_LIBGCC_H

#include "frames/unwind.h"

/* libgcc's struct fde_vector. */
typedef struct jm_fde_array {
    uintptr_t table; /* by which the registration is known */
    size_t count;
    uintptr_t fdes[];
} jm_fde_array;

/* Whether the unwinder is such a libgcc. It has to stay where it is. */
bool jm_libgcc_has_list(const jm_unwinder *unwinder);

/*
 * Registers an empty object for the addresses from low up to the next object's. Of two with the
 * same low, libgcc searches the older. NULL if the heap has no room.
 */
jm_libgcc_object *jm_libgcc_open(uintptr_t low);
/* has_given says that another object has had some of its FDEs. */
void jm_libgcc_close(jm_libgcc_object *object, bool has_given);

/* After each of these, no search is still using what was there before. */

/* low passes no other object's. */
void jm_libgcc_move(jm_libgcc_object *object, uintptr_t low);
/* It has to suit the FDEs that the object has now. */
void jm_libgcc_set_encoding(jm_libgcc_object *object, unsigned encoding);
void jm_libgcc_set_array(jm_libgcc_object *object, jm_fde_array *array);

#endif
