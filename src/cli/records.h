/* Reads the records of live code from a target, which may be changing them. See docs/records.md. */
#ifndef JM_RECORDS_H
#define JM_RECORDS_H

#include "cli/target.h"
#include "code/listener.h"

/* Its names are clean, and its details have been checked. */
typedef struct function {
    jm_description code;
    const char *mapper;
} function;

typedef struct listing {
    function *functions; /* by address */
    size_t count;
    arena memory; /* of what they point at */
    bool is_damaged, is_too_large;
} listing;

listing records_list(const target *from, bool wants_details);
void listing_free(listing *self);

/* The complaints for a listing's two faults. */
int fail_too_large(const target *from);
int fail_damaged(const target *from);

#endif
