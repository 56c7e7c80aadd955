/*
 * Memory for slabs of the largest size, which the heap would not give back. They come from banks,
 * each one mapping, so that the holes that they leave cost no mappings. Both need JM_LOCK_CODE.
 */
#ifndef JM_BANKS_H
#define JM_BANKS_H

#include "code/format.h"

enum { JM_LARGEST_SLAB = JM_MOST_SLAB_WORDS * sizeof(uint32_t) };

typedef struct jm_bank jm_bank;

/* The address of JM_LARGEST_SLAB writable bytes, or 0. */
uintptr_t jm_bank_take(jm_bank **bank);
void jm_bank_give(jm_bank *bank, uintptr_t address);

#endif
