/* The perf file, for those who map code from it. Every call needs JM_LOCK_CODE. */
#ifndef JM_PERF_FILE_H
#define JM_PERF_FILE_H

#include "tools/elf.h"
#include "tools/perf/window.h"
#include "tools/tool.h"

/* Each extent is a quarter of all before it, so they last for terabytes. */
enum { JM_PERF_EXTENTS = 100 };

typedef struct jm_perf_table {
    jm_file_range span;
    size_t used;
    jm_window window;
} jm_perf_table;

/* All zeros is one that is not yet made. */
typedef struct jm_perf_file {
    jm_output output;
    size_t size;
    jm_file_range *extents; /* of code; each is followed by as much room for its kept copy */
    size_t extent_count;
    size_t used;  /* of the last extent */
    size_t total; /* of all extents */
    jm_window kept;
    jm_perf_table tables[JM_INFO_SECTION - JM_SYMBOLS_SECTION + 1];
    jm_build_id build_id;
    uintptr_t anchor; /* its lowest mapping, once it has frames; see search.h */
    bool is_anchored;
} jm_perf_file;

static inline jm_perf_table *jm_perf_table_of(jm_perf_file *perf, size_t section)
{
    return &perf->tables[section - JM_SYMBOLS_SECTION];
}

/* Makes perf->output.file valid, in a new file if this process has none. */
int jm_perf_prepare(jm_perf_file *perf, const char *name);
/* A file that no code has been in is removed. */
void jm_perf_close(jm_perf_file *perf);
/* Drops the file's own mappings until they are next needed. */
void jm_perf_unmap(jm_perf_file *perf);

/* Room for whole pages of code. It is given out again only if it was the last and went unused. */
int jm_perf_reserve(jm_perf_file *perf, size_t size, size_t *offset);
/* Reserves room at exactly this offset, if that is what comes next. */
bool jm_perf_extend(jm_perf_file *perf, size_t offset, size_t size);
void jm_perf_unreserve(jm_perf_file *perf, size_t offset, size_t size);

/* One gives a part of the file a function's name, and one keeps its bytes for perf annotate. */
int jm_perf_name(jm_perf_file *perf, jm_file_range code, jm_code_symbol *symbol);
int jm_perf_keep(jm_perf_file *perf, jm_file_range code, const void *bytes);

/* Adds to the frames, the lines or their units. Readers see that once the headers are written. */
int jm_perf_append(jm_perf_file *perf, size_t section, const void *bytes, size_t size);
int jm_perf_write_headers(jm_perf_file *perf);

/* Lets perf find the search table, for code near this address. */
int jm_perf_anchor(jm_perf_file *perf, uintptr_t code);

#endif
