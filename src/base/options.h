/* Structs that can grow, and flags. Each call sets the error text when it fails. */
#ifndef JM_OPTIONS_H
#define JM_OPTIONS_H

#include <stddef.h>

/* No struct of ours will grow this far, so a larger struct_size was never initialised. */
enum { JM_LARGEST_STRUCT = 4096 };

/* The struct's size up to and including field: what struct_size 0 stands for. */
#define JM_SIZE_THROUGH(type, field) (offsetof(type, field) + sizeof(((type *)0)->field))

/*
 * Copies the caller's options, of this or any other release, into own and zeroes the rest.
 * first_size is the size that the struct had in its first release.
 */
int jm_read_options(void *own, size_t own_size, size_t first_size, const void *given);

/* Copies as much of own as the caller's struct has room for, and zeroes the rest of that. */
int jm_write_stats(void *given, const void *own, size_t own_size, size_t first_size);

int jm_check_flags(unsigned flags, unsigned known, const char *what);

#endif
