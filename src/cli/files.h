/* The files that run is given, as inputs for the engine. Each function gives an exit status. */
#ifndef JM_FILES_H
#define JM_FILES_H

#include "cli/cli.h"

/* files.c */

/* All of its texts and data are on the heap. */
typedef struct file_list {
    jitmem_input *inputs;
    size_t count, files_read;
    word_list libraries; /* shared ones, which are not open yet, by the names for open_library */
    word_list folders;   /* of SEARCH_DIR and -L */
    char *entry;         /* of ENTRY, or NULL */
    int (*convert)(jitmem_input *input); /* as in run_extras */
} file_list;

/* Adds what a file that has been read stands for. */
int files_add(file_list *self, const jitmem_input *file);
/* Adds what ld would take for -l and then name. */
int files_add_short(file_list *self, const char *name);
void files_add_folder(file_list *self, const char *path);
void files_free(file_list *self);

/* name is a path, a file's name, or what follows -l. Returns NULL, or why it cannot be opened. */
const char *open_library(const char *name);

/* restart.c: only a process that starts anew can get more static TLS. */

/* The command line, and the file that each of some of its words has given. */
typedef struct restart {
    char **argv;
    char **const *words;
    const jitmem_input *files;
    size_t count;
} restart;

/* Each returns if a restart is of no use. The second is for a load that has found no room. */
void restart_if_tls_is_large(const restart *self, const file_list *list);
void restart_as_told(const restart *self);

/* thin.c */

/* The path of a file that another names in length bytes, on the heap. */
char *path_beside(const char *file, const char *name, size_t length);

/* Replaces the data of a thin archive with a usual one. Other files stay as they are. */
int fill_thin_archive(jitmem_input *archive);

#endif
