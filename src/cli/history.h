/* Which function a live process had where and when, from looking at its records again and again. */
#ifndef JM_HISTORY_H
#define JM_HISTORY_H

#include "cli/records.h"

/* Times are those of jm_nanoseconds. */
typedef struct period {
    uint64_t from, to;
} period;

typedef struct life {
    function function;
    period surely, maybe;
    uintptr_t farthest; /* the highest end of this one and those before it, once they are sorted */
} life;

typedef struct history {
    const target *target;
    life *lives;
    size_t count;
    struct watched *slabs; /* by address */
    size_t slab_count;
    period last_look;
    period *blind; /* in these a function may have come and gone unseen; by time */
    size_t blind_count;
    uint32_t last_birth; /* of any slab */
    bool has_missed;     /* in this look */
    bool is_incomplete;
} history;

/* False once the process has gone. */
bool history_look(history *self);

/* After the last look. It sorts the lives by address. */
void history_end(history *self);
void history_free(history *self);

/* The function at address at that time, or NULL if in doubt. *was_used says if it ever had one. */
const life *history_find(const history *self, uint64_t address, uint64_t time, bool *was_used);

#endif
