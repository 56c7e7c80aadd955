/* Files that other programs read. They are private, and never reached through a link. */
#ifndef JM_OS_OUTPUT_H
#define JM_OS_OUTPUT_H

#include "os/os.h"

enum { JM_CREATE = 1, JM_EXCLUSIVE = 2, JM_APPEND = 4 }; /* as their namesakes of open */

/* *mark tells this descriptor from any other that may come to have its number. */
int jm_file_open(const char *path, unsigned opening, int *file, off_t *mark);
bool jm_file_has_mark(int file, off_t mark);
void jm_file_remove(const char *path);
bool jm_file_is_writable(const char *path);

/* Whether it was last written before this process began. False if that is not known. */
bool jm_file_predates_process(int file);

/* Adds to a file at one stroke, or not at all. *room, at first 0, is kept for the next call. */
int jm_file_append(int file, const void *bytes, size_t size, size_t *room);

int jm_file_set_appending(int file);

/* Which file it is, and how many bytes of storage it takes. */
int jm_file_measure(int file, jm_file_id *id, uint64_t *stored);

/* Locks one byte, until every process has closed its copies of the descriptor. Only on Linux. */
int jm_file_lock(int file, off_t byte);
/* Whether a descriptor that is no copy of this one has done that. */
bool jm_file_is_locked(int file, off_t byte);

/* memcpy from addresses that may not be readable. It takes a descriptor meanwhile. */
int jm_copy_carefully(void *to, uintptr_t from, size_t size);

/* Makes path, whose last six letters are X and get replaced, as a directory of this user alone. */
int jm_directory_make_unique(char *path);
int jm_directory_make(const char *path);

/* The absolute form of a directory that we can write to and run code from; JM_PATH_SIZE bytes. */
int jm_directory_check(const char *path, char *absolute);

#endif
