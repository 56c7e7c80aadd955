/* The tools' files and directories. A file is opened again when its descriptor has been lost. */
#ifndef JM_OUTPUT_H
#define JM_OUTPUT_H

#include "os/output.h"

enum { JM_TOOL_DESCRIPTORS = 4 }; /* the most that they hold together */

typedef enum jm_output_kind {
    JM_OUTPUT_TAKES_TURNS, /* there may be many of these, which share the spare descriptors */
    JM_OUTPUT_APPENDED,    /* we make it, and other code of this user may append to it too */
    JM_OUTPUT_SHARED       /* the same, but it may exist */
} jm_output_kind;

/* All zeros is a valid one that has no file. */
typedef struct jm_output {
    char *path;
    jm_output_kind kind;
    unsigned generation;
    jm_file_id id;
    int file;
    off_t mark; /* 0 while it has no descriptor */
} jm_output;

int jm_output_open(jm_output *output, const char *path, jm_output_kind kind);

/* Whether it has a file that this process opened, and not an ancestor. */
bool jm_output_is_ours(const jm_output *output);

/* Makes output->file valid. */
int jm_output_prepare(jm_output *output);
int jm_output_write(jm_output *output, const void *bytes, size_t size, size_t offset);

/* Gives up its descriptor until it is next prepared. */
void jm_output_suspend(jm_output *output);
/* With removes, the file goes too. */
void jm_output_close(jm_output *output, bool removes);

/* A mapping of the part of a file in which many small writes fall. All zeros is a closed one. */
typedef struct jm_window {
    uintptr_t address;
    jm_file_range span;
    size_t missed_offset; /* of the part that the latest writes wanted */
    unsigned misses;
} jm_window;

/* Writes bytes to a range, which lies within a part of the file that the window stays in. */
int jm_window_write(jm_window *window, jm_output *output, jm_file_range within, jm_file_range range,
                    const void *bytes);
void jm_window_close(jm_window *window);

/* The directory that the user chose, or NULL. */
const char *jm_chosen_directory(void);
/* Makes a file in this process's own directory. */
int jm_own_file_open(jm_output *output, const char *name, jm_output_kind kind);
/*
 * The same for a file of code. perf takes two functions for one if they have the same offset in
 * files of the same name. So a name that this process or its parent may have used gets a suffix.
 */
int jm_own_file_open_unique(jm_output *output, const char *name);

#endif
