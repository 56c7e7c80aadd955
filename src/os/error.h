/* The thread's error text, and the checks on arguments that every layer makes. */
#ifndef JM_ERROR_H
#define JM_ERROR_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>

enum { JM_ERROR_SIZE = 1024 };

void jm_set_error(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

/* While muted, this thread's failures leave the text alone: for attempts that have a fallback. */
void jm_mute_errors(bool muted);

/* Sets the text and evaluates to error. A macro, so that analysers see the value pass through. */
#define jm_fail(error, ...) (jm_set_error(__VA_ARGS__), (error))

#define jm_fail_null(argument) jm_fail(-EINVAL, "%s: %s is NULL", __func__, argument)
#define jm_fail_heap(what) jm_fail(-ENOMEM, "the heap has no room for %s", what)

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
