/* The memory of another process, live or in a core file. Nothing that it holds is trusted. */
#ifndef JM_TARGET_H
#define JM_TARGET_H

#include "cli/processes.h"

/* A mapping. A core file may hold only its start, or none of it. */
typedef struct region {
    uint64_t address, size;
    uint64_t stored; /* how many of its bytes can be read */
    uint64_t offset; /* in the core file, or in the file that a process has mapped */
    uint64_t file;   /* in a process: tells a file that may be a loaded program from others; or 0 */
} region;

/* Of the records of one copy of the library. */
typedef struct root {
    uint64_t address, directory;
    uint32_t version;
} root;

enum { MOST_ROOTS = 64, MOST_RECORD_BYTES = 1024 * JM_MIB };

typedef struct target {
    char name[256]; /* for messages */
    int file;
    bool is_live;
    uint32_t process; /* its id, if it is live */
    char folder[64];  /* in /proc, of one of its threads that has not ended */
    region *regions;  /* by address */
    size_t region_count;
    uint64_t budget; /* bytes of records that one pass may read */

    /* target_find_roots sets the rest. */
    size_t word;       /* the size of its pointers */
    bool is_like_ours; /* its processor */
    bool is_loading;   /* the dynamic linker may have yet to finish a root */
    root roots[MOST_ROOTS];
    size_t root_count;
} target;

/* target.c */

/* Opens the process's memory with flags. Returns 0 or an errno; close the target either way. */
int target_attach(target *self, uint32_t process, int flags);
int target_read_mappings(target *self);
/* Opens a file in the target's folder. */
int target_open_file(const target *self, const char *name, int flags);
/* Each returns an exit status. */
int fail_to_attach(const target *self, int error);
int target_open_core(target *self, const char *path);
void target_close(target *self);

bool target_read(const target *self, uint64_t address, void *bytes, size_t size);
/* Reads at most JM_PAGE_SLOTS pointers. They are zeros after a failure. */
bool target_read_pointers(const target *self, uint64_t address, uint64_t *pointers, size_t count);
/* The first region that ends above address; one past the last if none does. */
const region *target_region_from(const target *self, uint64_t address);

/* roots.c */

void target_find_roots(target *self);

enum { ROOT_POINTERS = 24 }; /* the offset of a root's first pointer */

/* Where a root of version 2 has its lists, and after them its switch. */
static inline uint64_t root_mappers(const target *self, uint64_t address)
{
    return address + ROOT_POINTERS + 2 * self->word;
}

static inline uint64_t root_switch(const target *self, uint64_t address)
{
    return root_mappers(self, address) + 4 * self->word;
}

/* The options by which symbols and stats are given their target. */
enum { CORE_KEY = FIRST_LONG_KEY, SCRIPT_KEY, FIRST_KEY_AFTER_TARGET };

// clang-format off
#define TARGET_OPTIONS \
    {"pid", required_argument, NULL, 'p'}, \
    {"core", required_argument, NULL, CORE_KEY}, \
    {"for-script", no_argument, NULL, SCRIPT_KEY}
// clang-format on

typedef struct target_choice {
    const char *process, *core;
    size_t count;
    /* GDB's script gives us /proc/PID/mem as our input, and sees to breakpoints. */
    bool is_for_script;
} target_choice;

/* False unless the argument is among TARGET_OPTIONS. */
bool target_choose(target_choice *choice, argument given);
/* Also finds roots that we can read. Returns an exit status; close the target either way. */
int target_open(target *self, const target_choice *choice, const char *subcommand_name);

#endif
