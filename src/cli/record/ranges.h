/* Ranges of addresses that do not overlap, each with a number. A copy takes no time. */
#ifndef JM_RANGES_H
#define JM_RANGES_H

#include "cli/cli.h"

typedef struct range {
    uint64_t low, high;
    size_t value; /* 0 for none */
} range;

/* All zeros is an empty one. */
typedef struct ranges {
    struct range_node *root;
    uint64_t owner; /* of the nodes that no copy shares */
} ranges;

ranges ranges_copy(ranges *self);

/* Gives the addresses a value, or with 0 takes theirs away. Ranges that reach further are cut. */
void ranges_set(ranges *self, range added, arena *memory);

/* The range that holds address, or zeros. */
range ranges_find(const ranges *self, uint64_t address);

#endif
