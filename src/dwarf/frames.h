/*
 * Call frame information, as in .eh_frame. A table is a row of entries. Each is a length and then a
 * word: 0 in a CIE, which holds what functions have in common, and in an FDE, which describes one
 * function, the distance back to its CIE. A length of 0 ends the table.
 */
#ifndef JM_FRAMES_H
#define JM_FRAMES_H

#include "base/bytes.h"

#include <jitmem/symbols.h>

/* The size of a length or an offset in 32-bit DWARF. */
enum { JM_DWARF_WORD = sizeof(uint32_t) };

/* The DW_EH_PE_ encodings of an address. */
enum {
    JM_PE_ABSOLUTE = 0,
    JM_PE_UNSIGNED_4 = 3,
    JM_PE_SIGNED_4 = 0xb,
    JM_PE_RELATIVE = 0x10,
    JM_PE_FROM_DATA = 0x30,
    JM_PE_OMITTED = 0xff
};

typedef struct jm_cie {
    unsigned encoding; /* of the addresses in its FDEs */
    bool has_data;     /* they have augmentation data */
    jm_reader marks;   /* the letters of its augmentation that have no data */
    jm_reader units;   /* of code and of data, as LEB128 */
    uint64_t return_register;
    jm_reader rules;
} jm_cie;

typedef struct jm_frame {
    jm_cie cie;
    uintptr_t start; /* 0 for code that was discarded */
    size_t size;
    jm_reader rules;
} jm_frame;

/* frames.c */

/* Splits off an entry, without its length. */
static inline jm_reader jm_take_entry(jm_reader *table)
{
    return jm_take(table, jm_read_fixed(table, JM_DWARF_WORD));
}

/* 0 for all that no compiler uses on our processors. Unwinders abort at some of those. */
size_t jm_encoded_size(unsigned encoding);

/* Each says whether the entry is whole and of a known form. */
bool jm_cie_read(jm_reader entry, jm_cie *cie);
/* entry is what follows the distance to the CIE, and belongs at address. frame->cie is set. */
bool jm_fde_read(jm_reader entry, uintptr_t address, jm_frame *frame);

/* The next FDE of a table in this process that has been checked, or 0. *next moves past it. */
uintptr_t jm_next_fde(uintptr_t *next);

/* An FDE in this process that has been checked. */
jm_frame jm_frame_at(uintptr_t fde);

/*
 * Writes a CIE and an FDE, without personality and handlers, and returns the FDE's offset. With
 * is_relative, frame->start counts from the writer's first byte.
 */
size_t jm_frame_write(jm_writer *writer, const jm_frame *frame, bool is_relative);

/* The same for a frame that has no rules, and so can be found but not unwound. */
size_t jm_frame_write_blank(jm_writer *writer, jm_bounds function);

/* jm_frame_write in two halves, between which the caller writes the FDE's rules. */
size_t jm_frame_begin(jm_writer *writer, const jm_frame *frame, bool is_relative);
void jm_frame_end(jm_writer *writer, size_t fde);

/* rules.c */

/* The state at a function's entry on this processor. False if that is not known. */
bool jm_entry_cie(jm_cie *cie);

/* Checks the user's cfi or steps, and writes them as an FDE's rules. Sets the text on failure. */
int jm_rules_write(jm_writer *writer, const jitmem_code_details *details, size_t size);

#endif
