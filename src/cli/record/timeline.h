/* Which function each process had where, as time goes on. Times are those of perf's clock. */
#ifndef JM_TIMELINE_H
#define JM_TIMELINE_H

#include "cli/record/ranges.h"
#include "cli/record/spool.h"

/* A function from its coming on. Children of fork share it, and so do snapshots. */
typedef struct life {
    const unsigned char *entry; /* in the spool */
    uint64_t start, size;
    bool is_from_snapshot;
    const struct stream *stream; /* that may change its bytes */
    unsigned char *bytes;        /* once they have changed, or NULL */
    const struct place *place;   /* in a library, once a sample needs that */
} life;

typedef struct process {
    jm_node node; /* first; its key is the id */
    struct stream **streams;
    size_t stream_count;
    cause obstacle;
    bool is_followed; /* perf has its fork, or a sample of it */

    /* What perf takes to be mapped. The timeline only passes these on to children. */
    ranges generated; /* the mappings that may hold generated code */
    ranges shown;     /* the numbers of the lives that perf has been told of */
    ranges libraries; /* the addresses at which it has those whole */
} process;

typedef struct timeline {
    jm_reader spool;
    arena memory;
    jm_node *processes, *streams;
    struct moment *moments; /* by time */
    size_t moment_count, next_moment;
    life **lives; /* by number - 1 */
    size_t life_count;
    uint64_t *clock_offsets;
    size_t clock_offset_count;
    uint64_t low, high; /* no function lies outside these */
    bool is_cut;
} timeline;

/* These three come in this order. A marker's path that is none is ignored. */
void timeline_open(timeline *self, jm_reader spool);
void timeline_add_marker(timeline *self, const char *path, uint32_t process_id, uint64_t time);
void timeline_start(timeline *self);
void timeline_close(timeline *self);

/* Times must not go back. */
void timeline_advance(timeline *self, uint64_t time);
void timeline_fork(timeline *self, uint32_t parent, uint32_t child);
void timeline_exec(timeline *self, uint32_t process_id);

process *timeline_process(timeline *self, uint32_t process_id);
/* The number of the life that holds address now, or 0. */
size_t timeline_find(const timeline *self, const process *owner, uint64_t address, uint64_t time);
/* Why generated code that it does not find has no name. */
cause timeline_cause(const timeline *self, const process *owner);

/* The entry by which a function came, with its latest bytes if they are for our processor. */
entry timeline_entry(const life *own);

#endif
