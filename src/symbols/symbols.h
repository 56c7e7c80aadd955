/*
 * The names of all live code in the process, and the tools that are told about them.
 *
 * Every call needs JM_LOCK_MAPPER. None sets the thread's error text unless it says so: a tool that
 * cannot be served must not stop the program.
 */
#ifndef JM_SYMBOLS_H
#define JM_SYMBOLS_H

#include "os/elf.h"
#include "os/output.h"
#include "os/tree.h"

#include <jitmem/symbols.h>

enum {
    JM_ALL_TOOLS = JITMEM_TOOL_PERF | JITMEM_TOOL_PERFMAP | JITMEM_TOOL_JITDUMP | JITMEM_TOOL_GDB,
    JM_LONGEST_SYMBOL = 4096
};

typedef struct jm_gdb_entry jm_gdb_entry;

/* A named range of code. No two overlap. */
typedef struct jm_label {
    jm_node node; /* first; its key is the address */
    size_t size;
    jm_gdb_entry *gdb;
    unsigned tools;
    bool is_announced;
    bool is_filed; /* it is in its mapper's ELF file */
    char name[];
} jm_label;

/* labels.c */

/* Adds the tools that JITMEM_TOOLS lists. Needs no lock, and sets the text on failure. */
int jm_tools_from_environment(unsigned *tools);

/* The highest label that overlaps the addresses from low up to high, or NULL. */
jm_label *jm_label_last(uintptr_t low, uintptr_t high);

#define JM_EACH_LABEL(label, low, high)                                                            \
    for (jm_label * (label) = jm_label_last(low, high); (label);                                   \
         (label) = jm_label_last(low, (label)->node.key))

/* A label that is not yet listed, or NULL. */
jm_label *jm_label_new(uintptr_t address, size_t size, const char *name, unsigned tools);
/* The range must have no other label. */
void jm_label_list(jm_label *label);
void jm_label_remove(jm_label *label);

/* Tells the tools, all but perf, about code that can now run. Each label is told once. */
int jm_label_announce(jm_label *label);

/* In a child of fork, puts the labels that it inherited into files of its own. */
int jm_labels_catch_up(void);

/* Gives back what the tools hold for the whole process, for dlclose. It takes the lock itself. */
void jm_tools_end(void);

/* directory.c */

/* The directory that the user chose, or NULL. */
const char *jm_chosen_directory(void);
/* This process's own directory, which is made at the first call. */
int jm_own_directory(const char **path);

/* perfmap.c and jitdump.c */

int jm_perfmap_write(const jm_label *label);
int jm_jitdump_write(const jm_label *label);
void jm_perfmap_close(void);
void jm_jitdump_close(void);

/* gdb.c */

/* Room for an ELF file of size bytes, or NULL. */
jm_gdb_entry *jm_gdb_new(size_t size, unsigned char **file);
jm_gdb_entry *jm_gdb_new_function(const jm_label *label);
void jm_gdb_register(jm_gdb_entry *entry);
/* Unregisters it and frees it. */
void jm_gdb_remove(jm_gdb_entry *entry);

/* headers.c */

enum { JM_TEXT_SECTION = 1, JM_SYMBOLS_SECTION, JM_STRINGS_SECTION, JM_NAMES_SECTION, JM_SECTIONS };

/* The start of an ELF file that has code and local symbols. */
typedef struct jm_elf_headers {
    jm_elf_header file;
    jm_elf_segment segment;
    jm_elf_section sections[JM_SECTIONS];
    char names[40];
} jm_elf_headers;

typedef struct jm_span {
    size_t offset, size;
} jm_span;

/* The code has the address that text.offset gives, and is that part of the file if is_in_file. */
jm_elf_headers jm_elf_headers_for(jm_span text, bool is_in_file, jm_span symbols, jm_span strings);
jm_elf_symbol jm_elf_function(size_t name, uintptr_t address, size_t size);

/* codefile.c */

typedef struct jm_table {
    jm_span span;
    size_t used;
} jm_table;

/* The ELF file that a mapper's code runs from, for perf. All zeros is one that is not yet made. */
typedef struct jm_codefile {
    jm_output output;
    size_t used, size; /* what lies between them is free */
    size_t total;      /* of what has been reserved */
    jm_table symbols, strings;
} jm_codefile;

/* Call it before any fork whose children will make files. */
void jm_codefile_share_offsets(void);
void jm_codefile_unshare_offsets(void);
/* Makes file->output.held.file valid, in a new file if this process has none. */
int jm_codefile_prepare(jm_codefile *file, const char *name);
/* Room for whole pages, which is never given out again. */
int jm_codefile_reserve(jm_codefile *file, size_t size, size_t *offset);
int jm_codefile_name(jm_codefile *file, const char *name, size_t offset, size_t size);

#endif
