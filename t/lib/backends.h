/*
 * Chooses the backend at run time: the one given to backend_select, else the one that the
 * environment variable JITMEM_TEST_BACKEND names, else the best.
 */
#ifndef TEST_BACKENDS_H
#define TEST_BACKENDS_H

#include <stdbool.h>
#include <stddef.h>

/* The backends under test: all that can be built, or only JITMEM_TEST_BACKEND. */
size_t backend_count(void);
const char *backend_name(size_t index);

/* Call it before the first use of the library. */
void backend_select(size_t index);

/* Where no anonymous page may run, anon counts as memfd, since it then takes memfds. */
bool backend_is(const char *name);

/* Not anon, nor any other on a system that refuses to execute files in memory. */
bool backend_has_names(void);

/* Whether code can be made where written pages may not become executable. That takes a file. */
bool backend_survives_hardening(void);

#endif
