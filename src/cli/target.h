/* The memory of another process, live or in a core file. Nothing that it holds is trusted. */
#ifndef JM_TARGET_H
#define JM_TARGET_H

#include "base/basics.h"

typedef struct region {
    uint64_t address, size;
    uint64_t offset; /* in the core file */
} region;

enum { MOST_ROOTS = 64 };

typedef struct target {
    char name[256]; /* for messages */
    int file;
    bool is_live;
    uint32_t process; /* its id, if it is live */
    region *regions;  /* by address */
    size_t region_count;
    uint64_t budget;                  /* bytes of records that one pass may read */
    size_t word;                      /* the size of its pointers */
    bool is_like_ours;                /* its processor */
    uint64_t directories[MOST_ROOTS]; /* one for each copy of the library */
    size_t root_count;
} target;

/* Each also finds the roots of the records, and returns an exit status. */
int target_open_process(target *self, const char *process);
int target_open_core(target *self, const char *path);
void target_close(target *self);

bool target_read(const target *self, uint64_t address, void *bytes, size_t size);

#endif
