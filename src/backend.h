/*
 * What a backend provides: files whose mappings show a name. The mapper does all the rest.
 *
 * A backend is one file, in a folder that is named for the systems that have its calls. It may call
 * the C library and os, and passes each descriptor that it opens through jm_file_adopt.
 */
#ifndef JM_BACKEND_H
#define JM_BACKEND_H

#include <stdbool.h>

/* The longest name in bytes. It leaves a backend room for a prefix or suffix within 249. */
enum { JM_NAME_MOST = 200 };

typedef struct jm_backend {
    const char *name;

    /*
     * Opens a new empty file, close-on-exec, that no path leads to. If its files cannot be sealed
     * and reader is not NULL, that gets a second descriptor, which can only read. The caller holds
     * JM_LOCK_MAPPER. NULL if there are no files.
     */
    int (*open)(const char *name, int *file, int *reader);

    /* Storage can run out before memory does, so touching a page without any may raise SIGBUS. */
    bool must_reserve;

    /* Its files are memfds, which can be sealed. */
    bool is_memfd;

    /* The cause and the remedy when the system refuses to open or map such a file. */
    const char *why_refused;
} jm_backend;

const jm_backend *jm_backend_get(void);

#endif
