/*
 * What every layer shares. A call returns 0 or a negative errno. Each has a manual page under its
 * own name, which holds its contract, and jitmem(7) has the conventions.
 *
 * Each flag in these headers has a bit of its own, so that one in the wrong place is refused. The
 * lowest eight bits are left to protections, purposes, strategies, levels and roles.
 */
#ifndef JITMEM_BASE_H
#define JITMEM_BASE_H

#include <stddef.h>

/* The version of these headers. */
#define JITMEM_VERSION_MAJOR 0
#define JITMEM_VERSION_MINOR 3
#define JITMEM_VERSION_PATCH 0

#ifdef __GNUC__
#define JITMEM_EXPORTED __attribute__((visibility("default")))
#define JITMEM_PRINTF __attribute__((format(printf, 1, 2), cold))
#else
#define JITMEM_EXPORTED
#define JITMEM_PRINTF
#endif

/* The static library and src/jitmem.c define this otherwise, so that each copy keeps to itself. */
#ifndef JITMEM_API
#define JITMEM_API JITMEM_EXPORTED
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The version of the library in use, such as "1.2.3". */
JITMEM_API const char *jitmem_version(void);

/* The backend that the library was built with: "memfd", "shm" or "anon". */
JITMEM_API const char *jitmem_backend(void);

/* This thread's latest failure, as one sentence. */
JITMEM_API const char *jitmem_last_error(void);

/* Sets that text, as printf would print it: for callbacks, and for libraries built on this one. */
JITMEM_API void jitmem_set_error(const char *format, ...) JITMEM_PRINTF;

JITMEM_API size_t jitmem_page_size(void);

#ifdef __cplusplus
}
#endif

#endif
