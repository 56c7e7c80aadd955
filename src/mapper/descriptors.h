/*
 * The descriptor cache: the files that stay open between calls. Any of them may be lost to another
 * that is needed more, to a host that closes it, or to fork, and its owner then does without or
 * opens a new one. No code can be changed through them. Every call needs JM_LOCK_MAPPER.
 */
#ifndef JM_DESCRIPTORS_H
#define JM_DESCRIPTORS_H

#include "os/os.h"

/* All zeros is a valid one that holds nothing. */
typedef struct jm_descriptor {
    bool is_open;
    bool discards;  /* set by the owner: the file's storage is freed before it is closed */
    bool is_needed; /* set by the owner: it cannot be opened again, so the others go first */
    int file;
    size_t size; /* kept by the owner */
    jm_file_id id;
    unsigned generation;
    uint64_t last_use;
} jm_descriptor;

static inline bool jm_is_same_file(jm_file_id a, jm_file_id b)
{
    return a.device == b.device && a.inode == b.inode;
}

/* Whether the next descriptor would take the place of another. */
bool jm_descriptors_are_full(void);

/* Closes the descriptor, and makes sure that the cache has room for the next that it will hold. */
void jm_descriptor_vacate(jm_descriptor *cached);

/* Takes over file, which is closed on failure. It must have been vacated. */
int jm_descriptor_keep(jm_descriptor *cached, int file);

/* Whether cached->file still is the file that this process opened. */
bool jm_descriptor_check(jm_descriptor *cached);

/* If fstat fails, the number may be the host's by now, and is left open. */
void jm_descriptor_close(jm_descriptor *cached);

/* Closes the descriptor that will be missed least. False if there is none. */
bool jm_descriptor_close_oldest(void);

/* From now on the cache leaves count of the library's descriptors to others. */
void jm_descriptor_leave(size_t count);

#endif
