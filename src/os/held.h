/*
 * Descriptors that stay open between calls. They are only a cache: any of them may be lost to
 * another that is needed more, to a host that closes it, or to fork, and its owner then opens a
 * new one. Every call needs JM_LOCK_MAPPER.
 */
#ifndef JM_HELD_H
#define JM_HELD_H

#include "os/os.h"

#include <sys/types.h>

/* All zeros is a valid one that holds nothing. */
typedef struct jm_held {
    bool is_open;
    bool discards;       /* set by the owner: the file's storage is freed before it is closed */
    bool is_nonblocking; /* set by the owner: it has O_NONBLOCK */
    int file;
    size_t size; /* kept by the owner */
    dev_t device;
    ino_t inode;
    unsigned generation;
    uint64_t last_use;
} jm_held;

/* Takes over file, which is closed on failure. */
int jm_held_keep(jm_held *held, int file);

/* Whether held->file still is the file that this process opened. */
bool jm_held_check(jm_held *held);

void jm_held_close(jm_held *held);

/* Tries again to close those that jm_held_close had to leave open. */
void jm_held_close_orphans(void);

/* Closes the descriptor that has been idle longest. False if there is none, or it cannot. */
bool jm_held_close_oldest(void);

#endif
