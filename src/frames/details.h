/* What a user says of a function: checking it, and writing it in the form that the core copies. */
#ifndef JM_DETAILS_H
#define JM_DETAILS_H

#include "code/slabs.h"

typedef struct jm_details {
    jm_description function;
    unsigned char *large; /* on the heap, in the place of small; or NULL */
    _Alignas(max_align_t) unsigned char small[JM_MOST_RECORDED_DETAILS];
} jm_details;

/* Sets the text on failure. Otherwise the caller frees details->large. */
int jm_details_read(const jitmem_code_details *given, jitmem_block range, jm_details *details);

/* For details that were read before the function had its start. */
void jm_details_place(const jm_description *function);

#endif
