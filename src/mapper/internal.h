/*
 * What the mapper's files share. Everything here needs JM_LOCK_MAPPER, and only the functions of
 * blocks.c set the thread's error text.
 */
#ifndef JM_MAPPER_INTERNAL_H
#define JM_MAPPER_INTERNAL_H

#include "backend.h"
#include "mapper/service.h"
#include "os/held.h"
#include "os/os.h"
#include "os/tree.h"
#include "symbols/symbols.h"

enum {
    JM_PURPOSES = 3,
    JM_CACHE_BLOCKS = 32,
    JM_SMALLEST_TILE = 64 * JM_KIB,
    JM_WINDOWS = 4,
    JM_HOLE_SIZES = 16, /* holes of up to this many pages are refilled */
    JM_NEAR = JM_MIB    /* memory that we already hold serves a hint that is this close */
};

/* Where fresh pages are, and what is behind them. */
typedef struct jm_pages {
    uintptr_t base;
    size_t tile;   /* the zero file repeats at this interval; 0 for anonymous pages */
    size_t offset; /* of the first page, in that file */
    unsigned file; /* which of the mapper's zero files it is */
} jm_pages;

typedef struct jm_filing jm_filing;

/* The record of a block. */
typedef struct jm_record {
    jm_node node; /* first; its key is pages.base */
    jm_pages pages;
    size_t size;
    unsigned char *page_prots; /* NULL while all pages have prot; see protect.c */
    jm_filing *filing;         /* NULL unless perf has had some of its pages; see filing.c */
    struct jm_record *next_hole;
    unsigned tools;
    jitmem_purpose purpose;
    unsigned char prot;
    bool may_be_cached;
    bool is_cached;
    bool is_owned;  /* by a pool or an engine, and so closed to the public calls */
    bool is_carved; /* from a window */
    bool is_sealed; /* some of its pages came from seal.c */
} jm_record;

/* Inaccessible pages that are still to be carved. */
typedef struct jm_window {
    jm_pages pages;
    size_t size;
    uintptr_t hint;
} jm_window;

/* The blocks of one purpose, which are kept together so that their mappings merge. */
typedef struct jm_lane {
    size_t live_blocks;
    jm_window windows[JM_WINDOWS]; /* for hints that are far apart; the latest used comes first */
    jm_record *holes[JM_HOLE_SIZES];
} jm_lane;

struct jitmem_mapper {
    char name[JM_NAME_MOST + 1];
    const jm_backend *backend;
    unsigned flags;
    unsigned tools;
    bool is_anonymous; /* the backend has no names, or a tool needs memory without one */
    jm_bounds bounds;
    uintptr_t anchor;
    size_t reach;
    size_t limit;
    jitmem_mapper_stats stats;
    size_t holders; /* the user, and each pool and engine */

    jm_node *records; /* live and cached */
    jm_lane lanes[JM_PURPOSES];
    jm_record *cache[JM_CACHE_BLOCKS]; /* oldest first */
    size_t cache_count;

    jm_held zero_file;
    unsigned zero_files_opened;
    int refusal; /* the error with which a policy has kept pages from becoming executable, or 0 */
    jm_held seal_file;
    uintptr_t seal_end; /* the address at which the end of seal_file is mapped */

    jm_codefile codefile;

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

/* mapper.c */

/* Unmaps all that the mapper keeps for later. */
int jm_mapper_shed(jitmem_mapper *mapper);

/* blocks.c */

int jm_fail_mapping(const jitmem_mapper *mapper, int error, const char *verb, size_t size,
                    int seal_error);
/* The live block that holds the whole range, or NULL. */
jm_record *jm_record_find(const jitmem_mapper *mapper, uintptr_t address, size_t size);
/* Protects the pages that the range touches, and says why if it cannot. */
int jm_record_protect_range(jitmem_mapper *mapper, jm_record *record, uintptr_t address,
                            size_t size, unsigned prot);
/* The live block of the user's that holds the whole range. */
int jm_find_users_range(const jitmem_mapper *mapper, jitmem_block range, jm_record **record);
/* Drops all that a record owns. */
void jm_record_clear(jm_record *record);
/* Ends the life of a live block. */
int jm_record_release(jitmem_mapper *mapper, jm_record *record);
/* Unmaps a block that is not live and drops its record. */
int jm_record_destroy(jitmem_mapper *mapper, jm_record *record);

/* cache.c */

bool jm_cache_put(jitmem_mapper *mapper, jm_record *record);
/* A block that is not yet zeroed, or NULL. */
jm_record *jm_cache_take(jitmem_mapper *mapper, const jm_request *request);
int jm_cache_empty(jitmem_mapper *mapper);

/* lanes.c */

/* Maps a block together with its like. False if it has to be mapped alone. */
bool jm_lane_carve(jitmem_mapper *mapper, const jm_request *request, jm_pages *pages);
/* Takes over the record of a block that has been unmapped. */
void jm_lane_keep_hole(jitmem_mapper *mapper, jm_record *record);
void jm_lane_clear(jm_lane *lane);

/* pages.c */

/* Opens a file of the backend that shows the mapper's name. */
int jm_named_file_open(const jitmem_mapper *mapper, int *file);
const char *jm_why_no_name(const jitmem_mapper *mapper, int error);
/* Makes sure that mapper->zero_file is open and has at least size bytes. */
int jm_zero_file_prepare(jitmem_mapper *mapper, size_t size);
int jm_pages_map(jitmem_mapper *mapper, jm_request *request, jm_pages *pages);
/* Needs no lock. */
bool jm_page_is_zero(uintptr_t address);

/* place.c */

/* Maps anonymous pages where request says, with prot. */
int jm_place(jitmem_mapper *mapper, const jm_request *request, unsigned prot, uintptr_t *address);

/* protect.c */

/* All or nothing. *seal_error is why sealing failed too, where it was tried, or 0. */
int jm_record_protect(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                      unsigned prot, int *seal_error);
/* Records a change to size bytes: the first before it is made, the second afterwards. */
int jm_record_prepare(jm_record *record, size_t size);
void jm_record_note_prot(jm_record *record, uintptr_t address, size_t size, unsigned prot);
/* The permissions that every page of the range has. */
unsigned jm_record_common_prot(const jm_record *record, uintptr_t address, size_t size);
void jm_record_reset_prot(jm_record *record, unsigned prot);

/* seal.c */

/* Replaces pages with a read-execute view of a file that holds the bytes at source. */
int jm_seal(jitmem_mapper *mapper, uintptr_t address, size_t size, uintptr_t source);

/* tools.c */

/* Tells the tools about code that can now run. is_changed says that its bytes may be new. */
void jm_record_announce(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                        bool is_changed);
void jm_record_forget_names(jm_record *record, uintptr_t address, size_t size);

/* filing.c */

int jm_record_file(jitmem_mapper *mapper, jm_record *record, uintptr_t address, size_t size,
                   bool is_changed);
/* The pages that the range touches will go to new offsets. */
void jm_record_unfile(jm_record *record, uintptr_t address, size_t size);

#endif
