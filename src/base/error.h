/* The thread's error text. */
#ifndef JM_ERROR_H
#define JM_ERROR_H

#include "base/basics.h"

#include <errno.h>

enum { JM_ERROR_SIZE = 1024 };

/* While muted, this thread's failures leave the text alone: for attempts that have a fallback.
 * Returns the old setting. */
bool jm_mute_errors(bool muted);

/* For a short literal of our own. */
void jm_set_fixed_error(const char *text);

static inline void jm_restore_errno(const int *saved)
{
    errno = *saved;
}

/*
 * Gives errno its present value back when the enclosing block is left. A JIT may call us between
 * its program's failed call and the reading of errno, so every way into the library that can reach
 * libc starts with this. The pool's add, reserve, commit and release have it in their slow paths.
 */
#define JM_KEEP_ERRNO                                                                              \
    const int jm_kept_errno __attribute__((cleanup(jm_restore_errno), unused)) = errno

/* Sets the text and evaluates to error. A macro, so that analysers see the value pass through. */
#define jm_fail(error, ...) (jitmem_set_error(__VA_ARGS__), (error))

#define jm_fail_null(argument) jm_fail(-EINVAL, "%s: %s is NULL", __func__, argument)

#endif
