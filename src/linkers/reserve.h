/* Addresses that are set aside, so that other mappings cannot fill the reach around them. */
#ifndef JM_LINKERS_RESERVE_H
#define JM_LINKERS_RESERVE_H

#include "mapper/private.h"

enum { JM_RESERVE_REACH = 1023 * JM_MIB };

typedef struct jm_reserve jm_reserve;

/* Of this size, or of less in a shortage; with 0, the shared reserve. Sets the text on failure. */
int jm_reserve_take(size_t size, jm_reserve **reserve);
void jm_reserve_drop(jm_reserve *reserve);

/* The anchor for its mappers. */
uintptr_t jm_reserve_anchor(const jm_reserve *reserve);

/* The rest need JM_LOCK_ENGINE. */

/* Moves a mapper that has no blocks away from a shared reserve that others have drawn on. */
void jm_reserve_renew(jm_reserve **reserve, jitmem_mapper *mapper);

/* Unmaps some of its addresses, for a mapper to find. False once all are gone. */
bool jm_reserve_hand_over(jm_reserve *reserve, size_t wanted);

#endif
