/*
 * The interface through which the mapper gets pages that it fills: copies and dual mappings. A
 * source says what is behind them. The mapper has its own, in sources.c and sparse.c, and a layer
 * above may give it one more through jm_needs.
 *
 * The mapper calls a source with JM_LOCK_MAPPER held. No call sets the thread's error text.
 */
#ifndef JM_SOURCE_H
#define JM_SOURCE_H

#include "os/os.h"

typedef struct jm_block jm_block;
typedef struct jm_source jm_source;

/* What the layers above ask of a block's memory. All zeros asks for nothing. */
typedef struct jm_needs {
    const jm_source *source;  /* for code, before the mapper's own; or NULL */
    unsigned audience;        /* passed on to the listeners, who hear more of code if it is not 0 */
    unsigned source_audience; /* the part of it that knows only code in the source's pages */
    bool wants_anonymous;     /* even at the price of the mapper's name */
    bool wants_private;       /* so that a debugger can write to code */
    bool delays_reuse;        /* two functions that had one address could be confused */
} jm_needs;

/* A run of pages from a source. */
typedef struct jm_pages {
    /* The mapper sets these. */
    const jm_source *source;
    jitmem_mapper *mapper;
    jm_bounds range; /* where they will be shown */
    jm_bounds block; /* that they are for; a copy may reach into its neighbours */
    bool is_dual;
    bool is_pinned; /* they can never move to another source, should this one run out of room */
    bool is_blank;  /* they will be touched without having been filled or backed */

    /* The source sets these. */
    int file; /* until finish; JM_NO_FILE for anonymous memory */
    size_t offset;
    jm_file_id id;    /* of a file that holds the pages of several blocks */
    bool is_named;    /* they show the mapper's name */
    bool can_seal;    /* the file is a memfd that holds nothing else */
    bool may_be_used; /* they may hold something other than zeros */
    bool is_reserved; /* they have all their storage */
    bool continues;   /* their mapping will merge with the one below */
} jm_pages;

/* The first three are required. */
struct jm_source {
    /* Finds room for the pages. If it succeeds, finish follows before the lock is released. */
    int (*open)(jm_pages *pages);
    /* Lets them be read and written. They may have been mapped already. */
    int (*back)(jm_pages *pages);
    void (*finish)(jm_pages *pages, bool is_shown);

    /* Its pages keep their memory after their last mapping, unless they are discarded. */
    bool outlives_mappings;

    /* A dual mapping's pages go. */
    void (*close)(const jm_pages *pages);
    /* Moves on to the first part from part->offset on that was ever touched, or fails. */
    int (*find_used)(const jm_pages *pages, jm_file_range *part);

    /* A source in jm_needs has all of the rest too. It may call jm_replace from the first two. */

    /* Whether it has put zeros of its own in a range that nobody can be using. */
    bool (*prepare)(jitmem_mapper *mapper, jm_block *block, jm_bounds range);
    /* Code can run in the range, and the listeners are about to hear of it. */
    void (*take)(jitmem_mapper *mapper, jm_block *block, jm_bounds range, bool is_changed);
    /* Functions in the range have gone, and others will have their addresses. Needs no lock. */
    void (*renew)(jm_bounds range);
    /* Pages that are no dual mapping hold nothing any more. */
    void (*discard)(jm_bounds range);
    void (*release)(jm_bounds block);
};

/* The files of the backend. */
extern const jm_source jm_backend_source;

/* What a source may ask of the mapper. */

jm_bounds jm_block_range(const jm_block *block);
/* Whether the user may make it writable and executable at once, as code. */
bool jm_block_may_be_writable_code(const jm_block *block);
unsigned jm_page_prot(const jm_block *block, uintptr_t address);
/* Of the copy that a page is, or NULL if it is none. */
const jm_source *jm_page_source(const jm_block *block, uintptr_t address);
bool jm_page_is_zero(uintptr_t address);

/* Readable whole pages of one block, which are to be replaced with a copy. */
typedef struct jm_replacement {
    jm_bounds range;
    unsigned prot;
    const jm_source *source;    /* NULL for the kind of memory that the block is meant to have */
    const struct jm_edit *edit; /* to be made in the copy, or NULL */
    bool is_blank;              /* the pages are new, so there is nothing to copy */
    bool will_be_written;       /* so the copy must be private */
} jm_replacement;

/* The caller records the protection, if that has changed. */
int jm_replace(jm_block *block, jm_replacement job);

#endif
