/* The figures of a target's mappers and pools, from version 2 of the records. */
#ifndef JM_ACCOUNTS_H
#define JM_ACCOUNTS_H

#include "cli/records.h"

typedef enum figure {
    LIVE_BYTES,
    RESIDENT_BYTES,
    SHARED_BYTES,
    FUNCTIONS,
    MAPPINGS,
    FAILURES,
    POOL_FIGURES, /* the rest are a mapper's alone */
    TOOL_FAILURES = POOL_FIGURES,
    UNNAMED_BLOCKS,
    FIGURES
} figure;

/* A mapper's figures include those of its pools. */
typedef struct account {
    const char *name;
    uint64_t figures[FIGURES];
    struct account *pools, *next; /* oldest first */
} account;

typedef struct accounts {
    account *mappers;
    listing functions; /* it holds the accounts' memory, and says if anything was damaged */
} accounts;

/* The caller frees its listing. */
accounts accounts_read(const target *from);

#endif
