/*
 * What the mapper offers to the layers above it. These calls take JM_LOCK_MAPPER themselves, trust
 * their arguments, and set the thread's error text only where they say so.
 */
#ifndef JM_MAPPER_SERVICE_H
#define JM_MAPPER_SERVICE_H

#include "os/os.h"

#include <errno.h>

/* Two causes of -ENOMEM that jm_fail_allocation tells apart. */
enum { JM_OUT_OF_REACH = -ERANGE, JM_OVER_LIMIT = -EDOM };

/* The addresses from low up to, but not including, high. */
typedef struct jm_bounds {
    uintptr_t low, high;
} jm_bounds;

#define JM_EVERYWHERE ((jm_bounds){0, UINTPTR_MAX})

/* The whole pages that lie within reach of anchor. */
jm_bounds jm_bounds_around(uintptr_t anchor, size_t reach);

/* Empty, with low not below high, if they have nothing in common. */
static inline jm_bounds jm_bounds_common(jm_bounds a, jm_bounds b)
{
    return (jm_bounds){jm_max(a.low, b.low), jm_min(a.high, b.high)};
}

static inline bool jm_is_bounded(jm_bounds bounds)
{
    return bounds.low > 0 || bounds.high < UINTPTR_MAX;
}

static inline bool jm_bounds_hold(jm_bounds bounds, uintptr_t address, size_t size)
{
    return address >= bounds.low && address + size <= bounds.high;
}

/* What is asked for: whole pages. */
typedef struct jm_request {
    jitmem_purpose purpose;
    size_t size;
    unsigned prot;
    uintptr_t hint;   /* 0 for none */
    jm_bounds bounds; /* besides the mapper's own */
    bool is_owned;    /* for a layer above: the public calls will not touch the block */
    bool has_parts;   /* its pages will get different protections */
    bool is_chunk;    /* a mapping of its own, which is never cached */
    bool is_bare;     /* anonymous on purpose, for a twin to be shown over or for a tool */
    unsigned tools;   /* besides the mapper's own */
    bool is_reused;   /* set on return: the pages have memory already */
    int name_error;   /* set on return: why named memory could not be had, or 0 */
} jm_request;

/* A mapper lives until its user and every holder have let go of it. */
void jm_mapper_hold(jitmem_mapper *mapper);
void jm_mapper_let_go(jitmem_mapper *mapper);

size_t jm_mapper_limit(const jitmem_mapper *mapper);
jm_bounds jm_mapper_bounds(const jitmem_mapper *mapper);

/* Where inside bounds a block would go just now. */
int jm_mapper_find_room(jitmem_mapper *mapper, jm_bounds bounds, uintptr_t *address);

int jm_block_allocate(jitmem_mapper *mapper, jm_request *request, jitmem_block *block);

/* Sets the text for an error of jm_block_allocate, and returns the error that the user gets. */
int jm_fail_allocation(const jitmem_mapper *mapper, const jm_request *request, int error);

/* The protection that a pool or an engine gives to pages of a purpose. */
static inline unsigned jm_usual_prot(jitmem_purpose purpose)
{
    return purpose == JITMEM_CODE     ? JM_READ_EXEC
           : purpose == JITMEM_RODATA ? JITMEM_READ
                                      : JM_READ_WRITE;
}

/* Applies to every page that the range touches. Sets the text on failure. */
int jm_block_protect(jitmem_mapper *mapper, uintptr_t address, size_t size, unsigned prot);

int jm_block_release(jitmem_mapper *mapper, jitmem_block block);

/* A change to readable pages: size bytes at address, and then traps up to address + end. */
typedef struct jm_edit {
    uintptr_t address;
    const void *bytes;
    size_t size;
    size_t end;
    bool is_patch;   /* the pages hold code that must outlive a failure */
    bool is_running; /* and that must stay executable throughout */
} jm_edit;

/* Makes the edit and leaves the pages that it touches with prot. Sets the text on failure. */
int jm_block_edit(jitmem_mapper *mapper, const jm_edit *edit, unsigned prot);

/* Frees the memory of pages that have prot and whose contents no longer matter. */
void jm_block_discard(jitmem_mapper *mapper, uintptr_t address, size_t size, unsigned prot);

/* The JITMEM_TOOL_* flags that are on, and the kind of memory that tools need. No lock. */
unsigned jm_mapper_tools(const jitmem_mapper *mapper);
bool jm_tools_need_anonymous(const jitmem_mapper *mapper, unsigned tools);
bool jm_tools_need_private(const jitmem_mapper *mapper);

/*
 * Names code before it can run; NULL stands for the mapper's name. The tools hear of it from
 * jm_block_protect or jm_block_edit, or in a twin from jm_code_announce. Failures are only counted.
 */
void jm_code_name(jitmem_mapper *mapper, uintptr_t address, size_t size, const char *name,
                  unsigned tools);
void jm_code_count_failure(jitmem_mapper *mapper);
void jm_code_announce(jitmem_mapper *mapper, uintptr_t address, size_t size);
void jm_code_forget(jitmem_mapper *mapper, uintptr_t address, size_t size);

#endif
