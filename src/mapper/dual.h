/*
 * Dual mappings: pages with one view to run and another, the alias, to write. Each belongs to a
 * block of the mapper, which alone maps, clones and unmaps it.
 *
 * No child of fork gets the alias. It gets the view that runs only where it cannot make that
 * writable, which is so for a sealed memfd and for a private view.
 */
#ifndef JM_DUAL_H
#define JM_DUAL_H

#include "mapper/private.h"

#include <stdatomic.h>

typedef struct jm_piece jm_piece;
typedef struct jm_token jm_token;

typedef enum jm_fork_action {
    JM_FORK_FREEZES, /* both sides keep the pages, and neither writes to them */
    JM_FORK_COPIES,  /* the user has the alias, so the child needs pages of its own at once */
    JM_FORK_OMITS
} jm_fork_action;

/* Whether a unit of a pool's pages takes memory. JM_IDLE ones do, and hold nothing that matters. */
enum { JM_UNBACKED, JM_BACKED, JM_IDLE };

/* Outside fork it changes only in the calls of whoever has its block. */
typedef struct jm_dual {
    jm_block *block;
    uintptr_t base; /* of the view that runs */
    size_t size;
    unsigned prot;
    jm_fork_action at_fork;
    bool has_view; /* the user has the alias */

    /* A pool sets these, to say which units hold something. */
    const atomic_uchar *units;
    size_t unit;

    /* These change with each clone. */
    jm_pages pages;
    uintptr_t alias;      /* 0 in a child that shares the pages */
    unsigned mappings;    /* how many it has had */
    unsigned shared_fork; /* the first fork whose children may have the pages; 0 if none does */
    jm_token *token;      /* in such a child */
    bool is_private;      /* a debugger may make the view that runs miss stores */
    bool is_sealed;       /* so only a clone can give memory back */
    bool lacks_huge_pages;

    jm_piece *snapshot; /* during a fork */
} jm_dual;

/* These take JM_LOCK_MAPPER themselves, where they need it. */

/* Whether dual mappings work here and now. */
int jm_dual_check(jitmem_mapper *mapper, const jm_needs *needs);
/* The same for a write view, which needs Linux. It sets the text. */
int jm_dual_check_view(jitmem_mapper *mapper);
/* Whether the view that runs misses stores. It uses the first bytes, which must be backed. */
bool jm_dual_goes_stale(const jm_dual *dual);
const char *jm_why_no_dual(const jitmem_mapper *mapper, int error);
int jm_fail_shared_pages(const jitmem_mapper *mapper, int error);

/* Of the block that starts at address. */
jm_dual *jm_block_dual(const jitmem_mapper *mapper, uintptr_t address);

/* Gives memory to pages that have none, so that writing to them cannot raise SIGBUS. */
int jm_dual_back(jm_dual *dual, size_t offset, size_t size);

/* Each says whether the system has done it. A huge page takes a sixth of the time of small ones. */
bool jm_dual_make_huge(const jm_dual *dual, size_t offset);
bool jm_dual_discard(const jm_dual *dual, size_t offset, size_t size);

/* Whether no other process has the pages any more, so that they may be written again. */
bool jm_dual_thaw(jm_dual *dual);

/* Which of its sources a clone may come from, in their order of preference. */
typedef enum jm_choice { JM_ANY_SOURCE, JM_FIRST_SOURCE, JM_LATER_SOURCE } jm_choice;

bool jm_dual_has_first_source(const jm_dual *dual);

/*
 * Copies the backed units to new pages, and shows those at one stroke, so that code keeps running.
 * Nobody may store through the alias meanwhile. After a failure nothing has changed.
 */
int jm_dual_clone(jm_dual *dual, jm_choice choice);

/* The rest are the mapper's own, and need JM_LOCK_MAPPER. */

/* Makes a new block, whose pages are inaccessible, a dual mapping. */
int jm_dual_open(jm_block *block, bool has_view);
/* Frees it. The view that runs is left to its block. */
void jm_dual_close(jm_dual *dual);
/* Leaves it without pages, in a child of fork that has not got them. */
void jm_dual_forget_pages(jm_dual *dual);

/* The alias together with the guard page below it. */
static inline jm_bounds jm_dual_guarded_alias(const jm_dual *dual)
{
    return (jm_bounds){dual->alias - jitmem_page_size(), dual->alias + dual->size};
}

static inline bool jm_dual_is_inherited(const jm_dual *dual)
{
    return dual->at_fork == JM_FORK_FREEZES && (dual->is_sealed || dual->is_private);
}

/* Moves on to the next part that may hold something. False if there is none. */
bool jm_dual_next_used(const jm_dual *dual, jm_file_range *part);

/* The bytes of such a part. */
struct jm_piece {
    jm_piece *next;
    jm_file_range part;
    unsigned char bytes[];
};

/* Clones it, from its snapshot if it has no pages. */
int jm_dual_rebuild(jm_dual *dual, jm_choice choice);

/* From now on, every backend prefers memfds for dual mappings, since fork can freeze those. */
void jm_duals_expect_forks(void);

#endif
