/* What the user has asked jitmem record for. */
#ifndef JM_REQUEST_H
#define JM_REQUEST_H

#include "cli/processes.h"

typedef struct request {
    const char *output;
    process_list processes;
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
