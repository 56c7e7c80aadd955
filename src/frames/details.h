/* What a user says of a function: checking it, and keeping a copy. */
#ifndef JM_DETAILS_H
#define JM_DETAILS_H

#include "code/code.h"
#include "frames/unwind.h"

/* A function with its details, in the form that the core takes. */
typedef struct jm_details {
    jm_description function;
    jm_frames frames;
    jm_pair fde;
    jm_attachment *copy; /* of its lines and then of a table with its frame; or NULL */
} jm_details;

/* Checks and copies the user's details of a range. Sets the text on failure. */
int jm_details_read(const jitmem_code_details *given, jitmem_block range, jm_details *details);

#endif
