/*
 * The interface through which the core tells of code. A listener hears that functions have come,
 * changed or gone, and that the process has forked. It never maps or changes their pages, and the
 * core goes on if it fails. Only admit can make a call fail.
 */
#ifndef JM_LISTENER_H
#define JM_LISTENER_H

#include "base/basics.h"

#include <stdatomic.h>

typedef struct jm_code_owner jm_code_owner;

/* The core stores these and passes them on, and never looks inside. */
typedef struct jm_frames jm_frames;
typedef struct jm_lines jm_lines;

/* All that is known of a function. */
typedef struct jm_description {
    uintptr_t start;
    size_t size;
    const char *name;      /* as the user gave it, or NULL */
    uintptr_t frame;       /* the address of its FDE, or 0 */
    const jm_lines *lines; /* or NULL */
    size_t details_size;   /* of the bytes from lines on, which may hold the FDE; they are copied */
    const struct jm_tags *tags; /* if it is a chunk, which stands for its functions; or NULL */
} jm_description;

/* Functions that take the place of all that overlap a range. They may not be able to run yet. */
typedef struct jm_arrival {
    jm_code_owner *owner;
    jm_bounds range;
    jm_bounds block;           /* of the mapper, which holds the range */
    jm_description *functions; /* sorted */
    size_t count;
    const jm_frames *frames;    /* or NULL, if any frame is among the details of the one function */
    const unsigned char *bytes; /* of the range; NULL if only its addresses may have them */
    unsigned audience;          /* see jm_needs */
    bool is_tagged;             /* a pool has given its frame to a jm_chunk_frames already */
} jm_arrival;

/* What a listener keeps of the frames in one chunk of a pool. */
typedef struct jm_chunk_frames {
    atomic_uintptr_t end; /* of the addresses that it is ready for */
    /*
     * Gives a function its frame, or with 0 takes that away. It needs no lock, and may take
     * JM_LOCK_CODE. Giving may fail for lack of heap.
     */
    int (*set)(struct jm_chunk_frames *self, jm_bounds function, uintptr_t frame);
} jm_chunk_frames;

/* What has happened to code. Several may hold at once. */
enum {
    JM_CODE_RUNS = 1,     /* it can run */
    JM_CODE_CHANGED = 2,  /* its bytes may be new */
    JM_CODE_REMAPPED = 4, /* its pages have been mapped anew, from the event's source */
    JM_CODE_ADOPTED = 8   /* the host has mapped it, and so it may not be readable */
};

/* The range that it has happened to, which is readable unless it is adopted. */
typedef struct jm_code_event {
    unsigned what;
    jm_bounds range;
    const struct jm_source *source;
} jm_code_event;

/* Each function may be NULL. */
typedef struct jm_listener {
    /* These are called with JM_LOCK_CODE held. */

    /* Gets all that came will need, or refuses. Either came or cancel follows at once. */
    int (*admit)(const jm_arrival *arrival);
    void (*cancel)(const jm_arrival *arrival);
    void (*came)(const jm_arrival *arrival);
    /* Only for code that has an audience. */
    void (*changed)(const jm_code_event *event);
    /* The range holds all of each function that it overlaps. */
    void (*gone)(jm_bounds range);
    void (*owner_gone)(const jm_code_owner *owner);
    /* Gets ready for frames in a chunk up to end. NULL if they have to arrive one by one instead.
     * It lasts until the whole chunk is gone. */
    jm_chunk_frames *(*cover)(jm_bounds chunk, unsigned granule_shift, uintptr_t end);
    /* In a child of fork, once the whole library is usable there. */
    void (*forked)(void);

    /* For a listener that claims the addresses between functions. These take the lock. */

    /* Gives up its claim on a released block that is to be used again. False if it cannot. */
    bool (*vacate)(jm_bounds range);
    /* Unmaps a released block, or keeps its addresses without memory. */
    int (*unmap)(jm_bounds range, bool can_discard);
    /* Unmaps the latest addresses that it kept. False if there are none. */
    bool (*give_back)(void);
} jm_listener;

/* From now on, for good. Repeating it does nothing. The caller holds JM_LOCK_CODE. */
void jm_listen(const jm_listener *listener);

#endif
