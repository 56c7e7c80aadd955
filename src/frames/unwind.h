/* Tells the process's unwinders about the frames of pools, blocks and engines. */
#ifndef JM_UNWIND_H
#define JM_UNWIND_H

#include "base/sort.h"
#include "code/listener.h"
#include "dwarf/frames.h"
#include "os/os.h"

/* For FDEs that differ in their encoding, which makes each step of a search slower. */
enum { JM_MIXED_ENCODING = 0x100 };

/* The frames of the code in a range. */
struct jm_frames {
    jm_bounds range, block; /* of their arrival; listener.c sets these */
    uintptr_t table;        /* in the form of .eh_frame, with a terminator */
    const jm_pair *fdes;    /* the start of each function and the address of its FDE, sorted */
    size_t count;
    unsigned encoding; /* of the addresses in those FDEs, or JM_MIXED_ENCODING */
};

/* Appends a function's FDE. fdes is the array that frames has, and is sorted afterwards. */
static inline void jm_frames_append(jm_frames *frames, jm_pair *fdes, const jm_frame *frame,
                                    uintptr_t fde)
{
    bool is_alike = !frames->count || frames->encoding == frame->cie.encoding;
    frames->encoding = is_alike ? frame->cie.encoding : JM_MIXED_ENCODING;
    fdes[frames->count++] = (jm_pair){frame->start, fde};
}

/* listener.c */
extern const jm_listener jm_frames_listener;

/* unwinder.c: call it before any new frames, with no lock held. It fails for want of heap. */
int jm_unwinder_find(void);

/* unwind.c: these need JM_LOCK_CODE, and do nothing in a process that can have no unwinder. */

typedef struct jm_libgcc_object jm_libgcc_object;
typedef struct jm_libunwind jm_libunwind;

typedef struct jm_unwinder {
    void (*add)(uintptr_t table);
    void (*remove)(uintptr_t table);
    bool takes_functions; /* LLVM's libunwind, which is given each FDE */
    void (*add_object)(uintptr_t table, jm_libgcc_object *object);
    jm_libgcc_object *(*remove_object)(uintptr_t table);
    uintptr_t (*find)(uintptr_t address, uintptr_t bases[3]);
} jm_unwinder;

/* One that is new gets the frames that there are. */
void jm_unwinder_use(const jm_unwinder *found);
int jm_unwinder_use_libunwind(const jm_libunwind *found);

/* Gets all that jm_unwind_set will need. That follows at once, or else jm_unwind_cancel. */
int jm_unwind_reserve(const jm_frames *frames);
void jm_unwind_cancel(const jm_frames *frames);

/* Puts the frames in the place of those in their range. With none, it needs no reservation. */
void jm_unwind_set(const jm_frames *frames);

#endif
