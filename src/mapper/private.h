/*
 * What the mapper offers to the layers above it. These calls take JM_LOCK_MAPPER themselves, trust
 * their arguments, and set the thread's error text only where they say so.
 */
#ifndef JM_MAPPER_PRIVATE_H
#define JM_MAPPER_PRIVATE_H

#include "code/code.h"
#include "mapper/source.h"

/* Under a lower limit on the size of files, pools do without names. */
enum { JM_SMALLEST_FILE = 64 * JM_KIB };

/* Two causes of -ENOMEM that jm_fail_allocation tells apart. */
enum { JM_OUT_OF_REACH = -ERANGE, JM_OVER_LIMIT = -EDOM };

/* The whole pages that lie within reach of anchor. */
jm_bounds jm_bounds_around(uintptr_t anchor, size_t reach);

/* What is asked for: whole pages. */
typedef struct jm_request {
    jitmem_purpose purpose;
    size_t size;
    unsigned prot;
    uintptr_t hint;        /* 0 for none */
    size_t alignment;      /* 0 for a page */
    jm_bounds bounds;      /* besides the mapper's own */
    const jm_needs *needs; /* NULL for the mapper's own */
    bool is_owned;         /* for a layer above: the public calls will not touch the block */
    bool has_parts;        /* its pages will get different protections */
    bool is_alone;         /* a mapping of its own, which is never cached */
    bool is_bare;          /* anonymous on purpose */
    bool is_dual;          /* a dual mapping with its purpose's usual protection; it is bare */
    bool has_view;         /* the user gets that mapping's alias */
    bool is_omitted;       /* from a child of fork */
    bool is_reused;        /* set on return: the pages have memory already */
    int name_error;        /* set on return: why a file or a dual mapping was not to be had, or 0 */
} jm_request;

/*
 * Comes before a mapper is made. A mapper keeps its kind of pages for life, so a shortage must not
 * hide a policy against anonymous code from it. Sets the text on failure.
 */
int jm_mapper_learn_policy(bool has_tools);

/* The options and the flags have been checked. Sets the text on failure. */
int jm_mapper_new(const char *name, const jitmem_mapper_options *options, const jm_needs *needs,
                  jitmem_mapper **mapper);

/* A mapper lives until its user, and every pool and engine, have dropped their references. */
void jm_mapper_ref(jitmem_mapper *mapper);
void jm_mapper_unref(jitmem_mapper *mapper);

/* These need no lock. */
unsigned jm_mapper_flags(const jitmem_mapper *mapper);
size_t jm_mapper_limit(const jitmem_mapper *mapper);
jm_bounds jm_mapper_bounds(const jitmem_mapper *mapper);
const jm_needs *jm_mapper_needs(const jitmem_mapper *mapper);
jm_code_owner *jm_mapper_code(jitmem_mapper *mapper);
jm_shelf *jm_mapper_shelf(jitmem_mapper *mapper);

/* Gives a mapper that has a reach another anchor. False if it has blocks. */
bool jm_mapper_move(jitmem_mapper *mapper, uintptr_t anchor);

/* From now on the mappers leave count of the library's descriptors to the layers above. */
void jm_leave_descriptors(size_t count);

/* Where inside bounds a block would go just now. */
int jm_mapper_find_room(jitmem_mapper *mapper, jm_bounds bounds, uintptr_t *address);

int jm_block_allocate(jitmem_mapper *mapper, jm_request *request, jitmem_block *block);

/* Sets the text for an error of jm_block_allocate, and returns the error that the user gets. */
int jm_fail_allocation(const jitmem_mapper *mapper, const jm_request *request, int error);

/* The protection that a pool or an engine gives to pages of a purpose. */
static inline unsigned jm_usual_prot(jitmem_purpose purpose)
{
    if (purpose == JITMEM_CODE)
        return JM_READ_EXEC;
    return purpose == JITMEM_RODATA ? JITMEM_READ : JM_READ_WRITE;
}

/* Applies to every page that the range touches. Sets the text on failure. */
int jm_block_protect(jitmem_mapper *mapper, uintptr_t address, size_t size, unsigned prot);

int jm_block_release(jitmem_mapper *mapper, jitmem_block block);
/* The same for an owner that is going. A block that cannot be unmapped now goes with its mapper. */
void jm_block_abandon(jitmem_mapper *mapper, jitmem_block block);

/* Of the live block that holds address. */
jm_bounds jm_block_bounds(const jitmem_mapper *mapper, uintptr_t address);

/* What a child of fork has of a block: all, only its addresses, or not even those. */
typedef enum jm_inheritance { JM_GOT_PAGES, JM_GOT_ADDRESSES, JM_GOT_NOTHING } jm_inheritance;

jm_inheritance jm_block_inheritance(const jitmem_mapper *mapper, uintptr_t address);

/* Records a function in a block of the user's, or in adopted memory. Sets the text on failure. */
int jm_block_describe(jitmem_mapper *mapper, const jm_description *function);

/* A change to readable pages: size bytes at address, and then traps up to address + end. */
typedef struct jm_edit {
    uintptr_t address;
    const void *bytes;
    size_t size;
    size_t end;
    bool is_zeros; /* in the place of traps; only for a replacement */
    bool is_patch; /* the pages hold code that must outlive a failure */
} jm_edit;

/* Makes an edit through a writable address of its own. */
static inline void jm_edit_store(const jm_edit *edit, uintptr_t at)
{
    if (edit->size && edit->bytes != jm_pointer(at))
        jm_store_code(jm_pointer(at), edit->bytes, edit->size);
    jm_fill_traps(jm_pointer(at + edit->size), edit->end - edit->size);
}

/*
 * Each makes the edit, leaves the pages that it touches with prot, flushes them, tells the
 * listeners, and sets the text on failure. The first makes the pages writable meanwhile, where a
 * policy lets it. The second replaces them with an edited copy, so that they keep running.
 */
int jm_block_flip(jitmem_mapper *mapper, const jm_edit *edit, unsigned prot);
int jm_block_replace(jitmem_mapper *mapper, const jm_edit *edit, unsigned prot);

bool jm_block_can_replace(const jitmem_mapper *mapper);

/* Frees the memory of pages that have prot and whose contents no longer matter, if it can. */
bool jm_block_discard(jitmem_mapper *mapper, uintptr_t address, size_t size, unsigned prot);

/* Whether the process has as many mappings from replaced pages as it should. */
bool jm_copies_are_many(void);

#endif
