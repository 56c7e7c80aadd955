/*
 * Twins: shared pages with a view for running and another for writing. A twin is opened, filled and
 * then shown at its final address, so it can take over from another while the code there runs.
 *
 * These calls take JM_LOCK_MAPPER themselves and never set the thread's error text. At most one
 * twin in the process may be open and not yet shown.
 */
#ifndef JM_TWIN_H
#define JM_TWIN_H

#include "os/held.h"

enum { JM_HUGE_PAGE = 2 * JM_MIB, JM_SMALLEST_TWIN = 256 * JM_KIB };

typedef struct jm_twin {
    uintptr_t alias; /* the writable view */
    size_t size;
    unsigned prot; /* of the other view */
    bool is_huge;
    bool is_named;
    int file;         /* until a named twin is shown */
    uintptr_t hidden; /* the other view, until a twin without a name is shown */
    jm_held held;     /* the file afterwards, because writing to it is the fastest way to grow */
} jm_twin;

/* Whether named twins work here and now. */
int jm_twin_check(jitmem_mapper *mapper);
const char *jm_why_no_twin(const jitmem_mapper *mapper, int error);

/* The caller sets size, prot, is_huge and is_named. After any failure the twin is only closed. */
int jm_twin_open(jitmem_mapper *mapper, jm_twin *twin);
int jm_twin_fill(jm_twin *twin, size_t offset, uintptr_t source, size_t size);
int jm_twin_show(jitmem_mapper *mapper, jm_twin *twin, uintptr_t address);

/* Gives storage to pages that have none, so that writing to them cannot raise SIGBUS. */
int jm_twin_back(jitmem_mapper *mapper, jm_twin *twin, size_t offset, size_t size);

/* Leaves the view that was shown to the owner of its addresses. */
void jm_twin_close(jm_twin *twin);

#endif
