/* What the user has asked jitmem record for. */
#ifndef JM_REQUEST_H
#define JM_REQUEST_H

#include "cli/cli.h"

/* It owns its words. */
typedef struct word_list {
    char **words;
    size_t count;
} word_list;

/* Each adds one. The second takes over a word on the heap, or adds the NULL that ends a list. */
void words_add(word_list *list, const char *word);
void words_take(word_list *list, char *word);
void words_free(word_list *list);

typedef struct request {
    const char *output;
    uint32_t *processes; /* on the heap */
    size_t process_count;
    char **command;    /* or NULL */
    uint64_t duration; /* in nanoseconds; 0 is no limit */
    bool is_quiet;
    bool is_system_wide; /* the options tell perf what to sample, and a command only how long */
    bool skips_cache;    /* perf's of files with a build id */
    word_list for_perf;
} request;

/* Returns an exit status. The request is to be freed in either case. */
int request_parse(int argc, char **argv, request *asked);
void request_free(request *asked);

#endif
