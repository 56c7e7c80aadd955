/* Reads the records of live code from a target, which may be changing them. See docs/records.md. */
#ifndef JM_RECORDS_H
#define JM_RECORDS_H

#include "cli/target.h"
#include "code/format.h"
#include "tools/tool.h"

/* What it points at lasts until the program ends, and its names are clean. */
typedef struct function {
    jm_description code;
    const char *mapper;
    uint32_t place, state; /* in its slab; together they tell it from any other there */
} function;

typedef struct slab {
    uint64_t address, slot;
    uint32_t birth, additions, live; /* as they were when it was read */
} slab;

/* One look at all records. */
typedef struct pass {
    const target *target;
    bool wants_details;
    uint64_t budget;
    bool is_damaged;
    slab *slabs; /* by address */
    size_t slab_count;
} pass;

/* Lists the slabs. False if the process has gone. */
bool pass_begin(pass *self, const target *from, bool wants_details);

/* Whether the slab holds the same records as when it was read. */
bool slab_is_unchanged(const pass *self, const slab *known);

/*
 * Calls visit for each of its functions, by rising place. That gets one with only start, size,
 * place and state, and may ask for the rest. False if the slab has gone, or cannot be read.
 */
typedef struct slab_visitor {
    void (*visit)(struct slab_visitor *self, function *found);
} slab_visitor;

bool slab_read(pass *self, slab *listed, slab_visitor *visitor);
void function_complete(pass *self, function *found);

#endif
