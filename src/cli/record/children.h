/* The processes that jitmem record starts: perf, and the user's command. */
#ifndef JM_CHILDREN_H
#define JM_CHILDREN_H

#include "cli/record/family.h"
#include "cli/record/request.h"

#include <sys/types.h>

typedef struct child {
    pid_t id;    /* 0 once it has ended */
    int channel; /* a socket to it, or -1 */
    int ending;  /* from waitpid */
} child;

/* With waits, this returns only once the child has ended. */
bool child_has_ended(child *self, bool waits);
void child_close_channel(child *self);

/*
 * Starts perf record, in a session of its own, so that no signal to our job reaches it. The channel
 * gets a byte once it samples. It ends its recording when that is closed, and so also when we end
 * in any way. Its messages go to the descriptor log. Returns 0 or an errno.
 */
int perf_start(child *self, const request *asked, const process_list *sampled, const char *path,
               int log);

/* Runs perf buildid-cache -a for a list of files, in a folder. */
void perf_add_to_cache(const char *folder, const char *list);

/* Forks a process for the command, which waits. It gets a journal. Each returns 0 or an errno. */
int command_prepare(child *self, char **command, recording *shared);
int command_start(child *self);

#endif
