/* The functions and frames that another linker reports for an image. */
#ifndef JM_LINKERS_DETAILS_H
#define JM_LINKERS_DETAILS_H

#include "engine/engine.h"

#include <jitmem/image.h>

/* Reads on in an .eh_frame that starts at first. *fde is 0 at its end. Sets the text on failure. */
int jm_next_frame(jm_reader *table, uintptr_t first, jm_frame *frame, uintptr_t *fde);

/*
 * Checks the details and records them, once the constants and the data are at their addresses.
 * Sets named to what jm_code_forget must be given later, if anything, and the text on failure.
 */
int jm_image_describe(const jm_image *image, const jm_part *parts,
                      const jitmem_image_details *given, jm_bounds *named);

#endif
