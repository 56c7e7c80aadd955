/* A loaded engine, and what serves it while it lives. Each call takes the locks that it needs. */
#ifndef JM_ENGINE_H
#define JM_ENGINE_H

#include "engine/runtime/lifetime.h"
#include "engine/runtime/tls.h"
#include "frames/unwind.h"
#include "mapper/private.h"

#include <jitmem/engine.h>
#include <jitmem/pool.h>

/* The parts of an image, which are numbered as the mapper's purposes. */
enum { JM_CODE, JM_CONSTANTS, JM_DATA, JM_IMAGE_PARTS };

/* No part, and not the whole image, is larger: 32-bit distances inside it must hold. */
#define JM_LARGEST_IMAGE (((size_t)2 << 30) - JM_MIB)
#define JM_LARGEST_ALIGNMENT ((size_t)1 << 30)

typedef struct jm_pool_set jm_pool_set;
typedef struct jm_tenants jm_tenants;

/* Where an engine's parts are: in one block, or in a set of pools. */
typedef struct jm_image {
    jitmem_mapper *mapper;
    unsigned tools;  /* the mapper's and the engine's own */
    bool is_compact; /* its parts must lie side by side */
    jm_tenants *tenants;
    jm_pool_set *set;
    union {
        jitmem_block block;
        void *pooled[JM_IMAGE_PARTS];
    };
} jm_image;

/* What a part needs, and then where it will run and where it is written. It starts as zeros. */
typedef struct jm_part {
    size_t size, alignment;
    size_t filled; /* how much of it comes from the inputs; the rest is zeros */
    uintptr_t address;
    unsigned char *bytes;
    jitmem_span span;
} jm_part;

static inline bool jm_part_holds(const jm_part *part, uint64_t start, uint64_t size)
{
    return start - part->address <= part->size && size <= part->size - (start - part->address);
}

typedef struct jm_export {
    uintptr_t address; /* for a thread-local, its offset */
    uint32_t name;     /* an offset from the start of the table; 0 in a free entry */
    uint32_t size;
    uint16_t hash_bits;
    bool is_thread_local, is_code;
} jm_export;

typedef struct jm_family jm_family;

struct jitmem_engine {
    jm_image image;
    jm_export *exports; /* a hash table, followed by the packed functions and the names */
    size_t export_slots;
    size_t packed_count;
    jitmem_input *inputs; /* the kept copies */
    size_t input_count;
    jm_tls_module *tls, *borrowed; /* its own module, and a list of those that it imports from */
    jm_family *family;             /* NULL until it has links or is one */
    jm_held_library *libraries;    /* that it imports from */
    bool has_links, is_link_only;
    uint64_t serial; /* rises with each load */
    jm_bounds roots; /* its data */
    jm_bounds named; /* its code, once that has names */
    jm_lifetime *lifetime;
    char **arguments;          /* of its constructors, unless the options gave them */
    struct jm_gdb_entry **gdb; /* one an object, and then NULL */
};

/* image.c. Each sets the error text. */

/* Finds room for the parts inside bounds; JM_OUT_OF_REACH, without text, if these have none. */
int jm_image_open(jm_image *image, jm_part *parts, jm_bounds bounds);
/* Gives one of the parts its place and its protection. */
int jm_image_publish(jm_image *image, jm_part *parts, size_t index);
/* Records the functions of the code, which are sorted, and gives each its frame. Sets *named. */
int jm_image_name(const jm_image *image, const jm_part *code, unsigned tools,
                  jm_description *functions, size_t count, const jm_frames *frames,
                  jm_bounds *named);
void jm_image_close(jm_image *image);

/* debugger.c */

void jm_debugger_withdraw(jitmem_engine *engine);

/* table.c */

uint32_t jm_hash(const char *name, size_t length);

/* The entry of an engine's exports for name, or the free one where it would go. */
jm_export *jm_export_entry(const jitmem_engine *engine, const char *name, uint32_t hash);

/* links.c */

/* Keeps the links alive. Sets the error text. */
int jm_links_open(jitmem_engine *engine, jitmem_engine *const *links, size_t count);

/* Finds a name among an engine's links and theirs, and sets *owner. NULL if none has it. */
const jm_export *jm_links_find(const jitmem_engine *engine, const char *name, uint32_t hash,
                               const jitmem_engine **owner);

/* The two steps by which an engine ends. Each may run its code. */
typedef struct jm_ending {
    bool (*is_kept)(jitmem_engine *engine); /* true if another will let go of it once more */
    bool (*destroy)(jitmem_engine *engine); /* false if its code has to stay, and so its links */
} jm_ending;

/* Lets go of an engine, and ends it and then each link that nothing keeps any more. */
void jm_links_release(jitmem_engine *engine, const jm_ending *ending);

#endif
