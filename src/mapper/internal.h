/*
 * What the mapper's files share, in their order: a file calls only those listed before it. The rest
 * have headers of their own (descriptors.c, dual.c) or only serve callers from above.
 *
 * Everything here needs JM_LOCK_MAPPER. Beyond errors.c, a function sets the thread's error text
 * only where it says so.
 */
#ifndef JM_MAPPER_INTERNAL_H
#define JM_MAPPER_INTERNAL_H

#include "backend.h"
#include "base/list.h"
#include "base/tree.h"
#include "mapper/descriptors.h"
#include "mapper/dual.h"

enum {
    JM_PURPOSES = 3,
    JM_CACHE_BLOCKS = 32,
    JM_SMALLEST_VIEW = 64 * JM_KIB,
    JM_LARGEST_COMMON = 32 * JM_MIB, /* a larger block may have a zero file of its own */
    JM_COPY_GROUP = 256 * JM_KIB,    /* copies of pages are joined up to this size */
    JM_RESERVATIONS = 4,
    JM_HOLE_SIZES = 16, /* holes of up to this many pages are refilled */
    JM_NEAR = JM_MIB    /* memory that we already hold serves a hint that is this close */
};

/* Where fresh pages are, and what is behind them. */
typedef struct jm_zeros {
    uintptr_t base;
    size_t view_size;        /* the zero file repeats at this interval; 0 for anonymous pages */
    size_t offset;           /* of the first page, in that file */
    unsigned file;           /* which of the mapper's zero files it is */
    jm_descriptor *own_file; /* which a very large block has instead; or NULL */
} jm_zeros;

/* Pages that replace.c has mapped in the place of others. */
typedef struct jm_copy {
    jm_list in_thin; /* first */
    const jm_source *source;
    jm_bounds range;
    size_t shown_pages; /* that nothing has replaced since */
    bool is_shared;     /* and sealed, so it can never become writable */
    bool is_whole;      /* its file keeps all of its memory for as long as any page is shown */
} jm_copy;

struct jm_block {
    jm_node node; /* first; its key is zeros.base */
    jitmem_mapper *mapper;
    jm_zeros zeros;
    size_t size;
    unsigned char *page_prots; /* NULL while all pages have prot */
    jm_copy **copies;          /* by page; NULL while none has been replaced */
    jm_dual *dual;
    jm_needs needs;
    jm_bounds hull;     /* of the blocks in its subtree */
    size_t widest_gap;  /* between those */
    jm_list in_watched; /* zeros unless fork has to deal with it */
    jm_block *next_hole;
    jm_bounds waiting;    /* around the names that were given before their code could run */
    uint64_t next_review; /* the time from which a large flip tells the listeners of all its code */
    jitmem_purpose purpose;
    unsigned char prot;
    bool may_be_cached;
    bool is_cached;
    bool is_owned;   /* by a pool or an engine, and so closed to the public calls */
    bool is_omitted; /* a child of fork does not get it */
    bool is_lost;    /* this process did not */
    bool has_names;  /* that the user gave */
    bool is_carved;  /* from a reservation */
};

/* Inaccessible pages that are still to be carved. */
typedef struct jm_reservation {
    jm_zeros zeros;
    size_t size;
    uintptr_t hint;
} jm_reservation;

/* The blocks of one purpose, which are kept together so that their mappings merge. */
typedef struct jm_arena {
    size_t live_blocks;
    /* For hints that are far apart. The latest used comes first. */
    jm_reservation reservations[JM_RESERVATIONS];
    jm_block *holes[JM_HOLE_SIZES];
} jm_arena;

struct jitmem_mapper {
    char name[JM_NAME_MOST + 1];
    const jm_backend *backend;
    unsigned flags;
    jm_needs needs;
    bool is_anonymous; /* the backend has no names, or the needs want memory without one */
    int name_refusal;  /* why the system gives it no file; remembered until a trim */
    jm_bounds bounds;
    uintptr_t anchor;
    size_t reach;
    size_t limit;
    jitmem_mapper_stats stats;
    size_t references; /* the user, and each pool and engine */

    size_t failures; /* of allocations */
    jm_list in_all;  /* in the root */

    jm_node *blocks;  /* live and cached */
    jm_node *adopted; /* blocks that stand for the host's own memory, and have no pages of ours */
    jm_arena arenas[JM_PURPOSES];
    jm_block *cache[JM_CACHE_BLOCKS]; /* oldest first */
    size_t cache_count;
    bool has_released;    /* a block */
    bool allocates_again; /* after that, and so has a use for a cache */

    jm_descriptor zero_file;
    unsigned zero_files_opened;
    jm_list thin_copies; /* whole copies of which at most half is still shown */

    jm_code_owner code;
    jm_shelf shelf, omitted_shelf;

    uintptr_t last_origin, last_placed; /* of the latest search, which the next one goes on from */
};

static inline size_t jm_live_bytes(const jitmem_mapper *mapper)
{
    size_t live = 0;
    for (size_t purpose = 0; purpose < JM_PURPOSES; purpose++)
        live += mapper->stats.live_bytes[purpose];
    return live;
}

static inline size_t jm_distance(uintptr_t a, uintptr_t b)
{
    return a > b ? a - b : b - a;
}

/* Whether a policy, and not a shortage, is behind an error. */
static inline bool jm_is_refusal(int error)
{
    return error == -EACCES || error == -EPERM;
}

/* errors.c */

const char *jm_why_no_name(const jitmem_mapper *mapper, int error);
/* copy_error is why the pages could not be replaced either, where that was tried, or 0. */
int jm_fail_mapping(const jitmem_mapper *mapper, int error, const char *verb, size_t size,
                    int copy_error);

/* A public call on a range of the user's. It takes the lock itself, and skips an empty range. */
static inline int jm_change_range(jitmem_mapper *mapper, jitmem_block range,
                                  int (*change)(jitmem_mapper *mapper, jitmem_block range))
{
    JM_KEEP_ERRNO;
    if (!mapper)
        return jm_fail_null("mapper");
    if (range.size == 0)
        return 0;
    jm_lock(JM_LOCK_MAPPER);
    int error = change(mapper, range);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

/* lookup.c */

void jm_blocks_insert(jm_block *block);
void jm_blocks_remove(const jm_block *block);
/* The live block that holds the whole range, or NULL. */
jm_block *jm_blocks_find(const jitmem_mapper *mapper, uintptr_t address, size_t size);
/* The same for a block of the user's. Sets the text. */
int jm_blocks_find_users(const jitmem_mapper *mapper, jitmem_block range, jm_block **block);
/* How far from an address the next size bytes begin that none of the mapper's blocks has. */
size_t jm_blocks_in_the_way(const jitmem_mapper *mapper, uintptr_t from, size_t size, bool upward);

/* pagemap.c */

/* Records a change of protection: the first before it is made, the second afterwards. */
int jm_pagemap_prepare_prots(jm_block *block, jm_bounds range);
void jm_pagemap_set_prot(jm_block *block, jm_bounds range, unsigned prot);
/* The pages at the start of the range that have the same protection. */
jm_bounds jm_pagemap_run(const jm_block *block, jm_bounds range);

/* The same two steps for a replacement. The range may reach into neighbours that have copies. */
int jm_pagemap_prepare_copies(jm_block *block);
void jm_pagemap_set_copy(jitmem_mapper *mapper, jm_bounds range, jm_copy *copy);
/* The copy that a page of any of the mapper's blocks is, or NULL. */
jm_copy *jm_pagemap_copy_at(const jitmem_mapper *mapper, uintptr_t address);

/* For a block that has copies. */
bool jm_page_is_shared_copy(const jm_block *block, uintptr_t address);

/* Forgets all of that, for a block that is still in the mapper's tree. */
void jm_pagemap_clear(jm_block *block);

/* place.c */

/* What a private mapping shows: a file from its start, or anonymous pages. */
typedef struct jm_content {
    unsigned prot;
    int file;
} jm_content;

static inline jm_content jm_anonymous(unsigned prot)
{
    return (jm_content){prot, JM_NO_FILE};
}

/* Maps it where request says. */
int jm_place(jitmem_mapper *mapper, const jm_request *request, jm_content content,
             uintptr_t *address);

/* sources.c */

extern const jm_source jm_memfd_source, jm_anonymous_source;

/* Open a file with the mapper's name, as backend.h says; and a memfd on any backend. */
int jm_named_file_open(const jitmem_mapper *mapper, int *file, int *reader);
int jm_memfd_open(const char *name, int *file);
/* Whether a file's pages need storage before they are touched, which might else raise SIGBUS. */
bool jm_must_reserve(const jitmem_mapper *mapper);
/* The name for a memfd. The anon backend shows no mapper's. */
const char *jm_memfd_name(const jitmem_mapper *mapper);

/* sparse.c */

extern const jm_source jm_sparse_source;

/* zeros.c */

/* Makes sure that mapper->zero_file is open and has at least size bytes. */
int jm_zero_file_prepare(jitmem_mapper *mapper, size_t size);
/* For a file that no block views any more. */
void jm_zero_file_close(jm_descriptor *zeros);
int jm_zeros_map(jitmem_mapper *mapper, jm_request *request, jm_zeros *zeros);
/* Frees what jm_zeros_map took besides the mappings. */
void jm_zeros_close(jm_zeros *zeros);
/* Puts fresh pages in the place of some of a block's. */
int jm_zeros_renew(jm_block *block, jm_bounds range, unsigned prot);
/* Needs no lock. It leaves pages that are zero unwritten, so that they cost nothing. */
void jm_pages_zero(uintptr_t address, size_t size);

/* replace.c */

/* The error with which a policy has kept written pages from becoming executable, or 0. */
typedef struct jm_refusals {
    int anonymous, from_file;
} jm_refusals;

extern jm_refusals jm_exec_refusals;

/* Gives back the memory that thin copies hold for pages that are no longer shown. */
void jm_copies_compact(jitmem_mapper *mapper);

/* adopted.c */

/* The adopted block that holds the whole range, or NULL. */
jm_block *jm_adopted_find(const jitmem_mapper *mapper, jm_bounds range);
void jm_adopted_drop_all(jitmem_mapper *mapper);

/* names.c */

/* Tells the listeners about code that can now run. is_changed says that its bytes may be new. */
void jm_names_announce(jm_block *block, jm_bounds range, bool is_changed);
/* The same for the functions that have waited for pages in the range to become executable. */
void jm_names_end_waiting(jm_block *block, jm_bounds range);
/* Ends the names that overlap the range. */
void jm_names_end(jm_block *block, jm_bounds range);

/* protect.c */

/* All or nothing. Other cores have yet to be synchronised. *copy_error is for jm_fail_mapping. */
int jm_protect_pages(jm_block *block, jm_bounds range, unsigned prot, int *copy_error);
/* Checks a protection that the user gave, and completes it. Sets the text. */
int jm_check_prot(const jitmem_mapper *mapper, unsigned *prot);

/* arenas.c */

/* Maps a block together with its like. False if it has to be mapped alone. */
bool jm_arena_carve(jitmem_mapper *mapper, const jm_request *request, jm_zeros *zeros);
/* Frees a block that has been unmapped and has left the tree, or keeps it as a hole. */
void jm_arena_give(jm_block *block);
void jm_arena_clear(jm_arena *arena);

/* sharers.c: the forks whose children may still have a frozen dual mapping. */

/* Lets the children of the coming fork be counted. The token is mapped until jm_token_drop. */
jm_token *jm_sharers_open(void);
/* Stops counting, so that the children that there are count as living for good. */
void jm_sharers_close(void);
/* Whether all children of the fork with this number, and of all later ones, are gone. */
bool jm_sharers_are_gone(unsigned fork);
void jm_token_hold(jm_token *token);
void jm_token_drop(jm_token *token);

/* teardown.c */

/* Drops all that a block has but its pages and its struct, and takes it out of the tree. */
void jm_block_dismantle(jm_block *block);
/* Takes a block that was live out of its mapper's statistics. */
void jm_block_uncount(jitmem_mapper *mapper, jitmem_purpose purpose, size_t size);

/* fork.c */

/* Before the first descriptor or block. It takes the lock itself. */
void jm_fork_install(void);
/* For a block that is dual or omitted. */
void jm_fork_watch(jm_block *block);

/* cache.c */

/* Unmaps a block that is not live, and frees it. */
int jm_block_destroy(jm_block *block);
bool jm_cache_put(jm_block *block);
/* A block of zeros, or NULL. */
jm_block *jm_cache_take(jitmem_mapper *mapper, const jm_request *request);
/* Unmaps all that the mapper keeps for later. */
int jm_mapper_trim(jitmem_mapper *mapper);
/* And the addresses that a listener keeps. */
int jm_mapper_make_room(jitmem_mapper *mapper);

/* blocks.c */

/* Ends the life of a live block. */
int jm_block_end(jm_block *block);

#endif
