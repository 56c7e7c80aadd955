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

/* Whether the output has a file that this process opened, and not an ancestor. */
bool jm_output_is_ours(const jm_output *output);

/* Makes output->file valid. */
int jm_output_prepare(jm_output *output);
int jm_output_write(jm_output *output, const void *bytes, size_t size, size_t offset);

/* Gives up the descriptor until the output is next prepared. */
void jm_output_suspend(jm_output *output);
/* With removes, the file goes too. */
void jm_output_close(jm_output *output, bool removes);

/* The directory that the user chose, or NULL. */
const char *jm_chosen_directory(void);
/*
 * Makes a file in this process's own directory. Those that take turns hold code, and perf takes two
 * functions for one if they have the same offset in files of the same name. So such a file gets a
 * suffix if this process or its parent may have used the name.
 */
int jm_own_file_open(jm_output *output, const char *name, jm_output_kind kind);

#endif
