/*
 * Profilers and debuggers. A tool has one jm_tool, which tools.c lists. It hears of named code, and
 * says what it needs of the memory that the code runs from. It opens its files through output.h,
 * which shares out the descriptors.
 *
 * Every call needs JM_LOCK_CODE. None sets the thread's error text: a tool that cannot be served
 * must not stop the program.
 */
#ifndef JM_TOOL_H
#define JM_TOOL_H

#include "base/tree.h"
#include "dwarf/lines.h"
#include "mapper/private.h"

typedef struct jm_gdb_entry jm_gdb_entry;

/* A function as the tools know it. No two overlap. */
typedef struct jm_code_symbol {
    jm_node node; /* first; its key is the address */
    size_t size;
    uintptr_t frame;
    const jm_lines *lines;
    jm_code_owner *owner;
    jm_gdb_entry *gdb;
    unsigned tools;
    uint32_t perf_name;       /* where the perf file has the name, or 0 */
    unsigned perf_generation; /* of the process whose file that is */
    int32_t search_fde;       /* where the search table has a copy of its frame, or 0 */
    jm_list in_search;
    bool is_announced;
    bool is_in_perf_file;
    char name[];
} jm_code_symbol;

static inline jm_bounds jm_symbol_range(const jm_code_symbol *symbol)
{
    return jm_bounds_of(symbol->node.key, symbol->size);
}

/* What a tool hears besides the events in listener.h. */
enum {
    JM_CODE_NEW = 0x100,      /* the function can run for the first time */
    JM_CODE_INHERITED = 0x200 /* this process is a child of fork, and has not told of it yet */
};

/* All but ask and hear may be NULL. */
typedef struct jm_tool {
    const char *word; /* in JITMEM_TOOLS */
    unsigned flag;
    /* Adds what it needs of memory. It needs no lock. */
    void (*ask)(jm_needs *needs);
    /* Opens its files for a new mapper, before any code needs them. */
    void (*begin)(const jm_code_owner *owner);
    /* The event's range is readable, and overlaps the symbol unless it is empty. */
    int (*hear)(jm_code_symbol *symbol, const jm_code_event *event);
    /* A symbol that has this tool goes, whether it was heard of or not. */
    void (*forget)(jm_code_symbol *symbol);
    /* These two come even if it was never on: a mapper goes, and the library is unloaded. */
    void (*owner_gone)(const jm_code_owner *owner);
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
