/*
 * Profilers and debuggers. A tool is one file here with one jm_tool, which code/tools.c lists. It
 * hears of named code, and says what it needs of the memory that the code runs from. It may call
 * dwarf and os, and opens its files through output.h, which shares out the descriptors.
 *
 * Every call needs JM_LOCK_CODE. None sets the thread's error text: a tool that cannot be served
 * must not stop the program.
 */
#ifndef JM_TOOL_H
#define JM_TOOL_H

#include "base/list.h"
#include "base/tree.h"
#include "dwarf/lines.h"
#include "os/os.h"

#include <jitmem/symbols.h>

enum {
    JM_ALL_TOOLS = JITMEM_TOOL_PERF | JITMEM_TOOL_PERFMAP | JITMEM_TOOL_JITDUMP | JITMEM_TOOL_GDB,
    JM_LONGEST_SYMBOL = 4096
};

typedef struct jm_gdb_entry jm_gdb_entry;
typedef struct jm_perf_image jm_perf_image;

/* All that is known of a function. */
typedef struct jm_description {
    uintptr_t start;
    size_t size;
    const char *name;      /* as the user gave it, or NULL */
    uintptr_t frame;       /* the address of its FDE, or 0 */
    const jm_lines *lines; /* or NULL */
} jm_description;

/* A named range of code. No two overlap. */
typedef struct jm_code_symbol {
    jm_node node; /* first; its key is the address */
    size_t size;
    uintptr_t frame;
    const jm_lines *lines;
    struct jm_code_owner *owner;
    jm_gdb_entry *gdb;
    unsigned tools;
    uint32_t image_name;       /* where perf's image has the name, or 0 */
    unsigned image_generation; /* of the process whose image that is */
    int32_t search_fde;        /* where search.c has a copy of its frame, or 0 */
    jm_list in_search;
    bool is_announced;
    bool is_in_image;
    char name[];
} jm_code_symbol;

/* What has happened to code. Several may hold at once. */
enum {
    JM_CODE_NEW = 1,       /* it can run for the first time */
    JM_CODE_CHANGED = 2,   /* its bytes may be new */
    JM_CODE_MOVED = 4,     /* it is mapped from another offset of perf's image */
    JM_CODE_COVERED = 8,   /* it is mapped anew, from a file that perf inject does not pass over */
    JM_CODE_INHERITED = 16 /* this process is a child of fork, and has not told of it yet */
};

/* The range that it has happened to. */
typedef struct jm_code_event {
    unsigned what;
    uintptr_t address;
    size_t size;
    size_t offset; /* of address in perf's image; 0 if it is not mapped from there */
} jm_code_event;

/* What a tool needs of memory. */
enum {
    JM_NEEDS_IMAGE = 1,         /* it is mapped from perf's image */
    JM_NEEDS_ANONYMOUS = 2,     /* perf takes it for anonymous */
    JM_NEEDS_JIT_MEMORY = 4,    /* perf inject takes it for a JIT's: anonymous, or a memfd */
    JM_NEEDS_NEW_ADDRESSES = 8, /* it cannot tell apart two functions that had one address */
    JM_NEEDS_PRIVATE = 16       /* a debugger can write breakpoints to it */
};

typedef struct jm_tool {
    const char *word; /* in JITMEM_TOOLS */
    unsigned flag, needs;
    /* Opens its files for a new mapper, before any code needs them; may be NULL. */
    void (*begin)(jm_perf_image *image, const char *name);
    /* The event's range is readable, and overlaps the symbol unless it is empty. */
    int (*hear)(jm_code_symbol *symbol, const jm_code_event *event, jm_perf_image *image);
    /* A symbol that has this tool goes, whether it was heard of or not; may be NULL. */
    void (*forget)(jm_code_symbol *symbol);
    /* Gives back what it holds when the library is unloaded, even if it was never on; may be NULL.
     */
    void (*end)(void);
} jm_tool;

extern const jm_tool jm_tool_perf, jm_tool_perfmap, jm_tool_jitdump, jm_tool_gdb;

/* gdb.c: for an engine, which gives GDB whole objects. */

/* Room for an ELF file of size bytes, or NULL. Needs no lock. */
jm_gdb_entry *jm_gdb_new(size_t size, unsigned char **file);
void jm_gdb_register(jm_gdb_entry *entry);
/* Unregisters it and frees it. */
void jm_gdb_remove(jm_gdb_entry *entry);

#endif
