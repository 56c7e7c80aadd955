/* The ids of processes, and what /proc says of them. */
#ifndef JM_PROCESSES_H
#define JM_PROCESSES_H

#include "cli/cli.h"

/* The start of a file whose path counts from /proc; empty if it cannot be read. */
__attribute__((format(printf, 3, 4))) void read_proc(char *text, size_t capacity,
                                                     const char *path_format, ...);

/* The process that a thread belongs to, and its parent. False if there is no such thread. */
bool process_family(uint32_t thread, uint32_t *process, uint32_t *parent);
/* Reads what a user typed as the id of a process or of its thread. Returns an exit status. */
int process_parse(const char *text, uint32_t *process);

typedef struct process_list {
    uint32_t *ids; /* on the heap */
    size_t count;
} process_list;

void process_list_add(process_list *list, uint32_t process);
bool process_list_has(const process_list *list, uint32_t process);

#endif
