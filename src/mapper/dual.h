/*
 * Dual mappings: pages with one view to run and another to write. One is opened, filled and then
 * shown at its address, so it can take over from another while the code there runs.
 *
 * Open, map and show need JM_LOCK_MAPPER, and the others take the locks that they need. A function
 * sets the thread's error text only where it says so.
 */
#ifndef JM_DUAL_H
#define JM_DUAL_H

#include "mapper/private.h"

#include <stdatomic.h>

/* What is behind the pages, from the most wanted to the least. */
typedef enum jm_source { JM_FROM_IMAGE, JM_FROM_FILE, JM_FROM_ANONYMOUS, JM_SOURCES } jm_source;

typedef struct jm_dual {
    /* The caller sets these. */
    uintptr_t base; /* of the view that runs: pages of a block of the caller's */
    size_t size;
    unsigned prot;
    unsigned tools;
    jm_source source;
    bool is_first;    /* nothing runs there yet */
    bool is_lazy;     /* its pages will be touched without jm_dual_back */
    bool needs_holes; /* fork could not afford to read it all, so a file goes before the perf map */
    bool keeps_file;  /* the caller takes over the descriptor, once it is mapped */

    uintptr_t alias; /* the writable view */
    bool is_shown, is_spare_sought;
    bool is_reserved; /* it is lazy, and had to get all its storage at once */
    size_t offset;    /* in perf's image, or 0 */
    int file;         /* until it is shown */
    uintptr_t spare;  /* a third view, like the one that runs, for jm_dual_restore */
    uintptr_t hidden; /* anonymous pages' other view, until it is shown */
} jm_dual;

/* Whether the mapper may use its source for it at all. */
bool jm_dual_may_use(const jitmem_mapper *mapper, const jm_dual *dual);
bool jm_dual_is_named(const jitmem_mapper *mapper, const jm_dual *dual);

/* Whether dual mappings work here and now. */
int jm_dual_check(jitmem_mapper *mapper, unsigned tools);
/* The same for a write view that lasts, which needs Linux. It sets the text. */
int jm_dual_check_view(jitmem_mapper *mapper);
const char *jm_why_no_dual(const jitmem_mapper *mapper, int error);

/* After any failure of these the mapping is only closed. */
int jm_dual_open(jitmem_mapper *mapper, jm_dual *dual);
/* Gives memory to pages that have none, so that writing to them cannot raise SIGBUS. */
int jm_dual_back(const jm_dual *dual, size_t offset, size_t size);
/* The same promise, without taking memory where that can be avoided. */
int jm_dual_reserve(jitmem_mapper *mapper, const jm_dual *dual, size_t offset, size_t size);
/* Maps the view that runs. The second also keeps the records, and tells the tools. */
int jm_dual_map(jitmem_mapper *mapper, jm_dual *dual);
int jm_dual_show(jitmem_mapper *mapper, jm_dual *dual);

/* Each says whether the system has done it. A huge page takes a sixth of the time of small ones. */
bool jm_dual_make_huge(const jm_dual *dual, size_t offset);
bool jm_dual_discard(const jm_dual *dual, size_t offset, size_t size);

/* Whether the view that runs may have pages that miss what is written through the other. */
bool jm_dual_is_private(const jm_dual *dual);

/*
 * Where jm_block_replace has put copies, stores their bytes and shows the mapping's own pages
 * again. The first must be called before each such copy is made.
 */
void jm_dual_prepare_restore(jm_dual *dual);
int jm_dual_restore(jitmem_mapper *mapper, jm_dual *dual);

/*
 * The mapping of a block that was asked for with has_view; zeros in a child that did not get it.
 * Its owner says here which units of it hold something: those that are not 0.
 */
jm_dual jm_block_view(jitmem_mapper *mapper, uintptr_t address, const atomic_uchar *units,
                      size_t unit);
/* Before those units go. The block may be gone, or stay because it could not be unmapped. */
void jm_block_disown_view(jitmem_mapper *mapper, uintptr_t address, const atomic_uchar *units);

/* Leaves the view that was shown to the owner of its addresses. */
void jm_dual_close(jitmem_mapper *mapper, jm_dual *dual);

#endif
