/* Tells the process's unwinders about the frames of pools, blocks and engines. */
#ifndef JM_UNWIND_H
#define JM_UNWIND_H

#include "base/sort.h"
#include "code/listener.h"
#include "frames/libgcc.h"

/* The frames of the code in a range. */
struct jm_frames {
    jm_bounds range, block; /* of their arrival; listener.c sets these */
    uintptr_t table;        /* in the form of .eh_frame, with a terminator */
    const jm_pair *fdes;    /* the start of each function and the address of its FDE, sorted */
    size_t count;
    unsigned encoding; /* of the addresses in those FDEs, or JM_MIXED_ENCODING */
    bool is_in_chunk;  /* libgcc gets them through the table of their chunk */
};

/* Appends a function's FDE. fdes is the array that frames has, and is sorted afterwards. */
static inline void jm_frames_append(jm_frames *frames, jm_pair *fdes, const jm_frame *frame,
                                    uintptr_t fde)
{
    bool is_alike = !frames->count || frames->encoding == frame->cie.encoding;
    frames->encoding = is_alike ? frame->cie.encoding : JM_MIXED_ENCODING;
    fdes[frames->count++] = (jm_pair){frame->start, fde};
}

/* Those of a function whose details have this FDE, or have none. *fde is set to the one pair. */
jm_frames jm_frames_of_one(jm_bounds range, uintptr_t frame, jm_pair *fde);

/* unwinder.c: call it before any new frames, with no lock held. Sets the text on failure. */
int jm_unwinder_find(void);

/* listener.c */

extern const jm_listener jm_frames_listener;
/* Whether a pool has called an unwinder since jm_unwinder_find last ran. At first it is set. */
extern atomic_uint jm_search_is_due;

/* unwind.c: these need JM_LOCK_CODE, and do nothing in a process that can have no unwinder. */

typedef struct jm_libunwind jm_libunwind;

/* Whether there is an unwinder that is no libgcc, and so has to hear of each function. */
extern atomic_uint jm_has_other_unwinders;

/* Each returns whether it is new. Such a one needs jm_unwind_catch_up, which needs heap. */
bool jm_unwinder_use(const jm_unwinder *found);
bool jm_unwinder_use_libunwind(const jm_libunwind *found);
int jm_unwind_catch_up(void);

/* Gets all that jm_unwind_set will need. That follows at once, or else jm_unwind_cancel. */
int jm_unwind_reserve(const jm_frames *frames);
void jm_unwind_cancel(const jm_frames *frames);

/* Puts the frames in the place of those in their range. With none, it needs no reservation. */
void jm_unwind_set(const jm_frames *frames);

/* Whether frames that were set start at this address. */
bool jm_unwind_has(uintptr_t start);

#endif
