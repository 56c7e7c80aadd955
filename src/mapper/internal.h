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
    JM_COPY_GROUP = 256 * JM_KIB, /* copies of pages are joined up to this size */
    JM_RESERVATIONS = 4,
    JM_HOLE_SIZES = 16, /* holes of up to this many pages are refilled */
    JM_NEAR = JM_MIB    /* memory that we already hold serves a hint that is this close */
};

/* Where fresh pages are, and what is behind them. */
typedef struct jm_pages {
    uintptr_t base;
    size_t view_size; /* the zero file repeats at this interval; 0 for anonymous pages */
    size_t offset;    /* of the first page, in that file */
    unsigned file;    /* which of the mapper's zero files it is */
} jm_pages;

/* What is behind a page: what the block began with, or a copy that replace.c put there. */
typedef enum jm_backing {
    JM_FRESH,
    JM_ANONYMOUS_COPY,
    JM_FILE_COPY,
    JM_SHARED_COPY,
    JM_IMAGE_COPY
} jm_backing;

typedef struct jm_origin {
    uint32_t image_page; /* its place in perf's image, which it keeps while its names last; or 0 */
    uint32_t forks;      /* jm_fork_count() when it got that place */
    uint16_t opening; /* of the image, when it was mapped: views merge only if that is the same */
    unsigned char backing;
    bool starts_mapping; /* it is a copy that does not continue the one before it */
} jm_origin;

/* The write view of a block. */
typedef struct jm_view {
    jm_dual dual;
    jm_dual copy; /* for the child, during a fork */
    jm_descriptor file;
    const atomic_uchar *units; /* which hold something, if its owner knows that; or NULL */
    size_t unit;
    jm_node *named; /* the ranges that have ever had a name in perf's image */
} jm_view;

/* The record of a block. */
typedef struct jm_record {
    jm_node node; /* first; its key is pages.base */
    jm_pages pages;
    size_t size;
    unsigned char *page_prots; /* NULL while all pages have prot */
    jm_origin *origins;        /* by page; NULL while all are fresh */
    jm_origin first_place;     /* of a block that started in the image */
    jm_view *view;
    jm_bounds hull;        /* of the blocks in its subtree */
    size_t widest_gap;     /* between those */
    jm_list in_watched;    /* zeros unless fork has to deal with it */
    jitmem_mapper *mapper; /* only then */
    struct jm_record *next_hole;
    unsigned tools;
    jitmem_purpose purpose;
    unsigned char prot;
    bool may_be_cached;
    bool is_cached;
    bool is_owned;          /* by a pool or an engine, and so closed to the public calls */
    bool is_omitted;        /* a child of fork does not get it */
    bool is_lost;           /* this process did not */
    bool has_names;         /* that the user gave */
    bool has_waiting_names; /* that were given while only a part of their code could run */
    bool is_carved;         /* from a reservation */
} jm_record;

/* Inaccessible pages that are still to be carved. */
typedef struct jm_reservation {
    jm_pages pages;
    size_t size;
    uintptr_t hint;
} jm_reservation;

/* The blocks of one purpose, which are kept together so that their mappings merge. */
typedef struct jm_arena {
    size_t live_blocks;
    jm_reservation reservations[JM_RESERVATIONS]; /* for hints that are far apart; the latest used
                                                     comes first */
    jm_record *holes[JM_HOLE_SIZES];
} jm_arena;

struct jitmem_mapper {
    char name[JM_NAME_MOST + 1];
    const jm_backend *backend;
    unsigned flags;
    unsigned tools;
    bool is_anonymous; /* the backend has no names, or a tool needs memory without one */
    int name_refusal;  /* why the system gives it no file; remembered until a trim */
    jm_bounds bounds;
    uintptr_t anchor;
    size_t reach;
    size_t limit;
    jitmem_mapper_stats stats;
    size_t references; /* the user, and each pool and engine */

    jm_node *records; /* live and cached */
    jm_arena arenas[JM_PURPOSES];
    jm_record *cache[JM_CACHE_BLOCKS]; /* oldest first */
    size_t cache_count;

    jm_descriptor zero_file;
    unsigned zero_files_opened;
    jm_descriptor copy_file;
    uintptr_t copy_end;  /* the address at which the end of copy_file is mapped */
    unsigned copy_forks; /* jm_fork_count() when copy_file was opened */

    jm_code_owner code;

    uintptr_t last_origin, last_placed; /* of the latest search, which the next one goes on from */
};

static inline size_t jm_live_bytes(const jitmem_mapper *mapper)
{
    size_t live = 0;
    for (size_t purpose = 0; purpose < JM_PURPOSES; purpose++)
        live += mapper->stats.live_bytes[purpose];
    return live;
}

static inline jm_bounds jm_record_bounds(const jm_record *record)
{
    return (jm_bounds){record->pages.base, record->pages.base + record->size};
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

/* gaps.c */

void jm_blocks_insert(jitmem_mapper *mapper, jm_record *record);
void jm_blocks_remove(jitmem_mapper *mapper, const jm_record *record);
/* How far from an address the next size bytes begin that none of the mapper's blocks has. */
size_t jm_blocks_in_the_way(const jitmem_mapper *mapper, uintptr_t from, size_t size, bool upward);

/* records.c */

/* The live block that holds the whole range, or NULL. */
jm_record *jm_record_find(const jitmem_mapper *mapper, uintptr_t address, size_t size);
/* The same for a block of the user's. Sets the text. */
int jm_record_find_users(const jitmem_mapper *mapper, jitmem_block range, jm_record **record);
/* Drops all that a record owns. */
void jm_record_clear(jm_record *record);

/* Records a change of protection: the first before it is made, the second afterwards. */
int jm_record_prepare(jm_record *record, size_t size);
void jm_record_note_prot(jm_record *record, uintptr_t address, size_t size, unsigned prot);
unsigned jm_record_prot(const jm_record *record, uintptr_t address);
/* How many of the size bytes from address have the same protection. */
size_t jm_record_run(const jm_record *record, uintptr_t address, size_t size);

/* Gives the record its origins. */
int jm_record_track(jm_record *record);
/* NULL unless the page is in a live block that has origins. */
jm_origin *jm_origin_find(const jitmem_mapper *mapper, uintptr_t address);
/* Where this process may name the page in perf's image, or 0. */
size_t jm_origin_offset(const jm_origin *origin);
/* The same, but 0 once the process has forked, since another may be running what is there. */
size_t jm_origin_own_offset(const jm_origin *origin);
/* Records what is now behind pages. With continues, their mapping merges with the one before. */
void jm_origins_note(const jitmem_mapper *mapper, jm_bounds range, jm_backing backing,
                     bool continues);
/* The pages will get new places in perf's image. */
void jm_origins_leave_image(const jitmem_mapper *mapper, jm_bounds range);

/* place.c */

/* Maps anonymous pages where request says, with prot. */
int jm_place(jitmem_mapper *mapper, const jm_request *request, unsigned prot, uintptr_t *address);

/* pages.c */

/* Opens a file of the backend that shows the mapper's name. */
int jm_named_file_open(const jitmem_mapper *mapper, int *file);
int jm_named_file_grow(const jitmem_mapper *mapper, int file, size_t old_size, size_t size);
/* Makes sure that mapper->zero_file is open and has at least size bytes. */
int jm_zero_file_prepare(jitmem_mapper *mapper, size_t size);
int jm_pages_map(jitmem_mapper *mapper, jm_request *request, jm_pages *pages);
/* Puts fresh pages in the place of some of a block's. */
int jm_pages_renew(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                   unsigned prot);
/* These need no lock. The second leaves pages that are zero unwritten, so that they cost nothing.
 */
bool jm_page_is_zero(uintptr_t address);
void jm_pages_zero(uintptr_t address, size_t size);

/* replace.c */

/* Readable whole pages of one block, which are to be replaced with a copy. */
typedef struct jm_replacement {
    uintptr_t address;
    size_t size;
    unsigned prot;
    const jm_edit *edit;  /* to be made in the copy, or NULL */
    bool is_blank;        /* the pages are new, so there is nothing to copy */
    bool will_be_written; /* so the copy must be private */
    bool into_image;      /* and else into the kind of memory that the block has */
} jm_replacement;

/* The caller records the protection, if that has changed. */
int jm_replace(jitmem_mapper *mapper, jm_record *record, jm_replacement job);

/* The error with which a policy has kept written pages from becoming executable, or 0. */
typedef struct jm_refusals {
    int anonymous, from_file;
} jm_refusals;

extern jm_refusals jm_exec_refusals;

/* names.c */

/* Tells the tools about code that can now run. is_changed says that its bytes may be new. */
void jm_record_announce(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                        bool is_changed);

/* Takes the lock itself, and sets the text. The details have been checked. */
int jm_block_describe(jitmem_mapper *mapper, jitmem_block range,
                      const jitmem_code_details *details);

/* writable.c */

/* Maps a new block that may become writable code from perf's image, while nobody can be using it.
 */
void jm_record_start_in_image(jitmem_mapper *mapper, jm_record *record);
/* Give back the room on the disk that such a block took: for pages that end, and as it goes. */
void jm_record_free_room(jitmem_mapper *mapper, const jm_record *record, jm_bounds range);
void jm_record_end_in_image(jitmem_mapper *mapper, const jm_record *record);

/* protect.c */

/* All or nothing. Other cores have yet to be synchronised. *copy_error is for jm_fail_mapping. */
int jm_record_protect(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                      unsigned prot, int *copy_error);
/* Checks a protection that the user gave, and completes it. Sets the text. */
int jm_check_prot(const jitmem_mapper *mapper, unsigned *prot);

/* views.c */

/* Makes a new block a dual mapping. Without is_lazy, its owner backs each page before it is used.
 */
int jm_view_open(jitmem_mapper *mapper, jm_record *record, bool is_lazy);
/* For a block that has a view or is omitted. */
void jm_watch_fork(jitmem_mapper *mapper, jm_record *record);
/* Undoes both, for any block. */
void jm_view_close(jitmem_mapper *mapper, jm_record *record);

/* arenas.c */

/* Maps a block together with its like. False if it has to be mapped alone. */
bool jm_arena_carve(jitmem_mapper *mapper, const jm_request *request, jm_pages *pages);
/* Unmaps a block that is not live and drops its record. */
int jm_record_destroy(jitmem_mapper *mapper, jm_record *record);
void jm_arena_clear(jm_arena *arena);

/* cache.c */

bool jm_cache_put(jitmem_mapper *mapper, jm_record *record);
/* A block that is not yet zeroed, or NULL. */
jm_record *jm_cache_take(jitmem_mapper *mapper, const jm_request *request);
/* Unmaps all that the mapper keeps for later. */
int jm_mapper_trim(jitmem_mapper *mapper);
/* And the addresses that are kept to make throws fast. */
int jm_mapper_make_room(jitmem_mapper *mapper);

/* blocks.c */

/* Ends the life of a live block. */
int jm_record_release(jitmem_mapper *mapper, jm_record *record);

#endif
