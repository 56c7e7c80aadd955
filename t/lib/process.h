/* What the kernel says about this process. Whatever needs /proc skips the case without it. */
#ifndef TEST_PROCESS_H
#define TEST_PROCESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A line of /proc/self/maps. */
typedef struct mapping {
    uintptr_t start;
    uintptr_t end;
    unsigned long long inode;
    char permissions[5];
    char path[512];
} mapping;

bool mapping_find(const void *address, mapping *found);

/* The number and the total size of the mappings whose path contains part; "" matches all. */
size_t mapping_count(const char *part);
size_t mapping_bytes(const char *part);

/* The number of mappings that are writable and executable. An emulator may have some. */
size_t writable_code_count(void);

/* Whether every page of the range shows exactly this name. */
bool shows_name(const void *base, size_t size, const char *name);

/*
 * Bytes of private pages, plus those of the deleted files that this process has open or, given the
 * privilege to look, mapped. Other processes do not affect it.
 */
size_t memory_cost(void);

enum { DESCRIPTOR_RANGE = 256 };

/* Which of the low descriptors are open. */
typedef struct descriptor_set {
    bool open[DESCRIPTOR_RANGE];
} descriptor_set;

descriptor_set descriptors_now(void);

/* Lists the descriptors that are open now and were not before, and returns their number. */
size_t descriptors_since(const descriptor_set *before, int opened[DESCRIPTOR_RANGE]);

#endif
