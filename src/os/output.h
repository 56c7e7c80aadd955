/*
 * Files that are written for other programs to read. They are private to the user, never reached
 * through a link, and opened again when their descriptor has been lost. Every call needs
 * JM_LOCK_MAPPER.
 */
#ifndef JM_OUTPUT_H
#define JM_OUTPUT_H

#include "os/held.h"

enum { JM_PATH_SIZE = 4096 };

/* All zeros is a valid one that has no file. */
typedef struct jm_output {
    jm_held held;
    char *path;
    bool is_shared;
    unsigned generation;
    dev_t device;
    ino_t inode;
} jm_output;

/* Makes a new file; with is_shared, appends to one that other code of this user may write too. */
int jm_output_open(jm_output *output, const char *path, bool is_shared);

/* Whether it has a file that this process opened, and not an ancestor. */
bool jm_output_is_ours(const jm_output *output);

/* Makes output->held.file valid. */
int jm_output_prepare(jm_output *output);

/* Adds to a shared file at one stroke, whole or not at all. */
int jm_output_append(jm_output *output, const void *bytes, size_t size);

/* With removes, the file goes too. */
void jm_output_close(jm_output *output, bool removes);

/* Makes path, whose last six letters are X and get replaced, as a directory of this user alone. */
int jm_directory_make_unique(char *path);
int jm_directory_make(const char *path);
void jm_directory_remove(const char *path);

/* The absolute form of a directory that we can write to and run code from; JM_PATH_SIZE bytes. */
int jm_directory_check(const char *path, char *absolute);

#endif
