/* The files that run is given, as inputs for the engine. Each function gives an exit status. */
#ifndef JM_FILES_H
#define JM_FILES_H

#include "cli/cli.h"

/* files.c */

typedef struct file_list {
    jitmem_input *inputs; /* their names and data are on the heap */
    size_t count, files_read;
} file_list;

/* Adds what a file that has been read stands for. */
int files_add(file_list *self, const jitmem_input *file, const run_extras *extras);
void files_free(file_list *self);

/* Returns NULL, or why it cannot. name is a path, a file's name, or what follows -l. */
const char *open_library(const char *name);

/* thin.c */

/* The path of a file that another names in length bytes, on the heap. */
char *path_beside(const char *file, const char *name, size_t length);

/* Replaces the data of a thin archive with a usual one. Other files stay as they are. */
int fill_thin_archive(jitmem_input *archive);

#endif
