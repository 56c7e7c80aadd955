/*
 * Dual mappings: pages with one view to run and another to write. One is opened, filled and then
 * shown at its address, so it can take over from another while the code there runs.
 *
 * These calls take the locks that they need, and never set the thread's error text. At most one
 * dual mapping in the process may be open and not yet shown.
 */
#ifndef JM_DUAL_H
#define JM_DUAL_H

#include "mapper/private.h"

/* What is behind the pages, from the most wanted to the least. */
typedef enum jm_source { JM_FROM_IMAGE, JM_FROM_FILE, JM_FROM_ANONYMOUS, JM_SOURCES } jm_source;

typedef struct jm_dual {
    /* The caller sets these. */
    uintptr_t base; /* of the view that runs: pages of a block of the caller's */
    size_t size;
    unsigned prot;
    unsigned tools;
    jm_source source;
    bool is_first; /* nothing runs there yet */

    uintptr_t alias; /* the writable view */
    bool is_shown, is_spare_sought;
    size_t offset;    /* in perf's image, or 0 */
    int file;         /* until it is shown */
    uintptr_t spare;  /* a third view, like the one that runs, for jm_dual_restore */
    uintptr_t hidden; /* anonymous pages' other view, until it is shown */
} jm_dual;

/* Whether the mapper, with these tools, may use the source at all. */
bool jm_dual_may_use(const jitmem_mapper *mapper, unsigned tools, jm_source source);

/* Whether dual mappings work here and now. */
int jm_dual_check(jitmem_mapper *mapper, unsigned tools);
const char *jm_why_no_dual(const jitmem_mapper *mapper, int error);

/* After any failure of these three the mapping is only closed. */
int jm_dual_open(jitmem_mapper *mapper, jm_dual *dual);
/* Gives memory to pages that have none, so that writing to them cannot raise SIGBUS. */
int jm_dual_back(const jm_dual *dual, size_t offset, size_t size);
int jm_dual_show(jitmem_mapper *mapper, jm_dual *dual);

/* Whether the view that runs may have pages that miss what is written through the other. */
bool jm_dual_is_private(const jm_dual *dual);

/*
 * Where jm_block_replace has put copies, stores their bytes and shows the mapping's own pages
 * again. The first must be called before each such copy is made.
 */
void jm_dual_prepare_restore(jm_dual *dual);
int jm_dual_restore(jitmem_mapper *mapper, jm_dual *dual);

/* Leaves the view that was shown to the owner of its addresses. */
void jm_dual_close(jitmem_mapper *mapper, jm_dual *dual);

#endif
