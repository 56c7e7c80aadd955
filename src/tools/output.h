/* The tools' files and directories. A file is opened again when its descriptor has been lost. */
#ifndef JM_OUTPUT_H
#define JM_OUTPUT_H

#include "os/os.h"

/* All zeros is a valid one that has no file. */
typedef struct jm_output {
    char *path;
    bool is_shared;
    unsigned generation;
    jm_file_id id;
    int file;
    off_t mark; /* 0 while it has no descriptor */
} jm_output;

/* Makes a new file; with is_shared, appends to one that other code of this user may write too. */
int jm_output_open(jm_output *output, const char *path, bool is_shared);

/* Whether it has a file that this process opened, and not an ancestor. */
bool jm_output_is_ours(const jm_output *output);

/* Makes output->file valid, and gives up the descriptor until the next time. */
int jm_output_prepare(jm_output *output);
void jm_output_suspend(jm_output *output);

/* With removes, the file goes too. */
void jm_output_close(jm_output *output, bool removes);

/* The directory that the user chose, or NULL. */
const char *jm_chosen_directory(void);
/* This process's own directory, which is made at the first call. */
int jm_own_directory(const char **path);

#endif
